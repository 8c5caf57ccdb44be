#include "ort/session_settings.h"

#include "base/number.h"
#include "base/options.h"
#include "base/system.h"
#include "ort/option_keys.h"

/* The settings that have their own function in ONNX Runtime. All others are configuration entries.
 */
typedef enum {
    OPTIMIZATION_LEVEL,
    EXECUTION_MODE,
    INTER_OP_THREAD_COUNT,
    MEMORY_ARENA,
    MEMORY_PATTERN,
    DETERMINISTIC_COMPUTE,
    DIMENSION_BY_NAME,
    DIMENSION_BY_DENOTATION,
    CUSTOM_OPS_LIBRARY,
    CONFIG_ENTRY,
} setting_kind;

static const struct {
    const char *key;    /* a pattern for dc_option_key_is_known */
    uint64_t max_value; /* 0 if the value is not an integer */
} setting_formats[] = {
    [OPTIMIZATION_LEVEL] = {"graph_optimization_level", ORT_ENABLE_ALL},
    [EXECUTION_MODE] = {"execution_mode", ORT_PARALLEL},
    [INTER_OP_THREAD_COUNT] = {"inter_op_num_threads", 1024},
    [MEMORY_ARENA] = {"enable_cpu_mem_arena", 1},
    [MEMORY_PATTERN] = {"enable_mem_pattern", 1},
    [DETERMINISTIC_COMPUTE] = {"use_deterministic_compute", 1},
    [DIMENSION_BY_NAME] = {"free_dimension_by_name.*", INT32_MAX},
    [DIMENSION_BY_DENOTATION] = {"free_dimension_by_denotation.*", INT32_MAX},
    [CUSTOM_OPS_LIBRARY] = {"custom_ops_library"},
    [CONFIG_ENTRY] = {dc_session_config_keys},
};

/* These write a file for each session, or change how a session reads the model's bytes. */
static const char unsupported_keys[] =
    "ep.context_enable ep.context_file_path session.compile_only session.enable_profiling "
    "session.optimized_model_* session.save_* "
    "session.model_external_initializers_file_folder_path "
    "session.use_memory_mapped_ort_model session.use_ort_model_bytes_*";

typedef struct {
    setting_kind kind;
    dc_str key;
    const char *value;
    uint64_t integer;
} session_setting;

static decrest_status parse_setting(const char *entry, session_setting *setting, decrest_error *err)
{
    dc_str value = dc_str_from_cstr(entry), key = dc_str_consume_token(&value, '=');
    DC_REQUIRE(key.size && entry[key.size], "%s has \"%s\"; expected KEY=VALUE",
               DC_OPTION(session_options), entry);
    DC_REQUIRE(!dc_option_key_is_known(key, unsupported_keys),
               "%s has \"%s\", which is not supported, because decrest loads a model into several "
               "sessions; remove it",
               DC_OPTION(session_options), entry);
    *setting = (session_setting){.key = key, .value = value.data};
    while (setting->kind < CONFIG_ENTRY &&
           !dc_option_key_is_known(key, setting_formats[setting->kind].key))
        setting->kind++;
    DC_REQUIRE(dc_option_key_is_known(key, setting_formats[setting->kind].key),
               "%s has the unknown key \"%.*s\"; the nearest valid key is \"%.*s\"",
               DC_OPTION(session_options), DC_STR_ARG(key),
               DC_STR_ARG(dc_option_key_find_nearest(key, dc_session_config_keys)));
    uint64_t max_value = setting_formats[setting->kind].max_value;
    DC_REQUIRE(!max_value || (dc_consume_uint(&value, &setting->integer) && !value.size &&
                              setting->integer <= max_value),
               "%s has \"%s\"; expected an integer from 0 to %d", DC_OPTION(session_options), entry,
               (int)max_value);
    return DECREST_OK;
}

decrest_status dc_session_settings_check(decrest_strings settings, decrest_error *err)
{
    session_setting setting;
    for (size_t i = 0; i < settings.count; i++)
        DC_TRY(parse_setting(settings.items[i], &setting, err));
    return DECREST_OK;
}

/* `key` is NUL-terminated. `path` is setting->value in the system's encoding. */
static OrtStatus *call_setter(const OrtApi *api, const session_setting *setting, const char *key,
                              const ORTCHAR_T *path, OrtSessionOptions *options)
{
    int integer = (int)setting->integer;
    switch (setting->kind) {
    case OPTIMIZATION_LEVEL:
        return api->SetSessionGraphOptimizationLevel(options, (GraphOptimizationLevel)integer);
    case EXECUTION_MODE: return api->SetSessionExecutionMode(options, (ExecutionMode)integer);
    case INTER_OP_THREAD_COUNT: return api->SetInterOpNumThreads(options, integer);
    case MEMORY_ARENA:
        return integer ? api->EnableCpuMemArena(options) : api->DisableCpuMemArena(options);
    case MEMORY_PATTERN:
        return integer ? api->EnableMemPattern(options) : api->DisableMemPattern(options);
    case DETERMINISTIC_COMPUTE: return api->SetDeterministicCompute(options, integer);
    case DIMENSION_BY_NAME:
        return api->AddFreeDimensionOverrideByName(options, strchr(key, '.') + 1, integer);
    case DIMENSION_BY_DENOTATION:
        return api->AddFreeDimensionOverride(options, strchr(key, '.') + 1, integer);
    case CUSTOM_OPS_LIBRARY: return api->RegisterCustomOpsLibrary_V2(options, path);
    default: return api->AddSessionConfigEntry(options, key, setting->value);
    }
}

decrest_status dc_session_settings_apply(dc_pool *pool, const dc_ort *ort, decrest_strings settings,
                                         bool has_provider, OrtSessionOptions *options,
                                         decrest_error *err)
{
    for (size_t i = 0; i < settings.count; i++) {
        session_setting setting;
        const char *key;
        const ORTCHAR_T *path;
        DC_TRY(parse_setting(settings.items[i], &setting, err));
        /* The engine needs a CPU session, to validate the other units. */
        if (!has_provider && dc_str_equal_cstr(setting.key, "session.disable_cpu_ep_fallback"))
            continue;
        DC_CHECK_ALLOC(key = dc_str_copy(pool, setting.key));
        DC_CHECK_ALLOC(path = dc_system_to_native_path(pool, setting.value));
        DC_TRY(dc_ort_check_status(ort, call_setter(ort->api, &setting, key, path, options),
                                   settings.items[i], err));
    }
    return DECREST_OK;
}
