/* Clusters of bursts and periods of long spans each give a candidate pattern, which is matched with
 * the whole capture. The candidate that explains the most charge wins, unless the hints select
 * another. If its occurrences are sequences of a shorter candidate, that one replaces it. */
#include "power/pattern_search.h"

#include "power/candidates.h"
#include "power/marked_spans.h"
#include "power/nesting.h"
#include "power/pattern_match.h"
#include "power/proposals.h"

enum { MAX_CLUSTER_COUNT = 12, MAX_NESTING_DEPTH = 4 };

/* A cluster with less than this fraction of the best candidate's charge is not matched. */
static const double min_cluster_fraction = 0.2;

typedef struct {
    const dc_pattern_context *context;
    dc_search_hints hints;
    dc_candidates candidates;
    DC_LIST(double) found_periods_s;
} pattern_searcher;

/* Whether matching `proposal` would only find `pattern` again, or a part of it. */
static bool is_proposal_explained(const pattern_searcher *searcher, const dc_pattern *pattern,
                                  const dc_proposal *proposal)
{
    if (!pattern || pattern->intervals.count < 3 || pattern->has_raised_gaps ||
        (searcher->hints.marks &&
         isnan(dc_measure_mark_offset_s(searcher->hints.marks, &pattern->intervals))))
        return false;
    dc_coverage coverage =
        dc_measure_coverage(searcher->context->overview, pattern, proposal->medoid);
    return coverage.count == 1 && coverage.charge_fraction > 0.995 &&
           dc_get_duration(proposal->medoid) > 0.6 * pattern->duration_s &&
           (pattern->is_hinted || proposal->charge < 1.1 * pattern->score);
}

static decrest_status add_cluster_candidates(pattern_searcher *searcher,
                                             const dc_proposals *proposals, decrest_error *err)
{
    for (size_t i = 0; i < proposals->clusters.count && i < MAX_CLUSTER_COUNT; i++) {
        const dc_pattern *best_pattern = dc_candidates_find_best(&searcher->candidates);
        double best_score = best_pattern ? best_pattern->score : 0;
        if (proposals->clusters.items[i].charge <
            fmax(min_cluster_fraction * best_score, searcher->hints.min_charge))
            break;
        if (is_proposal_explained(searcher, best_pattern, &proposals->clusters.items[i]))
            continue;
        dc_pattern pattern;
        DC_TRY(dc_proposal_match(searcher->context, &proposals->clusters.items[i], &pattern, err));
        dc_candidates_add(&searcher->candidates, &pattern);
    }
    return DECREST_OK;
}

/* Returns a period that dominates `span` but has too few samples, or 0. A weaker one is ripple. */
static double find_unresolved_period(const dc_overview *overview, dc_interval span,
                                     const dc_period_candidates *periods)
{
    dc_shape envelope =
        dc_shape_extract(&overview->waveform, dc_get_subinterval(span, 0.06, 0.94), 0);
    for (size_t i = periods->count; i-- > 0;) {
        dc_period_candidate period = periods->items[i];
        if (period.period_s < dc_get_min_duration_s(overview) && period.autocorrelation > 0.6 &&
            period.variance > envelope.deviation * envelope.deviation)
            return period.period_s;
    }
    return 0;
}

static decrest_status try_period(pattern_searcher *searcher, dc_interval span, bool is_anchored,
                                 dc_period_candidate period, decrest_error *err)
{
    const dc_pattern_context *context = searcher->context;
    for (size_t i = 0; i < searcher->found_periods_s.count; i++)
        if (dc_is_near(period.period_s, searcher->found_periods_s.items[i], 0.02))
            return DECREST_OK;
    if (period.period_s < dc_get_min_duration_s(context->overview))
        return DECREST_OK;
    dc_pattern pattern;
    is_anchored &= span.start_s > context->overview->waveform.start_s + period.period_s;
    DC_TRY(dc_pattern_match_periodic(context, span, is_anchored, period.center_s, period.period_s,
                                     &pattern, err));
    bool is_plausible =
        pattern.intervals.count >= 2 &&
        (!pattern.is_back_to_back || dc_candidates_is_hinted(&searcher->candidates, &pattern) ||
         dc_is_inference_sequence(context->overview, &pattern, span));
    if (is_plausible && dc_candidates_add(&searcher->candidates, &pattern))
        DC_CHECK_ALLOC(DC_PUSH(context->pool, searcher->found_periods_s, period.period_s));
    return DECREST_OK;
}

