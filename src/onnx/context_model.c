#include "onnx/context_model.h"

#include "base/options.h"
#include "onnx/content_digest.h"
#include "onnx/declaration.h"
#include "onnx/metadata.h"
#include "onnx/snapshot.h"
#include "onnx/subgraph.h"

const dc_node *dc_model_find_context_node(const dc_model *model)
{
    for (size_t i = 0; i < model->nodes.count; i++)
        if (dc_node_has_op(&model->nodes.items[i], DC_CONTEXT_OP))
            return &model->nodes.items[i];
    return NULL;
}

decrest_status dc_model_reject_context(const dc_model *model, decrest_error *err)
{
    if (dc_model_find_context_node(model))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: it is a compiled context model (it has an " DC_CONTEXT_OP
                       " node); use its source model",
                       model->path);
    return DECREST_OK;
}

bool dc_context_is_location_valid(dc_str location)
{
    return location.size && location.data[0] != '/' && location.data[0] != '\\' &&
           !memchr(location.data, '\0', location.size) && !dc_str_contains(location, "..");
}

/* The value is "v2:BACKEND:SDK:API:ARCHITECTURES:SOC_MODELS:...", where a SoC of 0 is unknown. */
static dc_str parse_soc_models(const dc_model *model)
{
    enum { SOC_MODELS_INDEX = 5 };
    dc_str fields = dc_metadata_get_property(model, "ep_compatibility_info.QNNExecutionProvider");
    if (!dc_str_has_prefix(fields, "v2:"))
        return (dc_str){0};
    for (int i = 0; i < SOC_MODELS_INDEX; i++)
        dc_str_consume_token(&fields, ':');
    dc_str soc_models = dc_str_consume_token(&fields, ':');
    return dc_str_equal_cstr(soc_models, "0") ? (dc_str){0} : soc_models;
}

/* Both attributes default to 1. A node that is not a main context uses another node's binary. */
static bool has_external_binary(const dc_node *node)
{
    dc_str embed_mode = dc_node_find_attribute(node, "embed_mode");
    dc_str main_context = dc_node_find_attribute(node, "main_context");
    return dc_node_has_op(node, DC_CONTEXT_OP) && embed_mode.size &&
           !dc_wire_get_field(embed_mode, DC_ATTRIBUTE_INT).integer &&
           (!main_context.size || dc_wire_get_field(main_context, DC_ATTRIBUTE_INT).integer);
}

/* Sets *path to `location` in the directory of `model_path`, which the file must be under. */
static decrest_status join_location(dc_pool *pool, const char *model_path, dc_str location,
                                    const char **path, decrest_error *err)
{
    const char *directory;
    if (!dc_context_is_location_valid(location))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the context model refers to the file \"%.*s\"; expected a relative "
                       "path without \"..\", so compile it again",
                       model_path, DC_STR_ARG(location));
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, model_path));
    DC_CHECK_ALLOC(*path = dc_format(pool, "%s/%.*s", directory, DC_STR_ARG(location)));
    return DECREST_OK;
}

static decrest_status list_binaries(dc_pool *pool, dc_context_model *context, decrest_error *err)
{
    const dc_model *model = context->model;
    dc_map listed_locations = {.pool = pool};
    for (size_t i = 0; i < model->nodes.count; i++) {
        const dc_node *node = &model->nodes.items[i];
        dc_str location = dc_node_get_string_attribute(node, DC_CONTEXT_BINARY_ATTRIBUTE);
        const char *path;
        if (!has_external_binary(node) || dc_map_get(&listed_locations, location) != DC_NONE)
            continue;
        if (!context->absolute_path) {
            /* A model that is a symbolic link has its binaries beside the link. */
            DC_CHECK_ALLOC(path = dc_path_get_dirname(pool, model->path));
            DC_TRY(dc_path_resolve(pool, path, &path, err));
            DC_CHECK_ALLOC(context->absolute_path =
                               dc_format(pool, "%s/%s", path, dc_path_get_basename(model->path)));
        }
        DC_TRY(join_location(pool, context->absolute_path, location, &path, err));
        DC_CHECK_ALLOC(dc_map_put(&listed_locations, location, 0) &&
                       DC_PUSH(pool, context->binary_paths, path));
    }
    return DECREST_OK;
}

/* `path` is a file that `model` refers to. A model in memory or in an archive has no directory. */
static decrest_status check_file_exists(const dc_model *model, const char *path,
                                        const char *description, decrest_error *err)
{
    if (dc_path_exists(path))
        return DECREST_OK;
    return dc_fail(err, DECREST_IO, "%s: %s was not found; keep it beside %s%s", path, description,
                   model->path,
                   dc_path_exists(model->path) ? "" : ", and open that from a file by its path");
}

