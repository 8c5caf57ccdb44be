#include "engine/plan_builder.h"

#include "engine/memory_limit.h"
#include "engine/profiler.h"
#include "engine/state.h"

#include <math.h>

static bool is_fallback_spec(const dc_plan_spec *spec)
{
    return dc_placement_is_cpu_only(&spec->placement) && !spec->replicas.worker_count &&
           !dc_plan_spec_is_yielding(spec);
}

static bool is_segment_checked(decrest_runtime *runtime, dc_bucket *bucket, dc_segment segment)
{
    const dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, segment);
    const dc_cached_session *session =
        dc_session_cache_find(runtime, dc_make_segment_key(&runtime->partition, bucket, segment));
    return entry == &bucket->profiles.fallback_entry ||
           (entry && entry->is_validated && session && session->is_checked);
}

bool dc_plan_spec_needs_sample(decrest_runtime *runtime, dc_bucket *bucket,
                               const dc_plan_spec *spec)
{
    const dc_placement *placement = &spec->placement;
    return spec->slice_count || placement->segment_count > 1 ||
           (placement->segment_count &&
            !is_segment_checked(runtime, bucket, placement->segments[0]));
}

static decrest_status init_step(decrest_runtime *runtime, dc_session_key key, bool is_conservative,
                                dc_plan_step *step, decrest_error *err)
{
    *step = (dc_plan_step){.max_concurrency = 1, .load_fraction = 1};
    DC_TRY(dc_acquire_session(runtime, key, is_conservative, &step->session, err));
    for (size_t i = 0; i < runtime->executor.request_count; i++)
        DC_TRY(dc_binding_add_boundary_buffers(runtime->executor.requests[i].binding, key.partition,
                                               step->session->runner, err));
    return DECREST_OK;
}

static double get_latency_s(decrest_runtime *runtime, dc_profile_entry *entry)
{
    dc_runtime_lock(runtime);
    double latency_s = dc_profile_entry_get_latency_s(entry);
    dc_runtime_unlock(runtime);
    return isnan(latency_s) ? 0 : latency_s;
}

static decrest_status add_segment(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan,
                                  dc_segment segment, decrest_error *err)
{
    if (!is_segment_checked(runtime, bucket, segment))
        DC_TRY(dc_profiler_profile_segment(runtime, bucket, segment, false, err));
    dc_plan_step *step = &plan->steps[plan->step_count++];
    DC_TRY(init_step(runtime, dc_make_segment_key(&runtime->partition, bucket, segment), false,
                     step, err));
    dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, segment);
    if (entry != &bucket->profiles.fallback_entry && !step->session->is_checked)
        return dc_fail(err, DECREST_BUSY, "the unit has failed since its session was checked");
    step->expected_s = get_latency_s(runtime, entry);
    /* Beside replicas, its latency includes their contention. */
    step->entry = plan->spec.replicas.worker_count ? NULL : entry;
    /* A second request uploads its inputs while the first runs, unless a replica would lack it. */
    if (step->session->unit.has_command_queue &&
        runtime->executor.request_count > plan->spec.replicas.worker_count + 1)
        step->max_concurrency = 2;
    return DECREST_OK;
}

static decrest_status init_replica_step(decrest_runtime *runtime, dc_bucket *bucket,
                                        dc_replicas replicas, dc_plan_step *step,
                                        decrest_error *err)
{
    const dc_session_key key = {.partition = &runtime->partition,
                                .segment = dc_runtime_get_full_segment(runtime, DC_CPU_INDEX),
                                .thread_count = replicas.thread_count};
    DC_TRY(init_step(runtime, key, false, step, err));
    double busy_core_count = replicas.worker_count + replicas.thread_count - 1;
    step->max_concurrency = replicas.worker_count;
    step->load_fraction =
        busy_core_count / dc_unit_set_get_core_count(&runtime->units) / replicas.worker_count;
    step->expected_s =
        get_latency_s(runtime, &bucket->profiles.fallback_entry) / step->load_fraction;
    return DECREST_OK;
}

static decrest_status init_background_step(decrest_runtime *runtime, dc_bucket *bucket,
                                           dc_plan_step *step, decrest_error *err)
{
    const dc_session_key key = {.partition = &runtime->partition,
                                .segment = dc_runtime_get_full_segment(runtime, DC_CPU_INDEX),
                                .is_background = true};
    DC_TRY(init_step(runtime, key, false, step, err));
    step->entry = &bucket->profiles.fallback_entry;
    step->expected_s = get_latency_s(runtime, step->entry);

    uint32_t *queue_index = &runtime->executor.background_queue_index;
    decrest_status status = DECREST_OK;
    dc_runtime_lock(runtime);
    if (*queue_index == DC_NONE)
        status = dc_scheduler_attach_unit_locked(&runtime->engine->scheduler, NULL, true, 1,
                                                 queue_index, err);
    dc_runtime_unlock(runtime);
    return status;
}

