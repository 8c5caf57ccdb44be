#include "htp/compile.h"

#include "base/number.h"
#include "base/options.h"
#include "htp/overridable.h"
#include "htp/protocol.h"
#include "htp/schematic.h"
#include "htp/tagged_model.h"
#include "onnx/barriers.h"
#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "onnx/snapshot.h"
#include "onnx/write.h"

#include <stdlib.h>

static decrest_status open_context_model(dc_pool *pool, const char *directory,
                                         const dc_model **context_model, decrest_error *err)
{
    const char *path;
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/" DC_CONTEXT_FILE, directory));
    return dc_model_open(pool, path, context_model, err);
}

static int compare_indices(const void *a, const void *b)
{
    return dc_compare_values(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Marks the Softmax ops that form the low-power delay (pause) of a barrier, a group of nodes that
 * decrest inserted into `model`. */
static void mark_pause_ops(const dc_model *model, dc_schedule *schedule)
{
    for (size_t i = 0; i < schedule->ops.count; i++) {
        dc_op *op = &schedule->ops.items[i];
        const dc_node *node =
            op->node_index == DC_NONE ? NULL : &model->nodes.items[op->node_index];
        const dc_tensor *output =
            dc_node_has_op(node, "Softmax") ? dc_node_get_output(model, node, 0) : NULL;
        /* The prefix is not sufficient: a Softmax of the original model has it too if its output is
         * a barrier's input. */
        op->is_pause = output && dc_str_has_prefix(output->name, DC_BARRIER_PREFIX) &&
                       dc_str_contains(output->name, "/Softmax");
    }
}

/* In the context model, each NPU graph is one EPContext node, and other nodes run on the CPU. */
static decrest_status read_compiler_output(dc_pool *pool, dc_compilation *compilation,
                                           decrest_error *err)
{
    dc_pool *scratch_pool;
    const dc_model *context_model;
    size_t node_count = compilation->model->nodes.count;
    char delimiter;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_select_tag_delimiter(compilation->model, &delimiter, err));
    DC_TRY(open_context_model(scratch_pool, compilation->directory, &context_model, err));
    for (size_t i = 0; i < context_model->nodes.count; i++) {
        const dc_node *node = &context_model->nodes.items[i];
        uint64_t node_index;
        const char *path;
        if (dc_str_equal_cstr(node->op, DC_CONTEXT_OP)) {
            DC_CHECK_ALLOC(
                compilation->compiler_version = dc_str_copy(
                    pool, dc_node_get_string_attribute(node, DC_CONTEXT_COMPILER_ATTRIBUTE)));
            DC_CHECK_ALLOC(path = dc_format(scratch_pool, "%s/%.*s_schematic.bin",
                                            compilation->directory, DC_STR_ARG(node->name)));
            if (!dc_path_exists(path))
                return dc_fail(err, DECREST_REFUSED,
                               "%s: the HTP compiler (%s) wrote no schedule; use onnxruntime-qnn "
                               "2.3 or later, and check %s",
                               compilation->model->path, compilation->compiler_version,
                               DC_OPTION(qnn_options));
            DC_TRY(
                dc_schematic_read(pool, path, node_count, delimiter, &compilation->schedule, err));
        } else if (dc_parse_node_tag(node->name, delimiter, &node_index) &&
                   node_index < node_count) {
            DC_CHECK_ALLOC(DC_PUSH(pool, compilation->cpu_nodes, (uint32_t)node_index));
        } else {
            compilation->added_cpu_node_count++;
        }
    }
    dc_pool_free(scratch_pool);
    mark_pause_ops(compilation->model, &compilation->schedule);
    if (compilation->cpu_nodes.count)
        qsort(compilation->cpu_nodes.items, compilation->cpu_nodes.count, sizeof(uint32_t),
              compare_indices);
    return DECREST_OK;
}

/* Excludes decrest's metadata, so that the command `decrest verify` hits the cache entries that
 * `decrest split` created. */
static decrest_status add_model_to_digest(dc_pool *pool, const dc_model *model, dc_digest *digest,
                                          decrest_error *err)
{
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    dc_model_editor editor = dc_editor_create(scratch_pool, model);
    dc_metadata_clear(&editor);
    DC_TRY(dc_editor_build_model(&editor, &model, err));
    DC_TRY(dc_model_add_to_digest(scratch_pool, model, digest, err));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

/* Writes the helper's input, a copy of the model with each node's index appended to its name as a
 * tag, and initializes `subprocess`. */
static decrest_status prepare_compilation(dc_pool *pool, const dc_toolchain *toolchain,
                                          const dc_compilation *compilation,
                                          dc_subprocess *subprocess, decrest_error *err)
{
    dc_outputs outputs = {.pool = dc_pool_new(pool), .is_temporary = true};
    const dc_model *tagged_model;
    const char *path;
    DC_CHECK_ALLOC(outputs.pool);
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/" DC_TAGGED_MODEL_FILE, compilation->directory));
    DC_TRY(dc_tagged_model_create(outputs.pool, compilation->model, &tagged_model, err));
    DC_TRY(dc_model_write(&outputs, tagged_model, path, err));
    DC_TRY(dc_outputs_commit(&outputs, err));
    dc_pool_free(outputs.pool);

    /* The compiler writes schematics only for op-trace profiling. */
    static const char *const profiling_options[] = {"profiling_level=optrace",
                                                    "profiling_file_path=profile.csv"};
    return dc_toolchain_prepare_helper(
        pool, toolchain, "compile", compilation->soc, compilation->directory,
        (decrest_strings){profiling_options, DC_ARRAY_SIZE(profiling_options)}, subprocess, err);
}

/* Reads the outputs, and commits a new cache entry if the compilation succeeded. */
static decrest_status finish_compilation(dc_pool *pool, const dc_toolchain *toolchain,
                                         dc_compilation *compilation, dc_cache_entry *entry,
                                         decrest_error *err)
{
    const char *context_path;
    DC_CHECK_ALLOC(context_path = dc_format(pool, "%s/" DC_CONTEXT_FILE, compilation->directory));
    if (!compilation->failure && dc_path_exists(context_path))
        DC_TRY(read_compiler_output(pool, compilation, err));
    if (!compilation->failure && !compilation->compiler_version)
        compilation->failure = "no node was assigned to the NPU";
    if (!compilation->failure && entry->is_new)
        DC_TRY(dc_cache_commit(pool, &toolchain->cache, entry, err));
    compilation->directory = entry->directory;
    return DECREST_OK;
}

decrest_status dc_compile_models(dc_pool *pool, dc_toolchain *toolchain,
                                 dc_compilation *compilations, size_t count, decrest_error *err)
{
    dc_cache_entry *entries;
    dc_subprocess *subprocesses;
    size_t miss_count = 0;
    dc_digest model_digest = {0};
    DC_CHECK_ALLOC(entries = DC_NEW(pool, dc_cache_entry, count));
    DC_CHECK_ALLOC(subprocesses = DC_NEW(pool, dc_subprocess, count));
    for (size_t i = 0; i < count; i++) {
        dc_compilation *compilation = &compilations[i];
        if (i == 0 || compilation->model != compilations[i - 1].model) {
            DC_TRY(dc_overridable_check(pool, toolchain, compilation->model, err));
            model_digest = toolchain->digest;
            DC_TRY(add_model_to_digest(pool, compilation->model, &model_digest, err));
        }
        *compilation = (dc_compilation){
            .model = compilation->model, .soc = compilation->soc, .key = model_digest};
        dc_digest_add(&compilation->key,
                      (dc_str){(const char *)&compilation->soc, sizeof compilation->soc});
        DC_TRY(dc_cache_get(pool, &toolchain->cache, compilation->key, &entries[i], err));
        compilation->directory = entries[i].directory;
        if (entries[i].is_new) {
            DC_TRY(
                prepare_compilation(pool, toolchain, compilation, &subprocesses[miss_count], err));
            miss_count++;
        }
    }
    toolchain->compile_count += miss_count;
    toolchain->cache_hit_count += count - miss_count;
    DC_TRY(dc_toolchain_run_helpers(pool, toolchain, subprocesses, miss_count, err));

    for (size_t i = 0, miss_index = 0; i < count; i++) {
        if (entries[i].is_new) {
            compilations[i].failure = subprocesses[miss_index].failure;
            miss_index++;
        }
        DC_TRY(finish_compilation(pool, toolchain, &compilations[i], &entries[i], err));
    }
    return DECREST_OK;
}

decrest_status dc_context_binary_save(dc_outputs *outputs, const dc_compilation *compilation,
                                      const char *path, const dc_model **relocated_model,
                                      decrest_error *err)
{
    dc_pool *pool = outputs->pool;
    const dc_model *context_model;
    const char *binary_path, *cached_binary_path;
    DC_TRY(open_context_model(pool, compilation->directory, &context_model, err));
    DC_CHECK_ALLOC(binary_path = dc_format(pool, "%s" DC_CONTEXT_BINARY_SUFFIX, path));

    /* All graphs of a model share one binary. */
    dc_model_editor editor = dc_editor_create(pool, context_model);
    dc_str binary_name = {0};
    for (size_t i = 0; i < context_model->nodes.count; i++) {
        const dc_node *node = &context_model->nodes.items[i];
        dc_str name = dc_node_get_string_attribute(node, DC_CONTEXT_BINARY_ATTRIBUTE);
        if (!name.size)
            continue;
        if (binary_name.size && !dc_str_equal(name, binary_name))
            return dc_fail(err, DECREST_REFUSED,
                           "%s: the HTP compiler wrote several context binaries; expected one, so "
                           "omit %s",
                           path, DC_OPTION(context_path));
        binary_name = name;
        dc_editor_set_string_attribute(&editor, node, DC_CONTEXT_BINARY_ATTRIBUTE,
                                       dc_str_from_cstr(dc_path_get_basename(binary_path)));
    }
    dc_output *output;
    DC_CHECK_ALLOC(cached_binary_path =
                       dc_format(pool, "%s/%.*s", compilation->directory, DC_STR_ARG(binary_name)));
    DC_TRY(dc_output_open(outputs, binary_path, &output, err));
    DC_TRY(dc_output_append_file(outputs, output, cached_binary_path, err));

    dc_digest digest = {0};
    DC_TRY(dc_snapshot_hash_file(pool, cached_binary_path, &digest, &(uint64_t){0}, err));
    dc_metadata_clear(&editor);
    dc_metadata_add(&editor, DC_CONTEXT_BINARY_KEY,
                    dc_editor_check_string(&editor, dc_digest_format(pool, digest)));
    return dc_editor_build_model(&editor, relocated_model, err);
}
