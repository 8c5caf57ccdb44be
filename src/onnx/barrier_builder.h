/* Adding the nodes of one barrier, a node group that idles the NPU's matrix unit, to a model
 * editor. A fence is a barrier that preserves all values. It has three parts in series: the
 * trigger, one element computed from `tensor`; the pause, dummy ops that only consume time; and the
 * gate, an identity op that delays a later layer's input until the pause ends.
 *
 * Each "add" function returns the name of its output tensor. */
#ifndef DC_ONNX_BARRIER_BUILDER_H
#define DC_ONNX_BARRIER_BUILDER_H

#include "onnx/barrier_spec.h"
#include "onnx/editor.h"

typedef struct {
    dc_model_editor *editor;
    const dc_barrier_spec *spec;
    const dc_tensor *tensor;  /* the tensor at which the barrier is inserted */
    const dc_node *quantizer; /* the tensor's producer if it is a QuantizeLinear, or NULL */
    size_t number;            /* the barrier number in tensor names */
    uint32_t node_count;
} dc_barrier_builder;

/* A unique name for a node of type `op`, and for its output. */
dc_str dc_barrier_builder_create_name(dc_barrier_builder *builder, const char *op);

/* The name of the barrier output that replaces the model's tensor `replaced_name`. */
dc_str dc_barrier_builder_create_output_name(dc_barrier_builder *builder, dc_str replaced_name);

/* An empty `output`, here and in a dc_node_spec, selects a unique name. */
dc_str dc_barrier_builder_add_node(dc_barrier_builder *builder, dc_node_spec node);
dc_str dc_barrier_builder_add_constant(dc_barrier_builder *builder, dc_type type, const void *data);
dc_str dc_barrier_builder_add_cast(dc_barrier_builder *builder, dc_str input,
                                   dc_element_type element, dc_str output);

/* Adds `node`, whose first `data_count` inputs have the tensor's type. In a quantized model it is
 * put between DequantizeLinear (DQ) and QuantizeLinear (Q) nodes, as the NPU requires. */
dc_str dc_barrier_builder_add_op(dc_barrier_builder *builder, dc_node_spec node, size_t data_count);

dc_str dc_barrier_builder_add_slice(dc_barrier_builder *builder, dc_str input, int64_t axis,
                                    int64_t begin, int64_t end);

/* Adds a pause that starts once `input` is computed. The result is the identity element
 * of the gate's op. */
dc_str dc_barrier_builder_add_pause(dc_barrier_builder *builder, dc_str input);

/* Adds a gate: an op whose output equals `input`, but has a data dependency on `identity_element`,
 * the result of a pause. */
dc_str dc_barrier_builder_add_gate(dc_barrier_builder *builder, dc_str input,
                                   dc_str identity_element, dc_str output);

#endif
