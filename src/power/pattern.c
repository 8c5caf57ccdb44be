#include "power/pattern.h"

#include "power/statistics.h"

enum { SUBSAMPLE_COUNT = 15, WINDOW_POINT_COUNT = 8 };

/* Fractions of a pattern's height above its gaps. */
static const double max_idle_fraction = 0.3; /* for a raised level to count as idle */
static const double level_tolerance = 0.03;  /* between two means of one level, besides noise */

static double compute_tolerance(const dc_overview *overview, double height, double window_s)
{
    return level_tolerance * height +
           3 * overview->noise / sqrt(fmax(1, window_s / overview->waveform.step_s));
}

/* The level that the waveform reaches just outside an occurrence, on its worse side. */
static float measure_adjacent_level(const dc_prefix_sums *waveform, const dc_pattern *pattern,
                                    size_t index)
{
    dc_interval interval = pattern->intervals.items[index];
    double window_s = fmax(waveform->step_s, fmin(pattern->gap_s, pattern->duration_s / 2));
    const dc_interval windows[] = {{interval.start_s, interval.start_s - window_s},
                                   {interval.end_s, interval.end_s + window_s}};
    double level = -INFINITY;
    for (size_t i = 0; i < DC_ARRAY_SIZE(windows); i++) {
        float points[WINDOW_POINT_COUNT];
        dc_prefix_sums_resample(waveform, dc_get_subinterval(windows[i], i == 0, i != 0), 0,
                                WINDOW_POINT_COUNT, points);
        double side_level = dc_select_quantile(points, WINDOW_POINT_COUNT, 0.15);

        /* Shorter occurrences of another pattern may follow closely. */
        dc_interval near_part = dc_get_subinterval(windows[i], 0.01, 0.05);
        if (window_s > 400 * waveform->step_s)
            side_level = fmin(
                side_level, dc_prefix_sums_get_mean(waveform, near_part.start_s, near_part.end_s));
        level = fmax(level, side_level);
    }
    return (float)level;
}

/* How many of the points in `window` differ from the level beside the occurrence `index`. */
static size_t count_active_points(const dc_overview *overview, const dc_pattern *pattern,
                                  size_t index, dc_interval window)
{
    float points[WINDOW_POINT_COUNT],
        level = measure_adjacent_level(&overview->waveform, pattern, index);
    double tolerance = compute_tolerance(overview, pattern->level - pattern->gap_level,
                                         fmin(dc_get_duration(window), pattern->gap_s) /
                                             (double)WINDOW_POINT_COUNT);
    if (fabs(level - pattern->gap_level) >
        max_idle_fraction * (pattern->level - pattern->gap_level))
        return WINDOW_POINT_COUNT; /* more than a drift */
    size_t count = 0;
    dc_prefix_sums_resample(&overview->waveform, window, 0, WINDOW_POINT_COUNT, points);
    for (size_t i = 0; i < WINDOW_POINT_COUNT; i++)
        count += fabsf(points[i] - level) > tolerance;
    return count;
}

/* A layer lasts about equally long in each inference. An idle level lasts much longer somewhere:
 * before the first inference, after the last, or in an irregular gap. */
static bool has_persistent_gap_level(const dc_overview *overview, const dc_pattern *pattern,
                                     double min_gap_factor)
{
    double window_s = fmax(min_gap_factor * pattern->gap_s, pattern->duration_s / 4);
    for (size_t i = 0; i <= pattern->intervals.count; i++) {
        dc_interval gap = dc_pattern_get_gap(overview, pattern, i);
        dc_interval window = i ? (dc_interval){gap.start_s, gap.start_s + window_s}
                               : (dc_interval){gap.end_s - window_s, gap.end_s};
        /* The capture's start can only shorten a layer. Elsewhere, one glitch is tolerated. */
        if (dc_get_duration(gap) >= window_s
                ? count_active_points(overview, pattern, i ? i - 1 : 0, window) <= 1
                : i == 0 && dc_get_duration(gap) > 0.7 * window_s &&
                      !count_active_points(overview, pattern, 0, gap))
            return true;
    }
    return false;
}

