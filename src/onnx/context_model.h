/* A context model is a precompiled ONNX model. Each of its EPContext nodes stands for a graph in a
 * context binary, which is embedded in the node or is a file beside the model. docs/formats.md
 * lists the metadata with which decrest links a pair of them: one with barriers, and one without.
 */
#ifndef DC_ONNX_CONTEXT_MODEL_H
#define DC_ONNX_CONTEXT_MODEL_H

#include "onnx/model.h"

#define DC_CONTEXT_OP "EPContext"
#define DC_CONTEXT_BINARY_ATTRIBUTE "ep_cache_context"
#define DC_CONTEXT_COMPILER_ATTRIBUTE "ep_sdk_version"

/* Keys for onnx/metadata.h. */
#define DC_CONTEXT_SOURCE_KEY "context.source"
#define DC_CONTEXT_BINARY_KEY "context.binary"
#define DC_CONTEXT_FUSED_FILE_KEY "context.fused_file"
#define DC_CONTEXT_FUSED_BINARY_KEY "context.fused_binary"

typedef struct {
    const dc_model *model; /* a snapshot; NULL if it could not be read */
    decrest_error error;   /* why no session can be created, unless its status is DECREST_OK */

    const char *absolute_path;   /* the binaries are relative to its directory */
    dc_string_list binary_paths; /* of the external ones */
    dc_digest binary_digest;     /* of those files */
    double weight_bytes;         /* of the model and its binaries */

    bool has_barriers, is_for_qnn;
    dc_str provider, compiler_version; /* may be empty */
    dc_str soc_models;                 /* QNN's numbers, comma-separated; empty if unknown */
} dc_context_model;

/* The first EPContext node of the main graph, or NULL if `model` is not a context model. */
const dc_node *dc_model_find_context_node(const dc_model *model);

/* Fails if `model` is a context model, for a caller that needs the source's nodes. */
decrest_status dc_model_reject_context(const dc_model *model, decrest_error *err);

/* Whether a context model may refer to a file by this path. QNN's provider rejects any "..", even
 * within a file name. */
bool dc_context_is_location_valid(dc_str location);

/* `model` is a snapshot of a context model. Sets variants[has_barriers] to it, and variants[false]
 * to its counterpart without barriers if it names one. An unusable file only sets that variant's
 * `error`. */
decrest_status dc_context_variants_open(dc_pool *pool, const dc_model *model,
                                        const dc_context_model *variants[2], decrest_error *err);

/* For a context without an error. Fails if a binary has changed since it was opened. */
decrest_status dc_context_model_check_files(dc_pool *pool, const dc_context_model *context,
                                            decrest_error *err);

/* Fails unless `source`, which has no barriers, has the inputs and outputs of `context_model`, and
 * the content digest that it records, if any. */
decrest_status dc_context_model_check_source(dc_pool *pool, const dc_model *context_model,
                                             const dc_model *source, decrest_error *err);

#endif
