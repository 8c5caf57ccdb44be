#include "htp/overridable.h"

#include "onnx/weights.h"

#define LAYER_OPS "Conv ConvTranspose Gemm MatMul MatMulNBits LSTM GRU RNN"
#define WEIGHT_CONVERSION_OPS "QuantizeLinear DequantizeLinear Cast Transpose Reshape Identity"
#define REMEDY                                                                                     \
    "remove them from graph.input (ONNX Runtime's remove_initializer_from_input.py does), or "     \
    "export with keep_initializers_as_inputs=False"

/* The limit allows for bias vectors. One overridable kernel of 16 KiB can multiply the DRAM
 * traffic. */
static const double max_layer_weight_bytes = 8 * 1024;

typedef struct {
    size_t count;
    double bytes;
    dc_str first_name;
} initializer_summary;

bool dc_overridable_is_supported(const dc_model *model)
{
    uint64_t version = 0;
    for (size_t i = 0; i < model->fields.count; i++)
        if (model->fields.items[i].number == DC_MODEL_IR_VERSION)
            version = model->fields.items[i].integer;
    return version >= DC_OVERRIDABLE_IR_VERSION;
}

/* Sets is_weight[id] for each tensor that is a layer's weight, or is converted to one. Inputs 1 and
 * 2 are the weight and the bias, or a recurrent layer's two weights. */
static void find_layer_weights(const dc_model *model, bool *is_weight)
{
    for (size_t n = model->nodes.count; n-- > 0;) {
        const dc_node *node = &model->nodes.items[n];
        const dc_tensor *output = dc_node_get_output(model, node, 0);
        bool is_layer = dc_node_has_op(node, LAYER_OPS);
        bool is_conversion = dc_node_has_op(node, WEIGHT_CONVERSION_OPS) && output &&
                             is_weight[output - model->tensors.items];
        /* The layers inside a local function or a subgraph are not indexed. */
        bool is_opaque = node->domain.size > 0 || dc_node_has_op(node, "If Loop Scan");
        is_opaque &= !dc_node_has_op(node, LAYER_OPS " " WEIGHT_CONVERSION_OPS);
        dc_index_span operands = is_opaque ? node->dependencies : node->inputs;
        for (uint32_t i = 0; i < operands.count; i++)
            if (operands.items[i] != DC_NONE &&
                (is_opaque || (is_layer && (i == 1 || i == 2)) || (is_conversion && i == 0)))
                is_weight[operands.items[i]] = true;
    }
}

static void add_initializer(initializer_summary *summary, dc_str name, dc_str tensor)
{
    if (summary->count++ == 0)
        summary->first_name = name;
    summary->bytes += dc_tensor_proto_compute_bytes(tensor);
}

static decrest_status summarize_overridable(dc_pool *pool, const dc_model *model,
                                            initializer_summary *initializers,
                                            initializer_summary *weights, decrest_error *err)
{
    bool *is_input, *is_weight;
    DC_CHECK_ALLOC(is_input = DC_NEW(pool, bool, model->tensors.count));
    DC_CHECK_ALLOC(is_weight = DC_NEW(pool, bool, model->tensors.count));
    find_layer_weights(model, is_weight);
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_INPUT)
            continue;
        uint32_t id = dc_map_get(&model->tensor_ids,
                                 dc_wire_get_field(field->payload, DC_VALUE_NAME).payload);
        if (id != DC_NONE)
            is_input[id] = true;
    }
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_INITIALIZER)
            continue;
        dc_str name = dc_wire_get_field(field->payload, DC_TENSOR_NAME).payload;
        uint32_t id = dc_map_get(&model->tensor_ids, name);
        if (id == DC_NONE || !is_input[id] || !model->tensors.items[id].consumers.count)
            continue;
        add_initializer(initializers, name, field->payload);
        if (is_weight[id])
            add_initializer(weights, name, field->payload);
    }
    return DECREST_OK;
}

static decrest_status add_warning_once(dc_toolchain *toolchain, const char *warning,
                                       decrest_error *err)
{
    for (size_t i = 0; i < toolchain->warnings.count; i++)
        if (strcmp(toolchain->warnings.items[i], warning) == 0)
            return DECREST_OK;
    DC_CHECK_ALLOC(warning = dc_str_copy(toolchain->pool, dc_str_from_cstr(warning)));
    DC_CHECK_ALLOC(DC_PUSH(toolchain->pool, toolchain->warnings, warning));
    return DECREST_OK;
}

decrest_status dc_overridable_check(dc_pool *pool, dc_toolchain *toolchain, const dc_model *model,
                                    decrest_error *err)
{
    if (!dc_overridable_is_supported(model))
        return DECREST_OK;
    dc_pool *scratch_pool;
    initializer_summary initializers = {0}, weights = {0};
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(summarize_overridable(scratch_pool, model, &initializers, &weights, err));
    if (weights.bytes > max_layer_weight_bytes)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: %.0f kB of weights, such as \"%.*s\", are both initializers and graph "
                       "inputs, so they are not constants to the HTP compiler, which can then take "
                       "minutes and give a slower schedule, in the application too; " REMEDY
                       ". If the "
                       "application supplies them as inputs, remove the initializers instead",
                       model->path, weights.bytes / 1000, DC_STR_ARG(weights.first_name));
    if (initializers.count) {
        const char *warning;
        DC_CHECK_ALLOC(
            warning = dc_format(
                scratch_pool,
                "%s: initializers that are also graph inputs (%zu, such as "
                "\"%.*s\") are not constants to the HTP compiler, so nodes that "
                "read them may stay on the CPU; unless the application overrides them, " REMEDY,
                model->path, initializers.count, DC_STR_ARG(initializers.first_name)));
        DC_TRY(add_warning_once(toolchain, warning, err));
    }
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}
