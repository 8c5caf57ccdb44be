#include "ort/runner.h"

#include "base/system.h"
#include "onnx/declaration.h"
#include "ort/context_session.h"
#include "ort/option_list.h"
#include "ort/webgpu.h"

#include <stdatomic.h>

/* Owns a runner's session and device buffers, so that it can release them under the WebGPU lock. */
typedef struct {
    dc_pool *pool;
    bool is_webgpu, is_serialized;
} session_owner;

static atomic_size_t webgpu_runner_count;

static void release_session_owner(void *memory)
{
    const session_owner *owner = memory;
    dc_webgpu_lock(owner->is_serialized);
    dc_pool_free(owner->pool);
    dc_webgpu_unlock(owner->is_serialized);
    /* The provider destroys the device with its last session. The driver's buffers and compiled
     * shaders are then free blocks in the heap. */
    if (owner->is_webgpu && atomic_fetch_sub(&webgpu_runner_count, 1) == 1)
        dc_system_trim_heap();
}

/* Sets the runner's node counts. Fails if every node fell back to the CPU. */
static decrest_status count_nodes(const dc_ort *ort, const dc_model *model, dc_runner *runner,
                                  decrest_error *err)
{
    const OrtEpAssignedSubgraph *const *subgraphs;
    size_t subgraph_count;
    DC_ORT(ort, "",
           Session_GetEpGraphAssignmentInfo(runner->session->handle, &subgraphs, &subgraph_count));
    runner->node_count = runner->cpu_node_count = 0;
    for (size_t i = 0; i < subgraph_count; i++) {
        const char *provider;
        const OrtEpAssignedNode *const *nodes;
        size_t node_count;
        DC_ORT(ort, "", EpAssignedSubgraph_GetEpName(subgraphs[i], &provider));
        DC_ORT(ort, "", EpAssignedSubgraph_GetNodes(subgraphs[i], &nodes, &node_count));
        runner->node_count += node_count;
        runner->cpu_node_count += strcmp(provider, "CPUExecutionProvider") == 0 ? node_count : 0;
    }
    /* The model's count is an estimate, because ONNX Runtime fuses and folds nodes. */
    if (runner->unit->is_webgpu && !dc_webgpu_is_assignment_complete(ort->version) &&
        runner->node_count < model->nodes.count)
        runner->node_count = model->nodes.count;
    if (runner->cpu_node_count == runner->node_count)
        return dc_fail(err, DECREST_REFUSED, "the execution provider supports none of the nodes");
    return DECREST_OK;
}

static decrest_status open_cached_session(dc_pool *pool, const dc_ort *ort,
                                          const dc_runner_options *options, dc_runner *runner,
                                          decrest_error *err)
{
    const dc_session_options *session_options = &options->unit->session_options;
    dc_cache_entry entry;
    const char *path;
    DC_TRY(dc_cache_get(pool, options->cache, options->cache_key, &entry, err));
    if (entry.is_new) {
        dc_session_options compile_options = *session_options;
        decrest_strings *config = &compile_options.config;
        dc_pool *compile_pool;
        DC_CHECK_ALLOC(compile_pool = dc_pool_new(pool));
        DC_CHECK_ALLOC(dc_option_list_set(pool, config, "ep.context_enable=1"));
        DC_CHECK_ALLOC(dc_option_list_set(pool, config, "ep.context_embed_mode=0"));
        DC_CHECK_ALLOC(dc_option_list_set(
            pool, config,
            dc_format(pool, "ep.context_file_path=%s/context.onnx", entry.directory)));
        DC_TRY(dc_session_open_model(compile_pool, ort, options->subgraph, &compile_options,
                                     &runner->session, err));
        DC_TRY(dc_cache_commit(pool, options->cache, &entry, err));
        if (!runner->uses_shared_memory)
            return DECREST_OK;
        /* QNN disables shared memory in a session that writes a context, so load that context. */
        DC_TRY(count_nodes(ort, options->subgraph, runner, err));
        dc_pool_free(compile_pool);
    }
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/context.onnx", entry.directory));
    return dc_session_open(pool, ort, path, (dc_str){0}, session_options, &runner->session, err);
}

