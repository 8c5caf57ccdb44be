#include "onnx/barrier_insert.h"

#include "onnx/layer_cut.h"
#include "onnx/layers.h"

#include <math.h>

typedef struct {
    int64_t axis, begin, end;
} axis_range;

/* Gates the block of `input` that `ranges` select, and concatenates the remainder around it. */
static dc_str add_block_gate(dc_barrier_builder *builder, dc_str input, const axis_range *ranges,
                             size_t range_count, dc_str identity_element, dc_str output)
{
    if (!range_count)
        return dc_barrier_builder_add_gate(builder, input, identity_element, output);
    dc_node_spec concat = {
        .op = "Concat", .output = output, .int_attribute = "axis", .int_value = ranges->axis};
    size_t input_count = 0;
    if (ranges->begin)
        concat.inputs[input_count++] =
            dc_barrier_builder_add_slice(builder, input, ranges->axis, 0, ranges->begin);
    dc_str block =
        dc_barrier_builder_add_slice(builder, input, ranges->axis, ranges->begin, ranges->end);
    concat.inputs[input_count++] =
        add_block_gate(builder, block, ranges + 1, range_count - 1, identity_element, (dc_str){0});
    if (ranges->end < INT32_MAX)
        concat.inputs[input_count++] =
            dc_barrier_builder_add_slice(builder, input, ranges->axis, ranges->end, INT32_MAX);
    return dc_barrier_builder_add_op(builder, concat, input_count);
}

/* *current_name is the tensor that the consumers read, after any earlier fences on it. */
static void gate_block(dc_barrier_builder *builder, dc_str identity_element, dc_str *current_name)
{
    const dc_barrier_spec *spec = builder->spec;
    axis_range ranges[2];
    size_t range_count = 0;
    bool has_later_rows = spec->end_row && spec->end_row < spec->type.dims[DC_ROW_AXIS];
    if (spec->first_row || has_later_rows)
        ranges[range_count++] = (axis_range){.axis = DC_ROW_AXIS,
                                             .begin = spec->first_row,
                                             .end = has_later_rows ? spec->end_row : INT32_MAX};
    if (spec->channel_axis && spec->type.dims[spec->channel_axis] > DC_TILE_CHANNELS)
        ranges[range_count++] = (axis_range){.axis = spec->channel_axis, .end = DC_TILE_CHANNELS};

    dc_str gated_name =
        add_block_gate(builder, *current_name, ranges, range_count, identity_element,
                       dc_barrier_builder_create_output_name(builder, builder->tensor->name));
    for (uint32_t i = 0; i < builder->tensor->consumers.count; i++) {
        const dc_node *consumer =
            &builder->editor->base->nodes.items[builder->tensor->consumers.items[i]];
        if (!dc_node_has_op(consumer, "Shape"))
            dc_editor_rename_input(builder->editor, consumer, *current_name, gated_name);
    }
    *current_name = gated_name;
}

static void gate_biases(dc_barrier_builder *builder, dc_str identity_element)
{
    const dc_model *model = builder->editor->base;
    /* Exporters deduplicate equal biases, so several layers may share one. */
    dc_map gated_names = {.pool = builder->editor->pool};
    for (uint32_t i = 0; i < builder->tensor->consumers.count; i++) {
        const dc_node *layer = &model->nodes.items[builder->tensor->consumers.items[i]];
        dc_operand bias = dc_layer_find_bias(model, layer);
        if (!bias.node)
            continue;
        dc_str output = dc_barrier_builder_create_output_name(builder, bias.tensor->name);
        if (dc_map_get(&gated_names, output) == DC_NONE)
            dc_barrier_builder_add_gate(builder, bias.tensor->name, identity_element, output);
        builder->editor->has_failed |= !dc_map_put(&gated_names, output, 0);
        dc_editor_rename_input(builder->editor, bias.node, bias.tensor->name, output);
    }
}

static void add_qdq_pair(dc_barrier_builder *builder)
{
    dc_str output_name = builder->tensor->name;
    dc_str entry_name = dc_editor_format(builder->editor, DC_BARRIER_PREFIX "%zu/" DC_BARRIER_ENTRY,
                                         builder->number);
    dc_editor_rename_output(builder->editor,
                            dc_tensor_get_producer(builder->editor->base, builder->tensor),
                            output_name, entry_name);

    float low = fminf(builder->spec->low, 0), high = fmaxf(builder->spec->high, 0);
    float step = high > low ? (high - low) / UINT8_MAX : 1;
    uint8_t zero_point_value = (uint8_t)lroundf(-low / step);
    dc_str scale =
        dc_barrier_builder_add_constant(builder, (dc_type){.element = DC_FLOAT32}, &step);
    dc_str zero_point =
        dc_barrier_builder_add_constant(builder, (dc_type){.element = DC_UINT8}, &zero_point_value);

    /* Before opset 19, QuantizeLinear and DequantizeLinear support only float32. */
    bool needs_cast = builder->spec->type.element != DC_FLOAT32;
    dc_str value = needs_cast
                       ? dc_barrier_builder_add_cast(builder, entry_name, DC_FLOAT32, (dc_str){0})
                       : entry_name;
    value = dc_barrier_builder_add_node(
        builder, (dc_node_spec){.op = "QuantizeLinear", .inputs = {value, scale, zero_point}});
    value = dc_barrier_builder_add_node(
        builder, (dc_node_spec){.op = "DequantizeLinear",
                                .inputs = {value, scale, zero_point},
                                .output = needs_cast ? (dc_str){0} : output_name});
    if (needs_cast)
        dc_barrier_builder_add_cast(builder, value, builder->spec->type.element, output_name);
}

decrest_status dc_barriers_insert(dc_pool *pool, const dc_model *model,
                                  const dc_barrier_spec *specs, size_t count,
                                  const dc_model **split, decrest_error *err)
{
    dc_model_editor editor = dc_editor_create(pool, model);
    dc_barrier_builder *builders;
    dc_str *current_names; /* by tensor; empty until a fence gates it */
    DC_CHECK_ALLOC(builders = DC_NEW(pool, dc_barrier_builder, count));
    DC_CHECK_ALLOC(current_names = DC_NEW(pool, dc_str, model->tensors.count));
    for (size_t i = 0; i < count; i++) {
        const dc_tensor *tensor = &model->tensors.items[specs[i].tensor];
        const dc_node *producer = dc_tensor_get_producer(model, tensor);
        dc_barrier_builder *builder = &builders[i];
        dc_str *current_name = &current_names[specs[i].tensor];
        *builder = (dc_barrier_builder){
            .editor = &editor,
            .spec = &specs[i],
            .tensor = tensor,
            .quantizer = dc_node_has_op(producer, "QuantizeLinear") ? producer : NULL,
            .number = i};
        if (!current_name->size)
            *current_name = tensor->name;
        switch (specs[i].kind) {
        case DC_FENCE_ON_BLOCK:
            gate_block(builder, dc_barrier_builder_add_pause(builder, tensor->name), current_name);
            break;
        case DC_FENCE_ON_BIAS:
            gate_biases(builder, dc_barrier_builder_add_pause(builder, tensor->name));
            break;
        case DC_QDQ_PAIR: add_qdq_pair(builder); break;
        case DC_FENCE_IN_LAYER: break; /* inserted last, as it copies the edited layer */
        }
    }
    dc_layer_cuts_insert(builders, count);
    return dc_editor_build_model(&editor, split, err);
}
