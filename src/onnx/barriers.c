#include "onnx/barriers.h"

#include "base/number.h"
#include "onnx/index.h"
#include "onnx/layers.h"
#include "onnx/metadata.h"

#define QDQ_OPS "Constant Cast QuantizeLinear DequantizeLinear"
#define FENCE_OPS                                                                                  \
    "ReduceMax Expand Softmax Less Sub Min Max Slice Concat Reshape GlobalAveragePool MatMul"
/* The additional ops of a fence inside a layer, which is cut into groups of output channels. */
#define CUT_OPS "Conv Identity " DC_ACTIVATION_OPS

typedef struct {
    uint32_t number; /* DC_NONE for a tensor of the original model */
    enum { ROLE_INTERNAL, ROLE_ENTRY, ROLE_HEAD, ROLE_TRIGGER, ROLE_OUTPUT } role;
    uint32_t first_row, first_channel; /* of a trigger */
    dc_str original_name; /* the tensor that a trigger reads, or that a head or output replaces */
} barrier_name;

static bool parse_trigger(dc_str *name, const char *prefix, uint32_t *position)
{
    dc_str suffix = *name;
    uint64_t number;
    if (!dc_str_consume_prefix(&suffix, prefix) || !dc_consume_uint(&suffix, &number) ||
        number >= DC_NONE || !dc_str_consume_prefix(&suffix, ":"))
        return false;
    *name = suffix;
    *position = (uint32_t)number;
    return true;
}

static barrier_name parse_name(dc_str name)
{
    uint64_t number;
    if (!dc_str_consume_prefix(&name, DC_BARRIER_PREFIX) || !dc_consume_uint(&name, &number) ||
        number >= DC_MAX_BARRIERS || !dc_str_consume_prefix(&name, "/"))
        return (barrier_name){.number = DC_NONE};
    barrier_name parsed_name = {.number = (uint32_t)number};
    if (dc_str_equal_cstr(name, DC_BARRIER_ENTRY)) {
        parsed_name.role = ROLE_ENTRY;
    } else if (dc_str_consume_prefix(&name, DC_BARRIER_OUTPUT)) {
        parsed_name.role = ROLE_OUTPUT;
    } else if (dc_str_consume_prefix(&name, DC_BARRIER_HEAD)) {
        parsed_name.role = ROLE_HEAD;
    } else if (parse_trigger(&name, DC_BARRIER_ROW_TRIGGER, &parsed_name.first_row) ||
               parse_trigger(&name, DC_BARRIER_CHANNEL_TRIGGER, &parsed_name.first_channel)) {
        parsed_name.role = ROLE_TRIGGER;
    }
    parsed_name.original_name = name;
    return parsed_name;
}

static decrest_status fail_edited_barrier(const dc_model *model, uint32_t number,
                                          decrest_error *err)
{
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: another tool has changed barrier %u; split the original model, after all "
                   "other conversions",
                   model->path, number);
}

/* The index of tensor `name`, or DC_NONE if it is undefined or belongs to a barrier. */
static uint32_t find_original_tensor(const dc_model *model, dc_str name)
{
    return parse_name(name).number == DC_NONE ? dc_map_get(&model->tensor_ids, name) : DC_NONE;
}

/* If tensor `index` belongs to a barrier, validates it and assigns its nodes to that barrier: the
 * producer unless it is an entry or a head, and the consumers unless it is an output. */
static decrest_status index_tensor(const dc_model *model, uint32_t index, dc_barriers *barriers,
                                   decrest_error *err)
{
    const dc_tensor *tensor = &model->tensors.items[index];
    barrier_name name = parse_name(tensor->name);
    if (name.number == DC_NONE)
        return DECREST_OK;
    dc_barrier *barrier = &barriers->items[name.number];
    if (name.number >= barriers->count)
        barriers->count = name.number + 1;

    bool is_edited = tensor->is_output || (tensor->producer == DC_NONE &&
                                           (name.role != ROLE_INTERNAL || !tensor->is_constant));
    if (name.role == ROLE_ENTRY) {
        is_edited |= barrier->entry != DC_NONE || barrier->tensor != DC_NONE;
        barrier->entry = index;
    } else if (name.role == ROLE_TRIGGER) {
        is_edited |= barrier->entry != DC_NONE || barrier->tensor != DC_NONE;
        barrier->tensor = find_original_tensor(model, name.original_name);
        is_edited |= barrier->tensor == DC_NONE;
        barrier->first_row = name.first_row;
        barrier->first_channel = name.first_channel;
    } else if (name.role != ROLE_INTERNAL) {
        is_edited |= find_original_tensor(model, name.original_name) == DC_NONE;
    }
    if (is_edited)
        return fail_edited_barrier(model, name.number, err);

    if (name.role != ROLE_ENTRY && name.role != ROLE_HEAD && tensor->producer != DC_NONE)
        barriers->number_by_node[tensor->producer] = name.number;
    for (uint32_t i = 0; name.role != ROLE_OUTPUT && i < tensor->consumers.count; i++)
        barriers->number_by_node[tensor->consumers.items[i]] = name.number;
    return DECREST_OK;
}

