/* A pattern is a hypothesis about a capture (a power meter's recording): a template, and the
 * intervals in which it occurs. The occurrences are isolated, with gaps between them, or back to
 * back. A "charge" is the integral of the signal above a level, even if the signal is a power. */
#ifndef DC_POWER_PATTERN_H
#define DC_POWER_PATTERN_H

#include "power/claims.h"
#include "power/overview.h"
#include "power/period.h"
#include "power/shape.h"

/* Any span matches itself, so a pattern with one occurrence counts for only part of its charge. */
static const double dc_single_occurrence_factor = 0.3;

typedef struct {
    dc_pool *pool;
    const dc_overview *overview;
    dc_claims claims; /* the occurrences of earlier patterns */
    double baseline;  /* above which a level is activity */
    bool is_baseline_given;
    double latency_s; /* from the layer timings, or NAN */
} dc_pattern_context;

typedef struct {
    dc_interval_list intervals; /* if empty, the other fields are invalid */
    bool is_back_to_back;
    bool has_known_start; /* if false, each interval starts at a minimum of the waveform */
    bool has_exact_edges; /* the intervals are a marker's or a profiler's */

    dc_shape template;
    double duration_s, gap_s; /* medians; gap_s is NAN for one occurrence */
    double correlation;       /* the median, between consecutive occurrences */
    bool is_alternating;      /* between two shapes, so the occurrences are two workloads' */
    double level;             /* the template's mean */
    double gap_level;         /* the level beside an occurrence; the baseline if back to back */
    double max_gap_level;     /* its upper quartile */
    bool has_raised_gaps;     /* gap_level is above the baseline */
    bool has_idle_gaps;       /* gap_level is an idle level, rather than a low layer's */
    double pause_s;           /* the template's longest inner stretch at gap_level */
    double pause_fraction;    /* of the template that such stretches take */

    /* Set by the search. */
    double score;
    bool is_hinted; /* the period in the options, or the layer timings' latency, confirms it */

    /* Each is 0 unless the occurrences may not be single inferences. */
    double alternative_duration_s; /* of another pattern that explains them equally well */
    double unresolved_period_s;    /* of repetitions within them that have too few samples */
} dc_pattern;

static inline double dc_get_min_duration_s(const dc_overview *overview)
{
    return dc_min_inference_sample_count * overview->waveform.step_s;
}

/* The charge that the pattern explains. Other loads within its occurrences do not count. */
static inline double dc_pattern_compute_charge(const dc_pattern *pattern, double baseline)
{
    return (double)pattern->intervals.count * pattern->duration_s * (pattern->level - baseline);
}

/* The gap before the occurrence `index`, or after the last one if `index` is their count. */
dc_interval dc_pattern_get_gap(const dc_overview *overview, const dc_pattern *pattern,
                               size_t index);

/* An occurrence of about the median duration. */
dc_interval dc_pattern_get_exemplar(const dc_pattern *pattern);

/* Computes the template and the statistics from pattern->intervals and is_back_to_back. */
void dc_pattern_measure(const dc_pattern_context *context, dc_pattern *pattern);

/* The highest level that a point of the pattern's template can have and still count as `level`. */
double dc_pattern_get_max_equal_level(const dc_overview *overview, const dc_pattern *pattern,
                                      double level);

/* Whether an isolated pattern's pauses separate workloads: they are about as long as its gaps, or
 * take much of its duration. A single occurrence gives no reason to bridge any pause. */
bool dc_pattern_joins_workloads(const dc_pattern *pattern);

#endif
