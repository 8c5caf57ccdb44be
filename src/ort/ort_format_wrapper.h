/* Creates the ONNX model that represents a .ort file; see onnx/ort_format.h. */
#ifndef DC_ORT_ORT_FORMAT_WRAPPER_H
#define DC_ORT_ORT_FORMAT_WRAPPER_H

#include "base/file.h"

/* If *file is in ORT format, replaces it by a wrapper in memory. ONNX Runtime loads the model once,
 * with the session `settings`, to report its inputs and outputs. */
decrest_status dc_wrap_ort_format(dc_pool *pool, decrest_strings settings, const dc_file **file,
                                  decrest_error *err);

#endif
