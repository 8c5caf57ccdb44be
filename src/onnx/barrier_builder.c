#include "onnx/barrier_builder.h"

#include <math.h>

enum { SEQUENCE_RANK = 3 }; /* [batch, tokens, features] */

/* The pause's dummy tensor has shape [1, 8, 4, columns]. The NPU's compiler neither pads nor
 * partitions that shape, so its ops occupy one vector-unit thread. */
enum { DUMMY_RANK = 4, DUMMY_ROW_COUNT = 8 * 4 };

dc_str dc_barrier_builder_create_name(dc_barrier_builder *builder, const char *op)
{
    uint32_t node_index = builder->node_count++;
    return dc_editor_format(builder->editor, DC_BARRIER_PREFIX "%zu/%s_%u", builder->number, op,
                            node_index);
}

dc_str dc_barrier_builder_create_output_name(dc_barrier_builder *builder, dc_str replaced_name)
{
    return dc_editor_format(builder->editor, DC_BARRIER_PREFIX "%zu/" DC_BARRIER_OUTPUT "%.*s",
                            builder->number, DC_STR_ARG(replaced_name));
}

dc_str dc_barrier_builder_add_node(dc_barrier_builder *builder, dc_node_spec node)
{
    node.name = dc_barrier_builder_create_name(builder, node.op);
    return dc_editor_add_node(builder->editor, node);
}

dc_str dc_barrier_builder_add_constant(dc_barrier_builder *builder, dc_type type, const void *data)
{
    return dc_editor_add_constant(builder->editor,
                                  dc_barrier_builder_create_name(builder, "Constant"), &type, data);
}

static dc_str add_int64_constant(dc_barrier_builder *builder, const int64_t *values, size_t count)
{
    return dc_barrier_builder_add_constant(
        builder, (dc_type){.element = DC_INT64, .rank = 1, .dims = {(int64_t)count}}, values);
}

dc_str dc_barrier_builder_add_cast(dc_barrier_builder *builder, dc_str input,
                                   dc_element_type element, dc_str output)
{
    return dc_barrier_builder_add_node(builder, (dc_node_spec){.op = "Cast",
                                                               .inputs = {input},
                                                               .output = output,
                                                               .int_attribute = "to",
                                                               .int_value = element});
}

/* A Q or DQ node with the scale and zero point of builder->quantizer. */
static dc_node_spec create_qdq_node_spec(const dc_barrier_builder *builder, const char *op,
                                         dc_str input)
{
    dc_node_spec node = {.op = op, .domain = builder->quantizer->domain, .inputs = {input}};
    for (uint32_t i = 1; i < DC_ARRAY_SIZE(node.inputs); i++) {
        const dc_tensor *parameter =
            dc_node_get_input(builder->editor->base, builder->quantizer, i);
        if (parameter)
            node.inputs[i] = parameter->name;
    }
    return node;
}

dc_str dc_barrier_builder_add_op(dc_barrier_builder *builder, dc_node_spec node, size_t data_count)
{
    if (!builder->quantizer)
        return dc_barrier_builder_add_node(builder, node);
    for (size_t i = 0; i < data_count; i++)
        node.inputs[i] = dc_barrier_builder_add_node(
            builder, create_qdq_node_spec(builder, "DequantizeLinear", node.inputs[i]));
    dc_str output = node.output;
    node.output = (dc_str){0};
    node =
        create_qdq_node_spec(builder, "QuantizeLinear", dc_barrier_builder_add_node(builder, node));
    node.output = output;
    node.attribute_source = builder->quantizer->message;
    return dc_barrier_builder_add_node(builder, node);
}

dc_str dc_barrier_builder_add_slice(dc_barrier_builder *builder, dc_str input, int64_t axis,
                                    int64_t begin, int64_t end)
{
    dc_node_spec node = {.op = "Slice", .inputs = {input}};
    node.inputs[1] = add_int64_constant(builder, &begin, 1);
    node.inputs[2] = add_int64_constant(builder, &end, 1);
    node.inputs[3] = add_int64_constant(builder, &axis, 1);
    return dc_barrier_builder_add_op(builder, node, 1);
}

/* `input` has one element. Returns it with rank 0. */
static dc_str add_reduce_to_scalar(dc_barrier_builder *builder, dc_str input)
{
    dc_node_spec node = {
        .op = "ReduceMax", .inputs = {input}, .int_attribute = "keepdims", .int_value = 0};
    return dc_barrier_builder_add_op(builder, node, 1);
}

/* `input` has one element. Returns it with shape [1]. */
static dc_str add_flatten(dc_barrier_builder *builder, dc_str input, dc_str output)
{
    dc_str shape = add_int64_constant(builder, &(int64_t){1}, 1);
    return dc_barrier_builder_add_op(
        builder, (dc_node_spec){.op = "Reshape", .inputs = {input, shape}, .output = output}, 1);
}

/* Slices the last element of `input`, with indices that are valid for any size of a dynamic
 * dimension. */
static dc_str add_last_element_slice(dc_barrier_builder *builder, dc_str input, uint32_t rank)
{
    int64_t begins[DC_MAX_RANK], ends[DC_MAX_RANK];
    for (uint32_t axis = 0; axis < rank; axis++) {
        begins[axis] = -1;
        ends[axis] = INT32_MAX;
    }
    if (!rank)
        return input;
    dc_node_spec slice = {.op = "Slice", .inputs = {input}};
    slice.inputs[1] = add_int64_constant(builder, begins, rank);
    slice.inputs[2] = add_int64_constant(builder, ends, rank);
    return dc_barrier_builder_add_op(builder, slice, 1);
}

