/* Checking and committing the files that decrest_split or decrest_verify writes: the ONNX model
 * with barriers, and optionally its precompiled context models (onnx/context_model.h). */
#ifndef DC_SPLIT_OUTPUT_FILES_H
#define DC_SPLIT_OUTPUT_FILES_H

#include "split/result.h"

#include <decrest/split.h>

/* Fails if an output cannot be written, or would replace an input or another output. `output_path`
 * is NULL for a verification. */
decrest_status dc_output_paths_check(dc_pool *pool, const dc_model *model,
                                     const decrest_split_options *options, const char *output_path,
                                     decrest_error *err);

/* Adds the context models if the options request them, and commits all outputs. `compiled` is the
 * compilation of `split_model`. Both are NULL if the result has no barriers. */
decrest_status dc_output_files_commit(dc_outputs *outputs, const dc_result_builder *builder,
                                      const dc_model *split_model, const dc_compilation *compiled,
                                      decrest_error *err);

#endif