/* Validates a node of barrier `number`. Only the last node of an inline barrier, or of a layer's
 * cuts, may write a tensor of the original model. */
static decrest_status check_node(const dc_model *model, const dc_node *node, uint32_t number,
                                 dc_barrier *barrier, decrest_error *err)
{
    const dc_tensor *output = dc_node_get_output(model, node, 0);
    bool is_expected_op = dc_node_has_op(node, QDQ_OPS " " FENCE_OPS) ||
                          (barrier->first_channel && dc_node_has_op(node, CUT_OPS));
    if (!output || node->outputs.count > 1 || !is_expected_op)
        return fail_edited_barrier(model, number, err);
    barrier->is_fence |= dc_node_has_op(node, FENCE_OPS);
    barrier_name name = parse_name(output->name);
    if (name.number == number && name.role != ROLE_ENTRY && name.role != ROLE_HEAD)
        return DECREST_OK;
    if (name.number == DC_NONE && barrier->first_channel && dc_node_has_op(node, "Concat"))
        return DECREST_OK;
    if (name.number != DC_NONE || barrier->entry == DC_NONE || barrier->tensor != DC_NONE)
        return fail_edited_barrier(model, number, err);
    barrier->tensor = node->outputs.items[0];
    return DECREST_OK;
}

decrest_status dc_barriers_find(dc_pool *pool, const dc_model *model, dc_barriers *barriers,
                                decrest_error *err)
{
    DC_TRY(dc_metadata_check_format(model, err));
    *barriers = (dc_barriers){0};
    DC_CHECK_ALLOC(barriers->items = DC_NEW(pool, dc_barrier, DC_MAX_BARRIERS));
    DC_CHECK_ALLOC(barriers->number_by_node = DC_NEW(pool, uint32_t, model->nodes.count));
    for (size_t i = 0; i < DC_MAX_BARRIERS; i++)
        barriers->items[i] = (dc_barrier){.tensor = DC_NONE, .entry = DC_NONE};
    memset(barriers->number_by_node, 0xff, model->nodes.count * sizeof *barriers->number_by_node);

    for (uint32_t i = 0; i < model->tensors.count; i++)
        DC_TRY(index_tensor(model, i, barriers, err));
    for (size_t i = 0; i < model->nodes.count; i++) {
        uint32_t number = barriers->number_by_node[i];
        if (number != DC_NONE)
            DC_TRY(
                check_node(model, &model->nodes.items[i], number, &barriers->items[number], err));
    }
    for (uint32_t number = 0; number < barriers->count; number++)
        if (barriers->items[number].tensor == DC_NONE)
            return fail_edited_barrier(model, number, err);
    return DECREST_OK;
}

static void restore_names(dc_model_editor *editor, const dc_node *node)
{
    for (uint32_t i = 0; i < node->inputs.count; i++) {
        const dc_tensor *input = dc_node_get_input(editor->base, node, i);
        barrier_name name = parse_name(input ? input->name : (dc_str){0});
        if (input && name.role == ROLE_OUTPUT)
            dc_editor_rename_input(editor, node, input->name, name.original_name);
    }
    const dc_tensor *output = dc_node_get_output(editor->base, node, 0);
    barrier_name name = parse_name(output ? output->name : (dc_str){0});
    if (output && name.role == ROLE_HEAD)
        dc_editor_rename_output(editor, node, output->name, name.original_name);
}

decrest_status dc_barriers_remove(dc_pool *pool, const dc_model *model, const dc_model **unsplit,
                                  decrest_error *err)
{
    dc_barriers barriers;
    DC_TRY(dc_barriers_find(pool, model, &barriers, err));
    if (barriers.count == 0 && dc_metadata_get(model, "format").size == 0) {
        *unsplit = model;
        return DECREST_OK;
    }

    dc_model_editor editor = dc_editor_create(pool, model);
    dc_metadata_clear(&editor);
    for (const dc_barrier *barrier = barriers.items; barrier < barriers.items + barriers.count;
         barrier++) {
        if (barrier->entry == DC_NONE)
            continue;
        const dc_tensor *entry = &model->tensors.items[barrier->entry];
        dc_editor_rename_output(&editor, dc_tensor_get_producer(model, entry), entry->name,
                                model->tensors.items[barrier->tensor].name);
    }
    for (size_t i = 0; i < model->nodes.count; i++) {
        if (barriers.number_by_node[i] == DC_NONE)
            restore_names(&editor, &model->nodes.items[i]);
        else
            dc_editor_remove_node(&editor, &model->nodes.items[i]);
    }
    /* Other tools add value infos for a barrier's tensors, and fold its constants into
     * initializers. */
    for (size_t i = 0; i < editor.graph_fields.count; i++) {
        dc_field *field = &editor.graph_fields.items[i];
        dc_str name = field->number == DC_GRAPH_VALUE_INFO
                          ? dc_wire_get_field(field->payload, DC_VALUE_NAME).payload
                          : dc_field_get_defined_name(field);
        if (parse_name(name).number != DC_NONE)
            *field = (dc_field){0};
    }
    return dc_editor_build_model(&editor, unsplit, err);
}
