/* The option keys that ONNX Runtime and its execution providers read. They ignore any other key
 * without an error, so decrest detects misspellings itself. QNN is Qualcomm's inference SDK. */
#ifndef DC_ORT_OPTION_KEYS_H
#define DC_ORT_OPTION_KEYS_H

#include "base/str.h"

/* Space-separated keys. A final "*" matches any non-empty suffix. */
extern const char dc_session_config_keys[], dc_webgpu_option_keys[], dc_qnn_option_keys[];

/* Case-sensitive, as the providers are. */
bool dc_option_key_is_known(dc_str key, const char *known_keys);

/* The Levenshtein distance. */
size_t dc_option_key_compute_distance(dc_str key, dc_str candidate);

/* Returns the first entry of `known_keys` with the smallest distance from `key`. */
dc_str dc_option_key_find_nearest(dc_str key, const char *known_keys);

/* Whether `option`, a "KEY=VALUE", makes QNN load a library or access a named file. A model's
 * metadata must not be able to cause that. */
bool dc_qnn_option_names_file(const char *option);

#endif
