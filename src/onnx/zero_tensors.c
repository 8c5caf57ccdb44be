#include "onnx/zero_tensors.h"

#include "onnx/snapshot.h"

/* The result is zero if the first input is. */
#define ZERO_PRESERVING_OPS                                                                        \
    "Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split "  \
    "Gather GatherElements GatherND Neg Abs Relu Sqrt Tanh Div ReduceSum ReduceMean ReduceMax "    \
    "ReduceMin"

/* The result is zero if all inputs are. */
#define COMBINING_OPS "Add Sub Sum Mean Max Min Concat"

/* The product of the first two inputs, plus an optional third. */
#define PRODUCT_OPS "Mul MatMul Conv ConvTranspose Gemm"

enum { BIAS_POSITION = 2, ZERO_POINT_POSITION = 2 };

static bool is_input_zero(const dc_node *node, uint32_t position, const bool *is_zero)
{
    return position < node->inputs.count && node->inputs.items[position] != DC_NONE &&
           is_zero[node->inputs.items[position]];
}

static bool has_zero_factor(const dc_node *node, const bool *is_zero)
{
    return is_input_zero(node, 0, is_zero) || is_input_zero(node, 1, is_zero);
}

static bool has_only_zero_inputs(const dc_node *node, const bool *is_zero)
{
    for (uint32_t i = 0; i < node->inputs.count; i++)
        if (!is_input_zero(node, i, is_zero))
            return false;
    return true;
}

static bool is_constant_zero(const dc_model *model, const dc_node *node)
{
    dc_str scalar = dc_node_find_attribute(node, "value_float");
    dc_str value = dc_node_find_attribute(node, "value");
    if (scalar.size)
        return dc_field_is_zero(dc_wire_get_field(scalar, DC_ATTRIBUTE_FLOAT));
    if (!value.size)
        return dc_node_has_op(node, "ConstantOfShape");
    return dc_snapshot_is_tensor_zero(model, dc_wire_get_field(value, DC_ATTRIBUTE_TENSOR).payload);
}

/* A quantized zero equals the zero point. */
static bool is_dequantized_zero(const dc_model *model, const dc_node *node, const bool *is_zero)
{
    const dc_tensor *zero_point = dc_node_get_input(model, node, ZERO_POINT_POSITION);
    const dc_node *producer = dc_tensor_get_producer(model, dc_node_get_input(model, node, 0));
    if (dc_node_has_op(producer, "QuantizeLinear"))
        return is_input_zero(producer, 0, is_zero) &&
               dc_node_get_input(model, producer, ZERO_POINT_POSITION) == zero_point;
    return is_input_zero(node, 0, is_zero) &&
           (!zero_point || is_input_zero(node, ZERO_POINT_POSITION, is_zero));
}

static bool is_result_zero(const dc_model *model, const dc_node *node, const bool *is_zero)
{
    if (node->domain.size && !dc_str_equal_cstr(node->domain, "ai.onnx"))
        return false;
    if (dc_node_has_op(node, "Constant ConstantOfShape"))
        return is_constant_zero(model, node);
    if (dc_node_has_op(node, "DequantizeLinear"))
        return is_dequantized_zero(model, node, is_zero);
    if (dc_node_has_op(node, "Sub") &&
        dc_node_get_input(model, node, 0) == dc_node_get_input(model, node, 1))
        return true;
    if (dc_node_has_op(node, PRODUCT_OPS))
        return has_zero_factor(node, is_zero) && (!dc_node_get_input(model, node, BIAS_POSITION) ||
                                                  is_input_zero(node, BIAS_POSITION, is_zero));
    if (dc_node_has_op(node, COMBINING_OPS))
        return has_only_zero_inputs(node, is_zero);
    return is_input_zero(node, 0, is_zero) && dc_node_has_op(node, ZERO_PRESERVING_OPS);
}

decrest_status dc_model_find_zero_tensors(dc_pool *pool, const dc_model *model,
                                          const bool **is_zero, decrest_error *err)
{
    bool *flags;
    DC_CHECK_ALLOC(*is_zero = flags = DC_NEW(pool, bool, model->tensors.count));
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_INITIALIZER)
            continue;
        uint32_t t = dc_map_get(&model->tensor_ids,
                                dc_wire_get_field(field->payload, DC_TENSOR_NAME).payload);
        if (t != DC_NONE)
            flags[t] = dc_snapshot_is_tensor_zero(model, field->payload);
    }
    for (size_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        bool is_node_zero = is_result_zero(model, node, flags);
        for (uint32_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.items[i] != DC_NONE)
                flags[node->outputs.items[i]] = is_node_zero;
    }
    return DECREST_OK;
}
