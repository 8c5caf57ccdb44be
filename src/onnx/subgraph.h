/* Extracting a subgraph of a model as a standalone model. */
#ifndef DC_ONNX_SUBGRAPH_H
#define DC_ONNX_SUBGRAPH_H

#include "onnx/signature.h"

/* Extracts the nodes that `outputs` depend on, back to the graph inputs and to the tensors in
 * `boundary`, which become inputs. Required constants are included; weights are not copied. */
decrest_status dc_model_extract_subgraph(dc_pool *pool, const dc_model *model,
                                         const dc_tensor_info_list *boundary,
                                         decrest_strings outputs, const dc_model **subgraph,
                                         decrest_error *err);

/* Extracts consecutive stages (node ranges) of `model` from `variant`, a copy that differs only in
 * input dimensions or inserted delay nodes (barriers). Stage i has the nodes [bounds[i], bounds[i +
 * 1]) of `model`, and the outputs of every stage become graph outputs. `types` is indexed by
 * tensor, and unused if bounds[0] is 0. */
decrest_status dc_stages_extract_subgraph(dc_pool *pool, const dc_model *model,
                                          const dc_model *variant, const dc_type *types,
                                          dc_index_span bounds, const dc_model **subgraph,
                                          decrest_error *err);

/* The approximate size of the weights that a session of `model` keeps in memory. */
double dc_model_estimate_weight_bytes(const dc_model *model);

#endif
