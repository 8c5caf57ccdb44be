#include "power/idle.h"

#include "power/statistics.h"

enum { POINT_COUNT = 32, MIN_SAMPLE_COUNT = 4 };

/* The mean of the points near the lower quartile, which other loads do not raise. NAN if fewer than
 * `min_fraction` of the points are that steady. */
static double measure_steady_level(const dc_overview *overview, dc_interval window, double height,
                                   double min_fraction)
{
    float points[POINT_COUNT];
    double sample_count = dc_get_duration(window) / overview->waveform.step_s;
    if (!(sample_count >= (double)MIN_SAMPLE_COUNT) ||
        dc_intervals_compute_overlap_s(&overview->gaps, window) > 0)
        return NAN;
    dc_prefix_sums_resample(&overview->waveform, window, 0, POINT_COUNT, points);
    double quartile = dc_select_quantile(points, POINT_COUNT, 0.25);
    double tolerance =
        0.02 * height + 4 * overview->noise / sqrt(fmax(1, sample_count / (double)POINT_COUNT));
    double sum = 0, count = 0;
    for (size_t i = 0; i < POINT_COUNT; i++) {
        bool is_steady = fabs(points[i] - quartile) <= tolerance;
        sum += is_steady ? points[i] : 0;
        count += is_steady;
    }
    return count >= min_fraction * (double)POINT_COUNT ? sum / count : NAN;
}

/* The part of `gap` from `near_s` to `far_s` away from the inference before or after it. */
static dc_interval get_window(dc_interval gap, bool is_after, double near_s, double far_s)
{
    return is_after ? (dc_interval){gap.start_s + near_s, gap.start_s + far_s}
                    : (dc_interval){gap.end_s - far_s, gap.end_s - near_s};
}

dc_idle_estimate dc_measure_idle(const dc_overview *overview, const dc_pattern *pattern,
                                 size_t index)
{
    /* A short gap may not settle. A sequence may also start or end with unmatched inferences. */
    const dc_interval_list *intervals = &pattern->intervals;
    double duration_s = pattern->duration_s, height = pattern->level - pattern->gap_level;
    double min_gap_s = pattern->is_back_to_back
                           ? 3.5 * duration_s
                           : fmax(duration_s / 10, dc_get_min_duration_s(overview));
    size_t before_index = index, after_index = index + 1;
    while (before_index > 0 &&
           dc_get_duration(dc_pattern_get_gap(overview, pattern, before_index)) < min_gap_s)
        before_index--;
    while (after_index < intervals->count &&
           dc_get_duration(dc_pattern_get_gap(overview, pattern, after_index)) < min_gap_s)
        after_index++;

    double levels[2], min_window_s = INFINITY;
    for (int is_after = 0; is_after < 2; is_after++) {
        dc_interval gap =
            dc_pattern_get_gap(overview, pattern, is_after ? after_index : before_index);
        double gap_s = dc_get_duration(gap);
        double near_s = pattern->is_back_to_back ? duration_s : fmin(gap_s, duration_s) / 4;
        double far_s = fmin(near_s + 2 * duration_s, gap_s - fmin(gap_s, duration_s) / 4);
        levels[is_after] = measure_steady_level(overview, get_window(gap, is_after, near_s, far_s),
                                                height, pattern->is_back_to_back ? 0.75 : 0.25);

        /* Another workload may fill most of that window. */
        if (!pattern->is_back_to_back) {
            double close_level = measure_steady_level(
                overview, get_window(gap, is_after, near_s / 4, near_s), height, 0.25);
            if (!isnan(close_level) && !(levels[is_after] < close_level + height / 10))
                levels[is_after] = close_level;
        }
        min_window_s = fmin(min_window_s, fmax(far_s - near_s, overview->waveform.step_s));
    }
    double noise = overview->noise * sqrt(overview->waveform.step_s / min_window_s);
    dc_idle_estimate estimate = {
        .level = fabs(levels[0] - levels[1]) < 4 * noise ? (levels[0] + levels[1]) / 2
                                                         : fmin(levels[0], levels[1]),
        .noise = noise,
        .spread = fmax(0, fabs(levels[0] - levels[1]) / 2),
        .is_adjacent =
            !pattern->is_back_to_back && (before_index == index || after_index == index + 1),
    };
    if (isnan(estimate.level) && !pattern->is_back_to_back && pattern->has_idle_gaps)
        estimate.level = pattern->gap_level;
    return estimate;
}
