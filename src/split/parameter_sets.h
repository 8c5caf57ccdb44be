/* Estimating a schedule's current under several plausible sets of device parameters. No measurement
 * determines the time constant of the supply's low-pass filter, or how the current divides among
 * the NPU's units, so inserted barriers must lower the peak under every parameter set. */
#ifndef DC_SPLIT_PARAMETER_SETS_H
#define DC_SPLIT_PARAMETER_SETS_H

#include "htp/estimate.h"
#include "split/load_profile.h"

/* Set 0 is nominal: the device description's unscaled parameters. The first
 * DC_TIME_CONSTANT_SET_COUNT sets differ only in the time constant. */
enum { DC_PARAMETER_SET_COUNT = DC_MAX_WAVEFORMS, DC_TIME_CONSTANT_SET_COUNT = 3 };

/* Returns `device` with its parameters scaled for set `set_index`. */
dc_device dc_parameter_set_apply(const dc_device *device, size_t set_index);

/* A phrase for messages, such as "supply time constant x0.5". */
const char *dc_parameter_set_get_name(size_t set_index);

/* The current during a barrier's pause, which is a chain of Softmax ops on one thread of the vector
 * unit. A Softmax draws the charge of an elementwise op over softmax_factor times its duration.
 * base_a flows whenever the NPU is active. */
static inline double dc_device_compute_pause_current_a(const dc_device *device)
{
    return device->base_a + device->vector_a / device->vector_threads / device->softmax_factor;
}

/* The estimated current and timing of one schedule under all parameter sets. */
typedef struct {
    dc_time_span *spans; /* by op; the times are equal under every set */
    double latency_s;
    dc_peaks peaks;          /* by set */
    dc_load_profile profile; /* a waveform for each set; no insertion point times */
} dc_load_estimate;

decrest_status dc_load_estimate_create(dc_pool *pool, const dc_schedule *schedule,
                                       const dc_device *device, dc_load_estimate *load,
                                       decrest_error *err);

#endif
