/* The position, kind and duration of one barrier: a node group that idles the NPU's matrix unit. A
 * fence is a bit-exact barrier, which delays a tensor until a chain of dummy ops (its pause) ends.
 * docs/splitting.md describes the kinds. */
#ifndef DC_ONNX_BARRIER_SPEC_H
#define DC_ONNX_BARRIER_SPEC_H

#include "onnx/barriers.h"
#include "onnx/type.h"

/* A fence's pause is a chain of Softmax ops over a dummy tensor. Its duration is counted in steps
 * of this many elements, and one op covers at most DC_MAX_STEPS_PER_OP of them. */
enum { DC_PAUSE_STEP_ELEMENTS = 4096, DC_MAX_STEPS_PER_OP = 8 };

/* The size of a tile, the block in which the NPU stores and computes a tensor. A slice on tile
 * boundaries needs no copy. */
enum { DC_TILE_ROWS = 8, DC_TILE_CHANNELS = 32 };

/* The axes of an image tensor in NCHW layout. */
enum { DC_CHANNEL_AXIS = 1, DC_ROW_AXIS = 2 };

typedef enum {
    DC_FENCE_ON_BLOCK, /* delays a block of the tensor */
    DC_FENCE_ON_BIAS,  /* delays the biases of the layers that read it; see dc_layer_find_bias */
    DC_FENCE_IN_LAYER, /* cuts a Conv that reads it by output channels, and delays the later part */
    DC_QDQ_PAIR,       /* quantizes the tensor to 8 bits and dequantizes it, which is lossy */
} dc_barrier_kind;

typedef struct {
    uint32_t tensor; /* the index of a tensor that a node of the main graph produces */
    dc_type type;
    dc_barrier_kind kind;

    /* Fences only. The delayed block is the first tile of channels in rows [first_row, end_row). */
    uint32_t first_row, end_row; /* on axis 2; an end_row of 0 selects all rows */
    uint32_t channel_axis;       /* 0 selects all channels */

    /* If true, the pause depends on the entire tensor, which must be an image, or a rank-3 float
     * tensor with a static last dimension. That prevents the compiler from deferring the producer's
     * tiles into the pause. If false, it depends only on the last element before end_row. */
    bool waits_for_all_rows;

    /* DC_FENCE_IN_LAYER only: the index of a node that dc_layer_find_chain accepts, and the first
     * delayed output channel. */
    uint32_t layer, first_channel;

    uint32_t step_count; /* the duration of a fence's pause */

    float low, high; /* the quantization range of a Q-DQ pair */
} dc_barrier_spec;

/* Whether the barrier lies between two layers, and not inside one. */
static inline bool dc_barrier_spec_is_boundary(const dc_barrier_spec *spec)
{
    return !spec->first_row && !spec->first_channel;
}

static inline uint32_t dc_pause_count_ops(uint32_t step_count)
{
    return (step_count + DC_MAX_STEPS_PER_OP - 1) / DC_MAX_STEPS_PER_OP;
}

/* The nearest number of steps that divides evenly among a pause's ops. */
static inline uint32_t dc_pause_round_steps(uint32_t step_count)
{
    uint32_t op_count = dc_pause_count_ops(step_count);
    return op_count ? (step_count + op_count / 2) / op_count * op_count : 0;
}

#endif