static decrest_status read_output_types(const dc_ort *ort, dc_runner *runner, decrest_error *err)
{
    const dc_session *session = runner->session;
    OrtAllocator *allocator;
    DC_ORT(ort, "", GetAllocatorWithDefaultOptions(&allocator));
    /* By name, because a compiled context may list its outputs in another order. */
    for (size_t i = 0; i < runner->tensor_count - runner->input_count; i++) {
        char *name;
        OrtTypeInfo *info;
        size_t index = runner->input_count;
        DC_ORT(ort, session->path, SessionGetOutputName(session->handle, i, allocator, &name));
        while (index + 1 < runner->tensor_count && strcmp(runner->names[index], name) != 0)
            index++;
        allocator->Free(allocator, name);
        DC_ORT(ort, session->path, SessionGetOutputTypeInfo(session->handle, i, &info));
        DC_TRY(dc_type_from_ort_info(ort, info, &runner->types[index], err));
    }
    return DECREST_OK;
}

/* Copies source[i] to destination[i] for each i in [first, end). */
static decrest_status copy_tensors(const dc_runner *runner, OrtValue **source,
                                   OrtValue **destination, size_t first, size_t end,
                                   decrest_error *err)
{
    const dc_ort *ort = runner->session->ort;
    /* One call requires one OrtMemoryInfo, and host tensors come from different allocators. */
    for (size_t i = first; i < end; i++)
        DC_ORT(
            ort, runner->session->path,
            CopyTensors(ort->env, (const OrtValue *const *)&source[i], &destination[i], NULL, 1));
    return DECREST_OK;
}

/* `feeds` replaces the inputs in `values`, unless it is NULL. */
static decrest_status run_session(const dc_runner *runner, OrtValue **values,
                                  const dc_feed_list *feeds, decrest_error *err)
{
    const dc_session *session = runner->session;
    size_t input_count = runner->input_count;
    /* Other sessions may share a device, so only runs on the CPU are cancellable. */
    const OrtRunOptions *run_options =
        dc_unit_has_provider(runner->unit) ? NULL : session->ort->cancellable_run_options;
    dc_feed_list inputs = {
        .names = runner->names, .values = (const OrtValue **)values, .count = input_count};
    if (feeds)
        inputs = *feeds;
    DC_ORT(session->ort, session->path,
           Run(session->handle, run_options, inputs.names, inputs.values, inputs.count,
               runner->names + input_count, runner->tensor_count - input_count,
               values + input_count));
    return DECREST_OK;
}

/* Records on all-zero inputs, so that any command that the replay omits causes a detectable error
 * on other inputs. */
static decrest_status record_commands(dc_pool *pool, const dc_runner *runner,
                                      OrtValue **device_buffers, decrest_error *err)
{
    const dc_session *session = runner->session;
    size_t input_count = runner->input_count;
    OrtValue **zeros;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(zeros = DC_NEW(pool, OrtValue *, input_count));
    for (size_t i = 0; i < input_count; i++) {
        const dc_type *type = &runner->types[i];
        dc_ort_value *value;
        DC_CHECK_ALLOC(value = dc_ort_value_new(pool, session->ort));
        DC_TRY(dc_ort_value_allocate(value, NULL, type, err));
        if (value->data)
            memset(value->data, 0, dc_type_count_bytes(type));
        zeros[i] = value->handle;
    }
    DC_TRY(copy_tensors(runner, zeros, device_buffers, 0, input_count, err));
    DC_TRY(run_session(runner, device_buffers, NULL, err));
    DC_TRY(run_session(runner, device_buffers, NULL, err));
    dc_pool_free(pool);
    return DECREST_OK;
}

typedef struct {
    const OrtApi *api;
    OrtAllocator *handle;
} session_allocator;

static void release_allocator(void *memory)
{
    const session_allocator *allocator = memory;
    if (allocator->handle)
        allocator->api->ReleaseAllocator(allocator->handle);
}

