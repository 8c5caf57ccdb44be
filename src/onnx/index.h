/* Building the node and tensor index of a model's main graph. */
#ifndef DC_ONNX_INDEX_H
#define DC_ONNX_INDEX_H

#include "onnx/model.h"

/* Fills in model->nodes, tensors and tensor_ids from graph_fields. Fails on a cycle, and on a
 * tensor that is undefined or defined twice. */
decrest_status dc_model_build_index(dc_pool *pool, dc_model *model, decrest_error *err);

/* The tensor's name if the GraphProto field is an input or an initializer; otherwise empty. */
dc_str dc_field_get_defined_name(const dc_field *field);

#endif
