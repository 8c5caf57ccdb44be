#include "split/output_files.h"

#include "base/options.h"
#include "onnx/content_digest.h"
#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "onnx/write.h"
#include "split/metadata.h"

#define FUSED_SUFFIX ".fused.onnx"

/* `input` may be NULL, a path or "NAME=PATH". */
static decrest_status check_not_input(dc_pool *pool, const char *path, const char *input,
                                      decrest_error *err)
{
    const char *separator = input ? strchr(input, '=') : NULL;
    DC_TRY(dc_output_check_not_input(pool, path, input, err));
    return dc_output_check_not_input(pool, path, separator ? separator + 1 : NULL, err);
}

static decrest_status check_output_path(dc_pool *pool, const dc_model *model,
                                        const decrest_split_options *options, const char *path,
                                        decrest_error *err)
{
    const char *inputs[] = {options->verify.labels_path, options->verify.target.device_path,
                            options->trace_path, options->trace.layers_path,
                            options->trace.capture.marks_path};
    dc_outputs dry_run = {.pool = dc_pool_new(pool)};
    dc_output *output;
    DC_CHECK_ALLOC(dry_run.pool);
    DC_TRY(dc_model_check_output_path(dry_run.pool, model, path, err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(inputs); i++)
        DC_TRY(check_not_input(dry_run.pool, path, inputs[i], err));
    for (size_t i = 0; i < options->verify.inputs.count; i++)
        DC_TRY(check_not_input(dry_run.pool, path, options->verify.inputs.items[i], err));
    DC_TRY(dc_output_open(&dry_run, path, &output, err));
    dc_pool_free(dry_run.pool);
    return DECREST_OK;
}

/* `path` is one of the context model's files. `output_path` may be NULL. */
static decrest_status check_not_split_model(dc_pool *pool, const char *path,
                                            const char *output_path, decrest_error *err)
{
    const char *data_path;
    if (!output_path)
        return DECREST_OK;
    DC_CHECK_ALLOC(data_path = dc_format(pool, "%s" DC_DATA_SUFFIX, output_path));
    DC_REQUIRE(!dc_path_is_same_file(pool, path, output_path) &&
                   !dc_path_is_same_file(pool, path, data_path),
               "%s: the context model would overwrite the split model; set %s to another path",
               path, DC_OPTION(context_path));
    return DECREST_OK;
}

decrest_status dc_output_paths_check(dc_pool *pool, const dc_model *model,
                                     const decrest_split_options *options, const char *output_path,
                                     decrest_error *err)
{
    static const char *const suffixes[] = {"", DC_CONTEXT_BINARY_SUFFIX, FUSED_SUFFIX,
                                           (FUSED_SUFFIX DC_CONTEXT_BINARY_SUFFIX)};
    const char *context_path = options->verify.context_path, *path;
    if (output_path)
        DC_TRY(check_output_path(pool, model, options, output_path, err));
    for (size_t i = 0; context_path && i < DC_ARRAY_SIZE(suffixes); i++) {
        DC_CHECK_ALLOC(path = dc_format(pool, "%s%s", context_path, suffixes[i]));
        DC_TRY(check_not_split_model(pool, path, output_path, err));
        DC_TRY(check_output_path(pool, model, options, path, err));
        DC_REQUIRE(dc_context_is_location_valid(dc_str_from_cstr(dc_path_get_basename(path))),
                   "%s: QNN cannot load a context whose file name contains \"..\" or starts with a "
                   "backslash; set %s to another name",
                   path, DC_OPTION(context_path));
    }
    return DECREST_OK;
}

static decrest_status format_source_digest(dc_pool *pool, const dc_model *source, const char **text,
                                           decrest_error *err)
{
    dc_digest digest;
    DC_TRY(dc_model_compute_content_digest(pool, source, &digest, err));
    DC_CHECK_ALLOC(*text = dc_digest_format(pool, digest));
    return DECREST_OK;
}

/* Adds the binary to `outputs`. The caller saves *context_model at `path`. */
static decrest_status create_variant(dc_outputs *outputs, const dc_context_description *description,
                                     const dc_compilation *compiled, bool has_barriers,
                                     const char *path, const dc_model **context_model,
                                     decrest_error *err)
{
    DC_TRY(dc_context_binary_save(outputs, compiled, path, context_model, err));
    return dc_context_metadata_write(outputs->pool, *context_model, description, has_barriers,
                                     context_model, err);
}

/* The file at the requested path is added last, so the others exist once it has been renamed. */
static decrest_status add_contexts(dc_outputs *outputs, const dc_result_builder *builder,
                                   const dc_model *split_model, const dc_compilation *compiled,
                                   decrest_error *err)
{
    dc_pool *pool = outputs->pool;
    const dc_baseline *baseline = &builder->context->baseline;
    const char *path = builder->options->verify.context_path, *fused_path = path;
    const dc_model *fused_context, *split_context;
    dc_context_description description = {.target = &builder->options->verify.target,
                                          .result = builder->result,
                                          .split_model = split_model};
    DC_TRY(format_source_digest(pool, baseline->model, &description.source_digest, err));
    if (split_model)
        DC_CHECK_ALLOC(fused_path = dc_format(pool, "%s" FUSED_SUFFIX, path));
    DC_TRY(create_variant(outputs, &description, baseline->compiled, false, fused_path,
                          &fused_context, err));
    DC_TRY(dc_model_save(outputs, fused_context, fused_path, err));
    if (!split_model)
        return DECREST_OK;

    DC_TRY(create_variant(outputs, &description, compiled, true, path, &split_context, err));
    dc_model_editor editor = dc_editor_create(pool, split_context);
    dc_metadata_add(&editor, DC_CONTEXT_FUSED_FILE_KEY,
                    dc_str_from_cstr(dc_path_get_basename(fused_path)));
    dc_metadata_add(&editor, DC_CONTEXT_FUSED_BINARY_KEY,
                    dc_metadata_get(fused_context, DC_CONTEXT_BINARY_KEY));
    DC_TRY(dc_editor_build_model(&editor, &split_context, err));
    return dc_model_save(outputs, split_context, path, err);
}

decrest_status dc_output_files_commit(dc_outputs *outputs, const dc_result_builder *builder,
                                      const dc_model *split_model, const dc_compilation *compiled,
                                      decrest_error *err)
{
    if (builder->options->verify.context_path)
        DC_TRY(add_contexts(outputs, builder, split_model, compiled, err));
    DC_TRY(dc_check_cancelled(builder->context->baseline.observer, err));
    return dc_outputs_commit(outputs, err);
}
