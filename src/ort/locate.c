#include "ort/locate.h"

#include "base/directory.h"
#include "base/file.h"
#include "base/library.h"

static const struct {
    const char *display_name;
    const char *variable;            /* the environment variable that overrides the search */
    const char *package, *directory; /* the pip package, and its directory in site-packages */
    const char *android_remedy;      /* what replaces that package on Android */
    const char *file, *symbol;       /* the library's file name, and its entry point */
} libraries[] = {
    [DC_ORT_LIBRARY] =
        {.display_name = "ONNX Runtime",
         .variable = "DECREST_ORT_LIB",
         .package = "onnxruntime",
         .directory = "onnxruntime/capi",
         .android_remedy = "add the Maven dependency com.microsoft.onnxruntime:onnxruntime-android",
         .file = DC_LIBRARY_FILE("onnxruntime"),
         .symbol = "OrtGetApiBase"},
    [DC_QNN_PLUGIN] =
        {.display_name = "Qualcomm's plugin for ONNX Runtime",
         .variable = "DECREST_QNN_PLUGIN",
         .package = "onnxruntime-qnn",
         .directory = "onnxruntime_qnn",
         .android_remedy =
             "add the Maven dependencies com.qualcomm.qti:onnxruntime-android-qnn (Microsoft's "
             "artifact of that name has no plugin) and com.qualcomm.qti:qnn-runtime",
         .file = DC_LIBRARY_FILE("onnxruntime_providers_qnn"),
         .symbol = "CreateEpFactories"},
    [DC_WEBGPU_PLUGIN] =
        {.display_name = "The WebGPU plugin for ONNX Runtime",
         .variable = "DECREST_WEBGPU_PLUGIN",
         .package = "onnxruntime-ep-webgpu",
         .directory = "onnxruntime_ep_webgpu",
         .android_remedy =
             "use a version of com.microsoft.onnxruntime:onnxruntime-android that includes WebGPU",
         .file = DC_LIBRARY_FILE("onnxruntime_providers_webgpu"),
         .symbol = "CreateEpFactories"},
};

/* Sets *path, which is NULL on entry, to the first match of `pattern` under `directory`, if any.
 * The pattern's components may contain wildcards. */
static decrest_status find_first_match(dc_pool *pool, const char *directory, dc_str pattern,
                                       const char **path, decrest_error *err)
{
    if (!pattern.size)
        return dc_path_exists(directory) ? dc_path_resolve(pool, directory, path, err) : DECREST_OK;
    dc_str component = dc_str_consume_token(&pattern, '/');
    if (!dc_str_contains(component, "*")) {
        DC_CHECK_ALLOC(directory = dc_format(pool, "%s/%.*s", directory, DC_STR_ARG(component)));
        return find_first_match(pool, directory, pattern, path, err);
    }
    dc_string_list entries;
    DC_CHECK_ALLOC(dc_directory_list(pool, directory, &entries, err) != DECREST_NO_MEMORY);
    for (size_t i = 0; i < entries.count && !*path; i++)
        if (dc_str_matches_glob(dc_str_from_cstr(dc_path_get_basename(entries.items[i])),
                                component))
            DC_TRY(find_first_match(pool, entries.items[i], pattern, path, err));
    return DECREST_OK;
}

/* Searches root/packages. Leaves *path NULL if the library is not there. */
static decrest_status find_package(dc_pool *pool, dc_ort_library library, const char *root,
                                   const char *packages, const char **path, decrest_error *err)
{
    /* Qualcomm's wheel for Windows on x86-64 has two sets of libraries. Those in libs/amd64 can
     * compile and emulate, but cannot use an NPU. */
    const char *const subdirectories[] = {".", dc_system_is_x64_on_arm64() ? "libs/arm64ec"
                                                                           : "libs/amd64"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(subdirectories) && !*path; i++) {
        const char *pattern;
        DC_CHECK_ALLOC(pattern =
                           dc_format(pool, "%s/%s/%s/%s*", packages, libraries[library].directory,
                                     subdirectories[i], libraries[library].file));
        DC_TRY(find_first_match(pool, root, dc_str_from_cstr(pattern), path, err));
    }
    return DECREST_OK;
}

/* Leaves *path NULL if the library is in no Python package. */
static decrest_status search_packages(dc_pool *pool, dc_ort_library library, const char **path,
                                      decrest_error *err)
{
    dc_path_buffer path_buffer;
    /* It stays NULL if decrest was loaded from inside an APK, or from a file that is now deleted.
     */
    const char *module_directory = NULL;
    DC_CHECK_ALLOC(dc_path_get_module_directory(pool, &module_directory, err) != DECREST_NO_MEMORY);
    const char *virtual_env = dc_system_get_env("VIRTUAL_ENV", &path_buffer);
    const struct {
        const char *root, *packages;
    } search_paths[] = {
        {module_directory, "packages"},
        {module_directory, ".."},
        {virtual_env, "lib/python3*/site-packages"},
        {virtual_env, "Lib/site-packages"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(search_paths) && !*path; i++)
        if (search_paths[i].root)
            DC_TRY(find_package(pool, library, search_paths[i].root, search_paths[i].packages, path,
                                err));
    return DECREST_OK;
}

/* Asks the system's loader for `name`. Leaves *path NULL if it cannot load the library. */
static decrest_status query_loader(dc_pool *pool, dc_ort_library library, const char *name,
                                   const char **path, decrest_error *err)
{
    dc_path_buffer path_buffer;
    dc_function entry_point =
        dc_library_find_function(dc_library_open(name), libraries[library].symbol);
    if (entry_point && dc_library_get_path(entry_point, &path_buffer))
        DC_CHECK_ALLOC(*path = dc_format(pool, "%s", path_buffer.text));
    return DECREST_OK;
}

static decrest_status use_configured_path(dc_pool *pool, dc_ort_library library,
                                          const char *configured_path, const char **path,
                                          decrest_error *err)
{
    if (dc_path_exists(configured_path))
        return dc_path_resolve(pool, configured_path, path, err);
    if (strstr(configured_path, "!/")) /* a member of an APK */
        DC_TRY(query_loader(pool, library, configured_path, path, err));
    if (*path)
        return DECREST_OK;
    return dc_fail(err, DECREST_MISSING, "%s: %s does not exist at this path; correct or unset %s",
                   configured_path, libraries[library].display_name, libraries[library].variable);
}

static decrest_status fail_not_installed(dc_ort_library library, decrest_error *err)
{
    if (DC_IS_ANDROID)
        return dc_fail(err, DECREST_MISSING, "%s is not installed; %s, or set %s to the path of %s",
                       libraries[library].display_name, libraries[library].android_remedy,
                       libraries[library].variable, libraries[library].file);
    return dc_fail(err, DECREST_MISSING,
                   "%s is not installed; run `pip install %s` in an active virtual environment, or "
                   "set %s to the path of %s",
                   libraries[library].display_name, libraries[library].package,
                   libraries[library].variable, libraries[library].file);
}

decrest_status dc_locate_library(dc_pool *pool, dc_ort_library library, const char **path,
                                 decrest_error *err)
{
    dc_path_buffer path_buffer;
    const char *configured_path = dc_system_get_env(libraries[library].variable, &path_buffer);
    *path = NULL;
    if (configured_path)
        return use_configured_path(pool, library, configured_path, path, err);
    DC_TRY(search_packages(pool, library, path, err));
    if (!*path)
        DC_TRY(query_loader(pool, library, libraries[library].file, path, err));
    return *path ? DECREST_OK : fail_not_installed(library, err);
}
