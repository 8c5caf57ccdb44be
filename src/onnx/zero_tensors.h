/* Finding the tensors that are zero for all finite inputs, such as zeros_like(x) or x * 0. */
#ifndef DC_ONNX_ZERO_TENSORS_H
#define DC_ONNX_ZERO_TENSORS_H

#include "onnx/model.h"

/* *is_zero is indexed by tensor. It is conservative: the result of an unknown operator, a subgraph
 * or a function is never zero. An initializer counts with its default value. */
decrest_status dc_model_find_zero_tensors(dc_pool *pool, const dc_model *model,
                                          const bool **is_zero, decrest_error *err);

#endif
