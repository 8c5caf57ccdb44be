/* A digest of what a model computes. Context models store it, so its definition is part of their
 * format (docs/formats.md). */
#ifndef DC_ONNX_CONTENT_DIGEST_H
#define DC_ONNX_CONTENT_DIGEST_H

#include "onnx/model.h"

/* It covers the nodes, initializers and functions. It does not depend on their order, on the names
 * of the main graph's nodes, on metadata, or on where the weights are stored. `model` may be a
 * snapshot. */
decrest_status dc_model_compute_content_digest(dc_pool *pool, const dc_model *model,
                                               dc_digest *digest, decrest_error *err);

#endif
