#include "power/pattern_match.h"

#include "power/template_match.h"

enum { TRACKED_PERIOD_COUNT = 12, MIN_SCREENED_COUNT = 48 };

static const double min_first_correlation = 0.7; /* assumed until a template is known */

/* Consecutive points of a template. */
typedef struct {
    size_t first, count;
} point_range;

static point_range find_longest_low_range(const dc_shape *template, double max_level)
{
    point_range longest_range = {0};
    for (size_t i = 0; i < dc_shape_get_inner_count(template); i++) {
        point_range range = {i, dc_shape_count_low_points(template, i, 1, max_level)};
        longest_range = range.count > longest_range.count ? range : longest_range;
    }
    return longest_range;
}

static double get_max_lowest_level(const dc_overview *overview, const dc_pattern *pattern)
{
    const dc_shape *template = &pattern->template;
    return dc_pattern_get_max_equal_level(
        overview, pattern,
        template->mean + template->deviation * dc_shape_get_quantile(template, 0.02));
}

/* Sets *intervals to the pattern's, without the template's lowest level at both ends. It stays
 * empty if that level is at neither end. */
static decrest_status trim_intervals(const dc_pattern_context *context, const dc_pattern *pattern,
                                     dc_interval_list *intervals, decrest_error *err)
{
    /* A load that some occurrences lack is not part of the inference. The outermost point may be
     * mixed with its neighbor outside, and the innermost is. */
    dc_shape envelope = dc_shape_combine(&context->overview->waveform, &pattern->intervals,
                                         pattern->template.padding, 0.15);
    double max_level = get_max_lowest_level(context->overview, pattern);
    size_t size = dc_shape_get_inner_count(&envelope);
    size_t head_count = dc_shape_count_low_points(&envelope, 1, 1, max_level);
    size_t tail_count = dc_shape_count_low_points(&envelope, size - 2, -1, max_level);
    double head_fraction = head_count ? (double)(head_count + 2) / (double)size : 0;
    double tail_fraction = tail_count ? (double)(tail_count + 2) / (double)size : 0;
    if (head_count + tail_count == 0 || head_fraction + tail_fraction >= 1)
        return DECREST_OK;
    for (size_t i = 0; i < pattern->intervals.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(
            context->pool, *intervals,
            dc_get_subinterval(pattern->intervals.items[i], head_fraction, 1 - tail_fraction)));
    return DECREST_OK;
}

/* Replaces a measured pattern's intervals with the matches of their template in the whole capture.
 */
static decrest_status match_pattern(const dc_pattern_context *context,
                                    const dc_interval_list *seeds, dc_pattern *pattern,
                                    decrest_error *err)
{
    const dc_prefix_sums *waveform = &context->overview->waveform;
    pattern->intervals = (dc_interval_list){0};
    if (pattern->duration_s < dc_get_min_duration_s(context->overview))
        return DECREST_OK;

    /* A template has less noise than one occurrence, so it correlates better with each. */
    dc_template_query query = {
        .template = pattern->template,
        .duration_s = pattern->duration_s,
        .correlation = sqrt(fmax(pattern->correlation, 0.5)),
        .range = {waveform->start_s, dc_prefix_sums_get_end_s(waveform)},
        .seeds = seeds,
    };
    return dc_match_template(context->pool, context->claims, &query, &pattern->intervals, err);
}

static decrest_status match_isolated(const dc_pattern_context *context,
                                     const dc_interval_list *exemplars,
                                     const dc_interval_list *seeds, dc_pattern *pattern,
                                     decrest_error *err)
{
    *pattern = (dc_pattern){.intervals = *exemplars, .has_known_start = true};
    dc_pattern_measure(context, pattern);

    /* Many exemplars already show if these are only layers, or groups of inferences. */
    bool has_high_gaps =
        pattern->gap_level - context->baseline > (pattern->level - context->baseline) / 4;
    if (exemplars->count >= MIN_SCREENED_COUNT &&
        ((has_high_gaps && !pattern->has_idle_gaps) || dc_pattern_joins_workloads(pattern)))
        return DECREST_OK;
    DC_TRY(match_pattern(context, seeds, pattern, err));
    size_t count = 0;
    for (size_t i = 0; i < pattern->intervals.count; i++)
        if (!dc_overview_is_truncated(context->overview, pattern->intervals.items[i]))
            pattern->intervals.items[count++] = pattern->intervals.items[i];
    pattern->intervals.count = count;
    dc_pattern_measure(context, pattern);
    return DECREST_OK;
}