/* Whether the gaps are flat, and the sequence also starts or ends with a whole one. */
static bool has_flat_gaps(const dc_overview *overview, const dc_pattern *pattern)
{
    size_t gap_count = pattern->intervals.count - 1, flat_count = 0;
    size_t count = dc_get_subsample_count(gap_count, SUBSAMPLE_COUNT);
    for (size_t i = 0; i < count; i++) {
        size_t index = dc_get_subsample_index(gap_count, SUBSAMPLE_COUNT, i);
        dc_interval gap = dc_pattern_get_gap(overview, pattern, index + 1);
        flat_count +=
            count_active_points(overview, pattern, index, dc_get_subinterval(gap, 0.1, 0.9)) <= 1;
    }
    double start_s = pattern->intervals.items[0].start_s,
           end_s = pattern->intervals.items[gap_count].end_s;
    return count > 1 && 2 * flat_count > count &&
           (count_active_points(overview, pattern, 0,
                                (dc_interval){start_s - pattern->gap_s, start_s}) <= 1 ||
            count_active_points(overview, pattern, gap_count,
                                (dc_interval){end_s, end_s + pattern->gap_s}) <= 1);
}

static bool has_idle_gaps(const dc_pattern_context *context, const dc_pattern *pattern)
{
    double height = pattern->level - context->baseline;
    double gap_height = pattern->gap_level - context->baseline;
    bool is_raised = pattern->has_raised_gaps;
    if (pattern->intervals.count == 1)
        return gap_height < max_idle_fraction * height;

    /* The parts of one long load can resemble each other by chance. */
    bool is_rare = pattern->intervals.count < 8;
    if (!(pattern->gap_s > context->overview->waveform.step_s) ||
        (gap_height > (is_rare ? 0.1 : max_idle_fraction) * height && pattern->correlation < 0.9))
        return false;
    if (has_persistent_gap_level(context->overview, pattern, is_raised && is_rare ? 2.4 : 1.5))
        return true;
    if (!is_raised) /* without a lower level in the capture, the gaps must be low relative to 0 */
        return context->is_baseline_given ||
               pattern->gap_level < max_idle_fraction * pattern->level;
    return gap_height < max_idle_fraction * height && pattern->gap_s > pattern->duration_s / 5 &&
           has_flat_gaps(context->overview, pattern);
}

double dc_pattern_get_max_equal_level(const dc_overview *overview, const dc_pattern *pattern,
                                      double level)
{
    double averaged_s = pattern->duration_s / (double)DC_SHAPE_POINT_COUNT *
                        fmin((double)pattern->intervals.count, SUBSAMPLE_COUNT);
    return level + compute_tolerance(overview, pattern->level - level, averaged_s);
}

/* Sets pattern->pause_s and pause_fraction. The template's smoothing shortens each pause by two
 * points. */
static void measure_pauses(const dc_overview *overview, dc_pattern *pattern)
{
    double max_level = dc_pattern_get_max_equal_level(overview, pattern, pattern->gap_level);
    size_t size = dc_shape_get_inner_count(&pattern->template);
    pattern->pause_s = pattern->pause_fraction = 0;
    for (size_t i = 0; i < size; i++) {
        size_t count = dc_shape_count_low_points(&pattern->template, i, 1, max_level);
        double fraction = count ? (double)(count + 2) / (double)size : 0;
        pattern->pause_s = fmax(pattern->pause_s, fraction * pattern->duration_s);
        pattern->pause_fraction += fraction;
        i += count;
    }
}

dc_interval dc_pattern_get_gap(const dc_overview *overview, const dc_pattern *pattern, size_t index)
{
    const dc_interval_list *intervals = &pattern->intervals;
    return (dc_interval){index ? intervals->items[index - 1].end_s : overview->waveform.start_s,
                         index < intervals->count ? intervals->items[index].start_s
                                                  : dc_prefix_sums_get_end_s(&overview->waveform)};
}

