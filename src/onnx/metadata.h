/* The model's metadata_props whose keys begin with "decrest.". `key` arguments omit that prefix.
 * docs/formats.md lists them. */
#ifndef DC_ONNX_METADATA_H
#define DC_ONNX_METADATA_H

#include "onnx/editor.h"

enum { DC_METADATA_FORMAT = 2 };

/* Empty if the key is absent. */
dc_str dc_metadata_get(const dc_model *model, const char *key);

/* The same for any producer's entry: `full_key` gets no prefix. */
dc_str dc_metadata_get_property(const dc_model *model, const char *full_key);

/* Fails if the "format" entry is malformed or greater than DC_METADATA_FORMAT. */
decrest_status dc_metadata_check_format(const dc_model *model, decrest_error *err);

void dc_metadata_add(dc_model_editor *editor, const char *key, dc_str value);
void dc_metadata_clear(dc_model_editor *editor);

#endif
