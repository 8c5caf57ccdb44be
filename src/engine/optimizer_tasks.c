#include "engine/optimizer_tasks.h"

#include "engine/bucket_cache.h"
#include "engine/exploration.h"
#include "engine/memory_limit.h"
#include "engine/plan_builder.h"
#include "engine/plan_selection.h"
#include "engine/profiler.h"
#include "engine/reference.h"

#include <math.h>

/* The fractions of the time for exploring new placements, and for maintenance: checking the active
 * plan again, and measuring its alternatives again. */
static const double EXPLORATION_TIME_FRACTION = 0.1, MAINTENANCE_TIME_FRACTION = 0.01;
static const double MIN_MAINTENANCE_INTERVAL_S = 1;

/* Maintenance would otherwise slow the first requests after a start with cached profiles. */
static const double CACHE_TRUST_S = 10;

static const double POLL_INTERVAL_S = 0.02;

static void request_decision(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
}

static double get_active_s(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    double active_s = runtime->executor.load.active_s;
    dc_runtime_unlock(runtime);
    return active_s;
}

/* Only active time counts, or each burst of the application's work would begin with maintenance. */
static void defer_maintenance(decrest_runtime *runtime, double interval_s)
{
    double *after_s = &runtime->optimizer.maintain_after_s;
    *after_s = fmax(*after_s, get_active_s(runtime) + MIN_MAINTENANCE_INTERVAL_S + interval_s);
}

/* Returns false if nothing has changed, which only a lack of memory causes. */
static bool profile_segment(decrest_runtime *runtime, dc_bucket *bucket, dc_segment segment)
{
    decrest_error err;
    double start_s = dc_now_s();
    dc_profiler_profile_segment(runtime, bucket, segment, true, &err);
    double duration_s = dc_now_s() - start_s;
    runtime->optimizer.explore_after_s = start_s + duration_s / EXPLORATION_TIME_FRACTION;
    defer_maintenance(runtime, duration_s / MAINTENANCE_TIME_FRACTION);
    return dc_profile_store_find(&bucket->profiles, segment) != NULL;
}

static void stop_parking(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_runtime_lock(runtime);
    if (bucket->should_park) {
        bucket->should_park = false;
        dc_executor_refresh_locked(runtime);
    }
    dc_runtime_unlock(runtime);
}

/* Without a sample, requests must not wait for a plan unless they can provide the sample. */
static bool acquire_sample(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    if (dc_reference_acquire_sample(runtime, bucket))
        return true;
    pass->is_waiting_for_sample |= bucket->prebuilt_config_mask != 0;
    dc_runtime_lock(runtime);
    /* After decrest_pin and decrest_settle, the next request follows the pins. One that is already
     * in flight can provide no sample, and must not wait. */
    bucket->should_park |=
        pass->is_settling && runtime->pinned_count && !runtime->executor.load.in_flight_count;
    bool has_failed = bucket->sample_error.status != DECREST_OK;
    dc_runtime_unlock(runtime);
    if (has_failed)
        stop_parking(runtime, bucket);
    return false;
}

/* For an exact shape that has no sample yet, builds one of the sessions that take long to compile.
 * If the CPU may not serve, builds the other units' too, so that decrest_open can report a
 * rejection. */
static bool prebuild_session(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    const dc_unit_set *units = &runtime->units;
    dc_runtime_lock(runtime);
    uint32_t mask = units->allowed_config_mask & bucket->decision.profiling_config_mask &
                    ~bucket->prebuilt_config_mask;
    dc_runtime_unlock(runtime);
    for (uint32_t i = 0; bucket->shape && i < units->config_count; i++) {
        const dc_segment segment = dc_runtime_get_full_segment(runtime, i);
        bool is_needed = dc_unit_set_get_config_unit(units, i)->compiles_context ||
                         !dc_unit_set_allows_cpu(units);
        if (mask >> i & 1 && is_needed &&
            !dc_profile_store_is_rejected(&bucket->profiles, segment)) {
            bucket->prebuilt_config_mask |= 1u << i;
            dc_profiler_prebuild_segment(runtime, bucket, segment);
            return true;
        }
    }
    return false;
}

