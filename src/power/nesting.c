#include "power/nesting.h"

#include "power/statistics.h"

enum { SUBSAMPLE_COUNT = 15 };

dc_coverage dc_measure_coverage(const dc_overview *overview, const dc_pattern *pattern,
                                dc_interval span)
{
    const dc_interval *items = pattern->intervals.items;
    size_t first = dc_intervals_find(&pattern->intervals, span.start_s);
    size_t end = dc_intervals_find(&pattern->intervals, span.end_s);
    if (first == end)
        return (dc_coverage){0};
    double charge = 0, span_charge = dc_overview_compute_charge(overview, span, pattern->gap_level);
    size_t max_run_count = 0;
    for (size_t i = first, run_count = 0; i < end; i++) {
        charge += dc_overview_compute_charge(overview, items[i], pattern->gap_level);
        run_count = i > first && items[i].start_s == items[i - 1].end_s ? run_count + 1 : 1;
        max_run_count = run_count > max_run_count ? run_count : max_run_count;
    }

    /* The phase of a pattern without a known start is arbitrary. */
    double tolerance_s =
        pattern->duration_s * (pattern->has_known_start ? 0.125 : 1) + overview->waveform.step_s;
    return (dc_coverage){
        .count = end - first,
        .max_run_count = max_run_count,
        .charge_fraction = span_charge > 0 ? charge / span_charge : 0,
        .reaches_start = items[first].start_s - span.start_s <
                         tolerance_s + (pattern->has_idle_gaps ? fmax(0, pattern->gap_s) : 0),
        .reaches_end = span.end_s - items[end - 1].end_s < tolerance_s + fmax(0, pattern->gap_s),
    };
}

bool dc_is_inference_sequence(const dc_overview *overview, const dc_pattern *pattern,
                              dc_interval span)
{
    dc_coverage coverage = dc_measure_coverage(overview, pattern, span);
    bool is_truncated = span.start_s < overview->waveform.start_s + pattern->duration_s;
    bool reaches_both_ends =
        pattern->has_known_start ? coverage.reaches_start && coverage.reaches_end : is_truncated;
    bool reaches_one_end = pattern->has_known_start
                               ? coverage.reaches_start
                               : coverage.reaches_end && coverage.charge_fraction < 0.6;
    return coverage.max_run_count > DC_MAX_BLOCK_COUNT ||
           (reaches_both_ends && coverage.charge_fraction > 0.5) ||
           (reaches_one_end && coverage.max_run_count >= 8);
}

/* The mean difference between the levels of two occurrences that are `lag` apart. */
static double compute_level_difference(const dc_overview *overview,
                                       const dc_interval_list *intervals, size_t lag)
{
    enum { PAIR_COUNT = 128 };
    double sum = 0;
    size_t count =
        lag < intervals->count ? dc_get_subsample_count(intervals->count - lag, PAIR_COUNT) : 0;
    for (size_t i = 0; i < count; i++) {
        dc_interval a = intervals->items[i], b = intervals->items[i + lag];
        sum += fabs(dc_prefix_sums_get_mean(&overview->waveform, a.start_s, a.end_s) -
                    dc_prefix_sums_get_mean(&overview->waveform, b.start_s, b.end_s));
    }
    return sum / (double)count;
}

/* Whether the `count` inner occurrences in each outer one differ, in a way that repeats. */
static bool has_distinct_blocks(const dc_overview *overview, const dc_pattern *outer,
                                const dc_pattern *inner, size_t count)
{
    double difference = compute_level_difference(overview, &inner->intervals, 1);
    return 1 - inner->correlation > 3 * (1 - outer->correlation) + 0.05 ||
           (difference > 0.02 * (inner->level - inner->gap_level) &&
            difference > 3 * compute_level_difference(overview, &inner->intervals, count));
}

dc_nesting dc_resolve_nesting(const dc_overview *overview, const dc_pattern *outer,
                              const dc_pattern *inner)
{
    const dc_interval_list *spans = &outer->intervals;
    float counts[SUBSAMPLE_COUNT], fractions[SUBSAMPLE_COUNT];
    size_t span_count = dc_get_subsample_count(spans->count, SUBSAMPLE_COUNT), filled_count = 0;
    for (size_t i = 0; i < span_count; i++) {
        dc_coverage coverage = dc_measure_coverage(
            overview, inner,
            spans->items[dc_get_subsample_index(spans->count, SUBSAMPLE_COUNT, i)]);
        counts[i] = (float)coverage.count;
        fractions[i] = (float)coverage.charge_fraction;
        filled_count += coverage.reaches_start && coverage.reaches_end &&
                        coverage.charge_fraction >
                            (inner->is_back_to_back && inner->has_known_start ? 0.9 : 0.7);
    }
    size_t count = (size_t)dc_select_quantile(counts, span_count, 0.75);
    double high_fraction = dc_select_quantile(fractions, span_count, 0.75);
    bool is_filled = count >= 2 && 2 * filled_count >= span_count;

    /* One span, such as a model's loading followed by its inferences, is not a pattern. Nor are
     * its halves. */
    if (spans->count == 1 || (spans->count == 2 && outer->is_back_to_back))
        return (dc_nesting){.is_sequence = (is_filled && inner->correlation > 0.85) ||
                                           (count >= 3 && high_fraction > 0.1)};

    /* Many repetitions that are weaker than a span's own shape are ripple, unless the span is too
     * long for an inference. It is then a benchmark's cycle, or an independent load. */
    if (count > DC_MAX_BLOCK_COUNT)
        return (dc_nesting){.is_sequence =
                                outer->duration_s > 1
                                    ? high_fraction > 0.3
                                    : high_fraction > 0.6 &&
                                          inner->template.deviation >
                                              dc_shape_compute_inner_deviation(&outer->template)};

    /* If the idle time within the spans equals that between them, their grouping is arbitrary. */
    if (count >= 3 && inner->has_idle_gaps && inner->gap_s > 0.6 * outer->gap_s &&
        inner->gap_level - outer->gap_level < 0.03 * (inner->level - outer->gap_level))
        return (dc_nesting){.is_sequence = true};
    bool has_high_gaps =
        inner->gap_level - outer->gap_level > 0.3 * (inner->level - outer->gap_level);
    if (!is_filled || has_high_gaps || has_distinct_blocks(overview, outer, inner, count))
        return (dc_nesting){0};
    if (outer->is_back_to_back) /* a multiple of the period */
        return (dc_nesting){.is_sequence = true};
    return (dc_nesting){.is_sequence = count > spans->count, .is_ambiguous = spans->count > 2};
}
