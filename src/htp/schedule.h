/* The schedule: the ops that Qualcomm's NPU (the Hexagon Tensor Processor, HTP) executes for a
 * compiled model, in order, with their costs. The NPU's main thread dispatches each to a unit. */
#ifndef DC_HTP_SCHEDULE_H
#define DC_HTP_SCHEDULE_H

#include "onnx/model.h"

/* The hardware unit that executes an op. */
typedef enum {
    DC_HTP_MATRIX, /* Hexagon Matrix Extensions (HMX); each op is one tile of a layer */
    DC_HTP_VECTOR, /* Hexagon Vector Extensions (HVX) */
    DC_HTP_DMA,
    DC_HTP_SCALAR, /* the main thread */
    DC_HTP_WAIT,   /* no work: the main thread blocks until the op's dependencies finish */
} dc_htp_unit;

/* The classes of vector and scalar ops that differ in time per byte. */
typedef enum {
    DC_KERNEL_GENERIC,
    DC_KERNEL_LAYOUT, /* permutes elements: a transpose, reshape or format conversion */
    DC_KERNEL_SOFTMAX,
} dc_kernel_class;

typedef struct {
    dc_htp_unit unit;
    bool is_async;              /* the main thread starts it and continues */
    bool has_node_tag;          /* its name has `node_index`; else that is its last dependency's */
    bool is_pause;              /* part of a Softmax that decrest inserted as a low-power delay */
    uint32_t node_index;        /* in the compiled model, or DC_NONE */
    dc_index_span dependencies; /* indices of earlier ops */
    double macs;                /* a matrix tile's multiply-accumulates, including padding */
    double useful_macs;         /* excluding padding */
    double operand_bits;        /* of a matrix tile's activations */
    double dram_bytes, on_chip_bytes; /* read plus written */

    /* The MACs that the matrix unit executes, minus `macs`. It computes complete output blocks,
     * and skips the zero channels that pad a Conv's input, so this can have either sign. */
    double block_adjustment_macs;
    /* The output element count, times the rows beyond the first in the coefficient table of the
     * activation function that is fused into a matrix tile. 0 for ReLU or no activation. */
    double activation_term_count;
    dc_kernel_class kernel_class;
    bool is_quantized; /* a matrix tile's activations are integers */
} dc_op;

/* Empty when zeroed. */
typedef struct {
    DC_LIST(dc_op) ops;         /* in execution order, one graph after another */
    dc_index_list graph_starts; /* the index of each graph's first op */
    size_t tile_count;
    double macs, dram_bytes;
} dc_schedule;

/* Whether `op_index` is the first op of graph `graph_index`, which may be out of range. */
static inline bool dc_schedule_is_graph_start(const dc_schedule *schedule, size_t graph_index,
                                              uint32_t op_index)
{
    return graph_index < schedule->graph_starts.count &&
           schedule->graph_starts.items[graph_index] == op_index;
}

#endif
