/* Serializing a model to a file, to memory or into a digest. */
#ifndef DC_ONNX_WRITE_H
#define DC_ONNX_WRITE_H

#include "base/output.h"
#include "onnx/model.h"

#define DC_DATA_SUFFIX ".data"

/* Writes the model file only, with its external data locations unchanged. */
decrest_status dc_model_write(dc_outputs *outputs, const dc_model *model, const char *path,
                              decrest_error *err);

/* Writes the model to `path`, and a copy of any external data to `path`.data. */
decrest_status dc_model_save(dc_outputs *outputs, const dc_model *model, const char *path,
                             decrest_error *err);

/* Fails if dc_model_save to `path` would overwrite the model's file or one of its data files. */
decrest_status dc_model_check_output_path(dc_pool *pool, const dc_model *model, const char *path,
                                          decrest_error *err);

/* Copies all inline weights, so call dc_weights_externalize first for a large model. */
decrest_status dc_model_serialize(dc_pool *pool, const dc_model *model, dc_str *bytes,
                                  decrest_error *err);

/* Hashes the contents of external data instead of its location, so that a saved copy has the same
 * digest. */
decrest_status dc_model_add_to_digest(dc_pool *pool, const dc_model *model, dc_digest *digest,
                                      decrest_error *err);

#endif
