#include "engine/profiler.h"

#include "base/options.h"
#include "engine/memory_limit.h"
#include "engine/probe.h"
#include "engine/reference.h"
#include "engine/state.h"
#include "model/output_error.h"

#include <math.h>

enum { MAX_BATCH_RUN_COUNT = 9 };
static const double BATCH_DURATION_S = 0.2;

/* A GPU's clocks rise over many runs. Batches repeat for at least the minimum duration, and then
 * until one is no faster than this fraction of the previous one. */
static const double MIN_WAKE_S = 0.6, MAX_WAKE_S = 3, STEADY_FRACTION = 0.95;

/* A plain session replaces graph capture above this error, whatever the tolerance. */
static const double MAX_GRAPH_CAPTURE_ERROR = 0.03;

static double get_tolerance(const decrest_runtime *runtime, const dc_unit *unit)
{
    if (runtime->tolerance > 0)
        return runtime->tolerance;
    return dc_output_error_get_default_tolerance(&runtime->info, unit);
}

static decrest_status fail_with_error(double error, double tolerance, decrest_error *err)
{
    return dc_fail(err, DECREST_REFUSED,
                   "its output is %.3g%% off the CPU's, and the tolerance is %.3g%%", 100 * error,
                   100 * tolerance);
}

/* One profiling of one segment. */
typedef struct {
    dc_pool *pool;
    decrest_runtime *runtime;
    dc_probe probe; /* it holds a reference to its session */
    dc_profile_record record;
    dc_output_error comparison;
    bool has_run_failed;
} profiling_task;

static decrest_status run_probe(profiling_task *task, double *latency_s, decrest_error *err)
{
    dc_tensor_table_release_owned(task->probe.table);
    decrest_status status = dc_probe_run(task->runtime, &task->probe, latency_s, err);
    task->has_run_failed = status == DECREST_REFUSED;
    return status;
}

/* Requests use buffers in shared memory, whose registration with the device can fail. */
static decrest_status use_shared_buffers(profiling_task *task, decrest_error *err)
{
    const dc_runner *runner = task->probe.runner;
    dc_tensor_table *table = task->probe.table;
    for (size_t i = 0; i < runner->tensor_count; i++) {
        dc_ort_value source, *buffer;
        DC_TRY(dc_tensor_table_get_view(task->probe.bucket->reference.table, runner->tensors[i],
                                        &source, err));
        if (!source.data)
            continue;
        DC_CHECK_ALLOC(buffer = dc_ort_value_new(task->pool, table->ort));
        DC_TRY(dc_ort_value_allocate(buffer, runner->unit->shared_allocator, &source.type, err));
        if (i < runner->input_count)
            memcpy(buffer->data, source.data, dc_type_count_bytes(&source.type));
        table->values[runner->tensors[i]] = buffer->handle;
    }
    return DECREST_OK;
}

/* Builds the session if necessary, runs it once, and compares its outputs. */
static decrest_status check_session(profiling_task *task, bool is_conservative, decrest_error *err)
{
    decrest_runtime *runtime = task->runtime;
    dc_probe *probe = &task->probe;
    const dc_tensor_table *reference = probe->bucket->reference.table;
    double latency_s;
    DC_TRY(dc_acquire_session(
        runtime, dc_make_segment_key(&runtime->partition, probe->bucket, task->record.segment),
        is_conservative, &probe->session, err));
    const dc_runner *runner = probe->session->runner;
    probe->runner = runner;
    DC_CHECK_ALLOC(probe->table = dc_tensor_table_new(task->pool, runtime->ort,
                                                      runtime->info.model->tensors.count));
    for (size_t i = 0; i < runner->input_count; i++)
        probe->table->values[runner->tensors[i]] = reference->values[runner->tensors[i]];
    if (runner->uses_shared_memory)
        DC_TRY(use_shared_buffers(task, err));
    DC_TRY(run_probe(task, &latency_s, err));
    return dc_output_error_compute(&runtime->info, runner, reference, probe->table,
                                   &task->comparison, err);
}

/* Graph capture can omit commands, and shared memory can be refused. A new session that fails with
 * either is replaced by one that has neither. */
static decrest_status check_session_variants(profiling_task *task, decrest_error *err)
{
    decrest_runtime *runtime = task->runtime;
    decrest_status status = check_session(task, false, err);
    dc_cached_session *session = task->probe.session;
    if (!session || session->is_checked)
        return status;
    double max_error = fmin(get_tolerance(runtime, &session->unit), MAX_GRAPH_CAPTURE_ERROR);
    bool has_capture_failed = session->runner->device_buffers &&
                              (status == DECREST_REFUSED || task->comparison.error > max_error);
    if (!has_capture_failed && !(session->runner->uses_shared_memory && status == DECREST_REFUSED))
        return status;

    dc_runtime_lock(runtime);
    dc_plan_set_retire_session_locked(&runtime->plans, session);
    dc_runtime_unlock(runtime);
    dc_cached_session_release(session);
    task->probe.session = NULL;
    task->has_run_failed = false;
    return check_session(task, true, err);
}

