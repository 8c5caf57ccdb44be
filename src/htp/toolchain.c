#include "htp/toolchain.h"

#include "base/file.h"
#include "base/options.h"
#include "htp/protocol.h"
#include "htp/qnn_options.h"
#include "htp/soc.h"
#include "ort/locate.h"

#include <math.h>

#define FP16_OPTION "enable_htp_fp16_precision="

static const double default_timeout_s = 1800;

static decrest_status parse_socs(dc_pool *pool, dc_toolchain *toolchain, decrest_error *err)
{
    decrest_strings names = toolchain->target->socs;
    for (size_t i = 0; i < names.count; i++) {
        uint32_t soc;
        DC_TRY(dc_soc_parse(pool, names.items[i], &soc, err));
        bool is_duplicate = false;
        for (size_t k = 0; k < toolchain->socs.count; k++)
            is_duplicate |= toolchain->socs.items[k] == soc;
        if (!is_duplicate)
            DC_CHECK_ALLOC(DC_PUSH(pool, toolchain->socs, soc));
    }
    if (!names.count)
        DC_CHECK_ALLOC(DC_PUSH(pool, toolchain->socs, DC_DEFAULT_SOC));
    return DECREST_OK;
}

static decrest_status locate_backend(dc_pool *pool, dc_toolchain *toolchain, decrest_error *err)
{
    const char *path = toolchain->target->qnn_library;
    if (!path)
        DC_CHECK_ALLOC(path = dc_path_get_dirname(pool, toolchain->plugin_path));
    if (dc_path_is_directory(path))
        DC_CHECK_ALLOC(path = dc_format(pool, "%s/libQnnHtp.so", path));
    if (!dc_path_exists(path))
        return dc_fail(err, DECREST_MISSING,
                       "%s: Qualcomm's HTP compiler was not found; run `pip install "
                       "onnxruntime-qnn`, or set %s to the path of libQnnHtp.so",
                       path, DC_OPTION(qnn_library));
    return dc_path_resolve(pool, path, &toolchain->backend_path, err);
}

/* Hashes the libraries' contents, because their versions are unknown until they are loaded. */
static decrest_status compute_digest(dc_pool *pool, dc_toolchain *toolchain, decrest_error *err)
{
    const char *directory, *prepare_library_path;
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, toolchain->backend_path));
    DC_CHECK_ALLOC(prepare_library_path = dc_format(pool, "%s/libHtpPrepare.so", directory));
    const char *paths[] = {toolchain->ort_path, toolchain->plugin_path, toolchain->backend_path,
                           prepare_library_path};
    for (size_t i = 0; i < DC_ARRAY_SIZE(paths); i++)
        if (dc_path_exists(paths[i]))
            DC_TRY(dc_digest_add_file(pool, &toolchain->digest, paths[i], err));
    decrest_strings options = toolchain->target->qnn_options;
    for (size_t i = 0; i < options.count; i++)
        dc_digest_add(&toolchain->digest, dc_str_from_cstr(options.items[i]));
    return DECREST_OK;
}

decrest_status dc_toolchain_open(dc_pool *pool, const decrest_target *target,
                                 dc_toolchain *toolchain, decrest_error *err)
{
    *toolchain = (dc_toolchain){.target = target, .pool = pool};
    DC_REQUIRE(isfinite(target->time_limit_s) && target->time_limit_s >= 0,
               "%s is %g s; expected a finite value >= 0 (0 selects the default)",
               DC_OPTION(time_limit_s), target->time_limit_s);
    DC_TRY(parse_socs(pool, toolchain, err));
    for (size_t i = 0; i < target->qnn_options.count; i++)
        DC_TRY(dc_qnn_option_check(pool, target->qnn_options.items[i], &toolchain->warnings, err));

    const char *module_directory;
    DC_TRY(dc_path_get_module_directory(pool, &module_directory, err));
    DC_CHECK_ALLOC(toolchain->helper_path =
                       dc_format(pool, "%s/" DC_HELPER_NAME, module_directory));
    if (!dc_path_exists(toolchain->helper_path))
        return dc_fail(err, DECREST_MISSING,
                       "%s: the helper program was not found; install it in the same directory as "
                       "decrest, or rebuild",
                       toolchain->helper_path);
    DC_TRY(dc_locate_library(pool, DC_ORT_LIBRARY, &toolchain->ort_path, err));
    DC_TRY(dc_locate_library(pool, DC_QNN_PLUGIN, &toolchain->plugin_path, err));
    DC_TRY(locate_backend(pool, toolchain, err));
    DC_TRY(compute_digest(pool, toolchain, err));
    return dc_cache_open(pool, target->cache_folder, target->no_cache, &toolchain->cache, err);
}