/* The environment's shared allocator is not used: after its first allocation, it retains the device
 * and every cached buffer for as long as the environment exists. */
static decrest_status create_device_allocator(dc_pool *pool, const dc_runner *runner,
                                              OrtAllocator **handle, decrest_error *err)
{
    const dc_ort *ort = runner->session->ort;
    const OrtMemoryInfo *memory = ort->api->EpDevice_MemoryInfo(
        runner->unit->session_options.device, OrtDeviceMemoryType_DEFAULT);
    session_allocator *allocator;
    DC_CHECK_ALLOC(allocator = dc_pool_alloc_resource(pool, sizeof *allocator, release_allocator));
    allocator->api = ort->api;
    DC_ORT(ort, "", CreateAllocator(runner->session->handle, memory, &allocator->handle));
    *handle = allocator->handle;
    return DECREST_OK;
}

/* With its inputs and outputs in fixed device buffers, the provider records its commands once and
 * then replays them. That requires static shapes, and every node on the device. */
static decrest_status open_graph_capture_session(dc_pool *pool, const dc_ort *ort,
                                                 const dc_runner_options *options,
                                                 dc_runner *runner, decrest_error *err)
{
    dc_session_options session_options = options->unit->session_options;
    DC_CHECK_ALLOC(dc_option_list_set_default(pool, &session_options.provider_options,
                                              "enableGraphCapture=1"));
    for (size_t i = 0; i < runner->input_count; i++)
        if (!dc_type_is_static(&runner->types[i]))
            return dc_fail(err, DECREST_REFUSED, "input \"%s\" has a dynamic shape",
                           runner->names[i]);
    DC_TRY(dc_session_open_model(pool, ort, options->subgraph, &session_options, &runner->session,
                                 err));
    DC_TRY(read_output_types(ort, runner, err));

    OrtAllocator *allocator;
    OrtValue **device_buffers;
    DC_TRY(create_device_allocator(pool, runner, &allocator, err));
    DC_CHECK_ALLOC(device_buffers = DC_NEW(pool, OrtValue *, runner->tensor_count));
    for (size_t i = 0; i < runner->tensor_count; i++) {
        dc_ort_value *value;
        if (!dc_type_is_static(&runner->types[i]))
            return dc_fail(err, DECREST_REFUSED, "output \"%s\" has a dynamic shape",
                           runner->names[i]);
        DC_CHECK_ALLOC(value = dc_ort_value_new(pool, ort));
        DC_TRY(dc_ort_value_allocate(value, allocator, &runner->types[i], err));
        device_buffers[i] = value->handle;
    }
    DC_TRY(record_commands(pool, runner, device_buffers, err));
    runner->device_buffers = device_buffers;
    return DECREST_OK;
}

decrest_status dc_runner_list_tensors(dc_pool *pool, const dc_runner_options *options,
                                      dc_runner *runner, decrest_error *err)
{
    dc_tensor_info_list inputs;
    dc_string_list outputs;
    DC_TRY(dc_model_list_inputs_of_any_type(pool, options->subgraph, &inputs, err));
    DC_TRY(dc_model_list_outputs(pool, options->subgraph, &outputs, err));
    runner->input_count = inputs.count;
    runner->tensor_count = inputs.count + outputs.count;
    DC_CHECK_ALLOC(runner->names = DC_NEW(pool, const char *, runner->tensor_count));
    DC_CHECK_ALLOC(runner->tensors = DC_NEW(pool, uint32_t, runner->tensor_count));
    DC_CHECK_ALLOC(runner->types = DC_NEW(pool, dc_type, runner->tensor_count));
    for (size_t i = 0; i < runner->tensor_count; i++) {
        runner->names[i] =
            i < inputs.count ? inputs.items[i].name : outputs.items[i - inputs.count];
        runner->tensors[i] =
            dc_map_get(&options->full_model->tensor_ids, dc_str_from_cstr(runner->names[i]));
        if (i < inputs.count)
            runner->types[i] = inputs.items[i].type;
    }
    return DECREST_OK;
}