/* A runtime with one unit has one stage, so it is partitioned when it is first sliced. */
static decrest_status get_slice_partition(decrest_runtime *runtime, const dc_partition **partition,
                                          decrest_error *err)
{
    dc_partition *slice_partition = &runtime->optimizer.slice_partition;
    *partition = runtime->partition.stages.count > 1 ? &runtime->partition : slice_partition;
    if (!(*partition)->stages.count) {
        dc_partition created;
        DC_TRY(dc_partition_create(runtime->pool, &runtime->info, true, &created, err));
        *slice_partition = created;
    }
    if ((*partition)->stages.count == 1)
        return dc_fail(err, DECREST_REFUSED, "the model cannot be cut into stages");
    return DECREST_OK;
}

/* Stages have similar layer counts, so each slice gets an equal number of them. */
static decrest_status add_slices(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan,
                                 dc_segment segment, decrest_error *err)
{
    const dc_partition *partition;
    dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, segment);
    if (!entry->is_validated)
        DC_TRY(dc_profiler_profile_segment(runtime, bucket, segment, false, err));
    DC_TRY(get_slice_partition(runtime, &partition, err));
    uint32_t total_count = partition->stages.count;
    uint32_t stage_count =
        partition == &runtime->partition ? segment.end_stage - segment.first_stage : total_count;
    uint32_t slice_count = (plan->spec.slice_count * stage_count + total_count - 1) / total_count;
    slice_count = slice_count < stage_count ? slice_count : stage_count;
    for (uint32_t i = 0; i < slice_count; i++) {
        const dc_segment slice = dc_segment_make(
            segment.first_stage + i * stage_count / slice_count,
            segment.first_stage + (i + 1) * stage_count / slice_count, segment.config_index);
        dc_plan_step *step = &plan->steps[plan->step_count++];
        DC_TRY(init_step(runtime, dc_make_segment_key(partition, bucket, slice), true, step, err));
        step->expected_s = get_latency_s(runtime, entry) / slice_count;
        step->entry = i + 1 == slice_count ? entry : NULL;
        step->earlier_slice_count = i;
    }
    return DECREST_OK;
}

static decrest_status add_steps(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan,
                                decrest_error *err)
{
    const dc_plan_spec *spec = &plan->spec;
    if (spec->is_background)
        return init_background_step(runtime, bucket, &plan->steps[plan->step_count++], err);
    if (spec->replicas.worker_count && dc_placement_is_cpu_only(&spec->placement))
        return init_replica_step(runtime, bucket, spec->replicas, &plan->steps[plan->step_count++],
                                 err);
    for (uint32_t i = 0; i < spec->placement.segment_count; i++) {
        if (spec->slice_count)
            DC_TRY(add_slices(runtime, bucket, plan, spec->placement.segments[i], err));
        else
            DC_TRY(add_segment(runtime, bucket, plan, spec->placement.segments[i], err));
    }
    if (spec->replicas.worker_count)
        DC_TRY(init_replica_step(runtime, bucket, spec->replicas, &plan->overflow_step, err));
    /* The errors of segments that have passed one by one can accumulate. */
    if (plan->step_count > 1)
        DC_TRY(dc_profiler_check_plan(runtime, bucket, plan, !spec->slice_count, err));
    return DECREST_OK;
}

static decrest_status create_plan(decrest_runtime *runtime, dc_bucket *bucket,
                                  const dc_plan_spec *spec, dc_plan **plan, decrest_error *err)
{
    dc_pool *pool;
    dc_plan *new_plan;
    DC_CHECK_ALLOC(new_plan = dc_result_new(sizeof *new_plan, &pool));
    new_plan->spec = *spec;
    decrest_status status = add_steps(runtime, bucket, new_plan, err);
    if (status != DECREST_OK) {
        dc_plan_free(new_plan);
        return status;
    }
    dc_runtime_lock(runtime);
    dc_plan_set_add_locked(&runtime->plans, new_plan);
    dc_runtime_unlock(runtime);
    *plan = new_plan;
    return DECREST_OK;
}

decrest_status dc_build_fallback_plan(decrest_runtime *runtime, decrest_error *err)
{
    const dc_plan_spec spec = {
        .placement = dc_runtime_get_full_placement(runtime, runtime->units.fallback_config_index)};
    dc_plan *plan;
    if (runtime->plans.fallback)
        return DECREST_OK;
    DC_TRY(create_plan(runtime, runtime->buckets.items, &spec, &plan, err));
    /* It serves every bucket, and the executor selects the entry. */
    plan->steps[0].entry = NULL;
    dc_runtime_lock(runtime);
    if (dc_plan_is_usable_locked(plan))
        dc_plan_assign_locked(&runtime->plans.fallback, plan);
    dc_runtime_unlock(runtime);
    return DECREST_OK;
}

decrest_status dc_build_plan(decrest_runtime *runtime, dc_bucket *bucket, const dc_plan_spec *spec,
                             dc_plan **plan, decrest_error *err)
{
    if (!is_fallback_spec(spec))
        return create_plan(runtime, bucket, spec, plan, err);
    DC_TRY(dc_build_fallback_plan(runtime, err));
    *plan = runtime->plans.fallback;
    return DECREST_OK;
}
