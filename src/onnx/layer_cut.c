#include "onnx/layer_cut.h"

#include "onnx/layers.h"

enum { WEIGHT_INPUT = 1, BIAS_INPUT = 2 };

/* The cut of `layer` with the lowest channel above `channel`, or NULL. */
static dc_barrier_builder *find_next_cut(dc_barrier_builder *builders, size_t count, uint32_t layer,
                                         uint32_t channel)
{
    dc_barrier_builder *next_cut = NULL;
    for (dc_barrier_builder *builder = builders; builder < builders + count; builder++)
        if (builder->spec->kind == DC_FENCE_IN_LAYER && builder->spec->layer == layer &&
            builder->spec->first_channel > channel &&
            (!next_cut || builder->spec->first_channel < next_cut->spec->first_channel))
            next_cut = builder;
    return next_cut;
}

/* Copies `chain`, with `weights` and `bias` as the Conv's parameters. Each copied node's name ends
 * with the original's. */
static dc_str copy_chain(dc_barrier_builder *builder, const dc_layer_chain *chain, dc_str weights,
                         dc_str bias)
{
    const dc_model *model = builder->editor->base;
    dc_str outputs[DC_MAX_CHAIN_NODES] = {0};
    for (size_t i = 0; i < chain->count; i++) {
        const dc_node *node = chain->nodes[i];
        dc_node_spec copy = {
            .op = dc_editor_format(builder->editor, "%.*s", DC_STR_ARG(node->op)).data,
            .domain = node->domain,
            .name =
                dc_editor_format(builder->editor, DC_BARRIER_PREFIX "%zu/" DC_BARRIER_COPY "%.*s",
                                 builder->number, DC_STR_ARG(node->name)),
            .output = dc_barrier_builder_create_name(builder, "Copy"),
            .attribute_source = node->message,
        };
        for (uint32_t k = 0; k < node->inputs.count; k++) {
            copy.inputs[k] = dc_editor_get_input(builder->editor, node, k);
            for (size_t earlier_index = 0; earlier_index < i; earlier_index++)
                if (dc_node_get_input(model, node, k) ==
                    dc_node_get_output(model, chain->nodes[earlier_index], 0))
                    copy.inputs[k] = outputs[earlier_index];
        }
        if (i == 0) {
            copy.inputs[WEIGHT_INPUT] = weights;
            copy.inputs[BIAS_INPUT] = bias;
        }
        outputs[i] = dc_editor_add_node(builder->editor, copy);
    }
    return outputs[chain->count - 1];
}

/* Restricts one of the original Conv's parameters to the channels before the first cut. */
static void slice_parameter(dc_barrier_builder *builder, const dc_node *layer, uint32_t input_index)
{
    dc_str current_name = dc_editor_get_input(builder->editor, layer, input_index);
    dc_str first_group =
        dc_barrier_builder_add_slice(builder, current_name, 0, 0, builder->spec->first_channel);
    dc_str output = dc_barrier_builder_create_output_name(
        builder, dc_node_get_input(builder->editor->base, layer, input_index)->name);
    dc_barrier_builder_add_node(
        builder, (dc_node_spec){.op = "Identity", .inputs = {first_group}, .output = output});
    dc_editor_rename_input(builder->editor, layer, current_name, output);
}

/* Inserts all cuts of one layer. `builder` is the one with the lowest channel. */
static void cut_layer(dc_barrier_builder *builders, size_t count, dc_barrier_builder *builder)
{
    dc_model_editor *editor = builder->editor;
    const dc_model *model = editor->base;
    const dc_node *layer = &model->nodes.items[builder->spec->layer];
    dc_layer_chain chain = dc_layer_find_chain(model, layer);
    const dc_node *last_node = chain.nodes[chain.count - 1];
    dc_str output_name = dc_node_get_output(model, last_node, 0)->name;
    dc_str joined_groups = dc_editor_format(editor, DC_BARRIER_PREFIX "%zu/" DC_BARRIER_HEAD "%.*s",
                                            builder->number, DC_STR_ARG(output_name));
    dc_editor_rename_output(editor, last_node, output_name, joined_groups);
    slice_parameter(builder, layer, WEIGHT_INPUT);
    slice_parameter(builder, layer, BIAS_INPUT);

    for (uint32_t previous_channel = 0; builder;) {
        uint32_t begin = builder->spec->first_channel;
        dc_barrier_builder *next_cut = find_next_cut(builders, count, builder->spec->layer, begin);
        int64_t end = next_cut ? next_cut->spec->first_channel : INT32_MAX;
        dc_str previous_group =
            previous_channel ? dc_barrier_builder_add_slice(builder, joined_groups, DC_CHANNEL_AXIS,
                                                            previous_channel, begin)
                             : joined_groups;
        dc_str identity_element = dc_barrier_builder_add_pause(builder, previous_group);
        dc_str weights = dc_barrier_builder_add_slice(
            builder, dc_node_get_input(model, layer, WEIGHT_INPUT)->name, 0, begin, end);
        dc_str bias = dc_barrier_builder_add_slice(
            builder, dc_node_get_input(model, layer, BIAS_INPUT)->name, 0, begin, end);
        dc_node_spec concat = {
            .op = "Concat",
            .inputs = {joined_groups},
            .output = next_cut ? dc_barrier_builder_create_output_name(builder, output_name)
                               : output_name,
            .int_attribute = "axis",
            .int_value = DC_CHANNEL_AXIS};
        concat.inputs[1] =
            copy_chain(builder, &chain, weights,
                       dc_barrier_builder_add_gate(builder, bias, identity_element, (dc_str){0}));
        joined_groups = dc_barrier_builder_add_node(builder, concat);
        previous_channel = begin;
        builder = next_cut;
    }
}

void dc_layer_cuts_insert(dc_barrier_builder *builders, size_t count)
{
    for (dc_barrier_builder *builder = builders; builder < builders + count; builder++)
        if (builder == find_next_cut(builders, count, builder->spec->layer, 0))
            cut_layer(builders, count, builder);
}
