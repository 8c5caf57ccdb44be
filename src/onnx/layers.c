#include "onnx/layers.h"

#include "onnx/index.h"
#include "onnx/type.h"
#include "onnx/weights.h"

enum { BIAS_INPUT = 2, BIASED_CONV_INPUT_COUNT = 3, MAX_ACTIVATION_INPUT_COUNT = 3 /* of Clip */ };

const dc_node *dc_tensor_get_sole_consumer(const dc_model *model, const dc_tensor *tensor)
{
    return tensor && tensor->consumers.count == 1 ? &model->nodes.items[tensor->consumers.items[0]]
                                                  : NULL;
}

static const dc_tensor *find_constant_input(const dc_model *model, const dc_node *node)
{
    for (uint32_t i = 0; i < node->inputs.count; i++) {
        const dc_tensor *input = dc_node_get_input(model, node, i);
        if (input && input->is_constant)
            return input;
    }
    return NULL;
}

dc_operand dc_layer_find_bias(const dc_model *model, const dc_node *node)
{
    const dc_node *consumer =
        dc_tensor_get_sole_consumer(model, dc_node_get_output(model, node, 0));
    const dc_tensor *weights = dc_node_get_input(model, node, 1);
    if (!dc_node_has_op(node, DC_MATRIX_OPS) || !weights || !weights->is_constant ||
        dc_node_has_op(dc_tensor_get_producer(model, weights), "DequantizeLinear"))
        return (dc_operand){0};
    const dc_tensor *consumer_constant = consumer ? find_constant_input(model, consumer) : NULL;
    if (dc_node_has_op(node, "MatMul"))
        return dc_node_has_op(consumer, "Add") && consumer_constant
                   ? (dc_operand){.node = consumer, .tensor = consumer_constant}
                   : (dc_operand){0};
    const dc_tensor *bias = dc_node_get_input(model, node, BIAS_INPUT);
    bool is_folded = consumer_constant && dc_node_has_op(consumer, "BatchNormalization Add Mul");
    return bias && bias->is_constant && !is_folded ? (dc_operand){.node = node, .tensor = bias}
                                                   : (dc_operand){0};
}

/* Whether `tensor` is an initializer or a Constant node's output, and has one element. */
static bool is_scalar_constant(const dc_model *model, const dc_tensor *tensor)
{
    const dc_node *producer = dc_tensor_get_producer(model, tensor);
    dc_str tensor_proto = {0};
    if (dc_node_has_op(producer, "Constant"))
        tensor_proto =
            dc_wire_get_field(dc_node_find_attribute(producer, "value"), DC_ATTRIBUTE_TENSOR)
                .payload;
    for (size_t i = 0; !producer && tensor->is_constant && i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number == DC_GRAPH_INITIALIZER &&
            dc_str_equal(dc_field_get_defined_name(field), tensor->name))
            tensor_proto = field->payload;
    }
    dc_element_type element =
        dc_element_from_onnx(dc_wire_get_field(tensor_proto, DC_TENSOR_DATA_TYPE).integer);
    return element != DC_UNKNOWN &&
           dc_tensor_proto_compute_bytes(tensor_proto) == (double)dc_element_get_size(element);
}

static bool has_node(const dc_layer_chain *chain, const dc_node *node)
{
    for (size_t i = 0; i < chain->count; i++)
        if (chain->nodes[i] == node)
            return true;
    return false;
}

static bool can_extend_chain(const dc_model *model, const dc_layer_chain *chain,
                             const dc_node *node)
{
    if (!dc_node_has_op(node, DC_ACTIVATION_OPS) || has_node(chain, node) ||
        node->inputs.count > MAX_ACTIVATION_INPUT_COUNT || node->outputs.count != 1 ||
        !dc_node_get_output(model, node, 0))
        return false;
    for (uint32_t i = 0; i < node->inputs.count; i++) {
        const dc_tensor *input = dc_node_get_input(model, node, i);
        if (!input || !(has_node(chain, dc_tensor_get_producer(model, input)) ||
                        is_scalar_constant(model, input)))
            return false;
    }
    return true;
}

/* Whether only the last node's output is used outside `chain`, and by no op that the NPU's compiler
 * could fuse into the chain. */
static bool is_complete_fusion_group(const dc_model *model, const dc_layer_chain *chain)
{
    for (size_t i = 0; i < chain->count; i++) {
        const dc_tensor *output = dc_node_get_output(model, chain->nodes[i], 0);
        bool is_last = i + 1 == chain->count;
        for (uint32_t k = 0; k < output->consumers.count; k++) {
            const dc_node *consumer = &model->nodes.items[output->consumers.items[k]];
            bool is_fusible =
                dc_node_has_op(consumer, "PRelu BatchNormalization QuantizeLinear") ||
                (dc_node_has_op(consumer, DC_ACTIVATION_OPS) &&
                 (consumer->inputs.count == 1 || find_constant_input(model, consumer)));
            if (is_last ? is_fusible : !has_node(chain, consumer))
                return false;
        }
        if (!is_last && output->is_output)
            return false;
    }
    return true;
}

dc_layer_chain dc_layer_find_chain(const dc_model *model, const dc_node *node)
{
    dc_layer_chain chain = {.nodes = {node}, .count = 1};
    if (!dc_node_has_op(node, "Conv") || !dc_node_get_output(model, node, 0) ||
        node->inputs.count != BIASED_CONV_INPUT_COUNT || !dc_layer_find_bias(model, node).node ||
        dc_wire_get_field(dc_node_find_attribute(node, "group"), DC_ATTRIBUTE_INT).integer > 1)
        return (dc_layer_chain){0};
    for (size_t i = 0; i < chain.count; i++) {
        dc_index_span consumers = dc_node_get_output(model, chain.nodes[i], 0)->consumers;
        for (uint32_t k = 0; k < consumers.count && chain.count < DC_MAX_CHAIN_NODES; k++)
            if (can_extend_chain(model, &chain, &model->nodes.items[consumers.items[k]]))
                chain.nodes[chain.count++] = &model->nodes.items[consumers.items[k]];
    }
    return is_complete_fusion_group(model, &chain) ? chain : (dc_layer_chain){0};
}

const dc_node *dc_tensor_find_quantizer(const dc_model *model, const dc_tensor *tensor)
{
    const dc_node *node = dc_tensor_get_producer(model, tensor);
    if (dc_node_has_op(node, "Cast"))
        node = dc_tensor_get_producer(model, dc_node_get_input(model, node, 0));
    return dc_node_has_op(node, "QuantizeLinear") ? node : NULL;
}

const dc_node *dc_tensor_find_producer_before_qdq(const dc_model *model, const dc_tensor *tensor)
{
    for (;;) {
        const dc_node *node = dc_tensor_get_producer(model, tensor);
        const dc_node *quantizer = dc_tensor_find_quantizer(model, tensor);
        if (!quantizer && !dc_node_has_op(node, "DequantizeLinear"))
            return node;
        tensor = dc_node_get_input(model, quantizer ? quantizer : node, 0);
    }
}
