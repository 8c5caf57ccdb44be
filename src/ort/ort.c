#include "ort/ort.h"

#include "base/library.h"
#include "base/system.h"
#include "base/thread.h"
#include "ort/locate.h"
#include "ort/webgpu.h"

#include <stdlib.h>
#include <string.h>

/* ONNX Runtime has no API for these. A program that links decrest has one thread at this point. */
__attribute__((constructor)) static void set_default_variables(void)
{
    dc_system_set_default_env("ORT_DISABLE_TELEMETRY", "1");
    dc_system_set_default_env(DC_WEBGPU_ADAPTER_VARIABLE, "1");
}

struct dc_ort_load_state {
    pthread_mutex_t lock;
    OrtSessionOptions *options;
    bool is_cancelled;
};

/* ONNX Runtime's environment is a reference-counted singleton. It is destroyed outside ONNX
 * Runtime's own lock, which tears down the plugins' global state, and its device list has no lock.
 * This mutex serializes creation, release, plugin registration and reads of that list. */
static pthread_mutex_t environment_lock = PTHREAD_MUTEX_INITIALIZER;

/* The library itself stays loaded: its static state does not survive unloading. */
static void release_ort(void *memory)
{
    dc_ort *ort = memory;
    pthread_mutex_destroy(&ort->load_state->lock);
    if (ort->cancellable_run_options)
        ort->api->ReleaseRunOptions(ort->cancellable_run_options);
    pthread_mutex_lock(&environment_lock);
    if (ort->env)
        ort->api->ReleaseEnv(ort->env);
    pthread_mutex_unlock(&environment_lock);
}

static void ORT_API_CALL discard_log(void *context, OrtLoggingLevel level, const char *category,
                                     const char *id, const char *code_location, const char *message)
{
    (void)context, (void)level, (void)category, (void)id, (void)code_location, (void)message;
}

static decrest_status load_api(dc_ort *ort, decrest_error *err)
{
    dc_path_buffer path_buffer;
    const OrtApiBase *(ORT_API_CALL * get_api_base)(void);
    if (!DC_BIND(dc_library_open(ort->path), get_api_base, "OrtGetApiBase"))
        return dc_fail(err, DECREST_MISSING, "cannot load ONNX Runtime: %s; reinstall its package",
                       dc_library_get_error(&path_buffer));

    /* Compare the version first, because GetApi prints an error for an unsupported one. */
    ort->version = get_api_base()->GetVersionString();
    bool is_too_old =
        strncmp(ort->version, "1.", 2) == 0 && strtol(ort->version + 2, NULL, 10) < ORT_API_VERSION;
    ort->api = is_too_old ? NULL : get_api_base()->GetApi(ORT_API_VERSION);
    if (!ort->api)
        return dc_fail(err, DECREST_MISSING,
                       "%s: ONNX Runtime %s is too old; install 1.%d or later", ort->path,
                       ort->version, ORT_API_VERSION);
    return DECREST_OK;
}

static decrest_status acquire_environment(const dc_ort *ort, OrtEnv **env, decrest_error *err)
{
    /* The setting is process-wide, and the function ignores its argument. Calling it first also
     * suppresses the event that the environment's creation sends, except in versions 1.29 and 1.30,
     * where only the environment variable ORT_DISABLE_TELEMETRY does. */
    DC_ORT(ort, ort->path, DisableTelemetryEvents(NULL));
    pthread_mutex_lock(&environment_lock);
    OrtStatus *status = ort->api->CreateEnvWithCustomLogger(
        discard_log, NULL, ORT_LOGGING_LEVEL_FATAL, "decrest", env);
    pthread_mutex_unlock(&environment_lock);
    return dc_ort_check_status(ort, status, ort->path, err);
}

