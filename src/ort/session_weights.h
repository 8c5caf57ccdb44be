/* Passing the large weights of a snapshot (onnx/snapshot.h) to ONNX Runtime without a copy.
 *
 * ONNX Runtime maps external data, so a write to the file would reach a running session, and it
 * copies the tensors of AddExternalInitializers, which doubles the peak memory. Its model editor
 * instead takes ownership of tensors. The session loads a model in which the weights are inputs,
 * and the editor turns these into initializers before the session is initialized. */
#ifndef DC_ORT_SESSION_WEIGHTS_H
#define DC_ORT_SESSION_WEIGHTS_H

#include "onnx/snapshot.h"
#include "ort/session.h"

typedef struct {
    dc_blob_tensor_list tensors;
    dc_string_list input_names; /* the graph inputs of the original model */
} dc_session_weights;

/* In *stripped_model, each of weights->tensors is a graph input and no tensor refers to a blob. It
 * is `model` if that does not derive from a snapshot. */
decrest_status dc_session_weights_extract(dc_pool *pool, const dc_model *model,
                                          dc_session_weights *weights,
                                          const dc_model **stripped_model, decrest_error *err);

/* Sets session->handle, from session->options and the serialized stripped model in `bytes`. */
decrest_status dc_session_weights_create_session(dc_pool *pool, const dc_session_weights *weights,
                                                 dc_str bytes, dc_session *session,
                                                 decrest_error *err);

#endif