static void activate_plan_locked(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan)
{
    dc_bucket_set_plan_locked(runtime, bucket, plan);
    for (uint32_t i = 0; plan && i < plan->step_count; i++)
        if (plan->steps[i].entry)
            plan->steps[i].entry->has_served = true;
    bucket->should_park &= !plan;
    dc_executor_refresh_locked(runtime);
    dc_runtime_request_decision_locked(runtime);
}

/* Returns false if there is nothing to try instead, so that the next tick tries again. */
static bool abandon_selection(const dc_optimizer_pass *pass, const dc_plan_selection *selection)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    /* Otherwise the profiler has rejected a segment, or its unit has failed. */
    bool is_unexplained = !dc_optimizer_pass_is_outdated_locked(pass);
    bool is_yielding = dc_plan_spec_is_yielding(&selection->spec);
    if (selection->is_tuned)
        dc_tuner_reject_policy_locked(runtime);
    else if (is_yielding)
        runtime->optimizer.is_yielding_rejected |= is_unexplained;
    bool has_alternative = !is_unexplained || selection->is_tuned || is_yielding;
    if (has_alternative)
        dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
    return has_alternative;
}

/* Each of the functions that follow returns whether it has performed a task. */

/* Requests stay on the previous plan until every session of the new one has been checked. */
static bool update_active_plan(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    const dc_plan_selection selection = dc_select_plan_locked(runtime, bucket);
    const dc_plan_spec *spec = &selection.spec, active = dc_plan_get_spec_locked(bucket->plan);
    bool is_empty = !spec->placement.segment_count;
    bool is_current = is_empty ? !bucket->plan : dc_plan_spec_is_equal(spec, &active);
    if (is_empty && !is_current)
        activate_plan_locked(runtime, bucket, NULL);
    dc_runtime_unlock(runtime);
    if (is_current && !is_empty)
        stop_parking(runtime, bucket);
    if (is_current || is_empty)
        return !is_current;
    if (dc_plan_spec_needs_sample(runtime, bucket, spec) && !acquire_sample(pass, bucket))
        return prebuild_session(pass, bucket);

    /* The governor may need the standby plan during the build. */
    if (!dc_has_memory_for_plan(runtime)) {
        dc_runtime_lock(runtime);
        dc_plan_assign_locked(&bucket->standby_plan, NULL);
        dc_runtime_unlock(runtime);
    }
    if (pass->is_settling && !selection.is_tuned)
        dc_withdraw_plans_if_required(runtime);
    dc_plan *plan;
    decrest_error err;
    if (dc_build_plan(runtime, bucket, spec, &plan, &err) != DECREST_OK) {
        bool has_alternative = abandon_selection(pass, &selection);
        if (!has_alternative)
            stop_parking(runtime, bucket);
        return has_alternative;
    }
    /* The decision may have changed during the build. */
    dc_runtime_lock(runtime);
    const dc_plan_spec latest = dc_select_plan_locked(runtime, bucket).spec;
    if (dc_placement_is_equal(&latest.placement, &spec->placement))
        activate_plan_locked(runtime, bucket, plan);
    else
        dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
    return true;
}

/* Whether exploration is within its time budget. Otherwise schedules a pass. */
static bool is_exploration_due(dc_optimizer_pass *pass)
{
    double after_s = pass->runtime->optimizer.explore_after_s;
    if (pass->is_settling || dc_now_s() >= after_s)
        return true;
    pass->wake_s = after_s;
    return false;
}

/* Only decrest_settle explores the size classes that requests have left. */
static bool is_worth_exploring_locked(const dc_optimizer_pass *pass, const dc_bucket *bucket)
{
    return !bucket->decision.should_defer_compiles &&
           (pass->is_settling || bucket->shape || bucket->should_park ||
            bucket == pass->runtime->buckets.latest);
}