/* Adds the files' sizes to *total_bytes. */
static decrest_status hash_binaries(dc_pool *pool, const dc_context_model *context,
                                    dc_digest *digest, double *total_bytes, decrest_error *err)
{
    *digest = (dc_digest){0};
    for (size_t i = 0; i < context->binary_paths.count; i++) {
        const char *path = context->binary_paths.items[i];
        uint64_t size;
        DC_TRY(check_file_exists(context->model, path, "the context binary", err));
        DC_TRY(dc_snapshot_hash_file(pool, path, digest, &size, err));
        *total_bytes += (double)size;
    }
    return DECREST_OK;
}

/* Whether `text` is empty, or is `digest` in hexadecimal. */
static bool allows_digest(dc_str text, dc_digest digest)
{
    dc_digest recorded;
    return !text.size || (dc_digest_parse(text, &recorded) && dc_digest_is_equal(recorded, digest));
}

/* `expected_digest` is that of the binary, or empty. */
static decrest_status read_context(dc_pool *pool, const dc_model *model, dc_str expected_digest,
                                   dc_context_model *context, decrest_error *err)
{
    const dc_node *node = dc_model_find_context_node(model);
    if (!node)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the model has no " DC_CONTEXT_OP " node; copy all files of the context "
                       "model again",
                       model->path);
    dc_str provider = dc_node_get_string_attribute(node, "source");
    *context = (dc_context_model){
        .model = model,
        .weight_bytes = dc_model_estimate_weight_bytes(model),
        .has_barriers = dc_metadata_get(model, "barriers").size > 0,
        .is_for_qnn = dc_str_equal_ignore_case(provider, "QNNExecutionProvider") ||
                      dc_str_equal_ignore_case(provider, "QNN") ||
                      dc_str_equal_ignore_case(provider, "QAIRTExport"),
        .provider = provider,
        .compiler_version = dc_node_get_string_attribute(node, DC_CONTEXT_COMPILER_ATTRIBUTE),
        .soc_models = parse_soc_models(model),
    };
    DC_TRY(list_binaries(pool, context, err));
    DC_TRY(hash_binaries(pool, context, &context->binary_digest, &context->weight_bytes, err));
    if (context->binary_paths.count && !allows_digest(expected_digest, context->binary_digest))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the context binary is corrupt, or from another compilation; copy all "
                       "files of the context model again",
                       context->binary_paths.items[0]);
    return DECREST_OK;
}

