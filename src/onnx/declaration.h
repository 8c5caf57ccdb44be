/* The declared types of a graph's inputs and outputs, including those that dc_type cannot express:
 * strings, sequences, maps, and tensors without a rank. */
#ifndef DC_ONNX_DECLARATION_H
#define DC_ONNX_DECLARATION_H

#include "onnx/signature.h"

typedef enum { DC_KIND_OTHER, DC_KIND_TENSOR, DC_KIND_SEQUENCE, DC_KIND_MAP } dc_value_kind;

typedef struct {
    const char *name;
    dc_value_kind kind;
    bool is_optional; /* the type is ONNX's optional(T); the other fields describe T */

    /* Tensors only. */
    int data_type; /* a TensorProto.DataType */
    bool has_rank; /* a rank of at most DC_MAX_RANK is declared */
    bool exceeds_max_rank;
    dc_type shape; /* its element type is DC_UNKNOWN if dc_element_type lacks data_type */
} dc_declaration;

typedef DC_LIST(dc_declaration) dc_declaration_list;

typedef enum {
    DC_REQUIRED_INPUTS,    /* the graph inputs without an initializer */
    DC_OVERRIDABLE_INPUTS, /* those with one, which is their default value since IR version 4 */
    DC_GRAPH_OUTPUTS,
} dc_declaration_set;

/* Appends the declarations in `set` to *list, in the model's order. */
decrest_status dc_model_append_declarations(dc_pool *pool, const dc_model *model,
                                            dc_declaration_set set, dc_declaration_list *list,
                                            decrest_error *err);

/* Like dc_model_list_inputs, but an input that dc_type cannot express gets a zeroed type. It still
 * fails on a rank above DC_MAX_RANK. */
decrest_status dc_model_list_inputs_of_any_type(dc_pool *pool, const dc_model *model,
                                                dc_tensor_info_list *inputs, decrest_error *err);

#endif
