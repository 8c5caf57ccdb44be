#include "interposer.h"

#pragma GCC visibility push(default)
#include <onnxruntime_c_api.h>
#pragma GCC visibility pop

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SESSION_COUNT = 1024, MAX_METADATA_COUNT = 32 };

interposer_state interposer;

static const OrtApiBase *real_base;
static const OrtApi *real_api;
static OrtApi interposed_api;
static OrtModelEditorApi interposed_editor_api;
static _Atomic(OrtEnv *) last_env;

/* The options of the QNN session that this thread is about to create. */
static _Thread_local struct {
    bool is_qnn;
    char text[4096];
} pending_options;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static const OrtSession *qnn_sessions[MAX_SESSION_COUNT]; /* the index is the session's number */
static size_t qnn_session_count;

static void write_log_line(const char *event, size_t number, const char *detail, const char *suffix)
{
    const char *path = getenv("INTERPOSER_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) {
        fprintf(file, "%s %zu %s%s\n", event, number, detail, suffix);
        fclose(file);
    }
}

/* Does nothing unless `session` is a QNN session, or `event` is "create". */
static void log_event(const char *event, const OrtSession *session, const char *detail,
                      const char *suffix)
{
    pthread_mutex_lock(&log_lock);
    if (strcmp(event, "create") == 0 && qnn_session_count < MAX_SESSION_COUNT)
        qnn_sessions[qnn_session_count++] = session;
    for (size_t i = 0; session && i < qnn_session_count; i++) {
        if (qnn_sessions[i] != session)
            continue;
        write_log_line(event, i, detail, suffix);
        if (strcmp(event, "release") == 0)
            qnn_sessions[i] = NULL;
    }
    pthread_mutex_unlock(&log_lock);
}

static void begin_call(bool is_counted)
{
    if (is_counted && atomic_fetch_add(&interposer.active_call_count, 1) > 0)
        interposer.overlapping_call_count++;
}

static OrtStatus *end_call(bool is_counted, OrtStatus *status)
{
    interposer.active_call_count -= is_counted;
    return status;
}

static OrtStatus *disable_telemetry(const OrtEnv *env)
{
    interposer.was_telemetry_disabled = true;
    return real_api->DisableTelemetryEvents(env);
}

static OrtStatus *create_env(OrtLoggingFunction logger, void *logger_context, OrtLoggingLevel level,
                             const char *log_id, OrtEnv **env)
{
    OrtEnvCreationOptions options = {.version = ORT_API_VERSION,
                                     .logging_severity_level = (int32_t)level,
                                     .log_id = log_id,
                                     .custom_logging_function = logger,
                                     .custom_logging_param = logger_context};
    OrtKeyValuePairs *config;
    real_api->CreateKeyValuePairs(&config);
    real_api->AddKeyValuePair(config, "allow_virtual_devices", "1");
    options.config_entries = config;
    OrtStatus *status = real_api->CreateEnvWithOptions(&options, env);
    real_api->ReleaseKeyValuePairs(config);
    interposer.was_env_created_with_telemetry |= !interposer.was_telemetry_disabled;
    last_env = *env;
    const char *value = getenv("ORT_DISABLE_TELEMETRY");
    write_log_line("environment", 0, "ORT_DISABLE_TELEMETRY=", value ? value : "");
    return status;
}

static void get_key_values(const OrtKeyValuePairs *pairs, const char *const **keys,
                           const char *const **values, size_t *count)
{
    static _Thread_local const char *new_keys[MAX_METADATA_COUNT], *new_values[MAX_METADATA_COUNT];
    real_api->GetKeyValuePairs(pairs, keys, values, count);
    if (!interposer.metadata_key || *count >= MAX_METADATA_COUNT)
        return;
    for (size_t i = 0; i < *count; i++) {
        new_keys[i] = (*keys)[i];
        new_values[i] = (*values)[i];
    }
    new_keys[*count] = interposer.metadata_key;
    new_values[(*count)++] = interposer.metadata_value;
    *keys = new_keys;
    *values = new_values;
}