/* Reduces `input` with an op that the compiler applies to each tile in its own layout. A slice or a
 * plain reduction would convert or pad the whole tensor first. */
static dc_str add_tile_reduction(dc_barrier_builder *builder, dc_str input)
{
    const dc_type *type = &builder->spec->type;
    if (type->rank == SEQUENCE_RANK) {
        uint64_t bytes;
        dc_element_store(type->element, &bytes, 0, 1);
        dc_node_spec ones = {.op = "Expand"};
        ones.inputs[0] =
            dc_barrier_builder_add_constant(builder, (dc_type){.element = type->element}, &bytes);
        ones.inputs[1] =
            add_int64_constant(builder, (int64_t[]){type->dims[SEQUENCE_RANK - 1], 1}, 2);
        dc_str weights = dc_barrier_builder_add_node(builder, ones);
        input = dc_barrier_builder_add_node(
            builder, (dc_node_spec){.op = "MatMul", .inputs = {input, weights}});
    } else if (type->element != DC_FLOAT64) { /* ONNX Runtime cannot pool float64 */
        input = dc_barrier_builder_add_op(
            builder, (dc_node_spec){.op = "GlobalAveragePool", .inputs = {input}}, 1);
    }
    return dc_barrier_builder_add_op(builder, (dc_node_spec){.op = "ReduceMax", .inputs = {input}},
                                     1);
}

/* Adds the trigger: a tensor of shape [1] that depends on the region of `input` that the spec
 * selects. */
static dc_str add_trigger(dc_barrier_builder *builder, dc_str input)
{
    const dc_barrier_spec *spec = builder->spec;
    if (spec->end_row)
        input = dc_barrier_builder_add_slice(builder, input, DC_ROW_AXIS, 0, spec->end_row);
    input = spec->waits_for_all_rows ? add_tile_reduction(builder, input)
                                     : add_last_element_slice(builder, input, spec->type.rank);
    /* If no pause follows (`step_count` is 0), the compiler aborts on the Reshape that flattens a
     * rank-4 tensor below, so reduce the tensor to a scalar first. */
    if (!spec->step_count)
        input = add_reduce_to_scalar(builder, input);
    const char *trigger_prefix =
        spec->first_channel ? DC_BARRIER_CHANNEL_TRIGGER : DC_BARRIER_ROW_TRIGGER;
    return add_flatten(builder, input,
                       dc_editor_format(builder->editor, DC_BARRIER_PREFIX "%zu/%s%u:%.*s",
                                        builder->number, trigger_prefix,
                                        spec->first_row + spec->first_channel,
                                        DC_STR_ARG(builder->tensor->name)));
}

/* Adds the dummy ops of the pause. `value` and the result have shape [1]. */
static dc_str add_softmax_chain(dc_barrier_builder *builder, dc_str value)
{
    uint32_t step_count = builder->spec->step_count;
    if (!step_count)
        return value;
    uint32_t op_count = dc_pause_count_ops(step_count);
    int64_t steps_per_op = dc_pause_round_steps(step_count) / op_count;
    int64_t dims[DUMMY_RANK] = {1, 8, 4, steps_per_op * DC_PAUSE_STEP_ELEMENTS / DUMMY_ROW_COUNT};
    dc_str shape = add_int64_constant(builder, dims, DUMMY_RANK);
    value = dc_barrier_builder_add_op(builder,
                                      (dc_node_spec){.op = "Expand", .inputs = {value, shape}}, 1);
    dc_node_spec softmax = {.op = "Softmax", .int_attribute = "axis", .int_value = -1};
    for (uint32_t i = 0; i < op_count; i++) {
        softmax.inputs[0] = value;
        value = dc_barrier_builder_add_op(builder, softmax, 1);
    }
    return add_flatten(builder, add_last_element_slice(builder, value, DUMMY_RANK), (dc_str){0});
}

/* Adds a value that depends on `pause` and is the gate's identity element: the maximum quantized
 * value for Min, or zero for Sub. Less(x, x) is false for every float, including NaN. */
static dc_str add_identity_element(dc_barrier_builder *builder, dc_str pause)
{
    dc_element_type element = builder->spec->type.element;
    if (!builder->quantizer) {
        dc_str is_less = dc_barrier_builder_add_node(
            builder, (dc_node_spec){.op = "Less", .inputs = {pause, pause}});
        return dc_barrier_builder_add_cast(builder, is_less, element, (dc_str){0});
    }
    uint64_t bytes;
    int bit_count =
        (int)dc_element_get_size(element) * 8 - (dc_element_get_numpy_kind(element) == 'i');
    dc_element_store(element, &bytes, 0, ldexp(1, bit_count) - 1);
    dc_str max_value = dc_barrier_builder_add_constant(
        builder, (dc_type){.element = element, .rank = 1, .dims = {1}}, &bytes);
    return dc_barrier_builder_add_op(builder,
                                     (dc_node_spec){.op = "Max", .inputs = {pause, max_value}}, 2);
}

dc_str dc_barrier_builder_add_gate(dc_barrier_builder *builder, dc_str input,
                                   dc_str identity_element, dc_str output)
{
    const char *op = builder->quantizer ? "Min" : "Sub";
    return dc_barrier_builder_add_op(
        builder, (dc_node_spec){.op = op, .inputs = {input, identity_element}, .output = output},
        2);
}

dc_str dc_barrier_builder_add_pause(dc_barrier_builder *builder, dc_str input)
{
    dc_str identity_element =
        add_identity_element(builder, add_softmax_chain(builder, add_trigger(builder, input)));
    /* The gate must not broadcast a scalar to rank 1. */
    return builder->spec->type.rank ? identity_element
                                    : add_reduce_to_scalar(builder, identity_element);
}
