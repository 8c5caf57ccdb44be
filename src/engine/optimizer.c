#include "engine/optimizer.h"

#include "engine/bucket_cache.h"
#include "engine/memory_limit.h"
#include "engine/optimizer_tasks.h"
#include "engine/plan_builder.h"
#include "engine/reference.h"

#include <math.h>

static void restore_fallback(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    bool is_needed = dc_executor_needs_fallback_locked(runtime);
    dc_runtime_unlock(runtime);
    if (!is_needed)
        return;
    decrest_error err;
    decrest_status status = dc_build_fallback_plan(runtime, &err);
    dc_runtime_lock(runtime);
    if (status != DECREST_OK)
        dc_executor_fail_parked_locked(runtime, &err);
    dc_executor_refresh_locked(runtime);
    dc_runtime_unlock(runtime);
}

static void release_idle_resources(const dc_optimizer_pass *pass)
{
    decrest_runtime *runtime = pass->runtime;
    bool is_exploring = isfinite(pass->wake_s);
    for (size_t i = 0; i < pass->bucket_count; i++) {
        dc_bucket *bucket = &runtime->buckets.items[i];
        dc_runtime_lock(runtime);
        bool keeps_sample = bucket->shape || bucket == runtime->buckets.latest ||
                            dc_optimizer_pass_is_outdated_locked(pass);
        dc_input_sample *unused_sample = keeps_sample ? NULL : bucket->captured_sample;
        if (unused_sample)
            bucket->captured_sample = NULL;
        dc_runtime_unlock(runtime);
        dc_input_sample_free(unused_sample);
        if (bucket->is_cache_stale)
            dc_bucket_save_profiles(runtime, bucket);
        if (!is_exploring || !keeps_sample)
            dc_reference_release(&bucket->reference, keeps_sample);
    }
    dc_release_unused_memory(runtime, is_exploring || pass->is_waiting_for_sample);
}

/* A new decrest_settle retries what has only lacked memory or a usable sample. */
static void forget_transient_failures_locked(decrest_runtime *runtime)
{
    for (size_t i = 0; i < runtime->buckets.count; i++) {
        dc_bucket *bucket = &runtime->buckets.items[i];
        bucket->sample_after_s = 0;
        if (bucket->sample_error.status == DECREST_NO_MEMORY)
            bucket->sample_error.status = DECREST_OK;
        for (dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry; entry = entry->next)
            if (entry->rejection.status == DECREST_NO_MEMORY)
                entry->rejection.status = DECREST_OK;
    }
    dc_tuner_reset_measurement_locked(&runtime->tuner);
    runtime->optimizer.is_yielding_rejected = false;
    runtime->optimizer.is_settle_new = false;
    dc_runtime_request_decision_locked(runtime);
}

static void set_busy_locked(dc_optimizer_thread *optimizer, bool is_busy)
{
    dc_load_meter_advance(&optimizer->load, dc_now_s());
    optimizer->load.in_flight_count = is_busy;
}

/* Performs a pass if one is due. It releases the mutex temporarily. */
static void optimize_runtime_locked(decrest_runtime *runtime)
{
    dc_runtime_optimizer_state *state = &runtime->optimizer;
    if (dc_now_s() < state->wake_s)
        return;
    state->wake_s = INFINITY;
    if (state->is_settle_new)
        forget_transient_failures_locked(runtime);
    if (!dc_runtime_has_current_decision_locked(runtime))
        return;
    dc_optimizer_pass pass = {.runtime = runtime,
                              .generation = runtime->governor.decided_generation,
                              .bucket_count = runtime->buckets.count,
                              .is_settling = state->is_settling,
                              .wake_s = INFINITY};
    set_busy_locked(&runtime->engine->optimizer, true);
    dc_runtime_unlock(runtime);
    restore_fallback(runtime);
    bool is_busy = dc_optimizer_perform_task(&pass);
    if (is_busy)
        dc_release_unused_memory(runtime, true);
    else
        release_idle_resources(&pass);

    dc_runtime_lock(runtime);
    set_busy_locked(&runtime->engine->optimizer, false);
    if (!is_busy && !dc_optimizer_pass_is_outdated_locked(&pass)) {
        state->has_settled |= state->is_settling;
        state->is_settling = false;
        state->has_been_idle = true;
    }
    pthread_cond_broadcast(&runtime->engine->runtime_changed);
    state->wake_s = fmin(state->wake_s, pass.wake_s);
}

void *dc_optimizer_run(void *argument)
{
    decrest_engine *engine = argument;
    dc_optimizer_thread *optimizer = &engine->optimizer;
    pthread_mutex_lock(&engine->mutex);
    while (!optimizer->is_stopping) {
        double wake_s = INFINITY;
        decrest_runtime *runtime = NULL;
        optimizer->is_signaled = false;
        while ((runtime = dc_engine_get_next_runtime_locked(engine, runtime))) {
            optimize_runtime_locked(runtime);
            wake_s = fmin(wake_s, runtime->optimizer.wake_s);
        }
        while (!optimizer->is_signaled &&
               dc_cond_wait_until(&optimizer->signal, &engine->mutex, wake_s))
            continue;
    }
    pthread_mutex_unlock(&engine->mutex);
    return NULL;
}
