/* Reads the inputs, outputs and metadata of a session. */
#ifndef DC_ORT_DESCRIPTION_H
#define DC_ORT_DESCRIPTION_H

#include "ort/session.h"

#include <decrest/description.h>

/* *description is in `pool`, and does not refer to `session`. */
decrest_status dc_session_describe(dc_pool *pool, const dc_session *session,
                                   decrest_description *description, decrest_error *err);

/* Returns the TensorProto.DataType of a name such as "float", or 0. */
int dc_parse_onnx_type_name(dc_str name);

#endif
