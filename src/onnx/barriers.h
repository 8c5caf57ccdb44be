/* Finding and removing the barriers in a model. A barrier is a group of added nodes that idles the
 * NPU's matrix unit. It is identified by the names of its tensors, which survive most tools that
 * drop node names or metadata. There are two topologies.
 *
 * A fence reads the tensor x, runs dummy ops that consume time (the pause), and then passes an
 * input c of some of the model's nodes through an identity op (the gate) that depends on them:
 *
 *     x -> "decrest/barrier0/row0:x" -> pause -> gate -> "decrest/barrier0/out:c" -> consumer
 *                                            c ----^
 *
 * A fence inside a layer also renames the layer's output y to "decrest/barrier0/in:y"; see
 * layer_cut.h.
 *
 * An inline barrier (a QuantizeLinear-DequantizeLinear pair, or a fence from release 0.1) renames
 * the output of x's producer:
 *
 *     producer -> "decrest/barrier0/in" -> the barrier's nodes -> x -> consumers */
#ifndef DC_ONNX_BARRIERS_H
#define DC_ONNX_BARRIERS_H

#include "onnx/model.h"

/* A barrier's tensor names are DC_BARRIER_PREFIX, its number, "/" and one of the other strings. */
#define DC_BARRIER_PREFIX "decrest/barrier"
#define DC_BARRIER_ENTRY "in"
#define DC_BARRIER_ROW_TRIGGER "row" /* a trigger is the one-element tensor that starts a pause */
#define DC_BARRIER_CHANNEL_TRIGGER "channel"
#define DC_BARRIER_HEAD "in:"   /* a partitioned layer's first group of output channels */
#define DC_BARRIER_COPY "copy:" /* in a copied node's name, followed by the original's name */
#define DC_BARRIER_OUTPUT "out:"

enum { DC_MAX_BARRIERS = 256 };

typedef struct {
    uint32_t tensor; /* the index of x */
    uint32_t entry;  /* the index of an inline barrier's "in" tensor; otherwise DC_NONE */
    uint32_t first_row, first_channel; /* where the delayed part of the tensor or layer starts */
    bool is_fence;
} dc_barrier;

typedef struct {
    uint32_t count;
    dc_barrier *items;        /* by barrier number */
    uint32_t *number_by_node; /* by node index: a barrier number, or DC_NONE for an original node */
} dc_barriers;

/* Fails if another tool has edited a barrier. */
decrest_status dc_barriers_find(dc_pool *pool, const dc_model *model, dc_barriers *barriers,
                                decrest_error *err);

/* Removes all barriers and decrest's metadata. *unsplit is `model` if it has neither. */
decrest_status dc_barriers_remove(dc_pool *pool, const dc_model *model, const dc_model **unsplit,
                                  decrest_error *err);

#endif
