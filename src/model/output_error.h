/* The output error: how far a runner's outputs are from the reference, which is the CPU's values
 * for the same inputs. It is the largest error (tensor_error.h) of an output that depends on no
 * random operator in the runner's subgraph. */
#ifndef DC_MODEL_OUTPUT_ERROR_H
#define DC_MODEL_OUTPUT_ERROR_H

#include "model/model_info.h"

typedef struct {
    /* Relative, for comparison with options.tolerance; never NAN. An error above the tolerance is a
     * failure even if the comparison is not conclusive. */
    double error;

    /* Whether a small error validates the runner. If false, compare again on other inputs: the
     * reference has a NAN, or a floating-point graph output or all outputs have only zeros and
     * infinities. An output that is zero for every input (onnx/zero_tensors.h) is compared, but
     * neither validates the runner nor prevents that. */
    bool is_conclusive;

    /* False if every output is constant or depends on a random operator, so that no input is
     * conclusive. */
    bool has_deterministic_output;
} dc_output_error;

/* The default of options.tolerance. */
double dc_output_error_get_default_tolerance(const dc_model_info *info, const dc_unit *unit);

/* `runner` has run on `table`, with its inputs taken from `reference`. */
decrest_status dc_output_error_compute(const dc_model_info *info, const dc_runner *runner,
                                       const dc_tensor_table *reference,
                                       const dc_tensor_table *table, dc_output_error *result,
                                       decrest_error *err);

#endif
