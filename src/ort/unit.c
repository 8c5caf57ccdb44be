#include "ort/unit.h"

#include "base/file.h"
#include "base/library.h"
#include "base/number.h"
#include "base/options.h"
#include "onnx/metadata.h"
#include "ort/locate.h"
#include "ort/option_keys.h"
#include "ort/option_list.h"
#include "ort/webgpu.h"

enum { MAX_THREAD_COUNT = 1024 };

static const char *const default_names[] = {"cpu", "gpu", "npu", "adreno"};
const decrest_strings dc_default_units = {default_names, DC_ARRAY_SIZE(default_names)};

static const char *find_provider_option(const dc_unit *unit, const char *key)
{
    return dc_option_list_find(unit->session_options.provider_options, dc_str_from_cstr(key));
}

static void add_metadata_to_identity(const dc_ort *ort, const OrtKeyValuePairs *metadata,
                                     dc_unit *unit)
{
    /* The operating system assigns these at each boot. */
    static const char volatile_keys[] =
        "LUID DxgiAdapterNumber DxgiHighPerformanceIndex card_idx accel_idx";
    const char *const *keys, *const *values;
    size_t count;
    ort->api->GetKeyValuePairs(metadata, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        if (!dc_str_is_one_of(dc_str_from_cstr(keys[i]), volatile_keys))
            dc_digest_add(&unit->identity, dc_str_from_cstr(values[i]));
}

static void attach_device(const dc_ort *ort, const OrtEpDevice *device, dc_unit *unit)
{
    const OrtApi *api = ort->api;
    const OrtHardwareDevice *hardware = api->EpDevice_Device(device);
    const OrtKeyValuePairs *provider_metadata = api->EpDevice_EpMetadata(device);
    uint32_t ids[] = {api->HardwareDevice_VendorId(hardware),
                      api->HardwareDevice_DeviceId(hardware)};
    unit->session_options.device = device;
    unit->provider = api->EpDevice_EpName(device);
    unit->is_webgpu = strcmp(unit->provider, DC_WEBGPU_PROVIDER) == 0;
    unit->is_serialized =
        unit->is_webgpu && !dc_webgpu_is_concurrency_supported(
                               ort->version, api->GetKeyValue(provider_metadata, "version"));
    dc_digest_add(&unit->identity, (dc_str){(const char *)ids, sizeof ids});
    add_metadata_to_identity(ort, api->HardwareDevice_Metadata(hardware), unit);
    add_metadata_to_identity(ort, provider_metadata, unit);
}

/* Sets unit->shared_allocator if the device has one and a trial allocation succeeds. QNN offers one
 * on every NPU, but loads its system library, libcdsprpc, only at the first allocation. */
static decrest_status attach_shared_allocator(dc_pool *pool, const dc_ort *ort, dc_unit *unit,
                                              decrest_error *err)
{
    OrtAllocator *allocator = NULL;
    const OrtMemoryInfo *memory = ort->api->EpDevice_MemoryInfo(
        unit->session_options.device, OrtDeviceMemoryType_HOST_ACCESSIBLE);
    if (memory)
        DC_ORT(ort, unit->name, GetSharedAllocator(ort->env, memory, &allocator));
    if (!allocator)
        return DECREST_OK;

    const dc_type type = {.element = DC_FLOAT32, .rank = 1, .dims = {1}};
    dc_ort_value value = {.ort = ort};
    decrest_error allocation_error;
    decrest_status status = dc_ort_value_allocate(&value, allocator, &type, &allocation_error);
    ort->api->ReleaseValue(value.handle);
    if (status == DECREST_OK)
        unit->shared_allocator = allocator;
    else
        DC_CHECK_ALLOC(unit->shared_memory_error = dc_format(
                           pool, "shared memory is unavailable, so tensors are copied: %s",
                           allocation_error.message));
    return DECREST_OK;
}

static decrest_status fail_without_hardware(const dc_unit *unit, bool has_emulator,
                                            decrest_error *err)
{
    return dc_fail(err, DECREST_MISSING, "no %s hardware was found; %s %s%s", unit->name,
                   has_emulator ? "list the unit in" : "remove the unit from", DC_OPTION(units),
                   has_emulator ? " to run on a software emulator" : "");
}

static decrest_status open_webgpu_plugin(dc_pool *pool, const dc_ort *ort, dc_unit *unit,
                                         decrest_error *err)
{
    const char *plugin_path;
    const OrtEpDevice *device;
    dc_path_buffer buffer;
    DC_TRY(dc_locate_library(pool, DC_WEBGPU_PLUGIN, &plugin_path, err));
    decrest_status status = dc_ort_find_device(ort, "decrest-webgpu", plugin_path,
                                               OrtHardwareDeviceType_GPU, &device, err);
    if (status == DECREST_MISSING && !dc_system_get_env(DC_WEBGPU_ADAPTER_VARIABLE, &buffer))
        return dc_fail(err, status,
                       "%s. To use a software driver or a GPU that is not on PCI, start the "
                       "process with " DC_WEBGPU_ADAPTER_VARIABLE "=1",
                       err->message);
    DC_TRY(status);
    attach_device(ort, device, unit);
    unit->has_command_queue = true;
    return DECREST_OK;
}

static decrest_status open_webgpu(dc_pool *pool, const dc_ort *ort, bool allows_emulation,
                                  dc_unit *unit, decrest_error *err)
{
    bool is_built_in, is_discovered;
    unit->kind = DECREST_GPU;
    DC_TRY(dc_ort_query_built_in_provider(ort, DC_WEBGPU_PROVIDER, &is_built_in, err));
    if (is_built_in) {
        /* As in Android's package. It has no OrtEpDevice unless ONNX Runtime discovers the GPU. */
        unit->session_options.built_in_provider = "WebGPU";
        unit->provider = DC_WEBGPU_PROVIDER;
        unit->is_webgpu = unit->is_serialized = true;
        dc_digest_add(&unit->identity, dc_str_from_cstr(unit->provider));
        is_discovered = dc_ort_has_gpu_device(ort);
    } else {
        DC_TRY(open_webgpu_plugin(pool, ort, unit, err));
        is_discovered =
            dc_ort_get_device_type(ort, unit->session_options.device) == OrtHardwareDeviceType_GPU;
    }
    unit->is_emulated = !is_discovered && !dc_has_platform_gpu("/sys");
    return unit->is_emulated && !allows_emulation ? fail_without_hardware(unit, true, err)
                                                  : DECREST_OK;
}

/* Selects the backend library in the plugin's directory, unless the application has set one. */
static decrest_status select_qnn_backend(dc_pool *pool, const char *plugin_path, dc_unit *unit,
                                         decrest_error *err)
{
    bool is_npu = unit->kind == DECREST_NPU;
    const char *option;
    if (find_provider_option(unit, "backend_type") || find_provider_option(unit, "backend_path"))
        return DECREST_OK;
#ifdef _WIN32
    /* The plugin decodes backend_path in the ANSI code page, so a UTF-8 path could fail. With
     * backend_type it searches its own directory, in UTF-16. */
    (void)plugin_path;
    option = is_npu ? "backend_type=htp" : "backend_type=gpu";
#else
    /* The path must be absolute: the plugin cannot find its own directory here, and derives
     * ADSP_LIBRARY_PATH, where the NPU's own libraries are, from this option. */
    const char *directory;
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, plugin_path));
    option = dc_format(pool, "backend_path=%s/%s", directory,
                       is_npu ? DC_LIBRARY_FILE("QnnHtp") : DC_LIBRARY_FILE("QnnGpu"));
