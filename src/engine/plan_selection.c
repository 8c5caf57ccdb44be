#include "engine/plan_selection.h"

#include "engine/state.h"

#include <math.h>

/* A more urgent model can wait for this fraction of its deadline. */
static const double WAIT_DEADLINE_FRACTION = 0.125;
static const double ASSUMED_DEADLINE_S = 0.1, MIN_WAIT_S = 0.002;

/* A model keeps yielding for this long after the more urgent model's latest request. */
static const double COMPETITOR_LINGER_S = 10;

static void append_segment(dc_placement *placement, dc_segment segment)
{
    uint32_t count = placement->segment_count;
    if (count && placement->segments[count - 1].config_index == segment.config_index)
        placement->segments[count - 1].end_stage = segment.end_stage;
    else
        placement->segments[placement->segment_count++] = segment;
}

dc_placement dc_get_requested_placement_locked(const decrest_runtime *runtime)
{
    dc_placement placement = {0};
    for (uint32_t i = 0; runtime->pinned_count && i < runtime->partition.stages.count; i++) {
        /* A unit's last configuration has the lowest peak current. */
        uint32_t config_index = runtime->units.config_count - 1;
        while (runtime->units.configs[config_index].unit_index !=
               runtime->pinned_units[i % runtime->pinned_count])
            config_index--;
        append_segment(&placement, dc_segment_make(i, i + 1, config_index));
    }
    return placement;
}

dc_placement dc_get_pinned_placement_locked(const decrest_runtime *runtime, dc_bucket *bucket)
{
    const dc_placement requested = dc_get_requested_placement_locked(runtime);
    uint32_t available_mask = dc_bucket_get_available_config_mask_locked(runtime, bucket);
    dc_placement placement = {0};
    for (uint32_t i = 0; i < requested.segment_count; i++) {
        dc_segment segment = requested.segments[i];
        if (!(available_mask >> segment.config_index & 1) ||
            dc_profile_store_is_rejected(&bucket->profiles, segment))
            segment.config_index = runtime->units.fallback_config_index;
        append_segment(&placement, segment);
    }
    return placement;
}

static bool can_run_locked(const decrest_runtime *runtime, dc_bucket *bucket,
                           const dc_placement *placement)
{
    for (uint32_t i = 0; i < placement->segment_count; i++)
        if (dc_profile_store_is_rejected(&bucket->profiles, placement->segments[i]))
            return false;
    return !(dc_placement_get_config_mask(placement) &
             ~dc_bucket_get_available_config_mask_locked(runtime, bucket));
}

dc_placement dc_select_standby_placement_locked(decrest_runtime *runtime, dc_bucket *bucket)
{
    const dc_decision *decision = &bucket->decision;
    const dc_placement *placement = &decision->standby_placement;
    const dc_plan_spec built = dc_plan_get_spec_locked(bucket->standby_plan);
    /* Building it includes runs, which must be within the limits. */
    bool may_build = !decision->should_defer_compiles &&
                     !(dc_placement_get_config_mask(placement) & ~decision->profiling_config_mask);
    bool is_selected = !runtime->pinned_count && can_run_locked(runtime, bucket, placement) &&
                       (may_build || dc_placement_is_equal(placement, &built.placement));
    return is_selected ? *placement : (dc_placement){0};
}

static bool may_override_placement_locked(decrest_runtime *runtime, dc_bucket *bucket,
                                          const dc_policy *policy)
{
    const dc_decision *decision = &bucket->decision;
    const dc_placement placement = dc_runtime_get_full_placement(runtime, policy->config_index);
    const dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, placement.segments[0]);
    uint32_t config_mask = 1u << policy->config_index;
    if (policy->replicas.worker_count)
        config_mask |= 1u << DC_CPU_INDEX;
    /* One unit alone has beaten one placement, and another shape may have a better one. */
    bool is_spread = dc_policy_is_spread(policy);
    uint32_t placed_mask = dc_placement_get_config_mask(&decision->placement);
    if (!is_spread && bucket != policy->trial_bucket && placed_mask != config_mask &&
        placed_mask != policy->baseline_config_mask)
        return false;
    /* Spread requests avoid a unit that another process slows down. */
    uint32_t permitted_mask =
        is_spread ? decision->usable_config_mask : decision->profiling_config_mask;
    double peak_a = 0;
    for (uint32_t i = 0; i < runtime->units.config_count; i++)
        peak_a += config_mask >> i & 1 ? decision->peaks_a[i][decision->performance_level] : 0;
    return decision->advice.mode == DECREST_PERFORMANCE && !(config_mask & ~permitted_mask) &&
           peak_a <= decision->advice.current_limit_a && entry &&
           (entry->is_profiled || entry->is_validated) &&
           can_run_locked(runtime, bucket, &placement);
}

/* Returns whether it has modified *spec. */
static bool apply_policy_locked(decrest_runtime *runtime, dc_bucket *bucket, dc_plan_spec *spec)
{
    const dc_policy *policy = &runtime->tuner.policy;
    const dc_decision *decision = &bucket->decision;
    bool is_for_energy = policy->regime == DC_REGIME_ENERGY;
    if (is_for_energy != dc_should_minimize_energy(runtime, decision) ||
        (!is_for_energy && decision->constraint != DC_CONSTRAINT_NONE))
        return false;
    if (policy->overrides_placement && may_override_placement_locked(runtime, bucket, policy)) {
        spec->placement = dc_runtime_get_full_placement(runtime, policy->config_index);
        spec->replicas = policy->replicas;
        return true;
    }
    /* Replicas add no peak current to a placement that is on the CPU already. */
    if (policy->replicas.worker_count && dc_placement_is_cpu_only(&spec->placement)) {
        spec->replicas = policy->replicas;
        return true;
    }
    return false;
}

