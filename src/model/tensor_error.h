/* The relative error of one numeric tensor against its reference.
 *
 * It is RMS(actual - expected) / RMS(expected), or the largest such error of a minor group if that
 * is greater. A minor group is the slices along one axis whose magnitudes are far below all the
 * others, such as a detector's scores beside its box coordinates. */
#ifndef DC_MODEL_TENSOR_ERROR_H
#define DC_MODEL_TENSOR_ERROR_H

#include "onnx/type.h"

typedef struct {
    double error;    /* never NAN; absolute if !has_signal, and 0 if has_nan */
    bool has_signal; /* an expected value is finite and not zero */
    bool has_nan;    /* an expected value is NAN */
    double rms;      /* of the finite expected values */

    /* Replaces `error` if another output is far larger. It is lower only for a tensor of low
     * probabilities whose differences are within the resolution of float16 arithmetic. */
    double minor_output_error;
} dc_tensor_error;

/* Both arrays have the static `type`. `is_quantized` allows for 8-bit rounding in minor groups. */
dc_tensor_error dc_tensor_error_compute(const dc_type *type, const void *expected,
                                        const void *actual, bool is_quantized);

#endif
