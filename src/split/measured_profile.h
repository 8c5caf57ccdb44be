/* Building a load profile (the unfiltered current of one inference) from a capture, a power meter's
 * recording, of the baseline, the model without barriers. Barriers, which pause the NPU, are then
 * selected on it instead of on the estimate. */
#ifndef DC_SPLIT_MEASURED_PROFILE_H
#define DC_SPLIT_MEASURED_PROFILE_H

#include "split/context.h"

/* Analyses the capture at `path` into `result_pool`. Returns DECREST_BAD_INPUT if it has no
 * inference, or if its layer timings do not align with it or do not match the model. */
decrest_status dc_baseline_analyse_capture(dc_pool *pool, dc_pool *result_pool,
                                           const dc_baseline *baseline, const char *path,
                                           const decrest_trace_options *options,
                                           decrest_trace_result *trace, decrest_error *err);

/* Returns DECREST_BAD_INPUT if there is a target peak, in amperes, and the capture is of power.
 * `name` identifies the capture in the message. */
decrest_status dc_capture_check_target_unit(const decrest_trace_result *trace, const char *name,
                                            double target_a, decrest_error *err);

/* Device parameters fitted to a capture. The captured inference starts `lead_s` after the start of
 * the estimate that they give. */
typedef struct {
    dc_device device;
    double lead_s;
} dc_capture_fit;

/* Creates the profile, and locates the insertion points in it: by the capture's layer timings if it
 * has any, or else by `fit` if that is not NULL, or else by scaling the estimated times to the
 * measured latency. */
decrest_status dc_measured_profile_create(dc_pool *pool, const dc_split_context *context,
                                          const decrest_trace_result *trace,
                                          const dc_capture_fit *fit, dc_load_profile *profile,
                                          decrest_error *err);

#endif