/* Bit i is set if the placement uses the engine's unit queue i. */
static uint32_t get_queue_mask_locked(const decrest_runtime *runtime, const dc_placement *placement)
{
    uint32_t mask = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        uint32_t unit_index =
            runtime->units.configs[placement->segments[i].config_index].unit_index;
        mask |= 1u << runtime->executor.units[unit_index].queue_index;
    }
    return mask;
}

static bool is_more_urgent(const decrest_runtime *a, const decrest_runtime *b)
{
    int32_t a_priority = a->executor.client.priority, b_priority = b->executor.client.priority;
    return a_priority != b_priority ? a_priority > b_priority
                                    : a->deadline_s > 0 && b->deadline_s == 0;
}

static double get_peak_a_locked(const decrest_runtime *runtime, const dc_placement *placement)
{
    uint32_t level = dc_npu_votes_get_level_locked(&runtime->engine->npu_votes);
    double peak_a = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++)
        peak_a = fmax(
            peak_a,
            runtime->buckets.latest->decision.peaks_a[placement->segments[i].config_index][level]);
    return peak_a;
}

/* The longest run that the more urgent models can wait for; INFINITY if there is no such model. */
typedef struct {
    double blocked_s;   /* those that cannot start during it, for lack of a unit or of current */
    double contended_s; /* those that share the CPU with it */
} tolerable_waits;

static tolerable_waits get_tolerable_waits_locked(const decrest_runtime *runtime,
                                                  const dc_placement *placement)
{
    const decrest_engine *engine = runtime->engine;
    uint32_t own_mask = get_queue_mask_locked(runtime, placement);
    uint32_t cpu_mask = dc_placement_is_cpu_only(placement) ? own_mask : 0;
    double now_s = dc_now_s(), total_a = get_peak_a_locked(runtime, placement),
           min_wait_s = INFINITY;
    tolerable_waits waits = {.blocked_s = INFINITY, .contended_s = INFINITY};
    for (const decrest_runtime *other = engine->runtimes; other; other = other->next) {
        if (other == runtime ||
            !dc_load_meter_is_active(&other->executor.load, now_s, COMPETITOR_LINGER_S))
            continue;
        dc_placement other_placement =
            dc_plan_get_spec_locked(other->buckets.latest->plan).placement;
        if (!other_placement.segment_count)
            other_placement = dc_runtime_get_full_placement(other, DC_CPU_INDEX);
        total_a += get_peak_a_locked(other, &other_placement);
        if (!is_more_urgent(other, runtime))
            continue;
        double deadline_s = other->deadline_s > 0 ? other->deadline_s : ASSUMED_DEADLINE_S;
        double wait_s = fmax(deadline_s * WAIT_DEADLINE_FRACTION, MIN_WAIT_S);
        uint32_t shared_mask = own_mask & get_queue_mask_locked(other, &other_placement);
        min_wait_s = fmin(min_wait_s, wait_s);
        if (shared_mask & ~cpu_mask)
            waits.blocked_s = fmin(waits.blocked_s, wait_s);
        if (shared_mask & cpu_mask)
            waits.contended_s = fmin(waits.contended_s, wait_s);
    }
    if (total_a > engine->scheduler.admission.current_limit_a)
        waits.blocked_s = min_wait_s;
    return waits;
}

/* A power of two, or 0. A change rebuilds every session, so `active_count` stays while it is
 * roughly right. */
static uint32_t select_slice_count(double latency_s, double max_slice_s, uint32_t active_count)
{
    if (latency_s > max_slice_s * active_count / 4 && latency_s < max_slice_s * active_count * 2)
        return active_count;
    uint32_t count = 1;
    while (latency_s / count > max_slice_s && count < DC_MAX_STAGES)
        count *= 2;
    return count > 1 ? count : 0;
}

static void apply_yielding_locked(decrest_runtime *runtime, dc_bucket *bucket, dc_plan_spec *spec)
{
    const dc_placement *placement = &spec->placement;
    const tolerable_waits waits = get_tolerable_waits_locked(runtime, placement);
    const dc_plan_spec active = dc_plan_get_spec_locked(bucket->plan);
    double latency_s = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, placement->segments[i]);
        latency_s += entry ? dc_profile_entry_get_latency_s(entry) : NAN;
    }
    if (isfinite(waits.blocked_s))
        spec->slice_count = select_slice_count(latency_s, waits.blocked_s, active.slice_count);
    else
        spec->is_background = latency_s > waits.contended_s / (active.is_background ? 2 : 1);
}

dc_plan_selection dc_select_plan_locked(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_plan_selection selection = {0};
    dc_plan_spec *spec = &selection.spec;
    const dc_placement placement = runtime->pinned_count
                                       ? dc_get_pinned_placement_locked(runtime, bucket)
                                       : bucket->decision.placement;
    if (!placement.segment_count || !can_run_locked(runtime, bucket, &placement))
        return selection;
    spec->placement = placement;
    if (!runtime->optimizer.is_yielding_rejected)
        apply_yielding_locked(runtime, bucket, spec);
    if (!dc_plan_spec_is_yielding(spec) && !runtime->pinned_count)
        selection.is_tuned = apply_policy_locked(runtime, bucket, spec);
    return selection;
}