static bool profile_full_model(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    const dc_segment segment = dc_find_unprofiled_full_segment_locked(runtime, bucket);
    bool has_selection = dc_select_plan_locked(runtime, bucket).spec.placement.segment_count > 0;
    bool is_allowed = segment.end_stage && is_worth_exploring_locked(pass, bucket);
    dc_runtime_unlock(runtime);
    if (is_allowed &&
        (!bucket->has_inherited_profiles || !has_selection || is_exploration_due(pass))) {
        if (!acquire_sample(pass, bucket))
            return prebuild_session(pass, bucket);
        if (pass->is_settling)
            dc_withdraw_plans_if_required(runtime);
        if (profile_segment(runtime, bucket, segment))
            return true;
    }
    if (!has_selection)
        stop_parking(runtime, bucket);
    return false;
}

static bool update_standby_plan(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    const dc_plan_spec spec = {.placement = dc_select_standby_placement_locked(runtime, bucket)};
    const dc_plan_spec built = dc_plan_get_spec_locked(bucket->standby_plan);
    bool is_current = dc_plan_spec_is_equal(&spec, &built) && spec.placement.segment_count;
    if (!is_current)
        dc_plan_assign_locked(&bucket->standby_plan, NULL);
    dc_runtime_unlock(runtime);
    if (is_current || !spec.placement.segment_count ||
        (dc_plan_spec_needs_sample(runtime, bucket, &spec) && !acquire_sample(pass, bucket)))
        return false;

    dc_plan *plan;
    decrest_error err;
    if (dc_build_plan(runtime, bucket, &spec, &plan, &err) != DECREST_OK)
        return false;
    dc_runtime_lock(runtime);
    dc_plan_assign_locked(&bucket->standby_plan, plan);
    dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
    return true;
}

static bool load_profiles(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    if (bucket->is_cache_loaded)
        return false;
    if (dc_bucket_load_profiles(runtime, bucket)) {
        defer_maintenance(runtime, CACHE_TRUST_S);
    } else {
        dc_runtime_lock(runtime);
        bucket->has_inherited_profiles = dc_bucket_inherit_profiles_locked(runtime, bucket);
        dc_runtime_unlock(runtime);
        if (!bucket->has_inherited_profiles)
            return false;
    }
    request_decision(runtime);
    return true;
}

static bool explore_placements(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    dc_exploration_step step;
    decrest_error err;
    dc_runtime_lock(runtime);
    bool is_allowed = !runtime->pinned_count && is_worth_exploring_locked(pass, bucket) &&
                      dc_plan_is_plain(bucket->plan);
    dc_runtime_unlock(runtime);
    if (!is_allowed || dc_find_segment_to_explore(runtime, bucket, &step, &err) != DECREST_OK ||
        !step.segment.end_stage || !acquire_sample(pass, bucket) || !is_exploration_due(pass))
        return false;
    bucket->explored_segment_count += step.is_predicted;
    return profile_segment(runtime, bucket, step.segment);
}

/* Whether the CPU can run the model, the plan has a session that is not the CPU's, and the
 * reference run would neither exceed the current limit nor hold the current that a more urgent
 * model needs. */
static bool can_recheck_plan_locked(const decrest_runtime *runtime, const dc_bucket *bucket)
{
    const dc_decision *decision = &bucket->decision;
    return runtime->info.has_source && dc_plan_is_usable_locked(bucket->plan) &&
           !dc_placement_is_cpu_only(&bucket->plan->spec.placement) &&
           dc_reference_is_within_limit_locked(runtime, bucket) &&
           (!bucket->plan->spec.slice_count || isinf(decision->advice.current_limit_a));
}