static decrest_status compile_session(dc_pool *pool, const dc_ort *ort,
                                      const dc_runner_options *options, dc_runner *runner,
                                      decrest_error *err)
{
    const dc_unit *unit = options->unit;
    dc_pool *attempt_pool;
    DC_CHECK_ALLOC(attempt_pool = dc_pool_new(pool));

    /* The fallback, a plain session, is slower to create or to run, but requires neither graph
     * capture support nor a writable cache. */
    decrest_status status = DECREST_REFUSED;
    if (unit->has_command_queue && !options->disables_graph_capture)
        status = open_graph_capture_session(attempt_pool, ort, options, runner, err);
    else if (unit->compiles_context && options->cache)
        status = open_cached_session(attempt_pool, ort, options, runner, err);
    if (status != DECREST_OK) {
        dc_pool_free(attempt_pool);
        runner->node_count = 0;
        DC_TRY(dc_session_open_model(pool, ort, options->subgraph, &unit->session_options,
                                     &runner->session, err));
    }
    return DECREST_OK;
}

/* The caller holds the WebGPU lock, if the unit requires it. */
static decrest_status open_session(dc_pool *pool, const dc_ort *ort,
                                   const dc_runner_options *options, dc_runner *runner,
                                   decrest_error *err)
{
    const dc_unit *unit = options->unit;
    DC_TRY(options->context
               ? dc_session_open_context(pool, ort, options->context, options->subgraph, unit,
                                         &runner->session, err)
               : compile_session(pool, ort, options, runner, err));
    DC_TRY(read_output_types(ort, runner, err));
    bool needs_counts = dc_unit_has_provider(unit) && !runner->node_count;
    return needs_counts ? count_nodes(ort, options->subgraph, runner, err) : DECREST_OK;
}

decrest_status dc_runner_open(dc_pool *pool, const dc_ort *ort, const dc_runner_options *options,
                              const dc_runner **runner, decrest_error *err)
{
    dc_unit unit = *options->unit;
    dc_runner_options effective_options = *options;
    dc_runner *new_runner;
    effective_options.unit = &unit;
    DC_CHECK_ALLOC(new_runner = DC_NEW(pool, dc_runner, 1));
    *runner = new_runner;
    new_runner->unit = options->unit;
    new_runner->uses_shared_memory = unit.shared_allocator != NULL;
    DC_TRY(dc_runner_list_tensors(pool, options, new_runner, err));
    if (unit.shared_allocator && unit.compiles_context &&
        (options->disables_shared_memory || options->context)) {
        /* A compiled context records how its inputs and outputs are bound. */
        new_runner->uses_shared_memory = false;
        dc_digest_add(&effective_options.cache_key,
                      dc_str_from_cstr(DC_QNN_SHARED_MEMORY_KEY "=0"));
        DC_CHECK_ALLOC(dc_option_list_remove(pool, &unit.session_options.provider_options,
                                             DC_QNN_SHARED_MEMORY_KEY));
    }

    if (unit.is_webgpu)
        DC_TRY(dc_webgpu_acquire_driver(ort, err));
    session_owner *owner;
    DC_CHECK_ALLOC(owner = dc_pool_alloc_resource(pool, sizeof *owner, release_session_owner));
    *owner = (session_owner){.is_webgpu = unit.is_webgpu, .is_serialized = unit.is_serialized};
    if (unit.is_webgpu)
        atomic_fetch_add(&webgpu_runner_count, 1);
    DC_CHECK_ALLOC(owner->pool = dc_pool_new(NULL));
    dc_webgpu_lock(unit.is_serialized);
    decrest_status status = open_session(owner->pool, ort, &effective_options, new_runner, err);
    dc_webgpu_unlock(unit.is_serialized);
    return status;
}

/* Like copy_tensors, for a caller that does not hold the WebGPU lock. */
static decrest_status transfer_tensors(const dc_runner *runner, OrtValue **source,
                                       OrtValue **destination, size_t first, size_t end,
                                       decrest_error *err)
{
    dc_webgpu_lock(runner->unit->is_serialized);
    decrest_status status = copy_tensors(runner, source, destination, first, end, err);
    dc_webgpu_unlock(runner->unit->is_serialized);
    return status;
}

