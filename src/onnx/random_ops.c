#include "onnx/random_ops.h"

#include "onnx/index.h"

#define RANDOM_OPS                                                                                 \
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial Sampling"

typedef struct {
    const dc_model *model;
    dc_map random_functions; /* by name, so overloads and domains are not distinguished */
} random_finder;

/* A subgraph, or the body of a function. */
typedef struct name_scope {
    const struct name_scope *outer_scope; /* NULL if that is the main graph */
    dc_str message;
    bool is_function; /* it cannot refer to outer names */
} name_scope;

/* Whether `tensor` is an inline TensorProto of type bool whose values are all false. */
static bool is_false_tensor(dc_str tensor)
{
    bool has_values = false;
    for (dc_field field; dc_wire_next_field(&tensor, &field);) {
        if (field.number != DC_TENSOR_RAW_DATA && field.number != DC_TENSOR_INT32_DATA)
            continue;
        has_values = true;
        if (field.integer || (field.payload.size && field.payload.data[0]))
            return false;
    }
    return has_values;
}

/* If `field` of a graph or function defines `name`, returns true and sets *value to its constant
 * TensorProto, or to an empty string if it is not a constant. */
static bool find_definition(const dc_field *field, bool is_function, dc_str name, dc_str *value)
{
    *value = (dc_str){0};
    if (field->number != (is_function ? DC_FUNCTION_NODE : DC_GRAPH_NODE)) {
        if (field->number == DC_GRAPH_INITIALIZER)
            *value = field->payload;
        return !is_function && dc_str_equal(dc_field_get_defined_name(field), name);
    }
    dc_node node = {.message = field->payload,
                    .op = dc_wire_get_field(field->payload, DC_NODE_OP).payload};
    if (dc_node_has_op(&node, "Constant"))
        *value =
            dc_wire_get_field(dc_node_find_attribute(&node, "value"), DC_ATTRIBUTE_TENSOR).payload;
    for (dc_field output; dc_wire_find_next(&node.message, DC_NODE_OUTPUT, &output);)
        if (dc_str_equal(output.payload, name))
            return true;
    return false;
}

static bool is_constant_false(const random_finder *finder, const name_scope *scope, dc_str name)
{
    dc_str value;
    for (; scope; scope = scope->outer_scope) {
        dc_str remaining = scope->message;
        for (dc_field field; dc_wire_next_field(&remaining, &field);)
            if (find_definition(&field, scope->is_function, name, &value))
                return is_false_tensor(value);
        if (scope->is_function)
            return false;
    }
    const dc_field_list *fields = &finder->model->graph_fields;
    for (size_t i = 0; i < fields->count; i++)
        if (fields->items[i].number != DC_GRAPH_INPUT &&
            find_definition(&fields->items[i], false, name, &value))
            return is_false_tensor(value);
    return false;
}

/* The name of the node's training_mode input. Empty if it has none. */
static dc_str get_training_mode(dc_str node, dc_str op)
{
    int position = dc_str_is_one_of(op, "Dropout BitmaskDropout")           ? 2
                   : dc_str_is_one_of(op, "BiasDropout BitmaskBiasDropout") ? 4
                                                                            : -1;
    for (dc_field input; position >= 0 && dc_wire_find_next(&node, DC_NODE_INPUT, &input);)
        if (position-- == 0)
            return input.payload;
    return (dc_str){0};
}

static bool has_random_node(const random_finder *finder, const name_scope *scope);

static bool is_random_node(const random_finder *finder, const name_scope *scope, dc_str node)
{
    dc_str op = dc_wire_get_field(node, DC_NODE_OP).payload;
    dc_str training_mode = get_training_mode(node, op);
    if (dc_str_is_one_of(op, RANDOM_OPS) || dc_map_get(&finder->random_functions, op) != DC_NONE ||
        (training_mode.size && !is_constant_false(finder, scope, training_mode)))
        return true;
    for (dc_field attribute; dc_wire_find_next(&node, DC_NODE_ATTRIBUTE, &attribute);)
        for (dc_field field; dc_wire_next_field(&attribute.payload, &field);)
            if (dc_schema_get_field_type(DC_MESSAGE_ATTRIBUTE, field.number) == DC_MESSAGE_GRAPH &&
                has_random_node(finder,
                                &(name_scope){.outer_scope = scope, .message = field.payload}))
                return true;
    return false;
}

static bool has_random_node(const random_finder *finder, const name_scope *scope)
{
    dc_str remaining = scope->message;
    uint32_t number = scope->is_function ? DC_FUNCTION_NODE : DC_GRAPH_NODE;
    for (dc_field node; dc_wire_find_next(&remaining, number, &node);)
        if (is_random_node(finder, scope, node.payload))
            return true;
    return false;
}

/* Functions may call each other, so this repeats until it finds no more. */
static decrest_status find_random_functions(random_finder *finder, decrest_error *err)
{
    const dc_field_list *fields = &finder->model->fields;
    size_t previous_count;
    do {
        previous_count = finder->random_functions.count;
        for (size_t i = 0; i < fields->count; i++) {
            name_scope body = {.message = fields->items[i].payload, .is_function = true};
            if (fields->items[i].number == DC_MODEL_FUNCTION && has_random_node(finder, &body))
                DC_CHECK_ALLOC(dc_map_put(&finder->random_functions,
                                          dc_wire_get_field(body.message, DC_FUNCTION_NAME).payload,
                                          0));
        }
    } while (finder->random_functions.count > previous_count);
    return DECREST_OK;
}

decrest_status dc_model_find_random_nodes(dc_pool *pool, const dc_model *model,
                                          const bool **is_random, decrest_error *err)
{
    random_finder finder = {.model = model, .random_functions = {.pool = pool}};
    bool *flags;
    DC_CHECK_ALLOC(*is_random = flags = DC_NEW(pool, bool, model->nodes.count));
    DC_TRY(find_random_functions(&finder, err));
    for (size_t n = 0; n < model->nodes.count; n++)
        flags[n] = is_random_node(&finder, NULL, model->nodes.items[n].message);
    return DECREST_OK;
}
