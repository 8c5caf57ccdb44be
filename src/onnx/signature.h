/* A model's inputs and outputs, and binding its dynamic dimensions to sizes. */
#ifndef DC_ONNX_SIGNATURE_H
#define DC_ONNX_SIGNATURE_H

#include "onnx/model.h"
#include "onnx/type.h"

typedef struct {
    const char *name;
    dc_type type; /* a dynamic dimension is -1 */
} dc_tensor_info;

typedef DC_LIST(dc_tensor_info) dc_tensor_info_list;

/* The contents of a TypeProto.Tensor. */
typedef struct {
    uint64_t data_type; /* a TensorProto.DataType */
    dc_type type;       /* a dynamic dimension is -1; the rank is 0 unless has_rank */
    dc_str dim_names[DC_MAX_RANK];
    bool has_rank; /* a rank of at most DC_MAX_RANK is declared */
    bool exceeds_max_rank;
} dc_declared_tensor_type;

dc_declared_tensor_type dc_tensor_type_parse(dc_str message);

/* Lists the graph inputs that have no initializer. */
decrest_status dc_model_list_inputs(dc_pool *pool, const dc_model *model,
                                    dc_tensor_info_list *inputs, decrest_error *err);
decrest_status dc_model_list_outputs(dc_pool *pool, const dc_model *model, dc_string_list *names,
                                     decrest_error *err);

/* Encodes the ValueInfoProto of a tensor. */
dc_buffer dc_value_info_encode(dc_pool *pool, dc_str name, const dc_type *type);

/* Lists the unbound input dimensions by name, once each, in order of first use. An unnamed one is
 * called "INPUT:AXIS". */
decrest_status dc_model_list_dynamic_dims(dc_pool *pool, const dc_model *model,
                                          dc_string_list *names, decrest_error *err);

/* Binds every dynamic input dimension to its size in `dims`, whose entries are "NAME=N". Fails if
 * an entry is malformed or matches no dimension, or if a dimension has no entry. */
decrest_status dc_model_bind_dims(dc_pool *pool, const dc_model *model, decrest_strings dims,
                                  const dc_model **static_model, decrest_error *err);

/* Lists the "NAME=N" that give the inputs of `model` the shapes of `static_inputs`, by name. */
decrest_status dc_model_infer_dims(dc_pool *pool, const dc_model *model,
                                   const dc_tensor_info_list *static_inputs, dc_string_list *dims,
                                   decrest_error *err);

/* Binds every dynamic input dimension to `size`. */
decrest_status dc_model_bind_all_dims(dc_pool *pool, const dc_model *model, uint32_t size,
                                      const dc_model **static_model, decrest_error *err);

#endif
