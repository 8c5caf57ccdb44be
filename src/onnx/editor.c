#include "onnx/editor.h"

#include "onnx/index.h"

static bool copy_fields(dc_pool *pool, const dc_field_list *source, dc_field_list *destination)
{
    destination->items = dc_pool_copy(pool, source->items, source->count, sizeof *source->items);
    destination->count = destination->capacity = destination->items ? source->count : 0;
    return destination->items != NULL;
}

dc_model_editor dc_editor_create(dc_pool *pool, const dc_model *base)
{
    dc_model_editor editor = {.pool = pool, .base = base};
    editor.has_failed = !copy_fields(pool, &base->fields, &editor.fields) ||
                        !copy_fields(pool, &base->graph_fields, &editor.graph_fields);
    return editor;
}

decrest_status dc_editor_build_model(dc_model_editor *editor, const dc_model **model,
                                     decrest_error *err)
{
    dc_model *edited_model;
    DC_CHECK_ALLOC(!editor->has_failed);
    DC_CHECK_ALLOC(edited_model = DC_NEW(editor->pool, dc_model, 1));
    *edited_model = (dc_model){.source = editor->base->source, .path = editor->base->path};
    DC_CHECK_ALLOC(copy_fields(editor->pool, &editor->fields, &edited_model->fields));
    DC_CHECK_ALLOC(copy_fields(editor->pool, &editor->graph_fields, &edited_model->graph_fields));
    DC_TRY(dc_model_build_index(editor->pool, edited_model, err));
    *model = edited_model;
    return DECREST_OK;
}

dc_str dc_editor_check_string(dc_model_editor *editor, const char *text)
{
    editor->has_failed |= !text;
    return dc_str_from_cstr(text ? text : "");
}

void dc_editor_add_field(dc_model_editor *editor, dc_field_list *list, uint32_t number,
                         const dc_buffer *message)
{
    dc_field field;
    if (!dc_field_create(number, message, &field) || !DC_PUSH(editor->pool, *list, field))
        editor->has_failed = true;
}

void dc_editor_replace_field(dc_model_editor *editor, dc_field_list *list, size_t index,
                             const dc_buffer *message)
{
    if (editor->has_failed ||
        !dc_field_create(list->items[index].number, message, &list->items[index]))
        editor->has_failed = true;
}

/* The encoded NodeProto, including earlier edits. */
static dc_str get_node_message(const dc_model_editor *editor, const dc_node *node)
{
    return editor->has_failed ? (dc_str){0} : editor->graph_fields.items[node->field_index].payload;
}

dc_str dc_editor_get_input(const dc_model_editor *editor, const dc_node *node, uint32_t position)
{
    dc_str remaining = get_node_message(editor, node);
    dc_field field;
    for (uint32_t i = 0; dc_wire_find_next(&remaining, DC_NODE_INPUT, &field); i++)
        if (i == position)
            return field.payload;
    return (dc_str){0};
}

void dc_editor_remove_node(dc_model_editor *editor, const dc_node *node)
{
    if (!editor->has_failed)
        editor->graph_fields.items[node->field_index] = (dc_field){0};
}

void dc_editor_rename_node(dc_model_editor *editor, const dc_node *node, dc_str name)
{
    dc_buffer edited_node = {.pool = editor->pool};
    dc_wire_put_except(&edited_node, get_node_message(editor, node), DC_NODE_NAME);
    dc_wire_put_bytes(&edited_node, DC_NODE_NAME, name);
    dc_editor_replace_field(editor, &editor->graph_fields, node->field_index, &edited_node);
}

static dc_buffer create_attribute(dc_pool *pool, const char *name, uint32_t attribute_type)
{
    dc_buffer attribute = {.pool = pool};
    dc_wire_put_bytes(&attribute, DC_ATTRIBUTE_NAME, dc_str_from_cstr(name));
    dc_wire_put_integer(&attribute, DC_ATTRIBUTE_TYPE, attribute_type);
    return attribute;
}

void dc_editor_set_string_attribute(dc_model_editor *editor, const dc_node *node, const char *name,
                                    dc_str value)
{
    dc_buffer edited_node = {.pool = editor->pool};
    dc_str remaining = get_node_message(editor, node);
    for (dc_field field; dc_wire_next_field(&remaining, &field);)
        if (field.number != DC_NODE_ATTRIBUTE ||
            !dc_str_equal_cstr(dc_wire_get_field(field.payload, DC_ATTRIBUTE_NAME).payload, name))
            dc_buffer_append(&edited_node, field.raw);
    dc_buffer attribute = create_attribute(editor->pool, name, DC_ATTRIBUTE_TYPE_STRING);
    dc_wire_put_bytes(&attribute, DC_ATTRIBUTE_STRING, value);
    dc_wire_put_message(&edited_node, DC_NODE_ATTRIBUTE, &attribute);
    dc_editor_replace_field(editor, &editor->graph_fields, node->field_index, &edited_node);
}

