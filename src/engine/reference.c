#include "engine/reference.h"

#include "engine/memory_limit.h"
#include "engine/probe.h"
#include "engine/state.h"
#include "model/output_error.h"

#include <math.h>

/* After an unusable sample, the next is taken after its duration times a factor that doubles up to
 * this one. */
static const double MAX_RETRY_FACTOR = 100;

void dc_reference_release(dc_reference *reference, bool keeps_sample)
{
    dc_pool_free(reference->pool);
    reference->pool = NULL;
    reference->table = NULL;
    if (keeps_sample)
        return;
    dc_input_sample_free(reference->sample);
    reference->sample = NULL;
}

/* On fewer threads a reference run takes longer, and requests wait for its current. */
static bool may_delay_requests_locked(const decrest_runtime *runtime)
{
    for (const decrest_runtime *other = runtime->engine->runtimes; other; other = other->next)
        if (other->deadline_s > 0 ||
            other->executor.client.priority > runtime->executor.client.priority)
            return false;
    return true;
}

static bool is_within_limit_locked(const decrest_runtime *runtime, const dc_bucket *bucket,
                                   uint32_t thread_count)
{
    const dc_decision *decision = &bucket->decision;
    double fraction = dc_probe_estimate_peak_fraction(runtime, thread_count);
    return decision->peaks_a[DC_CPU_INDEX][0] * fraction <= decision->advice.current_limit_a;
}

/* The highest count that is within the current limit. 0 selects all threads, also if fewer are of
 * no use. */
static uint32_t select_thread_count_locked(const decrest_runtime *runtime, const dc_bucket *bucket)
{
    bool is_cpu_serving =
        !bucket->should_park && (!dc_plan_is_usable_locked(bucket->plan) ||
                                 dc_placement_is_cpu_only(&bucket->plan->spec.placement));
    if (!runtime->info.has_source || is_cpu_serving || is_within_limit_locked(runtime, bucket, 0) ||
        !may_delay_requests_locked(runtime))
        return 0;
    uint32_t thread_count = dc_unit_set_get_core_count(&runtime->units) - 1;
    while (thread_count && !is_within_limit_locked(runtime, bucket, thread_count))
        thread_count--;
    return thread_count;
}

bool dc_reference_is_within_limit_locked(const decrest_runtime *runtime, const dc_bucket *bucket)
{
    return is_within_limit_locked(runtime, bucket, select_thread_count_locked(runtime, bucket));
}

static decrest_status open_temporary_runner(dc_pool *pool, decrest_runtime *runtime,
                                            dc_probe *probe, decrest_error *err)
{
    const dc_subgraph_spec spec = {.end_stage = runtime->partition.stages.count,
                                   .outputs_boundaries = probe->bucket->reference.has_boundaries};
    dc_unit *unit;
    DC_CHECK_ALLOC(unit = dc_pool_copy(pool, &runtime->units.units[DC_CPU_INDEX], 1, sizeof *unit));
    dc_runner_options options = {.full_model = runtime->info.model, .unit = unit};
    DC_TRY(dc_partition_extract_subgraph(pool, &runtime->info, &runtime->partition, &spec,
                                         &options.subgraph, err));
    if (!probe->thread_count)
        return dc_runner_open(pool, runtime->ort, &options, &probe->runner, err);
    /* The limit has no current to spare for creating the session beside a request. */
    unit->session_options.thread_count = (int)probe->thread_count;
    return dc_probe_open_runner(pool, runtime, &options, probe, err);
}

/* Sets probe->runner, which may be in `pool`. Only this thread evicts sessions, so it needs no
 * reference to a cached one. */
static decrest_status acquire_runner(dc_pool *pool, decrest_runtime *runtime, dc_probe *probe,
                                     decrest_error *err)
{
    const dc_session_key key = {.partition = &runtime->partition,
                                .segment = dc_runtime_get_fallback_segment(runtime)};
    if (!runtime->info.has_source) {
        DC_TRY(dc_acquire_session(runtime, key, false, &probe->session, err));
        dc_cached_session_release(probe->session);
        probe->runner = probe->session->runner;
        return DECREST_OK;
    }
    const dc_cached_session *session = dc_session_cache_find(runtime, key);
    if (!session || probe->thread_count || probe->bucket->reference.has_boundaries)
        return open_temporary_runner(pool, runtime, probe, err);
    probe->runner = session->runner;
    return DECREST_OK;
}

