/* Validation of a model's encoding and limits, before it is indexed. It allocates nothing. */
#ifndef DC_ONNX_CHECK_H
#define DC_ONNX_CHECK_H

#include "base/file.h"

enum {
    DC_MIN_OPSET = 11,
    DC_MAX_MODEL_BYTES = INT32_MAX, /* protobuf's limit */
    DC_MAX_GRAPH_FIELDS = 4000000,  /* summed over all graphs and functions */
    DC_MAX_SUBGRAPH_DEPTH = 32,
};

/* Fails if `file` exceeds DC_MAX_MODEL_BYTES. It does not access the contents. */
decrest_status dc_model_check_size(const dc_file *file, decrest_error *err);

/* Fails if `file` is not an ONNX model, exceeds a limit or is malformed. After it succeeds, readers
 * of the messages in dc_message_type need not check for malformed fields. */
decrest_status dc_model_check_encoding(const dc_file *file, decrest_error *err);

/* Also requires DC_MIN_OPSET, which the nodes of barriers need. */
decrest_status dc_model_check(const dc_file *file, decrest_error *err);

#endif
