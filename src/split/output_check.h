/* Comparing, bit for bit, the outputs of a model with barriers (inserted nodes that pause the NPU)
 * and of the baseline, the same model without them. */
#ifndef DC_SPLIT_OUTPUT_CHECK_H
#define DC_SPLIT_OUTPUT_CHECK_H

#include "onnx/samples.h"
#include "split/validation.h"

#include <decrest/split.h>

/* The samples that models are run on, and where they run. */
typedef struct {
    decrest_output_check output_check;
    decrest_strings input_paths;
    dc_samples samples;
    dc_npy_array labels; /* its `data` is NULL without options.labels_path */
} dc_test_data;

decrest_status dc_test_data_open(dc_pool *pool, const dc_model *model,
                                 const decrest_verify_options *options, dc_test_data *data,
                                 decrest_error *err);

/* Runs a compiled `build` and the baseline on the test data. Sets build->sample_count, and
 * build->validation.failure if the outputs differ. */
decrest_status dc_split_build_check_outputs(dc_pool *pool, const dc_baseline *baseline,
                                            const dc_test_data *data, dc_split_build *build,
                                            decrest_error *err);

#endif