static OrtStatus *append_device(OrtSessionOptions *options, OrtEnv *env,
                                const OrtEpDevice *const *devices, size_t device_count,
                                const char *const *keys, const char *const *values, size_t count)
{
    char *text = pending_options.text;
    pending_options.is_qnn =
        strcmp(real_api->EpDevice_EpName(devices[0]), "QNNExecutionProvider") == 0;
    *text = '\0';
    /* A device reports its SoC; the emulator needs one. A later entry with this key replaces it. */
    if (pending_options.is_qnn)
        real_api->ReleaseStatus(
            real_api->AddSessionConfigEntry(options, "ep.qnnexecutionprovider.soc_model", "57"));
    for (size_t i = 0; i < count; i++)
        snprintf(text + strlen(text), sizeof pending_options.text - strlen(text), " %s=%s", keys[i],
                 values[i]);
    return real_api->SessionOptionsAppendExecutionProvider_V2(options, env, devices, device_count,
                                                              keys, values, count);
}

static OrtStatus *list_providers(char ***names, int *count)
{
    static char webgpu[] = "WebGpuExecutionProvider", cpu[] = "CPUExecutionProvider";
    static char *providers[] = {cpu, webgpu};
    *names = providers;
    *count = interposer.has_built_in_webgpu ? 2 : 1;
    return NULL;
}

static OrtStatus *release_provider_list(char **names, int count)
{
    (void)names, (void)count;
    return NULL;
}

static OrtStatus *append_built_in_provider(OrtSessionOptions *options, const char *name,
                                           const char *const *keys, const char *const *values,
                                           size_t count)
{
    const OrtEpDevice *const *devices;
    size_t device_count = 0;
    if (interposer.has_built_in_webgpu && strcmp(name, "WebGPU") == 0)
        real_api->ReleaseStatus(real_api->GetEpDevices(last_env, &devices, &device_count));
    for (size_t i = 0; i < device_count; i++)
        if (strcmp(real_api->EpDevice_EpName(devices[i]), "WebGpuExecutionProvider") == 0)
            return append_device(options, last_env, &devices[i], 1, keys, values, count);
    return real_api->SessionOptionsAppendExecutionProvider(options, name, keys, values, count);
}

static OrtStatus *get_assigned_nodes(const OrtEpAssignedSubgraph *subgraph,
                                     const OrtEpAssignedNode *const **nodes, size_t *count)
{
    const char *provider = "";
    real_api->ReleaseStatus(real_api->EpAssignedSubgraph_GetEpName(subgraph, &provider));
    OrtStatus *status = real_api->EpAssignedSubgraph_GetNodes(subgraph, nodes, count);
    if (interposer.omits_webgpu_nodes && strcmp(provider, "WebGpuExecutionProvider") == 0)
        *count = 0;
    return status;
}

static OrtStatus *log_creation(OrtStatus *status, OrtSession *const *session, const char *source)
{
    if (!status && pending_options.is_qnn)
        log_event("create", *session, source, pending_options.text);
    pending_options.is_qnn = false;
    return end_call(true, status);
}

/* decrest opens only compiled contexts by path. */
static OrtStatus *create_session(const OrtEnv *env, const char *path,
                                 const OrtSessionOptions *options, OrtSession **session)
{
    begin_call(true);
    return log_creation(real_api->CreateSession(env, path, options, session), session, "context");
}

static OrtStatus *create_session_from_array(const OrtEnv *env, const void *bytes, size_t size,
                                            const OrtSessionOptions *options, OrtSession **session)
{
    begin_call(true);
    return log_creation(real_api->CreateSessionFromArray(env, bytes, size, options, session),
                        session, "model");
}

/* decrest adds a model's large weights through the editor API, between creation and this call. */
static OrtStatus *finalize_editor_session(OrtSession *session, const OrtSessionOptions *options,
                                          OrtPrepackedWeightsContainer *prepacked_weights)
{
    begin_call(true);
    OrtStatus *status = real_api->GetModelEditorApi()->FinalizeModelEditorSession(
        session, options, prepacked_weights);
    return log_creation(status, &session, "model");
}

static const OrtModelEditorApi *get_editor_api(void)
{
    return &interposed_editor_api;
}

static void release_session(OrtSession *session)
{
    begin_call(true);
    log_event("release", session, "", "");
    real_api->ReleaseSession(session);
    end_call(true, NULL);
}

