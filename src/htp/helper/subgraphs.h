/* Makes a model with control flow acceptable to ONNX Runtime's writer of EPContext models.
 *
 * ONNX Runtime moves each inline initializer of 128 bytes or more, and each result of constant
 * folding, into memory and leaves its address in the TensorProto. When it then copies an If, Loop
 * or Scan node into the context model, it rejects those addresses in the node's subgraphs.
 * Initializers in external files are not moved. So each subgraph is replaced by its optimized form,
 * which has nothing left to fold, with external initializers. The context model embeds them.
 *
 * The writer also omits a main-graph initializer that only subgraphs read, so each subgraph gets a
 * copy of those that it captures. */
#ifndef DC_HTP_HELPER_SUBGRAPHS_H
#define DC_HTP_HELPER_SUBGRAPHS_H

#include "base/str.h"
#include "ort/ort.h"

/* *model_bytes is a serialized tagged model: each node's name ends with a tag, its index in the
 * user's model. It is replaced if the model has control flow. The replacement refers to temporary
 * files in the working directory. */
decrest_status dc_subgraphs_rewrite(dc_pool *pool, const dc_ort *ort, dc_str *model_bytes,
                                    decrest_error *err);

/* Removes the temporary files, if they exist. */
void dc_subgraphs_remove_files(void);

#endif