/* Whether a tensor that matches `compiled` also matches `declared`. */
static bool is_declaration_compatible(const dc_declaration *compiled,
                                      const dc_declaration *declared)
{
    const dc_type *a = &compiled->shape, *b = &declared->shape;
    if (compiled->kind != DC_KIND_TENSOR || declared->kind != DC_KIND_TENSOR)
        return true;
    bool has_ranks = compiled->has_rank && declared->has_rank;
    if (compiled->data_type != declared->data_type || (has_ranks && a->rank != b->rank))
        return false;
    for (uint32_t axis = 0; has_ranks && axis < a->rank; axis++)
        if (a->dims[axis] > 0 && b->dims[axis] > 0 && a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

/* Sets *name to an entry of `set` in `model` that `other` lacks or contradicts, if there is one. */
static decrest_status find_unmatched(dc_pool *pool, const dc_model *model, const dc_model *other,
                                     dc_declaration_set set, const char **name, decrest_error *err)
{
    dc_declaration_list declarations = {0}, others = {0};
    dc_map index_by_name = {.pool = pool};
    DC_TRY(dc_model_append_declarations(pool, model, set, &declarations, err));
    DC_TRY(dc_model_append_declarations(pool, other, set, &others, err));
    for (uint32_t i = 0; i < others.count; i++)
        DC_CHECK_ALLOC(dc_map_put(&index_by_name, dc_str_from_cstr(others.items[i].name), i));
    for (size_t i = 0; i < declarations.count; i++) {
        const dc_declaration *declaration = &declarations.items[i];
        uint32_t index = dc_map_get(&index_by_name, dc_str_from_cstr(declaration->name));
        if (index == DC_NONE || !is_declaration_compatible(declaration, &others.items[index]))
            *name = declaration->name;
    }
    return DECREST_OK;
}

/* *name is an input or output that differs between the models, or NULL. */
static decrest_status compare_signatures(dc_pool *pool, const dc_model *a, const dc_model *b,
                                         const char **name, decrest_error *err)
{
    *name = NULL;
    DC_TRY(find_unmatched(pool, a, b, DC_GRAPH_OUTPUTS, name, err));
    DC_TRY(find_unmatched(pool, b, a, DC_GRAPH_OUTPUTS, name, err));
    DC_TRY(find_unmatched(pool, a, b, DC_REQUIRED_INPUTS, name, err));
    return find_unmatched(pool, b, a, DC_REQUIRED_INPUTS, name, err);
}

static decrest_status read_fused_context(dc_pool *pool, const dc_model *split_model,
                                         dc_context_model *context, decrest_error *err)
{
    const char *path, *unmatched_name;
    const dc_file *file;
    const dc_model *model;
    DC_TRY(join_location(pool, split_model->path,
                         dc_metadata_get(split_model, DC_CONTEXT_FUSED_FILE_KEY), &path, err));
    DC_TRY(check_file_exists(split_model, path, "the context model without barriers", err));
    DC_TRY(dc_file_map(pool, path, &file, err));
    DC_TRY(dc_snapshot_open(pool, file, &model, err));
    DC_TRY(compare_signatures(pool, split_model, model, &unmatched_name, err));
    if (unmatched_name)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the input or output \"%s\" differs from that of %s; copy all files of "
                       "the context model again",
                       path, unmatched_name, split_model->path);
    return read_context(pool, model, dc_metadata_get(split_model, DC_CONTEXT_FUSED_BINARY_KEY),
                        context, err);
}

/* Stores a failure in context->error, and returns it only if it is a lack of memory. */
static decrest_status defer_error(decrest_status status, dc_context_model *context,
                                  decrest_error *err)
{
    if (status != DECREST_OK)
        context->error = *err;
    return status == DECREST_NO_MEMORY ? status : DECREST_OK;
}

decrest_status dc_context_variants_open(dc_pool *pool, const dc_model *model,
                                        const dc_context_model *variants[2], decrest_error *err)
{
    dc_context_model *context, *fused_context;
    variants[false] = variants[true] = NULL;
    DC_TRY(dc_metadata_check_format(model, err));
    DC_CHECK_ALLOC(context = DC_NEW(pool, dc_context_model, 1));
    dc_str expected_digest = dc_metadata_get(model, DC_CONTEXT_BINARY_KEY);
    DC_TRY(defer_error(read_context(pool, model, expected_digest, context, err), context, err));
    variants[context->has_barriers] = context;
    if (!context->has_barriers || !dc_metadata_get(model, DC_CONTEXT_FUSED_FILE_KEY).size)
        return DECREST_OK;
    DC_CHECK_ALLOC(variants[false] = fused_context = DC_NEW(pool, dc_context_model, 1));
    return defer_error(read_fused_context(pool, model, fused_context, err), fused_context, err);
}

decrest_status dc_context_model_check_files(dc_pool *pool, const dc_context_model *context,
                                            decrest_error *err)
{
    dc_digest digest;
    DC_TRY(hash_binaries(pool, context, &digest, &(double){0}, err));
    if (!dc_digest_is_equal(digest, context->binary_digest))
        return dc_fail(err, DECREST_IO,
                       "%s: a context binary has changed since the model was opened; open the "
                       "model again",
                       context->model->path);
    return DECREST_OK;
}

decrest_status dc_context_model_check_source(dc_pool *pool, const dc_model *context_model,
                                             const dc_model *source, decrest_error *err)
{
    const char *unmatched_name;
    dc_digest digest;
    DC_REQUIRE(!dc_model_find_context_node(source),
               "%s: it is a context model; set %s to the model from which %s was compiled",
               source->path, DC_OPTION(fallback_path), context_model->path);
    DC_TRY(compare_signatures(pool, context_model, source, &unmatched_name, err));
    DC_REQUIRE(!unmatched_name,
               "%s: it is not the source of %s, since their input or output \"%s\" differs; set %s "
               "to the model that was compiled",
               source->path, context_model->path, unmatched_name, DC_OPTION(fallback_path));
    DC_TRY(dc_model_compute_content_digest(pool, source, &digest, err));
    DC_REQUIRE(allows_digest(dc_metadata_get(context_model, DC_CONTEXT_SOURCE_KEY), digest),
               "%s: it is not the source of %s, since its nodes or weights differ; set %s to the "
               "model that was compiled",
               source->path, context_model->path, DC_OPTION(fallback_path));
    return DECREST_OK;
}
