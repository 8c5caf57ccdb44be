/* Insertion points for barriers, the nodes that pause the NPU's matrix unit. A point is before a
 * matrix layer (such as Conv or MatMul), or inside it, between two strips of rows or two groups of
 * output channels. In a quantized model the point's tensor is the output of a QuantizeLinear node.
 * A tile is one op of the matrix unit, and the baseline is the model without barriers.
 *
 * A fence, the lossless form of barrier, has three parts: a trigger that waits for the tensor, a
 * pause of a number of equal steps of dummy work, and a gate that makes the layer's input or bias
 * depend on the pause. */
#ifndef DC_SPLIT_INSERTION_POINTS_H
#define DC_SPLIT_INSERTION_POINTS_H

#include "onnx/barrier_insert.h"
#include "split/baseline.h"
#include "split/layer_index.h"

typedef struct {
    dc_barrier_spec fence;   /* its step_count is 0 */
    dc_index_list layers;    /* the node indices of the matrix layers that read the tensor */
    uint32_t producer_layer; /* the last matrix layer that the tensor depends on, or DC_NONE */
    double work_fraction;    /* the fraction of the layer's work that precedes the fence */
    double gate_s;           /* estimated: the fence's duration with no steps */
    double step_s;           /* estimated: the duration of one step */
} dc_insertion_point;

typedef struct {
    DC_LIST(dc_insertion_point) list;
    dc_layer_index layer_index; /* of the baseline, on its first SoC */
} dc_insertion_points;

/* Lists all points of a compiled baseline, in node order. */
decrest_status dc_insertion_points_find(dc_pool *pool, const dc_baseline *baseline,
                                        dc_insertion_points *points, decrest_error *err);

/* An insertion point that options.at names, or at which a model already has a barrier. */
typedef struct {
    uint32_t tensor, first_row, first_channel;
} dc_explicit_point;

/* Appends `explicit_point`, whether or not a matrix layer reads its tensor. */
decrest_status dc_insertion_points_add(dc_pool *pool, const dc_baseline *baseline,
                                       dc_explicit_point explicit_point,
                                       dc_insertion_points *points, decrest_error *err);

/* The op index of the first tile that a fence at `point` would delay, or DC_NONE. */
uint32_t dc_insertion_point_find_tile(const dc_insertion_point *point,
                                      const dc_layer_index *layer_index);

/* *times_s receives an array by point: the time at which its pause would start, or NAN if it delays
 * no tile. `spans` are those of layer_index->schedule. */
decrest_status dc_insertion_points_locate(dc_pool *pool, const dc_insertion_points *points,
                                          const dc_layer_index *layer_index,
                                          const dc_time_span *spans, double **times_s,
                                          decrest_error *err);

/* Resolves the name of a tensor, node or module to the index of a tensor that can take a barrier.
 * Returns DECREST_BAD_ARGUMENT if there is none. The baseline need not be compiled. */
decrest_status dc_baseline_find_tensor(const dc_baseline *baseline, const char *name,
                                       uint32_t *tensor_index, decrest_error *err);

/* Copies the names of the tensor and of its producing layer into `pool`. */
decrest_status dc_tensor_describe(dc_pool *pool, const dc_model *model, uint32_t tensor_index,
                                  decrest_place *place, decrest_error *err);

#endif