/* Adds a candidate for each period of `span`, unless *unresolved_period_s is set instead. */
static decrest_status add_periodic_candidates(pattern_searcher *searcher, dc_interval span,
                                              bool is_anchored, double *unresolved_period_s,
                                              decrest_error *err)
{
    const dc_overview *overview = searcher->context->overview;
    double hint_s = isnan(searcher->hints.period_s) ? 0 : searcher->hints.period_s;

    /* Two windows, because one may fall on a gap or a disturbance. */
    static const double center_fractions[] = {0.4, 0.8};
    for (size_t i = 0; i < DC_ARRAY_SIZE(center_fractions); i++) {
        double center_s = span.start_s + center_fractions[i] * dc_get_duration(span);
        dc_period_candidates periods = dc_find_periods(&overview->waveform, span, center_s, hint_s);
        double period_s = find_unresolved_period(overview, span, &periods);
        if (period_s > 0) {
            *unresolved_period_s = period_s;
            return DECREST_OK;
        }
        for (size_t j = periods.count; j-- > 0;)
            DC_TRY(try_period(searcher, span, is_anchored, periods.items[j], err));
    }

    /* The autocorrelation needs more than two periods, and misses one that the layers know. */
    const double periods_s[] = {dc_get_duration(span) / 2, searcher->hints.latency_s};
    for (size_t i = 0; i < DC_ARRAY_SIZE(periods_s); i++)
        if (hint_s == 0 && periods_s[i] < 0.6 * dc_get_duration(span))
            DC_TRY(try_period(
                searcher, span, is_anchored,
                (dc_period_candidate){.period_s = periods_s[i], .center_s = dc_get_center(span)},
                err));
    return DECREST_OK;
}

/* Whether `pattern` leaves nothing of `span` for a periodic pattern to explain. */
static bool is_span_explained(const pattern_searcher *searcher, const dc_pattern *pattern,
                              dc_interval span)
{
    if (!pattern || pattern->intervals.count < 2 || pattern->has_raised_gaps)
        return false;
    dc_coverage coverage = dc_measure_coverage(searcher->context->overview, pattern, span);
    return coverage.reaches_start && coverage.reaches_end && coverage.charge_fraction > 0.98 &&
           (isnan(searcher->hints.period_s) || pattern->is_hinted);
}

/* Replaces *pattern with the best candidate of which its occurrences are sequences, if any. */
static decrest_status select_inner_pattern(pattern_searcher *searcher, dc_pattern *pattern,
                                           bool *is_replaced, decrest_error *err)
{
    const dc_pattern *inner_pattern = NULL;
    DC_TRY(add_periodic_candidates(searcher, dc_pattern_get_exemplar(pattern),
                                   pattern->has_known_start, &pattern->unresolved_period_s, err));
    double alternative_duration_s =
        pattern->alternative_duration_s > 0 ? pattern->alternative_duration_s : NAN;
    for (size_t i = 0; i < searcher->candidates.count; i++) {
        const dc_pattern *candidate = &searcher->candidates.items[i];
        if (candidate->duration_s > 0.6 * pattern->duration_s ||
            !dc_candidate_is_better(candidate, inner_pattern))
            continue;
        dc_nesting nesting = dc_resolve_nesting(searcher->context->overview, pattern, candidate);
        if (nesting.is_sequence || (nesting.is_ambiguous && candidate->is_hinted))
            inner_pattern = candidate;
        if (nesting.is_ambiguous && !pattern->has_exact_edges)
            alternative_duration_s =
                nesting.is_sequence
                    ? pattern->duration_s
                    : fmin(alternative_duration_s, candidate->duration_s + candidate->gap_s);
    }
    *is_replaced = inner_pattern != NULL;
    *pattern = inner_pattern ? *inner_pattern : *pattern;
    pattern->alternative_duration_s = pattern->is_hinted ? 0 : fmax(0, alternative_duration_s);
    return DECREST_OK;
}

