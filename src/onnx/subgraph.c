#include "onnx/subgraph.h"

#include "onnx/editor.h"
#include "onnx/index.h"
#include "onnx/stages.h"
#include "onnx/weights.h"

typedef struct {
    bool is_needed;         /* a requested output depends on it */
    bool is_boundary;       /* it becomes a graph input */
    bool is_pending_output; /* it is a requested output that the subgraph does not declare yet */
} tensor_role;

/* `roles` has one entry per tensor, and a last one for all undefined names. */
static tensor_role *get_role(const dc_model *model, tensor_role *roles, dc_str name)
{
    uint32_t index = dc_map_get(&model->tensor_ids, name);
    return &roles[index == DC_NONE ? model->tensors.count : index];
}

static void remove_unneeded_nodes(dc_model_editor *editor, tensor_role *roles)
{
    const dc_model *model = editor->base;
    for (size_t n = model->nodes.count; n-- > 0;) {
        const dc_node *node = &model->nodes.items[n];
        bool is_needed = false;
        for (uint32_t i = 0; i < node->outputs.count; i++) {
            uint32_t index = node->outputs.items[i];
            is_needed |= index != DC_NONE && roles[index].is_needed && !roles[index].is_boundary;
        }
        for (uint32_t i = 0; is_needed && i < node->dependencies.count; i++)
            roles[node->dependencies.items[i]].is_needed = true;
        if (!is_needed)
            dc_editor_remove_node(editor, node);
    }
}

decrest_status dc_model_extract_subgraph(dc_pool *pool, const dc_model *model,
                                         const dc_tensor_info_list *boundary,
                                         decrest_strings outputs, const dc_model **subgraph,
                                         decrest_error *err)
{
    tensor_role *roles;
    dc_model_editor editor = dc_editor_create(pool, model);
    DC_CHECK_ALLOC(!editor.has_failed);
    DC_CHECK_ALLOC(roles = DC_NEW(pool, tensor_role, model->tensors.count + 1));
    for (size_t i = 0; i < boundary->count; i++)
        get_role(model, roles, dc_str_from_cstr(boundary->items[i].name))->is_boundary = true;
    for (size_t i = 0; i < outputs.count; i++)
        *get_role(model, roles, dc_str_from_cstr(outputs.items[i])) =
            (tensor_role){.is_needed = true, .is_pending_output = true};
    remove_unneeded_nodes(&editor, roles);

    for (size_t i = 0; i < editor.graph_fields.count; i++) {
        dc_field *field = &editor.graph_fields.items[i];
        bool is_value_info =
            field->number == DC_GRAPH_OUTPUT || field->number == DC_GRAPH_VALUE_INFO;
        dc_str name = is_value_info ? dc_wire_get_field(field->payload, DC_VALUE_NAME).payload
                                    : dc_field_get_defined_name(field);
        tensor_role *role = get_role(model, roles, name);
        bool is_retained = role->is_needed && !role->is_boundary;
        if (field->number == DC_GRAPH_OUTPUT) {
            is_retained = role->is_pending_output;
            role->is_pending_output = false;
        }
        if (name.size && !is_retained)
            *field = (dc_field){0};
    }
    for (size_t i = 0; i < boundary->count; i++) {
        dc_str name = dc_str_from_cstr(boundary->items[i].name);
        if (!get_role(model, roles, name)->is_needed)
            continue;
        dc_buffer input = dc_value_info_encode(pool, name, &boundary->items[i].type);
        dc_editor_add_field(&editor, &editor.graph_fields, DC_GRAPH_INPUT, &input);
    }
    for (size_t i = 0; i < outputs.count; i++)
        if (get_role(model, roles, dc_str_from_cstr(outputs.items[i]))->is_pending_output)
            dc_editor_add_output(&editor, dc_str_from_cstr(outputs.items[i]));
    return dc_editor_build_model(&editor, subgraph, err);
}

/* Sets *tensors to the outputs of the nodes [first, end), and appends their names to *names. */
static decrest_status add_range_outputs(dc_pool *pool, const dc_model *model, uint32_t first,
                                        uint32_t end, dc_string_list *names, dc_index_list *tensors,
                                        decrest_error *err)
{
    DC_TRY(dc_node_range_list_outputs(pool, model, first, end, tensors, err));
    for (size_t i = 0; i < tensors->count; i++) {
        const char *name = dc_str_copy(pool, model->tensors.items[tensors->items[i]].name);
        DC_CHECK_ALLOC(name && DC_PUSH(pool, *names, name));
    }
    return DECREST_OK;
}

decrest_status dc_stages_extract_subgraph(dc_pool *pool, const dc_model *model,
                                          const dc_model *variant, const dc_type *types,
                                          dc_index_span bounds, const dc_model **subgraph,
                                          decrest_error *err)
{
    dc_string_list boundary_names = {0}, outputs = {0};
    dc_index_list tensors = {0};
    dc_tensor_info_list boundary = {0};
    if (bounds.items[0])
        DC_TRY(add_range_outputs(pool, model, 0, bounds.items[0], &boundary_names, &tensors, err));
    for (size_t i = 0; i < boundary_names.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(pool, boundary,
                               (dc_tensor_info){boundary_names.items[i], types[tensors.items[i]]}));
    for (uint32_t i = 1; i < bounds.count; i++)
        DC_TRY(add_range_outputs(pool, model, bounds.items[i - 1], bounds.items[i], &outputs,
                                 &tensors, err));
    if (!outputs.count) /* every graph output is a graph input */
        DC_TRY(dc_model_list_outputs(pool, variant, &outputs, err));
    return dc_model_extract_subgraph(pool, variant, &boundary, DC_STRINGS(outputs), subgraph, err);
}

double dc_model_estimate_weight_bytes(const dc_model *model)
{
    double bytes = 0;
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        double external_bytes = dc_message_count_external_bytes(
            field->payload, dc_schema_get_field_type(DC_MESSAGE_GRAPH, field->number));
        bytes += external_bytes + (double)field->raw.size;
    }
    return bytes;
}
