/* Separates corrupt samples from real bursts. Contrast alone cannot: a device may draw microamperes
 * asleep and an ampere for one sample. An outlier is therefore far from all plausible samples, and
 * also either beyond any embedded device's range or an integer sentinel such as 65535. */
#ifndef DC_CAPTURE_OUTLIERS_H
#define DC_CAPTURE_OUTLIERS_H

#include "capture/resampler.h"
#include "table/unit.h"

/* Magnitudes are in the file's unit. Arrays of two are indexed by the sign bit. */
typedef struct {
    double device_limit; /* no embedded device exceeds it briefly */
    double max_plausible[2], min_sentinel[2];
    double log_sum; /* of the non-zero magnitudes */
    uint64_t sample_count, nonzero_count, sentinel_count;
    double window_min; /* of the last sample_count % SUSTAINED_SAMPLES magnitudes */
} dc_outlier_detector;

/* Initializes *detector from a completely read `channel`. Returns false if its extrema rule out
 * outliers, so that the samples need not be read again. */
bool dc_outlier_detector_init(dc_outlier_detector *detector, const dc_resampler_channel *channel,
                              dc_quantity quantity);

/* Call it for all samples of the channel, in order. */
void dc_outlier_detector_add_samples(dc_outlier_detector *detector, const double *values,
                                     size_t count);

/* Returns the range that excludes the outliers. */
dc_value_range dc_outlier_detector_get_valid_range(const dc_outlier_detector *detector);

#endif