#endif
    DC_CHECK_ALLOC(dc_option_list_set(pool, &unit->session_options.provider_options, option));
    return DECREST_OK;
}

static decrest_status configure_npu(dc_pool *pool, const dc_ort *ort, dc_unit *unit,
                                    decrest_error *err)
{
    decrest_strings *options = &unit->session_options.provider_options;
    DC_CHECK_ALLOC(dc_option_list_set_default(pool, options, "enable_htp_fp16_precision=1"));
    if (unit->is_emulated) {
        /* Only the emulator needs a SoC model (57 is the SM8650); a device reports its own. */
        DC_CHECK_ALLOC(dc_option_list_set_default(pool, options, "soc_model=57"));
        return DECREST_OK;
    }
    const char *requested_value = find_provider_option(unit, DC_QNN_SHARED_MEMORY_KEY);
    if (requested_value && strcmp(requested_value, "1") != 0)
        return DECREST_OK;
    DC_TRY(attach_shared_allocator(pool, ort, unit, err));
    if (unit->shared_allocator) {
        DC_CHECK_ALLOC(dc_option_list_set(pool, options, DC_QNN_SHARED_MEMORY_KEY "=1"));
    } else {
        DC_CHECK_ALLOC(dc_option_list_remove(pool, options, DC_QNN_SHARED_MEMORY_KEY));
        dc_digest_add(&unit->identity, dc_str_from_cstr(DC_QNN_SHARED_MEMORY_KEY "=0"));
    }
    return DECREST_OK;
}

