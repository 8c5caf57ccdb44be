#include "power/prefix_sums.h"

#include <math.h>

decrest_status dc_prefix_sums_create(dc_pool *pool, const float *samples, size_t count,
                                     dc_interval range, dc_prefix_sums *waveform,
                                     decrest_error *err)
{
    *waveform = (dc_prefix_sums){
        .count = count, .start_s = range.start_s, .step_s = dc_get_duration(range) / (double)count};
    DC_CHECK_ALLOC(waveform->sums = DC_NEW(pool, double, count + 1));
    for (size_t i = 0; i < count; i++)
        waveform->sums[i + 1] = waveform->sums[i] + samples[i];
    return DECREST_OK;
}

static inline double get_window_sum(const dc_prefix_sums *waveform, double position, double width)
{
    return dc_prefix_sums_interpolate(waveform, position + width) -
           dc_prefix_sums_interpolate(waveform, position);
}

double dc_prefix_sums_get_mean(const dc_prefix_sums *waveform, double start_s, double end_s)
{
    double position = (start_s - waveform->start_s) / waveform->step_s;
    double width = (end_s - start_s) / waveform->step_s;
    return get_window_sum(waveform, position, width) / width;
}

void dc_prefix_sums_resample(const dc_prefix_sums *waveform, dc_interval range, double window_s,
                             size_t count, float *samples)
{
    double stride = dc_get_duration(range) / (double)count / waveform->step_s;
    double width = fmax(stride, window_s / waveform->step_s), scale = 1 / width;
    double position = (range.start_s - waveform->start_s) / waveform->step_s + (stride - width) / 2;
    for (size_t i = 0; i < count; i++) {
        samples[i] = (float)(get_window_sum(waveform, position, width) * scale);
        position += stride;
    }
}