/* Checks the active plan on a newly captured sample. */
static bool recheck_plan(dc_optimizer_pass *pass, dc_bucket *bucket)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    /* Only this thread frees plans, so the pointer remains valid. */
    const dc_plan *plan = bucket->plan;
    bool is_due = bucket->captured_sample && can_recheck_plan_locked(runtime, bucket);
    dc_runtime_unlock(runtime);
    if (!is_due)
        return false;
    decrest_error err;
    double start_s = dc_now_s();
    if (dc_reference_adopt_captured_sample(runtime, bucket))
        dc_profiler_check_plan(runtime, bucket, plan, true, &err);
    defer_maintenance(runtime, (dc_now_s() - start_s) / MAINTENANCE_TIME_FRACTION);
    request_decision(runtime);
    return true;
}

/* Alternates between asking for a sample for recheck_plan, and measuring an alternative again. */
static bool maintain_profiles(dc_optimizer_pass *pass)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_optimizer_state *state = &runtime->optimizer;
    if (pass->is_settling || get_active_s(runtime) < state->maintain_after_s)
        return false;
    dc_segment segment = {0};
    dc_runtime_lock(runtime);
    dc_bucket *bucket = runtime->buckets.latest;
    if (!bucket->decision.should_defer_compiles && runtime->units.config_count > 1)
        segment = dc_find_oldest_profile_locked(runtime, bucket);
    bool is_recheck =
        can_recheck_plan_locked(runtime, bucket) && (state->is_recheck_next || !segment.end_stage);
    bucket->needs_sample |= is_recheck;
    dc_runtime_unlock(runtime);
    state->is_recheck_next = !is_recheck;
    defer_maintenance(runtime, 0);
    return !is_recheck && segment.end_stage && acquire_sample(pass, bucket) &&
           profile_segment(runtime, bucket, segment);
}

static bool update_tuner(dc_optimizer_pass *pass)
{
    decrest_runtime *runtime = pass->runtime;
    dc_runtime_lock(runtime);
    double now_s = dc_now_s();
    dc_tuner_status status = dc_tuner_update_locked(runtime, now_s);
    if (status == DC_TUNER_CHANGED)
        dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
    if (status == DC_TUNER_MEASURING)
        pass->wake_s = now_s + POLL_INTERVAL_S;
    return status != DC_TUNER_IDLE;
}

typedef bool bucket_task(dc_optimizer_pass *pass, dc_bucket *bucket);

static bool try_each_bucket(dc_optimizer_pass *pass, bucket_task *task)
{
    for (size_t i = 0; i < pass->bucket_count; i++)
        if (task(pass, &pass->runtime->buckets.items[i]))
            return true;
    return false;
}

/* A request that started before its model began to yield still delays the more urgent one. */
static bool wait_for_unyielding_requests(dc_optimizer_pass *pass)
{
    decrest_runtime *runtime = pass->runtime;
    bool is_waiting = false;
    dc_runtime_lock(runtime);
    for (size_t i = 0; pass->is_settling && i < runtime->executor.request_count; i++) {
        const dc_request *request = &runtime->executor.requests[i];
        const dc_plan *active = request->plan ? request->bucket->plan : NULL;
        is_waiting |= active && dc_plan_spec_is_yielding(&active->spec) &&
                      !dc_plan_spec_is_yielding(&request->plan->spec);
    }
    dc_runtime_unlock(runtime);
    if (is_waiting)
        pass->wake_s = dc_now_s() + POLL_INTERVAL_S;
    return is_waiting;
}

/* In the order of urgency. */
bool dc_optimizer_perform_task(dc_optimizer_pass *pass)
{
    return try_each_bucket(pass, load_profiles) || try_each_bucket(pass, update_active_plan) ||
           try_each_bucket(pass, profile_full_model) || try_each_bucket(pass, recheck_plan) ||
           try_each_bucket(pass, update_standby_plan) || update_tuner(pass) ||
           try_each_bucket(pass, explore_placements) || maintain_profiles(pass) ||
           wait_for_unyielding_requests(pass);
}