static decrest_status find_innermost_pattern(pattern_searcher *searcher, dc_pattern *pattern,
                                             decrest_error *err)
{
    bool is_replaced = true;
    for (int depth = 0; depth < MAX_NESTING_DEPTH && is_replaced && !pattern->is_hinted; depth++)
        DC_TRY(select_inner_pattern(searcher, pattern, &is_replaced, err));
    return DECREST_OK;
}

/* Sets *result if the marks agree with the waveform. The edges of an isolated candidate are
 * preferred to the marks' own, which may lag. */
static decrest_status search_marks(pattern_searcher *searcher, dc_search_result *result,
                                   decrest_error *err)
{
    const dc_interval_list *marks = searcher->hints.marks;
    const dc_pattern *paired_pattern = NULL;
    for (size_t i = 0; i < searcher->candidates.count; i++) {
        const dc_pattern *candidate = &searcher->candidates.items[i];
        if (!candidate->is_back_to_back &&
            !isnan(dc_measure_mark_offset_s(marks, &candidate->intervals)) &&
            dc_candidate_is_better(candidate, paired_pattern))
            paired_pattern = candidate;
    }
    dc_pattern pattern = {.intervals = *marks, .has_known_start = true, .has_exact_edges = true};
    dc_pattern_measure(searcher->context, &pattern);
    pattern.is_hinted = dc_candidates_is_hinted(&searcher->candidates, &pattern);
    if (paired_pattern) {
        /* If the marks enclose batches, they know best where an inference starts. */
        DC_TRY(add_periodic_candidates(searcher, dc_pattern_get_exemplar(&pattern), true,
                                       &pattern.unresolved_period_s, err));
        pattern = *paired_pattern;
    }
    DC_TRY(find_innermost_pattern(searcher, &pattern, err));
    if (pattern.has_exact_edges && pattern.unresolved_period_s == 0 &&
        !dc_are_marks_credible(searcher->context->overview, &pattern))
        return DECREST_OK;
    result->pattern = pattern;
    result->is_marked = true;
    return DECREST_OK;
}

decrest_status dc_search_pattern(const dc_pattern_context *context, dc_search_hints hints,
                                 dc_search_result *result, decrest_error *err)
{
    pattern_searcher *searcher;
    dc_proposals proposals;
    *result = (dc_search_result){0};
    DC_CHECK_ALLOC(searcher = DC_NEW(context->pool, pattern_searcher, 1));
    searcher->context = searcher->candidates.context = context;
    searcher->hints = hints;
    searcher->candidates.period_s = hints.period_s;
    searcher->candidates.latency_s = hints.latency_s;
    DC_TRY(dc_propose_patterns(context, hints.latency_s, &proposals, err));
    DC_TRY(add_cluster_candidates(searcher, &proposals, err));
    if (hints.marks)
        DC_TRY(search_marks(searcher, result, err));
    if (result->is_marked)
        return DECREST_OK;

    for (size_t i = 0; i < proposals.long_spans.count; i++) {
        dc_interval span = proposals.long_spans.items[i];
        if (fabs(dc_overview_compute_charge(context->overview, span, context->baseline)) >
                hints.min_charge &&
            !is_span_explained(searcher, dc_candidates_find_best(&searcher->candidates), span))
            DC_TRY(
                add_periodic_candidates(searcher, span, true, &result->unresolved_period_s, err));
    }
    const dc_pattern *best_pattern = dc_candidates_find_best(&searcher->candidates);
    if (!best_pattern)
        return DECREST_OK;
    dc_pattern pattern = *best_pattern;
    DC_TRY(find_innermost_pattern(searcher, &pattern, err));
    bool contradicts_period = pattern.duration_s > 1.25 * hints.period_s ||
                              pattern.duration_s + pattern.gap_s < 0.75 * hints.period_s;
    if (!contradicts_period)
        result->pattern = pattern;
    return DECREST_OK;
}
