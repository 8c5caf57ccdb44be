/* Conversion between the public decrest_tensor and ONNX Runtime's values. runtime.h defines how a
 * decrest_tensor represents strings, sequences and maps. */
#ifndef DC_MODEL_TENSOR_H
#define DC_MODEL_TENSOR_H

#include "onnx/declaration.h"
#include "ort/session.h"

#include <decrest/runtime.h>

/* The size in bytes of a tensor of the static `type`. It saturates at SIZE_MAX. */
size_t dc_tensor_compute_size(const dc_type *type);

/* `data` may be NULL, and must be if `type` is dynamic. */
decrest_tensor dc_tensor_from_type(const char *name, const dc_type *type, void *data);

/* The result has no data. */
decrest_tensor dc_tensor_from_declaration(const dc_declaration *declaration);

/* Checks the shape and buffer of `tensor` against `declaration`, whose kind is DC_KIND_TENSOR, and
 * sets *type to its shape. `path` names the model in messages. */
decrest_status dc_tensor_check(const char *path, const dc_declaration *declaration,
                               const decrest_tensor *tensor, dc_type *type, decrest_error *err);

/* Checks `tensor`, and sets the empty *value to a deep copy of it. */
decrest_status dc_tensor_copy_to_value(const char *path, const dc_declaration *declaration,
                                       const decrest_tensor *tensor, dc_ort_value *value,
                                       decrest_error *err);

/* Describes a value of any type. *tensor refers to memory of both `handle` and `pool`. A value that
 * it cannot represent gets the type "unknown". */
decrest_status dc_tensor_from_value(dc_pool *pool, const dc_ort *ort, const char *name,
                                    OrtValue *handle, decrest_tensor *tensor, decrest_error *err);

#endif
