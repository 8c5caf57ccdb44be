/* Fits the time constants of a device description to A/B tests, each of which has the measured
 * latency of an original model and the latency that its barriers add. A pause is a barrier's chain
 * of low-power ops. */
#ifndef DC_CALIBRATE_TIMING_FIT_H
#define DC_CALIBRATE_TIMING_FIT_H

#include "calibrate/constants.h"
#include "htp/compile.h"

#include <decrest/calibrate.h>

typedef struct {
    size_t count;
    dc_toolchain toolchain;
    dc_compilation *compilations; /* the original and then the split model of each row */
    decrest_ab_calibration_row *rows;
} dc_timing_dataset;

/* Each capture_path is a result file of decrest_ab_test. dataset->rows is in `result_pool`. */
decrest_status dc_timing_dataset_load(dc_pool *pool, dc_pool *result_pool,
                                      const decrest_recording *recordings, size_t count,
                                      const char *output_path, const decrest_target *target,
                                      dc_timing_dataset *dataset, decrest_error *err);

/* Sets *latency_s to the estimate for the original model of a row. */
decrest_status dc_timing_estimate_latency(dc_pool *pool, const dc_timing_dataset *dataset,
                                          size_t row_index, const dc_device *device,
                                          double *latency_s, decrest_error *err);

/* These two update *device, and the value and interval of each of `constants` that they fit, which
 * are indexed like dc_constants. */

/* Scales all three rates by one factor, since latencies alone do not separate them. */
decrest_status dc_timing_fit_rates(dc_pool *pool, const dc_timing_dataset *dataset,
                                   dc_device *device, decrest_constant *constants,
                                   decrest_error *err);

/* Fits pause_factor to the total added latency. Fails if no value reproduces that. */
decrest_status dc_timing_fit_pause(dc_pool *pool, const dc_timing_dataset *dataset,
                                   dc_device *device, decrest_constant *constants,
                                   decrest_error *err);

#endif
