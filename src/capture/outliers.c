#include "capture/outliers.h"

/* The minimum ratio of an outlier to each plausible sample, and of a sentinel to those of its sign.
 */
static const double outlier_factor = 50, sentinel_factor = 2;

/* A level that lasts SUSTAINED_SAMPLES is plausible up to sustained_factor * device_limit. */
enum { SUSTAINED_SAMPLES = 8 };
static const double sustained_factor = 4;

/* Whether `magnitude` is the limit of an integer type, allowing for float32 rounding. */
static bool is_integer_limit(double magnitude)
{
    static const double limits[] = {0x1p15, 0x1p16, 0x1p23, 0x1p24, 0x1p31, 0x1p32};
    for (size_t i = 0; i < DC_ARRAY_SIZE(limits); i++)
        if (fmin(fabs(magnitude - limits[i]), fabs(magnitude + 1 - limits[i])) < 1e-7 * limits[i])
            return true;
    return false;
}

/* A logger may have converted an integer limit from milli or micro units. */
static bool is_sentinel(double value)
{
    double magnitude = fabs(value);
    return value == -999 || magnitude == 9999 || magnitude == 99999 || value == -999999 ||
           is_integer_limit(magnitude) || is_integer_limit(magnitude * 1e3) ||
           is_integer_limit(magnitude * 1e6);
}

bool dc_outlier_detector_init(dc_outlier_detector *detector, const dc_resampler_channel *channel,
                              dc_quantity quantity)
{
    double limit_si = quantity == DC_AMPERES ? 20 : quantity == DC_VOLTS ? 60 : 500;
    *detector = (dc_outlier_detector){
        .device_limit = limit_si / channel->scale,
        .min_sentinel = {INFINITY, INFINITY},
    };
    double min = channel->min.value, max = channel->max.value;
    return min < max &&
           (fmax(-min, max) > detector->device_limit || is_sentinel(min) || is_sentinel(max));
}

static void add_sample(dc_outlier_detector *detector, double value)
{
    double magnitude = fabs(value), limit = detector->device_limit;
    bool is_negative = value < 0, has_sentinel_value = is_sentinel(value);
    if (magnitude > 0) {
        detector->log_sum += log(magnitude);
        detector->nonzero_count++;
    }
    if (has_sentinel_value) {
        detector->min_sentinel[is_negative] = fmin(detector->min_sentinel[is_negative], magnitude);
        detector->sentinel_count++;
    }
    double plausible = !has_sentinel_value && magnitude <= limit ? magnitude : 0;

    /* A sustained positive sentinel within the device's range is a clipped burst. */
    double max_sustained = !has_sentinel_value ? sustained_factor * limit : is_negative ? 0 : limit;
    double level = magnitude <= max_sustained ? magnitude : 0;
    uint64_t window_index = detector->sample_count++ % SUSTAINED_SAMPLES;
    detector->window_min = window_index ? fmin(detector->window_min, level) : level;
    if (window_index == SUSTAINED_SAMPLES - 1)
        plausible = fmax(plausible, detector->window_min);
    detector->max_plausible[is_negative] = fmax(detector->max_plausible[is_negative], plausible);
}

void dc_outlier_detector_add_samples(dc_outlier_detector *detector, const double *values,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (dc_value_range_contains(DC_FULL_VALUE_RANGE, values[i]))
            add_sample(detector, values[i]);
}

/* Returns the smallest magnitude of an outlier with the given sign. */
static double compute_threshold(const dc_outlier_detector *detector, bool is_negative)
{
    /* The geometric mean protects a signal that is entirely above device_limit. */
    double reference = fmax(exp(detector->log_sum / (double)detector->nonzero_count),
                            fmax(detector->max_plausible[0], detector->max_plausible[1]));
    double threshold = fmax(detector->device_limit, outlier_factor * reference);
    double sentinel = detector->min_sentinel[is_negative];
    double plausible = detector->max_plausible[is_negative];
    if (sentinel > sentinel_factor * (is_negative ? plausible : fmax(plausible, reference)) &&
        2 * detector->sentinel_count < detector->sample_count)
        threshold = fmin(threshold, sentinel);
    return fmin(threshold, DC_FULL_VALUE_RANGE.high);
}

dc_value_range dc_outlier_detector_get_valid_range(const dc_outlier_detector *detector)
{
    return (dc_value_range){-compute_threshold(detector, true), compute_threshold(detector, false)};
}
