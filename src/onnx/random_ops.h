/* Finding the nodes whose outputs differ between runs on the same inputs. */
#ifndef DC_ONNX_RANDOM_OPS_H
#define DC_ONNX_RANDOM_OPS_H

#include "onnx/model.h"

/* *is_random is indexed by node. A node is random if it is a random operator, or a Dropout that may
 * be in training mode, or if its subgraphs or its function contain one. A `seed` attribute makes no
 * difference, because each run advances the generator. */
decrest_status dc_model_find_random_nodes(dc_pool *pool, const dc_model *model,
                                          const bool **is_random, decrest_error *err);

#endif
