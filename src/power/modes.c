#include "power/modes.h"

#include "base/number.h"
#include "power/statistics.h"

#include <float.h>
#include <stdlib.h>

enum { MIN_SERIES_COUNT = 16 };

/* Differences between two modes, in the logarithm of a feature. */
static const double min_duration_difference = 0.06, min_gain_difference = 0.1;
static const double sufficient_difference = 0.4;

typedef struct {
    float threshold;   /* the highest value of the lower class */
    double difference; /* between the means of the classes */
    double deviation;  /* within them */
} class_boundary;

static int compare_floats(const void *left, const void *right)
{
    return dc_compare_values(*(const float *)left, *(const float *)right);
}

/* Otsu's method: the two classes with the least variance within them. Sorts `values`. */
static class_boundary find_boundary(float *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_floats);
    dc_moments moments = dc_compute_moments(values, count);
    class_boundary boundary = {0};
    double low_sum = 0, max_between_variance = 0, size = (double)count;
    for (size_t i = 0; i + 1 < count; i++) {
        double low_fraction = (double)(i + 1) / size;
        low_sum += values[i] - moments.mean;
        double difference = -low_sum / size / (low_fraction * (1 - low_fraction));
        double between_variance = low_fraction * (1 - low_fraction) * difference * difference;
        if (between_variance > max_between_variance) {
            max_between_variance = between_variance;
            boundary = (class_boundary){.threshold = values[i], .difference = difference};
        }
    }
    boundary.deviation = sqrt(
        fmax(0, moments.deviation * moments.deviation - max_between_variance) * size / (size - 2));
    return boundary;
}

/* Returns the threshold between two modes of `values`, which are in order of time, or NAN. */
static float find_mode_threshold(const float *values, size_t count, double min_difference,
                                 float *scratch)
{
    /* A class may hold several modes. The differences between neighbors then show the spread of
     * one; their lower quartile is 0.45 standard deviations, and 0.3 leaves a margin. */
    for (size_t i = 1; i < count; i++)
        scratch[i] = fabsf(values[i] - values[i - 1]);
    double series_deviation = count < MIN_SERIES_COUNT
                                  ? INFINITY
                                  : dc_select_quantile(scratch + 1, count - 1, 0.25) / 0.3;
    memcpy(scratch, values, count * sizeof *values);
    class_boundary boundary = find_boundary(scratch, count);
    double max_chance_difference =
        2.5 * dc_compute_t_quantile(count - 2) * fmin(boundary.deviation, series_deviation);
    return boundary.difference >
                       fmin(sufficient_difference, fmax(min_difference, max_chance_difference)) &&
                   (count > 2 || boundary.difference > sufficient_difference)
               ? boundary.threshold
               : NAN;
}

/* The mean of `values` where `keys` exceeds `threshold`, minus their mean elsewhere. */
static double compute_class_difference(const float *values, const float *keys, size_t count,
                                       float threshold)
{
    double sums[2] = {0}, counts[2] = {0};
    for (size_t i = 0; i < count; i++) {
        sums[keys[i] > threshold] += values[i];
        counts[keys[i] > threshold]++;
    }
    return sums[1] / counts[1] - sums[0] / counts[0];
}

decrest_status dc_split_modes(dc_pool *pool, const dc_prefix_sums *waveform,
                              dc_interval_list *intervals, dc_interval_list *slow_intervals,
                              decrest_error *err)
{
    size_t count = intervals->count;
    *slow_intervals = (dc_interval_list){0};
    if (count < 2)
        return DECREST_OK;
    float *durations, *attenuations, *scratch; /* logarithms; both rise with throttling */
    DC_CHECK_ALLOC(durations = DC_NEW(pool, float, 3 * count));
    attenuations = durations + count;
    scratch = attenuations + count;
    for (size_t i = 0; i < count; i++) {
        dc_shape shape = dc_shape_extract(waveform, intervals->items[i], DC_SHAPE_PADDING);
        durations[i] = (float)log(dc_get_duration(intervals->items[i]));
        attenuations[i] = (float)-log(fmax(shape.deviation, DBL_MIN));
    }

    /* Jitter can hide the modes of the duration. Other loads change the gain too, so its modes
     * count only if they are far apart or also differ in duration. */
    const float *keys = durations;
    double resolution = 2 * waveform->step_s / dc_get_duration(intervals->items[0]);
    float threshold =
        find_mode_threshold(durations, count, fmax(min_duration_difference, resolution), scratch);
    if (isnan(threshold)) {
        keys = attenuations;
        threshold = find_mode_threshold(attenuations, count, min_gain_difference, scratch);
        if (!(compute_class_difference(durations, keys, count, threshold) >
                  min_duration_difference ||
              compute_class_difference(keys, keys, count, threshold) > sufficient_difference))
            return DECREST_OK;
    }
    intervals->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (keys[i] > threshold)
            DC_CHECK_ALLOC(DC_PUSH(pool, *slow_intervals, intervals->items[i]));
        else
            intervals->items[intervals->count++] = intervals->items[i];
    }
    return DECREST_OK;
}