/* If the pattern starts or ends with idle time, replaces it with an isolated one that does not.
 * The layer timings can show that this time is a layer's. */
static decrest_status remove_idle_time(const dc_pattern_context *context, dc_pattern *pattern,
                                       decrest_error *err)
{
    dc_interval_list intervals = {0};
    dc_pattern trimmed_pattern = {0};
    if (pattern->intervals.count && !dc_is_near(pattern->duration_s, context->latency_s, 0.02))
        DC_TRY(trim_intervals(context, pattern, &intervals, err));
    if (intervals.count)
        DC_TRY(match_isolated(context, &intervals, &intervals, &trimmed_pattern, err));
    if (2 * trimmed_pattern.intervals.count > pattern->intervals.count &&
        trimmed_pattern.has_idle_gaps)
        *pattern = trimmed_pattern;
    return DECREST_OK;
}

decrest_status dc_pattern_match_isolated(const dc_pattern_context *context,
                                         const dc_interval_list *exemplars,
                                         const dc_interval_list *seeds, dc_pattern *pattern,
                                         decrest_error *err)
{
    DC_TRY(match_isolated(context, exemplars, seeds, pattern, err));
    if (pattern->is_alternating) {
        dc_interval_list even_intervals = pattern->intervals;
        even_intervals.count /= 2;
        for (size_t i = 0; i < even_intervals.count; i++)
            even_intervals.items[i] = even_intervals.items[2 * i];
        DC_TRY(match_isolated(context, &even_intervals, seeds, pattern, err));
    }
    return remove_idle_time(context, pattern, err);
}

/* A template may be longer or shorter than a period, so this scales each interval by the usual
 * ratio. It then ends at the start of the next, if that is close. */
static void close_gaps(dc_interval_list *intervals)
{
    double duration_s = dc_intervals_compute_median_duration_s(intervals);
    double gap_fraction = dc_intervals_compute_median_gap_s(intervals) / duration_s;
    dc_interval *items = intervals->items;
    for (size_t i = 0; i < intervals->count; i++) {
        items[i] = dc_get_subinterval(items[i], 0, gap_fraction < 0.25 ? 1 + gap_fraction : 1);
        if (i + 1 < intervals->count && items[i + 1].start_s - items[i].end_s < duration_s / 16)
            items[i].end_s = items[i + 1].start_s;
    }
}

/* An occurrence without a neighbor is not back to back. */
static void remove_isolated_intervals(dc_interval_list *intervals)
{
    size_t count = 0;
    double previous_end_s = -INFINITY;
    for (size_t i = 0; i < intervals->count; i++) {
        dc_interval interval = intervals->items[i];
        if (previous_end_s == interval.start_s ||
            (i + 1 < intervals->count && intervals->items[i + 1].start_s == interval.end_s))
            intervals->items[count++] = interval;
        previous_end_s = interval.end_s;
    }
    intervals->count = count;
}

/* Adds the period before and after each sequence if it matches but for a step at one end, such as
 * the rise from idle. */
static decrest_status extend_sequences(const dc_pattern_context *context, dc_pattern *pattern,
                                       decrest_error *err)
{
    dc_interval_list periods = {0};
    double period_s = pattern->duration_s;
    for (size_t i = 0; i <= pattern->intervals.count; i++) {
        dc_interval gap = dc_pattern_get_gap(context->overview, pattern, i);
        for (int is_before = i == 0; is_before <= (i < pattern->intervals.count); is_before++) {
            dc_interval period = is_before ? (dc_interval){gap.end_s - period_s, gap.end_s}
                                           : (dc_interval){gap.start_s, gap.start_s + period_s};
            if (dc_get_duration(gap) < 0.98 * period_s ||
                !dc_claims_is_free(context->claims, period) ||
                dc_shape_correlate_clipped(
                    dc_shape_extract(&context->overview->waveform, period, 0), &pattern->template) <
                    0.65 * pattern->correlation)
                continue;
            DC_CHECK_ALLOC(DC_PUSH(context->pool, periods, period));
            gap.start_s += period_s;
        }
    }
    return dc_intervals_append(context->pool, &pattern->intervals, &periods, err);
}

