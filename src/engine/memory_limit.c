#include "engine/memory_limit.h"

#include "base/options.h"
#include "engine/state.h"

#include <math.h>

/* The runtime's own limit, or what the other runtimes leave of the engine's. */
static double get_limit_bytes(decrest_runtime *runtime)
{
    double limit_bytes = runtime->engine->max_weight_bytes;
    dc_runtime_lock(runtime);
    for (const decrest_runtime *other = runtime->engine->runtimes; other; other = other->next)
        limit_bytes -= other == runtime ? 0 : other->sessions.weight_bytes;
    dc_runtime_unlock(runtime);
    return fmin(limit_bytes, runtime->max_weight_bytes);
}

static void evict_sessions(decrest_runtime *runtime, double max_bytes)
{
    dc_runtime_lock(runtime);
    dc_plan_set_collect_locked(&runtime->plans);
    dc_runtime_unlock(runtime);
    dc_session_cache_evict(runtime, max_bytes);
}

/* The bytes that withdrawing the fallback would free: none while anything relies on it. */
static double get_spare_fallback_bytes_locked(const decrest_runtime *runtime)
{
    const dc_plan *fallback = runtime->plans.fallback;
    if (!fallback || fallback->reference_count > 1 ||
        fallback->steps[0].session->reference_count > 1)
        return 0;
    bool may_serve = dc_unit_set_allows_cpu(&runtime->units);
    for (size_t i = 0; may_serve && i < runtime->buckets.count; i++) {
        const dc_bucket *bucket = &runtime->buckets.items[i];
        bool is_in_use = bucket->shape || bucket->has_had_request;
        if (is_in_use && !dc_plan_is_usable_locked(bucket->plan))
            return 0;
    }
    return fallback->steps[0].session->weight_bytes;
}

/* Evicts unused sessions, and the fallback too if that is necessary and sufficient. Returns whether
 * the sessions then hold at most `max_bytes`. */
static bool shrink_sessions(decrest_runtime *runtime, double max_bytes)
{
    evict_sessions(runtime, max_bytes);
    dc_runtime_lock(runtime);
    double excess_bytes = runtime->sessions.weight_bytes - max_bytes;
    bool withdraws_fallback =
        excess_bytes > 0 && excess_bytes <= get_spare_fallback_bytes_locked(runtime);
    if (withdraws_fallback)
        dc_plan_assign_locked(&runtime->plans.fallback, NULL);
    dc_runtime_unlock(runtime);
    if (withdraws_fallback)
        evict_sessions(runtime, max_bytes);
    return excess_bytes <= 0 || withdraws_fallback;
}

static decrest_status reserve_memory(decrest_runtime *runtime, const dc_session_key *key,
                                     double weight_bytes, decrest_error *err)
{
    double limit_bytes = get_limit_bytes(runtime);
    bool is_fallback = key->partition == &runtime->partition && !key->thread_count &&
                       !key->is_background &&
                       dc_segment_is_equal(key->segment, dc_runtime_get_fallback_segment(runtime));
    if (shrink_sessions(runtime, limit_bytes - weight_bytes) || is_fallback)
        return DECREST_OK;
    return dc_fail(
        err, DECREST_NO_MEMORY,
        "its %.3g MB of weights do not fit beside the active plan's in %.3g MB; raise %s",
        weight_bytes / 1e6, limit_bytes / 1e6, DC_OPTION(max_weight_bytes));
}

decrest_status dc_acquire_session(decrest_runtime *runtime, dc_session_key key,
                                  bool is_conservative, dc_cached_session **session,
                                  decrest_error *err)
{
    const dc_session_build_options options = {.is_conservative = is_conservative,
                                              .reserve_memory = reserve_memory};
    return dc_session_cache_acquire(runtime, key, &options, session, err);
}

void dc_release_unused_memory(decrest_runtime *runtime, bool keeps_sessions)
{
    if (!keeps_sessions)
        evict_sessions(runtime, 0);
    shrink_sessions(runtime, get_limit_bytes(runtime));
}

bool dc_has_memory_for_plan(decrest_runtime *runtime)
{
    return runtime->sessions.weight_bytes + runtime->weight_bytes <= get_limit_bytes(runtime);
}

void dc_withdraw_plans_if_required(decrest_runtime *runtime)
{
    dc_bucket *bucket = runtime->buckets.items;
    if (get_limit_bytes(runtime) >= 2 * runtime->weight_bytes)
        return;
    dc_runtime_lock(runtime);
    /* Several buckets in use would evict each other's plans without end. */
    if (runtime->buckets.count == 1) {
        dc_plan_assign_locked(&bucket->plan, NULL);
        dc_plan_assign_locked(&bucket->standby_plan, NULL);
        dc_plan_assign_locked(&runtime->plans.fallback, NULL);
        dc_executor_refresh_locked(runtime);
        for (const dc_plan *plan = runtime->plans.plans; plan; plan = plan->next)
            while (plan->reference_count && !runtime->is_closing)
                pthread_cond_wait(&runtime->executor.request_done, &runtime->engine->mutex);
    }
    dc_runtime_unlock(runtime);
}