decrest_status dc_toolchain_copy_warnings(dc_pool *result_pool, const dc_toolchain *toolchain,
                                          decrest_strings *warnings, decrest_error *err)
{
    dc_string_list copies = {0};
    for (size_t i = 0; i < toolchain->warnings.count; i++) {
        const char *copy;
        DC_CHECK_ALLOC(
            copy = dc_str_copy(result_pool, dc_str_from_cstr(toolchain->warnings.items[i])));
        DC_CHECK_ALLOC(DC_PUSH(result_pool, copies, copy));
    }
    *warnings = DC_STRINGS(copies);
    return DECREST_OK;
}

/* Returns false when out of memory. A NULL in `strings` counts as a failed allocation. */
static bool append_arguments(dc_pool *pool, dc_string_list *arguments, decrest_strings strings)
{
    for (size_t i = 0; i < strings.count; i++)
        if (!strings.items[i] || !DC_PUSH(pool, *arguments, strings.items[i]))
            return false;
    return true;
}

decrest_status dc_toolchain_prepare_helper(dc_pool *pool, const dc_toolchain *toolchain,
                                           const char *command, uint32_t soc, const char *directory,
                                           decrest_strings extra_arguments,
                                           dc_subprocess *subprocess, decrest_error *err)
{
    const decrest_target *target = toolchain->target;
    const char *fixed_arguments[] = {
        toolchain->helper_path,
        command,
        directory,
        toolchain->ort_path,
        toolchain->plugin_path,
        dc_format(pool, "backend_path=%s", toolchain->backend_path),
        dc_format(pool, "soc_model=%u", soc),
    };
    bool has_fp16_option = false;
    for (size_t i = 0; i < target->qnn_options.count; i++)
        has_fp16_option |=
            dc_str_has_prefix(dc_str_from_cstr(target->qnn_options.items[i]), FP16_OPTION);

    dc_string_list arguments = {0};
    DC_CHECK_ALLOC(append_arguments(
        pool, &arguments, (decrest_strings){fixed_arguments, DC_ARRAY_SIZE(fixed_arguments)}));
    if (!has_fp16_option)
        DC_CHECK_ALLOC(DC_PUSH(pool, arguments, FP16_OPTION "1"));
    DC_CHECK_ALLOC(append_arguments(pool, &arguments, target->qnn_options));
    DC_CHECK_ALLOC(append_arguments(pool, &arguments, extra_arguments));
    DC_CHECK_ALLOC(DC_PUSH(pool, arguments, NULL));
    *subprocess = (dc_subprocess){
        .arguments = arguments.items,
        .log_path = dc_format(pool, "%s/log", directory),
        .timeout_s = target->time_limit_s > 0 ? target->time_limit_s : default_timeout_s,
    };
    DC_CHECK_ALLOC(subprocess->log_path);
    return DECREST_OK;
}

decrest_status dc_toolchain_run_helpers(dc_pool *pool, const dc_toolchain *toolchain,
                                        dc_subprocess *subprocesses, size_t count,
                                        decrest_error *err)
{
    DC_TRY(dc_subprocesses_run(pool, subprocesses, count, &toolchain->target->observer, err));
    for (size_t i = 0; i < count; i++) {
        int exit_code = subprocesses[i].exit_code;
        if (exit_code == DC_HELPER_WRITE_FAILED)
            return dc_fail(err, DECREST_IO,
                           "%s; free disk space in the cache directory, or select another with %s",
                           subprocesses[i].failure, DC_OPTION(cache_folder));
        if (exit_code == DECREST_MISSING || exit_code == DECREST_IO)
            return dc_fail(err, (decrest_status)exit_code, "%s", subprocesses[i].failure);
    }
    return DECREST_OK;
}