/* Finds the repetitions of `period` in the next few periods of `span`. */
static decrest_status match_period(const dc_pattern_context *context, dc_interval span,
                                   dc_interval period, dc_interval_list *periods,
                                   decrest_error *err)
{
    double period_s = dc_get_duration(period);
    double end_s =
        fmin(span.end_s + period_s / 8, period.start_s + (double)TRACKED_PERIOD_COUNT * period_s);
    dc_template_query query = {
        .template = dc_shape_extract(&context->overview->waveform, period, 0),
        .duration_s = period_s,
        .correlation = min_first_correlation,
        .range = {period.start_s, end_s},
    };
    DC_TRY(dc_match_template(context->pool, context->claims, &query, periods, err));
    if ((double)periods->count < fmax(2, 0.6 * dc_get_duration(query.range) / period_s))
        periods->count = 0;
    close_gaps(periods);
    return DECREST_OK;
}

/* Like match_period for the period from `start_s`, or for one of the next two if a glitch corrupts
 * it. */
static decrest_status track_period(const dc_pattern_context *context, dc_interval span,
                                   double start_s, double period_s, dc_interval_list *periods,
                                   decrest_error *err)
{
    dc_interval period = {start_s, start_s + period_s};
    DC_TRY(match_period(context, span, period, periods, err));
    for (int i = 1; i < 3 && !periods->count && period.end_s + 6 * period_s < span.end_s; i++)
        DC_TRY(match_period(context, span, dc_get_subinterval(period, i, i + 1), periods, err));
    return DECREST_OK;
}

/* Shifts the periods to start where the longest stretch at their lowest level ends. */
static void shift_to_minimum(const dc_pattern_context *context, dc_pattern *pattern)
{
    dc_interval_list *periods = &pattern->intervals;
    dc_pattern_measure(context, pattern);
    point_range range = find_longest_low_range(&pattern->template,
                                               get_max_lowest_level(context->overview, pattern));
    double phase =
        fmod(((double)(range.first + range.count) + 0.5) / (double)DC_SHAPE_POINT_COUNT, 1);
    for (size_t i = 0; i < periods->count; i++)
        periods->items[i] = dc_get_subinterval(periods->items[i], phase, phase + 1);
    periods->count -= periods->count > 2; /* the last one may now extend beyond the sequence */
    close_gaps(periods);
}

decrest_status dc_pattern_match_periodic(const dc_pattern_context *context, dc_interval span,
                                         bool is_anchored, double center_s, double period_s,
                                         dc_pattern *pattern, decrest_error *err)
{
    *pattern = (dc_pattern){.is_back_to_back = true};
    dc_interval_list *periods = &pattern->intervals;

    /* A later period has the phase of the first only if the span holds whole periods. */
    if (is_anchored && fabs(remainder(dc_get_duration(span), period_s)) < period_s / 16)
        DC_TRY(track_period(context, span, span.start_s, period_s, periods, err));
    else if (is_anchored)
        DC_TRY(match_period(context, span, (dc_interval){span.start_s, span.start_s + period_s},
                            periods, err));
    pattern->has_known_start = periods->count > 0;
    if (!periods->count) {
        double start_s = fmax(span.start_s, center_s - (double)TRACKED_PERIOD_COUNT * period_s / 2);
        DC_TRY(track_period(context, span, start_s, period_s, periods, err));
        if (!periods->count)
            return DECREST_OK;
        shift_to_minimum(context, pattern);
    }
    dc_pattern_measure(context, pattern);
    if (pattern->correlation < 0.5)
        return DECREST_OK;
    DC_TRY(match_pattern(context, NULL, pattern, err));
    close_gaps(periods);
    remove_isolated_intervals(periods);
    if (periods->count)
        DC_TRY(extend_sequences(context, pattern, err));
    dc_pattern_measure(context, pattern);
    return remove_idle_time(context, pattern, err);
}
