/* Fences (bit-exact delays that idle the NPU's matrix unit) inside a layer. Each cut is an output
 * channel c at which a new group of channels starts. The Conv and its activation are duplicated for
 * each group, whose bias depends on dummy ops (the pause) that run after the previous group:
 *
 *     x -> Conv, W[:c] -> activation -> "in:y" ----------------------+
 *                                          `-> pause -> bias[c:]     +-> Concat -> y
 *     x -> Conv, W[c:] <----------------------------------'          |
 *             `-> activation ----------------------------------------+
 */
#ifndef DC_ONNX_LAYER_CUT_H
#define DC_ONNX_LAYER_CUT_H

#include "onnx/barrier_builder.h"

/* Builds the barriers of kind DC_FENCE_IN_LAYER among `builders`. */
void dc_layer_cuts_insert(dc_barrier_builder *builders, size_t count);

#endif