static void rename_tensor(dc_model_editor *editor, const dc_node *node, uint32_t field_number,
                          dc_str old_name, dc_str new_name)
{
    dc_buffer edited_node = {.pool = editor->pool};
    dc_str remaining = get_node_message(editor, node);
    for (dc_field field; dc_wire_next_field(&remaining, &field);) {
        if (field.number == field_number && dc_str_equal(field.payload, old_name))
            dc_wire_put_bytes(&edited_node, field_number, new_name);
        else
            dc_buffer_append(&edited_node, field.raw);
    }
    dc_editor_replace_field(editor, &editor->graph_fields, node->field_index, &edited_node);
}

void dc_editor_rename_input(dc_model_editor *editor, const dc_node *node, dc_str old_name,
                            dc_str new_name)
{
    rename_tensor(editor, node, DC_NODE_INPUT, old_name, new_name);
}

void dc_editor_rename_output(dc_model_editor *editor, const dc_node *node, dc_str old_name,
                             dc_str new_name)
{
    rename_tensor(editor, node, DC_NODE_OUTPUT, old_name, new_name);
}

static dc_str add_node(dc_model_editor *editor, const dc_node_spec *node,
                       const dc_buffer *attribute)
{
    dc_str output = node->output.size ? node->output : node->name;
    dc_buffer message = {.pool = editor->pool};
    for (size_t i = 0; i < DC_ARRAY_SIZE(node->inputs) && node->inputs[i].size; i++)
        dc_wire_put_bytes(&message, DC_NODE_INPUT, node->inputs[i]);
    dc_wire_put_bytes(&message, DC_NODE_OUTPUT, output);
    dc_wire_put_bytes(&message, DC_NODE_NAME, node->name);
    dc_wire_put_bytes(&message, DC_NODE_OP, dc_str_from_cstr(node->op));
    if (attribute)
        dc_wire_put_message(&message, DC_NODE_ATTRIBUTE, attribute);
    dc_str remaining = node->attribute_source;
    for (dc_field field; dc_wire_find_next(&remaining, DC_NODE_ATTRIBUTE, &field);)
        dc_buffer_append(&message, field.raw);
    if (node->domain.size)
        dc_wire_put_bytes(&message, DC_NODE_DOMAIN, node->domain);
    dc_editor_add_field(editor, &editor->graph_fields, DC_GRAPH_NODE, &message);
    return output;
}

dc_str dc_editor_add_node(dc_model_editor *editor, dc_node_spec node)
{
    if (!node.int_attribute)
        return add_node(editor, &node, NULL);
    dc_buffer attribute = create_attribute(editor->pool, node.int_attribute, DC_ATTRIBUTE_TYPE_INT);
    dc_wire_put_integer(&attribute, DC_ATTRIBUTE_INT, (uint64_t)node.int_value);
    return add_node(editor, &node, &attribute);
}

dc_str dc_editor_add_constant(dc_model_editor *editor, dc_str name, const dc_type *type,
                              const void *data)
{
    dc_buffer tensor = {.pool = editor->pool};
    for (uint32_t i = 0; i < type->rank; i++)
        dc_wire_put_integer(&tensor, DC_TENSOR_DIMS, (uint64_t)type->dims[i]);
    dc_wire_put_integer(&tensor, DC_TENSOR_DATA_TYPE, type->element);
    dc_wire_put_bytes(&tensor, DC_TENSOR_RAW_DATA, (dc_str){data, dc_type_count_bytes(type)});
    dc_buffer attribute = create_attribute(editor->pool, "value", DC_ATTRIBUTE_TYPE_TENSOR);
    dc_wire_put_message(&attribute, DC_ATTRIBUTE_TENSOR, &tensor);
    return add_node(editor, &(dc_node_spec){.op = "Constant", .name = name}, &attribute);
}

void dc_editor_add_output(dc_model_editor *editor, dc_str tensor_name)
{
    dc_buffer value_info = {.pool = editor->pool};
    dc_wire_put_bytes(&value_info, DC_VALUE_NAME, tensor_name);
    dc_editor_add_field(editor, &editor->graph_fields, DC_GRAPH_OUTPUT, &value_info);
}
