/* The dc_ab_device of this machine: a session for each variant on one unit, its sensors and its
 * clock. It bypasses the engine, whose governor would change the variant and the NPU's mode. */
#ifndef DC_ABTEST_LOCAL_DEVICE_H
#define DC_ABTEST_LOCAL_DEVICE_H

#include "abtest/experiment.h"
#include "onnx/model.h"

/* Compiles both variants, and checks that their outputs are equal. The caller sets the npu_mode of
 * *settings; this sets the fields that describe the model, its inputs and outputs, and the unit.
 * `options` must outlive `pool`. */
decrest_status dc_ab_local_device_open(dc_pool *pool, const char *model_path,
                                       const decrest_ab_test_options *options,
                                       dc_ab_settings *settings, dc_ab_device *device,
                                       decrest_error *err);

/* The model_digest of a split model whose dynamic dimensions are bound. */
decrest_status dc_ab_compute_model_digest(dc_pool *pool, const dc_model *static_model,
                                          const char **digest, decrest_error *err);

#endif