/* Opens Qualcomm's NPU, which QNN calls HTP, or its Adreno GPU. */
static decrest_status open_qnn(dc_pool *pool, const dc_ort *ort, decrest_unit_kind kind,
                               bool allows_emulation, dc_unit *unit, decrest_error *err)
{
    bool is_npu = kind == DECREST_NPU;
    OrtHardwareDeviceType expected_type =
        is_npu ? OrtHardwareDeviceType_NPU : OrtHardwareDeviceType_GPU;
    const char *plugin_path;
    const OrtEpDevice *device;
    unit->kind = kind;
    DC_TRY(dc_locate_library(pool, DC_QNN_PLUGIN, &plugin_path, err));
    DC_TRY(dc_ort_find_device(ort, DC_QNN_PROVIDER, plugin_path, expected_type, &device, err));

    /* On Android and Linux the plugin lists only the NPU. A chip that has one also has an Adreno
     * GPU, which an explicit backend selects regardless of the device's type. */
    OrtHardwareDeviceType type = dc_ort_get_device_type(ort, device);
    unit->is_emulated = type != expected_type && type != OrtHardwareDeviceType_NPU;
    if (unit->is_emulated && !(allows_emulation && is_npu))
        return fail_without_hardware(unit, is_npu, err);
    attach_device(ort, device, unit);
    unit->may_use_float16 = unit->compiles_context = true;
    DC_TRY(select_qnn_backend(pool, plugin_path, unit, err));
    return is_npu ? configure_npu(pool, ort, unit, err) : DECREST_OK;
}

static decrest_status open_plugin(dc_pool *pool, const dc_ort *ort, const char *path, dc_unit *unit,
                                  decrest_error *err)
{
    const OrtEpDevice *device;
    DC_TRY(dc_path_resolve(pool, path, &path, err));
    DC_TRY(dc_ort_find_device(ort, unit->name, path, OrtHardwareDeviceType_NPU, &device, err));
    OrtHardwareDeviceType type = dc_ort_get_device_type(ort, device);
    unit->kind = type == OrtHardwareDeviceType_NPU   ? DECREST_NPU
                 : type == OrtHardwareDeviceType_GPU ? DECREST_GPU
                                                     : DECREST_CPU;
    unit->may_use_float16 = true;
    attach_device(ort, device, unit);
    return attach_shared_allocator(pool, ort, unit, err);
}

/* `known_keys` is NULL for a provider whose keys decrest does not know. */
static decrest_status check_option_key(const char *option, dc_str key, const char *known_keys,
                                       decrest_error *err)
{
    if (!known_keys || dc_option_key_is_known(key, known_keys))
        return DECREST_OK;
    dc_str nearest_key = dc_option_key_find_nearest(key, known_keys);
    dc_str threads_key = dc_str_from_cstr("threads");
    if (dc_option_key_compute_distance(key, threads_key) <
        dc_option_key_compute_distance(key, nearest_key))
        nearest_key = threads_key;
    return dc_fail(err, DECREST_BAD_ARGUMENT,
                   "%s is \"%s\", but this unit has no key \"%.*s\"; the nearest valid key is "
                   "\"%.*s\"",
                   DC_OPTION(unit_options), option, DC_STR_ARG(key), DC_STR_ARG(nearest_key));
}

/* Adds the "KEY=VALUE" of each "UNIT.KEY=VALUE" that applies to `unit` to its requested_options and
 * its identity. The key "threads" sets the thread count instead of being listed. */
static decrest_status collect_options(dc_pool *pool, decrest_strings all_options,
                                      const char *known_keys, dc_unit *unit, decrest_error *err)
{
    for (size_t i = 0; i < all_options.count; i++) {
        dc_str option = dc_str_from_cstr(all_options.items[i]);
        if (!dc_str_consume_prefix(&option, unit->name) || !dc_str_consume_prefix(&option, "."))
            continue;
        dc_digest_add(&unit->identity, option);
        dc_str value = option, key = dc_str_consume_token(&value, '=');
        DC_REQUIRE(key.size && value.size, "%s is \"%s\"; expected UNIT.KEY=VALUE",
                   DC_OPTION(unit_options), all_options.items[i]);
        if (dc_str_equal_cstr(key, "threads")) {
            uint64_t thread_count;
            bool is_valid = dc_consume_uint(&value, &thread_count) && !value.size &&
                            thread_count <= MAX_THREAD_COUNT;
            DC_REQUIRE(is_valid, "%s is \"%s\"; expected a number of threads from 0 to %d",
                       DC_OPTION(unit_options), all_options.items[i], MAX_THREAD_COUNT);
            unit->session_options.thread_count = (int)thread_count;
        } else {
            DC_TRY(check_option_key(all_options.items[i], key, known_keys, err));
            DC_CHECK_ALLOC(
                dc_option_list_set(pool, &unit->requested_options, dc_str_copy(pool, option)));
        }
    }
    return DECREST_OK;
}