static OrtStatus *set_dynamic_options(OrtSession *session, const char *const *keys,
                                      const char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(keys[i], "ep.dynamic.qnn_htp_performance_mode") == 0)
            log_event("vote", session, values[i], "");
    return real_api->SetEpDynamicOptions(session, keys, values, count);
}

static OrtStatus *run_session(OrtSession *session, const OrtRunOptions *options,
                              const char *const *input_names, const OrtValue *const *inputs,
                              size_t input_count, const char *const *output_names,
                              size_t output_count, OrtValue **outputs)
{
    begin_call(true);
    OrtStatus *status = real_api->Run(session, options, input_names, inputs, input_count,
                                      output_names, output_count, outputs);
    log_event("run", session, status ? "failed" : "ok", "");
    return end_call(true, status);
}

static OrtStatus *copy_tensors(const OrtEnv *env, const OrtValue *const *sources,
                               OrtValue *const *destinations, OrtSyncStream *stream, size_t count)
{
    begin_call(true);
    return end_call(true, real_api->CopyTensors(env, sources, destinations, stream, count));
}

static bool is_gpu_memory(const OrtMemoryInfo *memory)
{
    OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
    if (memory)
        real_api->MemoryInfoGetDeviceType(memory, &type);
    return type == OrtMemoryInfoDeviceType_GPU;
}

static OrtStatus *create_tensor(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                ONNXTensorElementDataType element, OrtValue **value)
{
    bool is_on_gpu = is_gpu_memory(allocator->Info(allocator));
    begin_call(is_on_gpu);
    return end_call(is_on_gpu,
                    real_api->CreateTensorAsOrtValue(allocator, dims, rank, element, value));
}

static void release_value(OrtValue *value)
{
    const OrtMemoryInfo *memory = NULL;
    if (value)
        real_api->ReleaseStatus(real_api->GetTensorMemoryInfo(value, &memory));
    bool is_on_gpu = is_gpu_memory(memory);
    begin_call(is_on_gpu);
    real_api->ReleaseValue(value);
    end_call(is_on_gpu, NULL);
}

static void load_real_library(void)
{
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test sets the variable
    void *library = dlopen(getenv("INTERPOSER_ORT_LIB"), RTLD_NOW);
    union {
        void *address;
        const OrtApiBase *(*get_base)(void);
    } entry_point = {dlsym(library, "OrtGetApiBase")};
    real_base = entry_point.get_base();
    real_api = real_base->GetApi(ORT_API_VERSION);
    interposed_editor_api = *real_api->GetModelEditorApi();
    interposed_editor_api.FinalizeModelEditorSession = finalize_editor_session;
    interposed_api = *real_api;
    interposed_api.GetModelEditorApi = get_editor_api;
    interposed_api.DisableTelemetryEvents = disable_telemetry;
    interposed_api.CreateEnvWithCustomLogger = create_env;
    interposed_api.GetKeyValuePairs = get_key_values;
    interposed_api.SessionOptionsAppendExecutionProvider_V2 = append_device;
    interposed_api.GetAvailableProviders = list_providers;
    interposed_api.ReleaseAvailableProviders = release_provider_list;
    interposed_api.SessionOptionsAppendExecutionProvider = append_built_in_provider;
    interposed_api.EpAssignedSubgraph_GetNodes = get_assigned_nodes;
    interposed_api.CreateSession = create_session;
    interposed_api.CreateSessionFromArray = create_session_from_array;
    interposed_api.ReleaseSession = release_session;
    interposed_api.SetEpDynamicOptions = set_dynamic_options;
    interposed_api.Run = run_session;
    interposed_api.CopyTensors = copy_tensors;
    interposed_api.CreateTensorAsOrtValue = create_tensor;
    interposed_api.ReleaseValue = release_value;
}

static const OrtApi *get_api(uint32_t version)
{
    return version <= ORT_API_VERSION ? &interposed_api : NULL;
}

static const char *get_version(void)
{
    return interposer.ort_version ? interposer.ort_version : real_base->GetVersionString();
}

const OrtApiBase *OrtGetApiBase(void)
{
    static const OrtApiBase base = {.GetApi = get_api, .GetVersionString = get_version};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_real_library);
    return &base;
}
