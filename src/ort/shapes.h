/* Type and shape inference with ONNX Runtime. */
#ifndef DC_ORT_SHAPES_H
#define DC_ORT_SHAPES_H

#include "onnx/model.h"
#include "onnx/type.h"

/* *types is indexed by tensor. The type of a constant is zeroed, unless it is a graph output. */
decrest_status dc_types_infer(dc_pool *pool, const dc_model *model, const dc_type **types,
                              decrest_error *err);

#endif
