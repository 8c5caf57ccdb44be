#include "htp/tagged_model.h"

#include "base/number.h"
#include "onnx/editor.h"
#include "onnx/weights.h"

#define DELIMITERS "@~^!&"

enum { MAX_FUNCTION_COPIES = 100000 };

typedef struct {
    dc_model_editor editor;
    dc_map functions;       /* function key to index in the model's fields */
    dc_map function_copies; /* the set of (function key, node index) pairs already copied */
    uint32_t node_index;    /* of the current main-graph node */
    char delimiter;
} node_tagger;

bool dc_parse_node_tag(dc_str name, char delimiter, uint64_t *node_index)
{
    dc_str_consume_token(&name, delimiter);
    while (name.size) {
        if (dc_consume_uint(&name, node_index) && name.size && name.data[0] == delimiter)
            return true;
        dc_str_consume_token(&name, delimiter);
    }
    return false;
}

static bool has_tag_in_tensor_name(const dc_model *model, char delimiter)
{
    uint64_t node_index;
    for (size_t i = 0; i < model->tensors.count; i++)
        if (dc_parse_node_tag(model->tensors.items[i].name, delimiter, &node_index))
            return true;
    return false;
}

decrest_status dc_select_tag_delimiter(const dc_model *model, char *delimiter, decrest_error *err)
{
    for (const char *candidate = DELIMITERS; *candidate; candidate++) {
        *delimiter = *candidate;
        if (!has_tag_in_tensor_name(model, *delimiter))
            return DECREST_OK;
    }
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: cannot tag the nodes: for each of the characters " DELIMITERS
                   ", a tensor name has a number between two of them; rename the tensors whose "
                   "names contain a pattern such as @12@",
                   model->path);
}

/* Also replaces the characters that would make the name ambiguous in the compiler's text dump. */
static dc_str format_tagged_name(node_tagger *tagger, dc_str name)
{
    char *sanitized_name = dc_str_copy(tagger->editor.pool, name);
    for (char *c = sanitized_name; c && *c; c++)
        if (*c == tagger->delimiter || *c == '\'' || *c == '\\' || (unsigned char)*c < ' ')
            *c = '_';
    return dc_editor_format(&tagger->editor, "%s%c%u%c",
                            dc_editor_check_string(&tagger->editor, sanitized_name).data,
                            tagger->delimiter, tagger->node_index, tagger->delimiter);
}

/* `message` is a FunctionProto or a NodeProto, and the other parameters are its field numbers. */
static dc_str format_function_key(node_tagger *tagger, dc_str message, uint32_t domain_field,
                                  uint32_t name_field, uint32_t overload_field)
{
    return dc_editor_format(&tagger->editor, "%.*s\n%.*s\n%.*s",
                            DC_STR_ARG(dc_wire_get_field(message, domain_field).payload),
                            DC_STR_ARG(dc_wire_get_field(message, name_field).payload),
                            DC_STR_ARG(dc_wire_get_field(message, overload_field).payload));
}

static dc_buffer tag_node(node_tagger *tagger, dc_str node, dc_str name, int depth);

/* If `node` calls a local function, adds a copy of that function with tagged nodes, because ONNX
 * Runtime discards the caller's name when it inlines a function. Returns the new op type of `node`.
 */
static dc_str copy_called_function(node_tagger *tagger, dc_str node, int depth)
{
    dc_model_editor *editor = &tagger->editor;
    dc_str op = dc_wire_get_field(node, DC_NODE_OP).payload;
    if (!tagger->functions.count || depth > DC_MAX_SUBGRAPH_DEPTH ||
        tagger->function_copies.count > MAX_FUNCTION_COPIES)
        return op;
    dc_str key = format_function_key(tagger, node, DC_NODE_DOMAIN, DC_NODE_OP, DC_NODE_OVERLOAD);
    uint32_t field_index = dc_map_get(&tagger->functions, key);
    if (field_index == DC_NONE)
        return op;
    op = dc_editor_format(editor, "%.*s_of_node_%u", DC_STR_ARG(op), tagger->node_index);
    key = dc_editor_format(editor, "%.*s\n%u", DC_STR_ARG(key), tagger->node_index);
    if (dc_map_get(&tagger->function_copies, key) != DC_NONE)
        return op;
    if (!dc_map_put(&tagger->function_copies, key, field_index))
        editor->has_failed = true;

    dc_buffer copy = {.pool = editor->pool};
    dc_str remaining = editor->base->fields.items[field_index].payload;
    for (dc_field field; dc_wire_next_field(&remaining, &field);) {
        if (field.number == DC_FUNCTION_NODE) {
            dc_str output_name = dc_wire_get_field(field.payload, DC_NODE_OUTPUT).payload;
            dc_buffer tagged_node = tag_node(tagger, field.payload, output_name, depth + 1);
            dc_wire_put_message(&copy, DC_FUNCTION_NODE, &tagged_node);
        } else if (field.number != DC_FUNCTION_NAME) {
            dc_buffer_append(&copy, field.raw);
        }
    }
    dc_wire_put_bytes(&copy, DC_FUNCTION_NAME, op);
    dc_editor_add_field(editor, &editor->fields, DC_MODEL_FUNCTION, &copy);
    return op;
}

/* Returns a copy of the NodeProto `node`, named `name` plus the tag. */
static dc_buffer tag_node(node_tagger *tagger, dc_str node, dc_str name, int depth)
{
    dc_buffer tagged_node = {.pool = tagger->editor.pool};
    dc_str remaining = node;
    for (dc_field field; dc_wire_next_field(&remaining, &field);)
        if (field.number != DC_NODE_NAME && field.number != DC_NODE_OP)
            dc_buffer_append(&tagged_node, field.raw);
    dc_wire_put_bytes(&tagged_node, DC_NODE_NAME, format_tagged_name(tagger, name));
    dc_wire_put_bytes(&tagged_node, DC_NODE_OP, copy_called_function(tagger, node, depth));
    return tagged_node;
}

decrest_status dc_tagged_model_create(dc_pool *pool, const dc_model *model,
                                      const dc_model **tagged_model, decrest_error *err)
{
    DC_TRY(dc_weights_externalize(pool, model, &model, err));
    node_tagger tagger = {.editor = dc_editor_create(pool, model),
                          .functions.pool = pool,
                          .function_copies.pool = pool};
    DC_TRY(dc_select_tag_delimiter(model, &tagger.delimiter, err));
    for (uint32_t i = 0; i < model->fields.count; i++) {
        const dc_field *field = &model->fields.items[i];
        if (field->number != DC_MODEL_FUNCTION)
            continue;
        dc_str key = format_function_key(&tagger, field->payload, DC_FUNCTION_DOMAIN,
                                         DC_FUNCTION_NAME, DC_FUNCTION_OVERLOAD);
        DC_CHECK_ALLOC(dc_map_put(&tagger.functions, key, i));
    }
    for (; tagger.node_index < model->nodes.count; tagger.node_index++) {
        const dc_node *node = &model->nodes.items[tagger.node_index];
        dc_buffer tagged_node = tag_node(&tagger, node->message, node->name, 0);
        dc_editor_replace_field(&tagger.editor, &tagger.editor.graph_fields, node->field_index,
                                &tagged_node);
    }
    return dc_editor_build_model(&tagger.editor, tagged_model, err);
}