static OrtValue **gather_arguments(const dc_runner *runner, dc_tensor_table *table)
{
    for (size_t i = 0; i < runner->tensor_count; i++)
        table->run_arguments[i] = table->values[runner->tensors[i]];
    return table->run_arguments;
}

decrest_status dc_runner_upload_inputs(const dc_runner *runner, dc_tensor_table *table,
                                       decrest_error *err)
{
    if (!runner->device_buffers)
        return DECREST_OK;
    return transfer_tensors(runner, gather_arguments(runner, table), runner->device_buffers, 0,
                            runner->input_count, err);
}

decrest_status dc_runner_launch(const dc_runner *runner, dc_tensor_table *table, decrest_error *err)
{
    OrtValue **values =
        runner->device_buffers ? runner->device_buffers : gather_arguments(runner, table);
    dc_webgpu_lock(runner->unit->is_serialized);
    decrest_status status = run_session(runner, values, table->feeds, err);
    dc_webgpu_unlock(runner->unit->is_serialized);
    DC_TRY(status);
    for (size_t i = runner->input_count; !runner->device_buffers && i < runner->tensor_count; i++)
        if (!table->values[runner->tensors[i]])
            dc_tensor_table_put_owned(table, runner->tensors[i], values[i]);
    return DECREST_OK;
}

decrest_status dc_runner_download_outputs(const dc_runner *runner, dc_tensor_table *table,
                                          decrest_error *err)
{
    if (!runner->device_buffers)
        return DECREST_OK;
    for (size_t i = runner->input_count; i < runner->tensor_count; i++) {
        dc_ort_value value = {.ort = table->ort};
        if (table->values[runner->tensors[i]])
            continue;
        DC_TRY(dc_ort_value_allocate(&value, NULL, &runner->types[i], err));
        dc_tensor_table_put_owned(table, runner->tensors[i], value.handle);
    }
    return transfer_tensors(runner, runner->device_buffers, gather_arguments(runner, table),
                            runner->input_count, runner->tensor_count, err);
}

decrest_status dc_runner_run(const dc_runner *runner, dc_tensor_table *table, decrest_error *err)
{
    DC_TRY(dc_runner_upload_inputs(runner, table, err));
    DC_TRY(dc_runner_launch(runner, table, err));
    return dc_runner_download_outputs(runner, table, err);
}

static bool is_in_shared_memory(const dc_unit *unit, const OrtApi *api, const OrtValue *value)
{
    const OrtMemoryInfo *memory = NULL;
    int comparison = 1;
    if (unit->shared_allocator)
        api->ReleaseStatus(api->GetTensorMemoryInfo(value, &memory));
    if (memory)
        api->ReleaseStatus(api->CompareMemoryInfo(
            memory, unit->shared_allocator->Info(unit->shared_allocator), &comparison));
    return !comparison;
}

decrest_status dc_runner_set_performance_mode(const dc_runner *runner, const char *mode,
                                              decrest_error *err)
{
    static const char *const key = "ep.dynamic.qnn_htp_performance_mode";
    const dc_session *session = runner->session;
    if (runner->unit->kind == DECREST_NPU && runner->unit->compiles_context)
        DC_ORT(session->ort, session->path, SetEpDynamicOptions(session->handle, &key, &mode, 1));
    return DECREST_OK;
}

size_t dc_runner_count_copied_bytes(const dc_runner *runner, const dc_tensor_table *table)
{
    const OrtApi *api = table->ort->api;
    size_t total_bytes = 0;
    for (size_t i = 0; dc_unit_has_provider(runner->unit) && i < runner->tensor_count; i++) {
        const OrtValue *value = table->values[runner->tensors[i]];
        size_t bytes = 0;
        if (!runner->uses_shared_memory || !is_in_shared_memory(runner->unit, api, value))
            api->ReleaseStatus(api->GetTensorSizeInBytes(value, &bytes));
        total_bytes += bytes;
    }
    return total_bytes;
}