static decrest_status measure_batch(profiling_task *task, bool is_waking, decrest_error *err)
{
    dc_latency_window *window = &task->record.latencies;
    double end_s = dc_now_s() + BATCH_DURATION_S;
    *window = (dc_latency_window){0};
    do {
        double latency_s;
        DC_TRY(run_probe(task, &latency_s, err));
        dc_latency_window_add(window, latency_s);
    } while ((is_waking || window->added_count < MAX_BATCH_RUN_COUNT) && dc_now_s() < end_s);
    return DECREST_OK;
}

static decrest_status measure_latency(profiling_task *task, bool is_full_model, decrest_error *err)
{
    const dc_unit *unit = task->probe.runner->unit;
    bool is_waking = is_full_model && unit->kind == DECREST_GPU && !unit->is_emulated;
    double start_s = dc_now_s(), previous_s = INFINITY;
    for (;;) {
        DC_TRY(measure_batch(task, is_waking, err));
        double elapsed_s = dc_now_s() - start_s;
        double latency_s = dc_latency_window_get_median(&task->record.latencies);
        bool is_steady = elapsed_s >= MIN_WAKE_S && latency_s > STEADY_FRACTION * previous_s;
        if (!is_waking || is_steady || elapsed_s >= MAX_WAKE_S)
            return DECREST_OK;
        previous_s = latency_s;
    }
}

static decrest_status perform_task(profiling_task *task, bool is_measured, decrest_error *err)
{
    decrest_runtime *runtime = task->runtime;
    dc_bucket *bucket = task->probe.bucket;
    const dc_segment *segment = &task->record.segment;
    bool is_full_model =
        segment->end_stage - segment->first_stage == runtime->partition.stages.count;
    DC_CHECK_ALLOC(task->pool = dc_pool_new(NULL));
    if (!is_full_model || !bucket->reference.table)
        DC_TRY(dc_reference_compute(runtime, bucket, !is_full_model, err));
    DC_TRY(check_session_variants(task, err));

    const dc_runner *runner = task->probe.runner;
    const dc_output_error *comparison = &task->comparison;
    double tolerance = get_tolerance(runtime, runner->unit);
    /* The fallback is never rejected: it defines the right result, even if runs differ. */
    bool is_reference =
        is_full_model && segment->config_index == runtime->units.fallback_config_index;
    task->record.error = is_reference ? 0 : comparison->error;
    task->record.node_count = runner->node_count;
    task->record.cpu_node_count = runner->cpu_node_count;
    if (is_measured)
        DC_TRY(measure_latency(task, is_full_model && task->record.error <= tolerance, err));
    if (task->record.error > tolerance)
        return fail_with_error(task->record.error, tolerance, err);
    if (comparison->is_conclusive || !dc_unit_has_provider(runner->unit))
        return DECREST_OK;
    return dc_fail(err, DECREST_REFUSED, "it cannot be checked against the CPU: its outputs %s",
                   comparison->has_deterministic_output ? "are all zero or not finite"
                                                        : "depend on a random operator");
}

/* result->status is DECREST_OK if the segment has passed. */
static void store_outcome_locked(const profiling_task *task, dc_profile_entry *entry,
                                 bool is_measured, const decrest_error *result)
{
    decrest_runtime *runtime = task->runtime;
    uint32_t config_index = entry->record.segment.config_index;
    dc_cached_session *session = task->probe.session;
    bool is_compared = session && !isnan(task->record.error) && !task->has_run_failed;
    if (is_compared) {
        dc_profile_record record = task->record;
        if (!is_measured)
            record.latencies = entry->record.latencies;
        dc_profile_entry_set_record(entry, &record);
    }
    entry->profiled_at_s = dc_now_s();
    entry->rejection.status = DECREST_OK;
    if (result->status == DECREST_OK && is_compared) {
        entry->is_validated = true;
        session->is_checked = true;
    } else if (entry == &task->probe.bucket->profiles.fallback_entry) {
        entry->is_profiled = true;
    } else if (result->status == DECREST_REFUSED && !is_compared && entry->is_validated &&
               config_index != DC_CPU_INDEX) {
        /* What has worked before and fails now is a fault of the unit, which may be transient. */
        dc_executor_fail_unit_locked(runtime, runtime->units.configs[config_index].unit_index,
                                     result);
    } else {
        entry->rejection = *result;
        entry->exceeds_tolerance =
            is_compared && task->record.error > get_tolerance(runtime, &session->unit);
    }
    dc_runtime_request_decision_locked(runtime);
}

