#include "onnx/model.h"

#include "onnx/editor.h"
#include "onnx/index.h"
#include "onnx/weights.h"

/* Appends the fields of `message` to `list`, and those of the main graph to model->graph_fields. */
static decrest_status list_fields(dc_pool *pool, dc_model *model, dc_str message,
                                  dc_field_list *list, decrest_error *err)
{
    for (dc_field field; dc_wire_next_field(&message, &field);) {
        DC_CHECK_ALLOC(DC_PUSH(pool, *list, field));
        if (list == &model->fields && field.number == DC_MODEL_GRAPH)
            DC_TRY(list_fields(pool, model, field.payload, &model->graph_fields, err));
    }
    return DECREST_OK;
}

decrest_status dc_model_assign_node_names(dc_pool *pool, const dc_model **model, decrest_error *err)
{
    const dc_node *nodes = (*model)->nodes.items;
    dc_map node_index_by_name = {.pool = pool};
    dc_index_list nodes_to_rename = {0};
    for (uint32_t i = 0; i < (*model)->nodes.count; i++) {
        /* ONNX Runtime ignores a Constant's name, and renaming it would copy its weights. */
        if (dc_str_equal_cstr(nodes[i].op, "Constant"))
            continue;
        if (nodes[i].name.size && dc_map_get(&node_index_by_name, nodes[i].name) == DC_NONE)
            DC_CHECK_ALLOC(dc_map_put(&node_index_by_name, nodes[i].name, i));
        else
            DC_CHECK_ALLOC(DC_PUSH(pool, nodes_to_rename, i));
    }
    if (nodes_to_rename.count == 0)
        return DECREST_OK;

    dc_model_editor editor = dc_editor_create(pool, *model);
    for (size_t i = 0; i < nodes_to_rename.count; i++) {
        const dc_node *node = &nodes[nodes_to_rename.items[i]];
        const dc_tensor *output = dc_node_get_output(*model, node, 0);
        dc_str stem = node->name.size ? node->name : node->op;
        const char *name;
        DC_CHECK_ALLOC(name = dc_format(pool, "%.*s:%.*s", DC_STR_ARG(stem),
                                        DC_STR_ARG(output ? output->name : dc_str_from_cstr(""))));
        while (dc_map_get(&node_index_by_name, dc_str_from_cstr(name)) != DC_NONE)
            DC_CHECK_ALLOC(name = dc_format(pool, "%s:%zu", name, i));
        DC_CHECK_ALLOC(
            dc_map_put(&node_index_by_name, dc_str_from_cstr(name), nodes_to_rename.items[i]));
        dc_editor_rename_node(&editor, node, dc_str_from_cstr(name));
    }
    return dc_editor_build_model(&editor, model, err);
}

decrest_status dc_model_open(dc_pool *pool, const char *path, const dc_model **model,
                             decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    return dc_model_read(pool, file, model, err);
}

decrest_status dc_model_parse(dc_pool *pool, const dc_model_source *source, const dc_model **model,
                              decrest_error *err)
{
    dc_model *new_model;
    DC_CHECK_ALLOC(*model = new_model = DC_NEW(pool, dc_model, 1));
    *new_model = (dc_model){.source = source, .path = source->file->path};
    DC_TRY(list_fields(pool, new_model, source->file->bytes, &new_model->fields, err));
    return dc_model_build_index(pool, new_model, err);
}

decrest_status dc_model_read(dc_pool *pool, const dc_file *file, const dc_model **model,
                             decrest_error *err)
{
    dc_model_source *source;
    DC_CHECK_ALLOC(source = DC_NEW(pool, dc_model_source, 1));
    source->file = file;
    DC_TRY(dc_model_check(file, err));
    DC_TRY(dc_model_parse(pool, source, model, err));
    DC_TRY(dc_weights_find_data_files(pool, *model, source, err));
    return dc_model_assign_node_names(pool, model, err);
}

static const dc_tensor *get_tensor(const dc_model *model, dc_index_span indices, uint32_t position)
{
    bool is_present = position < indices.count && indices.items[position] != DC_NONE;
    return is_present ? &model->tensors.items[indices.items[position]] : NULL;
}

const dc_tensor *dc_node_get_input(const dc_model *model, const dc_node *node, uint32_t position)
{
    return get_tensor(model, node->inputs, position);
}

const dc_tensor *dc_node_get_output(const dc_model *model, const dc_node *node, uint32_t position)
{
    return get_tensor(model, node->outputs, position);
}

const dc_node *dc_tensor_get_producer(const dc_model *model, const dc_tensor *tensor)
{
    return tensor && tensor->producer != DC_NONE ? &model->nodes.items[tensor->producer] : NULL;
}

dc_str dc_node_find_attribute(const dc_node *node, const char *name)
{
    dc_str remaining = node->message;
    for (dc_field field; dc_wire_find_next(&remaining, DC_NODE_ATTRIBUTE, &field);)
        if (dc_str_equal_cstr(dc_wire_get_field(field.payload, DC_ATTRIBUTE_NAME).payload, name))
            return field.payload;
    return (dc_str){0};
}

dc_str dc_node_get_layer_name(const dc_node *node)
{
    /* The value lists the enclosing modules and then the operator, as in
     * "['', 'blocks', 'blocks.0.conv', 'conv2d_3']". The innermost module is second to last. */
    dc_str scopes, module = {0}, last_scope = {0};
    if (dc_string_entry_find(node->message, DC_NODE_METADATA, "pkg.torch.onnx.name_scopes",
                             &scopes)) {
        while (dc_str_skip_past(&scopes, "'")) {
            module = last_scope;
            last_scope = dc_str_consume_token(&scopes, '\'');
        }
    }
    return module.size ? module : node->name;
}