dc_interval dc_pattern_get_exemplar(const dc_pattern *pattern)
{
    const dc_interval_list *intervals = &pattern->intervals;
    for (size_t i = 0; i < intervals->count; i++) {
        dc_interval interval = intervals->items[(intervals->count / 2 + i) % intervals->count];
        if (dc_is_near(dc_get_duration(interval), pattern->duration_s, 0.02))
            return interval;
    }
    return intervals->items[0];
}

/* Sets pattern->correlation and is_alternating. */
static void measure_correlation(const dc_prefix_sums *waveform, dc_pattern *pattern)
{
    const dc_interval_list *intervals = &pattern->intervals;
    /* With the next occurrence, and with the one after it. */
    float correlations[2][SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(intervals->count, SUBSAMPLE_COUNT);
    for (size_t i = 0; i < count; i++) {
        size_t index = dc_get_subsample_index(intervals->count, SUBSAMPLE_COUNT, i);
        dc_shape shapes[3];
        for (size_t lag = 0; lag < DC_ARRAY_SIZE(shapes); lag++)
            shapes[lag] =
                dc_shape_extract(waveform, intervals->items[(index + lag) % intervals->count],
                                 pattern->template.padding);
        correlations[0][i] = (float)dc_shape_correlate(&shapes[0], &shapes[1]);
        correlations[1][i] = (float)dc_shape_correlate(&shapes[0], &shapes[2]);
    }
    pattern->correlation = dc_select_low_median(correlations[0], count);
    pattern->is_alternating =
        count >= 6 && 1 - dc_select_quantile(correlations[0], count, 0.75) >
                          4 * (1 - dc_select_quantile(correlations[1], count, 0.25)) + 0.03;
}

void dc_pattern_measure(const dc_pattern_context *context, dc_pattern *pattern)
{
    const dc_prefix_sums *waveform = &context->overview->waveform;
    const dc_interval_list *intervals = &pattern->intervals;
    if (!intervals->count)
        return;
    size_t padding = pattern->is_back_to_back ? 0 : DC_SHAPE_PADDING;
    pattern->template = dc_shape_combine(waveform, intervals, padding, 0.5);
    pattern->duration_s = dc_intervals_compute_median_duration_s(intervals);
    pattern->gap_s = dc_intervals_compute_median_gap_s(intervals);
    size_t inner_count = dc_shape_get_inner_count(&pattern->template);
    pattern->level = 0;
    for (size_t i = 0; i < inner_count; i++)
        pattern->level += dc_shape_get_level(&pattern->template, i) / (double)inner_count;

    measure_correlation(waveform, pattern);
    pattern->gap_level = pattern->max_gap_level = context->baseline;
    if (pattern->is_back_to_back)
        return;

    float gap_levels[SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(intervals->count, SUBSAMPLE_COUNT);
    for (size_t i = 0; i < count; i++)
        gap_levels[i] = measure_adjacent_level(
            waveform, pattern, dc_get_subsample_index(intervals->count, SUBSAMPLE_COUNT, i));
    pattern->gap_level = dc_select_low_median(gap_levels, count);
    pattern->max_gap_level = dc_select_quantile(gap_levels, count, 0.75);
    pattern->has_raised_gaps =
        pattern->gap_level - context->baseline >
        level_tolerance * (pattern->level - context->baseline) + context->overview->noise / 4;
    pattern->has_idle_gaps = has_idle_gaps(context, pattern);
    measure_pauses(context->overview, pattern);
}

bool dc_pattern_joins_workloads(const dc_pattern *pattern)
{
    return pattern->pause_s > (pattern->intervals.count > 1 ? 0.35 * pattern->duration_s : 0) ||
           (pattern->pause_fraction > 0.1 && pattern->pause_s > 0.6 * pattern->gap_s);
}