/* `path` is the part of the unit's specification after "=", and may be empty. */
static const char *get_known_keys(dc_str name, dc_str path)
{
    if (dc_str_equal_cstr(path.size ? path : name, "cpu"))
        return dc_session_config_keys;
    if (!path.size && dc_str_equal_cstr(name, "gpu"))
        return dc_webgpu_option_keys;
    return !path.size && dc_str_is_one_of(name, "npu adreno") ? dc_qnn_option_keys : NULL;
}

decrest_status dc_unit_open(dc_pool *pool, const dc_ort *ort, const char *spec,
                            decrest_strings options, bool allows_emulation, dc_unit *unit,
                            decrest_error *err)
{
    dc_str path = dc_str_from_cstr(spec), name = dc_str_consume_token(&path, '=');
    *unit = (dc_unit){.name = dc_str_copy(pool, name), .provider = "CPUExecutionProvider"};
    DC_CHECK_ALLOC(unit->name);
    DC_REQUIRE(name.size && !dc_str_contains(name, "."),
               "%s has \"%s\"; expected a non-empty unit name with no dot", DC_OPTION(units), spec);
    long core_count = dc_system_get_core_count();
    dc_digest_add(&unit->identity, (dc_str){(const char *)&core_count, sizeof core_count});
    dc_digest_add(&unit->identity, dc_str_from_cstr(ort->version));
    dc_digest_add(&unit->identity, dc_str_from_cstr(spec));

    DC_TRY(collect_options(pool, options, get_known_keys(name, path), unit, err));
    bool is_cpu = dc_str_equal_cstr(path.size ? path : name, "cpu");
    decrest_strings *config = &unit->session_options.config;
    if (!is_cpu)
        unit->session_options.provider_options = unit->requested_options;

    if (is_cpu)
        *config = unit->requested_options;
    else if (path.size)
        DC_TRY(open_plugin(pool, ort, path.data, unit, err));
    else if (dc_str_equal_cstr(name, "gpu"))
        DC_TRY(open_webgpu(pool, ort, allows_emulation, unit, err));
    else if (dc_str_equal_cstr(name, "npu"))
        DC_TRY(open_qnn(pool, ort, DECREST_NPU, allows_emulation, unit, err));
    else if (dc_str_equal_cstr(name, "adreno"))
        DC_TRY(open_qnn(pool, ort, DECREST_GPU, allows_emulation, unit, err));
    else
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s has the unknown unit \"%s\"; expected cpu, gpu, npu, adreno or "
                       "NAME=PLUGIN_PATH",
                       DC_OPTION(units), spec);

    /* Threads spin during a run, for low latency, and sleep between runs. */
    DC_CHECK_ALLOC(dc_option_list_set_default(pool, config, "session.force_spinning_stop=1"));
    if (!is_cpu)
        DC_CHECK_ALLOC(
            dc_option_list_set(pool, config, "session.record_ep_graph_assignment_info=1"));
    return DECREST_OK;
}

/* Whether a model's metadata may set `option` at run time. */
static bool is_model_option_allowed(const char *option)
{
    static const char excluded_keys[] =
        "backend_type device_id htp_arch soc_model htp_performance_mode " DC_QNN_SHARED_MEMORY_KEY
        " enable_dx12_shared_memory_allocator enable_htp_prepare_only "
        "enable_htp_cross_device_prepare skip_qnn_version_check enable_framework_op_trace dump_* "
        "profiling_*";
    dc_str key = dc_option_get_key(option);
    return option[key.size] == '=' && dc_option_key_is_known(key, dc_qnn_option_keys) &&
           !dc_option_key_is_known(key, excluded_keys) && !dc_qnn_option_names_file(option);
}

decrest_status dc_unit_apply_model_options(dc_pool *pool, const dc_model *split_model,
                                           dc_unit *unit, decrest_error *err)
{
    if (unit->kind != DECREST_NPU || !unit->compiles_context)
        return DECREST_OK;
    for (dc_str remaining = dc_metadata_get(split_model, "qnn_options"); remaining.size;) {
        const char *option;
        DC_CHECK_ALLOC(option = dc_str_copy(pool, dc_str_consume_token(&remaining, '\n')));
        if (!is_model_option_allowed(option) ||
            dc_option_list_find(unit->requested_options, dc_option_get_key(option)))
            continue;
        DC_CHECK_ALLOC(dc_option_list_set(pool, &unit->session_options.provider_options, option));
        dc_digest_add(&unit->identity, dc_str_from_cstr(option));
    }
    return DECREST_OK;
}
