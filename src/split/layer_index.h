/* A compiled schedule's ops, grouped by the matrix layers (such as Conv or MatMul) of the model
 * without barriers, the nodes inserted to pause the NPU. A tile is one op of the matrix unit. */
#ifndef DC_SPLIT_LAYER_INDEX_H
#define DC_SPLIT_LAYER_INDEX_H

#include "htp/compile.h"
#include "htp/estimate.h"

typedef struct {
    dc_index_list tiles;       /* op indices, in execution order */
    double macs;               /* multiply-accumulates */
    double dram_bytes, busy_s; /* sums over all its ops; busy_s is estimated */
} dc_layer_work;

typedef struct {
    const dc_schedule *schedule;

    /* By node of the model without barriers: the node index of its matrix layer, or DC_NONE. The
     * compiler names a fused tile after any of its nodes, so each node is assigned to the last
     * matrix layer that it depends on. */
    uint32_t *layer_nodes;
    dc_layer_work *layers; /* by node; zeroed unless the node is a matrix layer */
} dc_layer_index;

/* `model` has no barriers. compiled->model is the same model, with or without barriers. */
decrest_status dc_layer_index_create(dc_pool *pool, const dc_model *model,
                                     const dc_compilation *compiled, const dc_device *device,
                                     dc_layer_index *index, decrest_error *err);

/* The op index of the tile that follows `fraction` of the layer's MACs, or of its last tile.
 * DC_NONE if the layer has no tiles. */
uint32_t dc_layer_index_find_tile(const dc_layer_index *index, uint32_t node_index,
                                  double fraction);

#endif