static decrest_status run_fallback(dc_pool *scratch_pool, decrest_runtime *runtime,
                                   dc_bucket *bucket, decrest_error *err)
{
    dc_reference *reference = &bucket->reference;
    dc_runtime_lock(runtime);
    dc_probe probe = {.bucket = bucket,
                      .thread_count = select_thread_count_locked(runtime, bucket)};
    dc_runtime_unlock(runtime);
    DC_TRY(acquire_runner(scratch_pool, runtime, &probe, err));
    const dc_runner *runner = probe.runner;
    reference->runner =
        (dc_runner){.input_count = runner->input_count, .tensor_count = runner->tensor_count};
    DC_CHECK_ALLOC(reference->runner.tensors = dc_pool_copy(
                       reference->pool, runner->tensors, runner->tensor_count, sizeof(uint32_t)));

    double latency_s;
    DC_CHECK_ALLOC(probe.table = dc_tensor_table_new(reference->pool, runtime->ort,
                                                     runtime->info.model->tensors.count));
    dc_input_sample_fill_table(reference->sample, probe.table);
    DC_TRY(dc_probe_run(runtime, &probe, &latency_s, err));
    reference->table = probe.table;
    return DECREST_OK;
}

decrest_status dc_reference_compute(decrest_runtime *runtime, dc_bucket *bucket,
                                    bool needs_boundaries, decrest_error *err)
{
    dc_reference *reference = &bucket->reference;
    dc_pool *scratch_pool;
    if (reference->table && reference->has_boundaries == needs_boundaries)
        return DECREST_OK;
    dc_reference_release(reference, true);
    reference->has_boundaries = needs_boundaries;
    DC_CHECK_ALLOC(reference->pool = dc_pool_new(NULL));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(reference->pool));
    decrest_status status = run_fallback(scratch_pool, runtime, bucket, err);
    dc_pool_free(scratch_pool);
    return status;
}

static decrest_status check_sample(decrest_runtime *runtime, dc_bucket *bucket, decrest_error *err)
{
    const dc_reference *reference = &bucket->reference;
    dc_output_error result;
    DC_TRY(dc_reference_compute(runtime, bucket, false, err));
    DC_TRY(dc_output_error_compute(&runtime->info, &reference->runner, reference->table,
                                   reference->table, &result, err));
    if (result.has_deterministic_output && !result.is_conclusive)
        return dc_fail(err, DECREST_REFUSED, "an output is all zero or not finite");
    return DECREST_OK;
}

/* Takes ownership of `sample`. If it is unusable, the previous sample stays. */
static bool adopt_sample(decrest_runtime *runtime, dc_bucket *bucket, dc_input_sample *sample)
{
    dc_reference *reference = &bucket->reference;
    dc_input_sample *previous_sample = reference->sample;
    double start_s = dc_now_s();
    decrest_error err;
    dc_reference_release(reference, true);
    reference->sample = sample;
    decrest_status status = check_sample(runtime, bucket, &err);
    if (status == DECREST_OK) {
        dc_input_sample_free(previous_sample);
        reference->rejected_sample_count = 0;
    } else {
        dc_reference_release(reference, false);
        reference->sample = previous_sample;
        reference->rejected_sample_count++;
    }

    double now_s = dc_now_s();
    dc_runtime_lock(runtime);
    bucket->sample_error.status = DECREST_OK;
    if (status != DECREST_OK) {
        double factor = fmin(exp2(reference->rejected_sample_count) - 2, MAX_RETRY_FACTOR);
        bucket->sample_after_s = now_s + factor * (now_s - start_s);
        bucket->needs_sample = true;
    }
    if (!reference->sample)
        dc_error_set(&bucket->sample_error, status,
                     "it cannot be checked on the inputs so far, and waits for others: %s",
                     err.message);
    dc_runtime_unlock(runtime);
    return status == DECREST_OK;
}

bool dc_reference_adopt_captured_sample(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_runtime_lock(runtime);
    dc_input_sample *sample = bucket->captured_sample;
    bucket->captured_sample = NULL;
    dc_runtime_unlock(runtime);
    return sample && adopt_sample(runtime, bucket, sample);
}

static bool adopt_file_sample(decrest_runtime *runtime, dc_bucket *bucket)
{
    size_t *index = &bucket->reference.next_file_index;
    for (; *index < runtime->info.file_sample_count; ++*index) {
        dc_input_sample *sample;
        decrest_error err;
        if (dc_input_sample_copy_file(&runtime->info, runtime->ort, *index, &sample, &err) !=
            DECREST_OK)
            return false;
        bool has_shape =
            bucket->shape
                ? dc_input_sample_has_shape(sample, bucket->shape)
                : dc_get_size_class(dc_input_sample_count_elements(sample)) == bucket->size_class;
        if (!has_shape) {
            /* All samples in the files have one shape. */
            dc_input_sample_free(sample);
            *index = runtime->info.file_sample_count;
            return false;
        }
        if (adopt_sample(runtime, bucket, sample))
            return true;
    }
    return false;
}

bool dc_reference_acquire_sample(decrest_runtime *runtime, dc_bucket *bucket)
{
    if (bucket->reference.sample || dc_reference_adopt_captured_sample(runtime, bucket) ||
        adopt_file_sample(runtime, bucket))
        return true;
    dc_runtime_lock(runtime);
    bucket->needs_sample = !bucket->captured_sample;
    dc_runtime_unlock(runtime);
    return false;
}
