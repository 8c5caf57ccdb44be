/* Partitioning a model into stages, which can run on different processors. A stage is a range of
 * the topologically sorted nodes; constant
 * nodes are duplicated into each stage that needs them. */
#ifndef DC_ONNX_STAGES_H
#define DC_ONNX_STAGES_H

#include "onnx/model.h"
#include "onnx/type.h"

enum { DC_MAX_STAGES = 40 };

/* Stage i has the nodes [bounds[i], bounds[i + 1]). */
typedef struct {
    uint32_t bounds[DC_MAX_STAGES + 1];
    uint32_t count;
} dc_stages;

/* Cuts into stages with similar layer counts, at the points that the fewest bytes cross. Also
 * isolates each Softmax and GELU, if DC_MAX_STAGES allows. `types` is indexed by tensor. */
decrest_status dc_stages_find(dc_pool *pool, const dc_model *model, const dc_type *types,
                              dc_stages *stages, decrest_error *err);

/* Lists the tensors that the nodes [first, end) produce, and that are graph outputs or have a
 * consumer after the range. A range that ends the model also has the constant graph outputs. */
decrest_status dc_node_range_list_outputs(dc_pool *pool, const dc_model *model, uint32_t first,
                                          uint32_t end, dc_index_list *tensors, decrest_error *err);

/* The first or last node in [first, end) that depends on a graph input, or NULL. */
const dc_node *dc_node_range_find_first(const dc_model *model, uint32_t first, uint32_t end);
const dc_node *dc_node_range_find_last(const dc_model *model, uint32_t first, uint32_t end);

#endif
