/* The analysis of one capture (a power meter's recording): finds the inferences, averages them as
 * an ensemble, aligns a profiler's layer timings with that mean waveform, and computes the metrics.
 * Its result is called a trace. A "run" is an inference in the profiler's timings, and the idle
 * level is the signal between inferences. */
#ifndef DC_POWER_ANALYSE_H
#define DC_POWER_ANALYSE_H

#include "device/device.h"
#include "onnx/model.h"

#include <decrest/trace.h>

/* `model`, `device` and `observer` replace options->model_path, device_path and observer. `model`
 * and `observer` may be NULL. All memory that *result points to is in `result_pool`. */
decrest_status dc_trace_analyse(dc_pool *scratch_pool, dc_pool *result_pool,
                                const char *capture_path, const decrest_trace_options *options,
                                const dc_model *model, const dc_device *device,
                                const decrest_observer *observer, decrest_trace_result *result,
                                decrest_error *err);

/* Fails if `options` has a marks file or layer timings, which several captures cannot share.
 * `operation` is for the message, such as "a comparison". */
decrest_status dc_trace_options_check_shareable(const decrest_trace_options *options,
                                                const char *operation, decrest_error *err);

/* Fails with DECREST_BAD_INPUT and the cause if the analysis found no inference, or an ambiguous
 * one. */
decrest_status dc_trace_require_inference(const decrest_trace_result *trace, decrest_error *err);

/* Fails unless two traces have the same unit, window, idle source and kind of samples, so that
 * their peaks can be compared. Each must have an inference. */
decrest_status dc_traces_check_comparable(const decrest_trace_result *baseline,
                                          const decrest_trace_result *trace, decrest_error *err);

#endif
