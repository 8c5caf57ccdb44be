/* A streaming resampler: averages samples with arbitrary timestamps into uniform time bins. A bin
 * with no sample holds the previous value, or is NAN in a gap: a sample interval that exceeds
 * timing.max_interval_s. */
#ifndef DC_CAPTURE_RESAMPLER_H
#define DC_CAPTURE_RESAMPLER_H

#include "capture/capture.h"
#include "capture/random_access_file.h"
#include "capture/sample_timing.h"

#include <math.h>

enum { DC_CHANNEL_COUNT = DC_CHANNEL_VOLTAGE + 1 };

/* An open interval of sample values. */
typedef struct {
    double low, high;
} dc_value_range;

/* Excludes NAN, and the 9.9e37 that instruments write for an overload. */
#define DC_FULL_VALUE_RANGE ((dc_value_range){-1e30, 1e30})

static inline bool dc_value_range_contains(dc_value_range range, double value)
{
    return value > range.low && value < range.high;
}

/* The timestamps of consecutive samples, relative to the first sample of the file. */
typedef struct {
    const double *times_s; /* non-decreasing, or NULL if the samples are uniform */
    /* If uniform, sample i is at (first_index + i) * period_s. first_index may be fractional. */
    double first_index, period_s;
    size_t count;
    /* Each interval of times_s is known to be the period, within DC_MAX_REGULAR_JITTER of it. */
    bool has_regular_times;
} dc_sample_block;

#define DC_MAX_REGULAR_JITTER 1e-5

static inline bool dc_sample_block_is_regular(const dc_sample_block *block)
{
    return !block->times_s || block->has_regular_times;
}

static inline double dc_sample_block_get_time(const dc_sample_block *block, size_t index)
{
    return block->times_s ? block->times_s[index]
                          : (block->first_index + (double)(int64_t)index) * block->period_s;
}

typedef struct {
    double value, time_s;
} dc_timed_sample;

/* Sums and extrema are of the raw samples, in the file's unit. Bins are in SI units. */
typedef struct {
    double scale; /* from the file's unit to SI */
    dc_sample_timing timing;
    dc_value_range valid_range; /* a sample outside it is missing */
    uint64_t sample_count, missing_count;
    /* Of the samples in the closed bins, by bin index modulo 4: independent sums are faster. */
    double closed_sums[4];
    dc_timed_sample min, max, last_sample;

    /* The open bin follows the closed ones, and is still accumulating samples. */
    double open_sum;
    uint64_t open_count;
    dc_random_access_file *spill_file; /* the oldest closed bins, or NULL */
    DC_LIST(float) resident_bins;      /* the other closed bins */
} dc_resampler_channel;

typedef struct dc_resampler {
    dc_pool *pool;
    const char *path; /* for messages */
    size_t max_resident_bins;
    dc_sample_timing timing; /* of the signal channel */
    double origin_s;         /* the time of the first sample in the selected range */
    double bin_width_s;
    /* Bin 0 starts this long before origin_s, so that rounding cannot move a sample across an
     * edge. */
    double edge_offset_s;
    bool is_signal_negated; /* dc_resampler_read_bins negates the signal channel */
    dc_resampler_channel channels[DC_CHANNEL_COUNT];
} dc_resampler;

/* Chooses the bin width. The caller sets `pool`, `path`, `max_resident_bins` and each channel's
 * `scale` and `valid_range` before this call, and `origin_s` before adding samples. */
void dc_resampler_init(dc_resampler *resampler, dc_sample_timing timing, double max_bin_width_s);

/* Adds block->count `values`. */
decrest_status dc_resampler_add_samples(dc_resampler *resampler, dc_channel channel_id,
                                        const dc_sample_block *block, const double *values,
                                        decrest_error *err);

/* Closes the last bin of a channel. */
decrest_status dc_resampler_flush_channel(dc_resampler *resampler, dc_channel channel_id,
                                          decrest_error *err);

/* Returns the number of closed bins. */
uint64_t dc_resampler_channel_get_bin_count(const dc_resampler_channel *channel);

/* Implements dc_capture_read_bins. No channel extends beyond the signal channel. */
decrest_status dc_resampler_read_bins(const dc_resampler *resampler, dc_channel channel_id,
                                      int64_t first_bin, size_t count, float *values,
                                      decrest_error *err);

#endif