decrest_status dc_ort_open(dc_pool *pool, const char *path, const dc_ort **ort, decrest_error *err)
{
    dc_ort *new_ort;
    struct dc_ort_load_state *load_state;
    if (!path)
        DC_TRY(dc_locate_library(pool, DC_ORT_LIBRARY, &path, err));
    DC_CHECK_ALLOC(load_state = DC_NEW(pool, struct dc_ort_load_state, 1));
    DC_CHECK_ALLOC(new_ort = dc_pool_alloc_resource(pool, sizeof *new_ort, release_ort));
    pthread_mutex_init(&load_state->lock, NULL);
    *new_ort = (dc_ort){.path = path, .load_state = load_state};
    DC_TRY(load_api(new_ort, err));
    DC_TRY(acquire_environment(new_ort, &new_ort->env, err));
    DC_ORT(new_ort, path, CreateRunOptions(&new_ort->cancellable_run_options));
    *ort = new_ort;
    return DECREST_OK;
}

decrest_status dc_ort_retain_environment(const dc_ort *ort, decrest_error *err)
{
    OrtEnv *env;
    return acquire_environment(ort, &env, err);
}

/* The caller holds load_state->lock. */
static void propagate_cancellation(const dc_ort *ort)
{
    struct dc_ort_load_state *load_state = ort->load_state;
    if (load_state->is_cancelled && load_state->options)
        ort->api->ReleaseStatus(
            ort->api->SessionOptionsSetLoadCancellationFlag(load_state->options, true));
}

void dc_ort_set_loading_session(const dc_ort *ort, OrtSessionOptions *options)
{
    pthread_mutex_lock(&ort->load_state->lock);
    ort->load_state->options = options;
    propagate_cancellation(ort);
    pthread_mutex_unlock(&ort->load_state->lock);
}

void dc_ort_cancel(const dc_ort *ort)
{
    ort->api->ReleaseStatus(ort->api->RunOptionsSetTerminate(ort->cancellable_run_options));
    pthread_mutex_lock(&ort->load_state->lock);
    ort->load_state->is_cancelled = true;
    propagate_cancellation(ort);
    pthread_mutex_unlock(&ort->load_state->lock);
}

/* The Python package selects an exception's type by this text. ORT_FAIL, the generic code, has
 * none.
 */
static const char *get_code_suffix(OrtErrorCode code)
{
    static const char *const suffixes[] = {
        [ORT_INVALID_ARGUMENT] = " (InvalidArgument)",
        [ORT_NO_SUCHFILE] = " (NoSuchFile)",
        [ORT_RUNTIME_EXCEPTION] = " (RuntimeException)",
        [ORT_INVALID_PROTOBUF] = " (InvalidProtobuf)",
        [ORT_NOT_IMPLEMENTED] = " (NotImplemented)",
        [ORT_INVALID_GRAPH] = " (InvalidGraph)",
        [ORT_EP_FAIL] = " (EPFail)",
    };
    return (size_t)code < DC_ARRAY_SIZE(suffixes) && suffixes[code] ? suffixes[code] : "";
}

decrest_status dc_ort_check_status(const dc_ort *ort, OrtStatus *status, const char *prefix,
                                   decrest_error *err)
{
    if (!status)
        return DECREST_OK;
    dc_error_set(err, DECREST_REFUSED, "%s%sONNX Runtime error%s: %s", prefix, *prefix ? ": " : "",
                 get_code_suffix(ort->api->GetErrorCode(status)),
                 ort->api->GetErrorMessage(status));
    ort->api->ReleaseStatus(status);
    return DECREST_REFUSED;
}

/* ONNX Runtime reports paths in the system's native form. */
static bool is_same_path(const char *reported_path, const char *resolved_path)
{
    dc_path_buffer path_buffer;
    return strcmp(reported_path, resolved_path) == 0 ||
           (dc_system_resolve_path(reported_path, &path_buffer) &&
            strcmp(path_buffer.text, resolved_path) == 0);
}

/* If the application has allowed virtual devices, WebGPU offers one that cannot run a model. */
static bool is_virtual_gpu(const dc_ort *ort, const OrtEpDevice *device)
{
    const OrtApi *api = ort->api;
    return dc_ort_get_device_type(ort, device) == OrtHardwareDeviceType_GPU &&
           api->GetKeyValue(api->HardwareDevice_Metadata(api->EpDevice_Device(device)),
                            "is_virtual");
}

/* Higher is better. */
static int rank_device(const dc_ort *ort, const OrtEpDevice *device,
                       OrtHardwareDeviceType preferred_type)
{
    OrtHardwareDeviceType type = dc_ort_get_device_type(ort, device);
    return type == preferred_type ? 2 : type == OrtHardwareDeviceType_NPU;
}