static decrest_status get_entry(decrest_runtime *runtime, dc_bucket *bucket, dc_segment segment,
                                dc_profile_entry **entry, decrest_error *err)
{
    dc_runtime_lock(runtime);
    *entry = dc_profile_store_get(runtime->pool, &bucket->profiles, segment);
    dc_runtime_unlock(runtime);
    DC_CHECK_ALLOC(*entry);
    return DECREST_OK;
}

decrest_status dc_profiler_profile_segment(decrest_runtime *runtime, dc_bucket *bucket,
                                           dc_segment segment, bool is_remeasured,
                                           decrest_error *err)
{
    dc_profile_entry *entry;
    DC_TRY(get_entry(runtime, bucket, segment, &entry, err));
    profiling_task task = {
        .runtime = runtime, .probe.bucket = bucket, .record = {.segment = segment, .error = NAN}};
    bool is_measured = is_remeasured || !entry->is_profiled;
    decrest_status status = perform_task(&task, is_measured, err);
    err->status = status;
    dc_pool_free(task.pool);

    dc_runtime_lock(runtime);
    store_outcome_locked(&task, entry, is_measured, err);
    dc_runtime_unlock(runtime);
    dc_cached_session_release(task.probe.session);
    bucket->is_cache_stale |= is_measured;
    return status;
}

void dc_profiler_prebuild_segment(decrest_runtime *runtime, dc_bucket *bucket, dc_segment segment)
{
    dc_profile_entry *entry = NULL;
    dc_cached_session *session;
    decrest_error err, allocation_error;
    if (dc_acquire_session(runtime, dc_make_segment_key(&runtime->partition, bucket, segment),
                           false, &session, &err) == DECREST_OK)
        dc_cached_session_release(session);
    else
        get_entry(runtime, bucket, segment, &entry, &allocation_error);
    dc_runtime_lock(runtime);
    if (entry)
        entry->rejection = err;
    dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
}

/* *error is NAN unless every step has run. */
static decrest_status compare_plan(dc_pool *pool, decrest_runtime *runtime, dc_bucket *bucket,
                                   const dc_plan *plan, double *error, decrest_error *err)
{
    const dc_reference *reference = &bucket->reference;
    dc_probe probe = {.bucket = bucket};
    double tolerance = 0, latency_s;
    DC_TRY(dc_reference_compute(runtime, bucket, false, err));
    DC_CHECK_ALLOC(probe.table =
                       dc_tensor_table_new(pool, runtime->ort, runtime->info.model->tensors.count));
    dc_input_sample_fill_table(reference->sample, probe.table);
    for (uint32_t i = 0; i < plan->step_count; i++) {
        probe.session = plan->steps[i].session;
        probe.runner = probe.session->runner;
        tolerance = fmax(tolerance, get_tolerance(runtime, &probe.session->unit));
        DC_TRY(dc_probe_run(runtime, &probe, &latency_s, err));
    }
    dc_output_error comparison;
    DC_TRY(dc_output_error_compute(&runtime->info, &reference->runner, reference->table,
                                   probe.table, &comparison, err));
    *error = comparison.error;
    return *error > tolerance ? fail_with_error(*error, tolerance, err) : DECREST_OK;
}

/* A plan that is all on the CPU unit has one segment, and the fallback replaces it. */
static void reject_segments_locked(decrest_runtime *runtime, dc_bucket *bucket,
                                   const dc_placement *placement, double error,
                                   const decrest_error *failure)
{
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        const dc_segment *segment = &placement->segments[i];
        dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, *segment);
        if (segment->config_index == DC_CPU_INDEX)
            continue;
        if (isnan(error)) {
            dc_executor_fail_unit_locked(
                runtime, runtime->units.configs[segment->config_index].unit_index, failure);
        } else {
            entry->rejection = *failure;
            entry->exceeds_tolerance = true;
            entry->record.error = error;
        }
    }
}

decrest_status dc_profiler_check_plan(decrest_runtime *runtime, dc_bucket *bucket,
                                      const dc_plan *plan, bool rejects_segments,
                                      decrest_error *err)
{
    dc_pool *pool;
    double error = NAN;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = compare_plan(pool, runtime, bucket, plan, &error, err);
    dc_pool_free(pool);
    if (status == DECREST_REFUSED && rejects_segments) {
        dc_runtime_lock(runtime);
        reject_segments_locked(runtime, bucket, &plan->spec.placement, error, err);
        if (bucket->plan == plan)
            dc_bucket_set_plan_locked(runtime, bucket, NULL);
        dc_executor_refresh_locked(runtime);
        dc_runtime_request_decision_locked(runtime);
        dc_runtime_unlock(runtime);
    }
    return status;
}
