/* A waveform stored as prefix sums, so that the mean over any interval takes constant time. */
#ifndef DC_POWER_PREFIX_SUMS_H
#define DC_POWER_PREFIX_SUMS_H

#include "power/intervals.h"

typedef struct {
    double *sums; /* sums[i] is the sum of the first i samples, for i from 0 to `count` */
    size_t count;
    double start_s, step_s;
} dc_prefix_sums;

/* The `count` samples are evenly spaced over `range`. */
decrest_status dc_prefix_sums_create(dc_pool *pool, const float *samples, size_t count,
                                     dc_interval range, dc_prefix_sums *waveform,
                                     decrest_error *err);

static inline double dc_prefix_sums_get_end_s(const dc_prefix_sums *waveform)
{
    return waveform->start_s + (double)waveform->count * waveform->step_s;
}

/* Whether `time_s` is within one sample of either end of the waveform, or outside it. */
static inline bool dc_prefix_sums_is_boundary(const dc_prefix_sums *waveform, double time_s)
{
    return time_s < waveform->start_s + waveform->step_s ||
           time_s > dc_prefix_sums_get_end_s(waveform) - waveform->step_s;
}

/* The sum up to `position`, a fractional sample index. Out of range, the first or the last sample
 * is repeated. */
static inline double dc_prefix_sums_interpolate(const dc_prefix_sums *waveform, double position)
{
    double max_index = (double)(int64_t)waveform->count - 1;
    int64_t index = (int64_t)(position > 0 ? position < max_index ? position : max_index : 0);
    const double *sum = &waveform->sums[index];
    return sum[0] + (position - (double)index) * (sum[1] - sum[0]);
}

static inline double dc_prefix_sums_get_sample(const dc_prefix_sums *waveform, size_t index)
{
    return waveform->sums[index + 1] - waveform->sums[index];
}

double dc_prefix_sums_get_mean(const dc_prefix_sums *waveform, double start_s, double end_s);

/* Divides `range` into `count` equal subintervals, and stores the moving mean at the center of each
 * in `samples`. The window is `window_s` or one subinterval, whichever is longer. */
void dc_prefix_sums_resample(const dc_prefix_sums *waveform, dc_interval range, double window_s,
                             size_t count, float *samples);

#endif
