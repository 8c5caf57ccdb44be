/* Reads ranges of a capture (a power meter's recording) as waveforms. A bin is one sample of the
 * capture, after the capture reader has resampled it to a uniform rate. */
#ifndef DC_POWER_SIGNAL_H
#define DC_POWER_SIGNAL_H

#include "power/prefix_sums.h"

/* One channel of a capture, and the corrections to apply to its bins. */
typedef struct {
    const dc_capture *capture;
    dc_channel channel;
    bool is_inverted;       /* negate each bin */
    bool has_zero_dropouts; /* a bin of exactly 0 is missing */
} dc_signal;

/* Reads `range` of a signal. Each sample is the mean of `decimation_factor` bins. `range` is
 * clipped to the capture, but gives at least one sample. A missing bin holds the previous value.
 * Gaps of more than a few bins are appended to *gaps, unless that is NULL. */
decrest_status dc_signal_read(dc_pool *pool, dc_signal signal, dc_interval range,
                              size_t decimation_factor, dc_prefix_sums *waveform,
                              dc_interval_list *gaps, decrest_error *err);

/* The capture's time resolution. Unevenly spaced samples have bins narrower than their spacing. */
static inline double dc_get_sample_period_s(const dc_capture *capture)
{
    double spacing_s = 1 / capture->raw.rate_hz;
    return spacing_s > 1.5 * capture->bin_width_s ? spacing_s : capture->bin_width_s;
}

#endif