static decrest_status find_device_locked(const dc_ort *ort, const char *plugin_path,
                                         OrtHardwareDeviceType preferred_type,
                                         const OrtEpDevice **device, decrest_error *err)
{
    const OrtApi *api = ort->api;
    const OrtEpDevice *const *devices;
    size_t count;
    DC_ORT(ort, plugin_path, GetEpDevices(ort->env, &devices, &count));
    *device = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *path = api->GetKeyValue(api->EpDevice_EpMetadata(devices[i]), "library_path");
        if (path && is_same_path(path, plugin_path) && !is_virtual_gpu(ort, devices[i]) &&
            (!*device || rank_device(ort, devices[i], preferred_type) >
                             rank_device(ort, *device, preferred_type)))
            *device = devices[i];
    }
    return DECREST_OK;
}

static decrest_status find_or_register_device_locked(const dc_ort *ort, const char *name,
                                                     const char *plugin_path,
                                                     OrtHardwareDeviceType preferred_type,
                                                     const OrtEpDevice **device, decrest_error *err)
{
    DC_TRY(find_device_locked(ort, plugin_path, preferred_type, device, err));
    if (*device)
        return DECREST_OK;
    dc_pool *scratch_pool = dc_pool_new(NULL);
    const ORTCHAR_T *native_path =
        scratch_pool ? dc_system_to_native_path(scratch_pool, plugin_path) : NULL;
    OrtStatus *status =
        native_path ? ort->api->RegisterExecutionProviderLibrary(ort->env, name, native_path)
                    : NULL;
    dc_pool_free(scratch_pool);
    DC_CHECK_ALLOC(native_path);
    /* A duplicate registration is not an error: the application, or an earlier call that found no
     * device, may have registered the plugin. ONNX Runtime has no error code for it. */
    bool is_duplicate = status && strstr(ort->api->GetErrorMessage(status), "already");
    bool is_registered =
        dc_ort_check_status(ort, status, plugin_path, err) == DECREST_OK || is_duplicate;
    if (!is_registered)
        return dc_fail(err, DECREST_MISSING,
                       "%s; install a plugin that is compatible with ONNX Runtime %s", err->message,
                       ort->version);
    /* Keep the plugin loaded, since each unload would leak its static allocations. */
    dc_library_open(plugin_path);
    DC_TRY(find_device_locked(ort, plugin_path, preferred_type, device, err));
    if (!*device)
        return dc_fail(err, DECREST_MISSING, "%s: the plugin reports no device; check the driver",
                       plugin_path);
    return DECREST_OK;
}

decrest_status dc_ort_find_device(const dc_ort *ort, const char *name, const char *plugin_path,
                                  OrtHardwareDeviceType preferred_type, const OrtEpDevice **device,
                                  decrest_error *err)
{
    pthread_mutex_lock(&environment_lock);
    decrest_status status =
        find_or_register_device_locked(ort, name, plugin_path, preferred_type, device, err);
    pthread_mutex_unlock(&environment_lock);
    return status;
}

decrest_status dc_ort_query_built_in_provider(const dc_ort *ort, const char *provider,
                                              bool *is_built_in, decrest_error *err)
{
    char **names;
    int count;
    DC_ORT(ort, ort->path, GetAvailableProviders(&names, &count));
    *is_built_in = false;
    for (int i = 0; i < count; i++)
        *is_built_in |= strcmp(names[i], provider) == 0;
    DC_ORT(ort, ort->path, ReleaseAvailableProviders(names, count));
    return DECREST_OK;
}

bool dc_ort_has_gpu_device(const dc_ort *ort)
{
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    bool has_gpu = false;
    pthread_mutex_lock(&environment_lock);
    ort->api->ReleaseStatus(ort->api->GetEpDevices(ort->env, &devices, &count));
    for (size_t i = 0; i < count; i++)
        has_gpu |= dc_ort_get_device_type(ort, devices[i]) == OrtHardwareDeviceType_GPU &&
                   !is_virtual_gpu(ort, devices[i]);
    pthread_mutex_unlock(&environment_lock);
    return has_gpu;
}
