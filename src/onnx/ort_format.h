/* Models in ONNX Runtime's own format (.ort), whose graph decrest does not parse. A wrapper
 * represents one: an ONNX model with the same inputs and outputs, one opaque node, and the original
 * bytes in its doc_string. ort/ort_format_wrapper.h creates it. */
#ifndef DC_ONNX_ORT_FORMAT_H
#define DC_ONNX_ORT_FORMAT_H

#include "onnx/model.h"

#define DC_ORT_FORMAT_OP "OrtFormatModel"

enum { DC_ORT_FORMAT_HEADER_BYTES = 8 };

/* `bytes` needs only the first DC_ORT_FORMAT_HEADER_BYTES of a file. */
bool dc_is_ort_format(dc_str bytes);

/* Empty unless `model` is a wrapper. */
dc_str dc_model_get_ort_format_bytes(const dc_model *model);

#endif
