#include "engine/governor_thread.h"

#include "engine/plan_selection.h"
#include "engine/shared_limits.h"
#include "engine/state.h"

#include <math.h>

static const double TICK_S = 1, IDLE_TICK_S = 5, MIN_POLL_INTERVAL_S = 0.9;

/* Long enough that a tick lowers the NPU's votes before the ticks slow down. */
static const double IDLE_AFTER_S = 1.2;

decrest_status dc_monitor_setup_open(const decrest_governor_options *options,
                                     dc_monitor_setup **setup, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(*setup = dc_result_new(sizeof **setup, &pool));
    (*setup)->has_sysfs = options->sysfs != NULL;
    (*setup)->has_device = options->device_path != NULL;
    if (options->sysfs)
        dc_digest_add(&(*setup)->sysfs_digest, dc_str_from_cstr(options->sysfs));
    DC_TRY(dc_monitor_open(pool, options, &(*setup)->monitor, err));
    /* The description may outlive this pool, which holds its name. */
    dc_device *device = &(*setup)->monitor.device;
    device->name = NULL;
    dc_digest_add(&(*setup)->device_digest, (dc_str){(const char *)device, sizeof *device});
    return DECREST_OK;
}

/* The latest runtime that sets a path determines it. The estimates restart only if that changes the
 * sensors or the description. Takes ownership of `setup`. */
static void merge_setup(dc_governor_thread *governor, dc_monitor_setup *setup)
{
    dc_monitor_setup *current = governor->setup;
    if (!current) {
        governor->setup = setup;
        return;
    }
    const dc_monitor_setup *device_source = setup->has_device ? setup : current;
    const dc_device device = device_source->monitor.device;
    const dc_digest device_digest = device_source->device_digest;
    bool has_new_device = !dc_digest_is_equal(device_digest, current->device_digest);
    bool has_new_sensors =
        setup->has_sysfs && !dc_digest_is_equal(setup->sysfs_digest, current->sysfs_digest);
    governor->setup = has_new_sensors ? setup : current;
    decrest_free(has_new_sensors ? current : setup);
    if (has_new_device || has_new_sensors) {
        dc_monitor *monitor = &governor->setup->monitor;
        const decrest_governor_options options = monitor->governor.options;
        monitor->device = device;
        governor->setup->device_digest = device_digest;
        dc_governor_init(&monitor->governor, &options, &device);
    }
}

/* It releases the mutex temporarily. */
static void take_pending_setups_locked(decrest_engine *engine)
{
    decrest_runtime *runtime = NULL;
    while ((runtime = dc_engine_get_next_runtime_locked(engine, runtime))) {
        dc_monitor_setup *setup = runtime->governor.pending_setup;
        runtime->governor.pending_setup = NULL;
        if (!setup)
            continue;
        pthread_mutex_unlock(&engine->mutex);
        merge_setup(&engine->governor, setup);
        pthread_mutex_lock(&engine->mutex);
    }
}

/* A limit of 0 is none. */
static double merge_limits(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) : a + b;
}

/* The strictest of each option. There must be a runtime. */
static decrest_governor_options merge_options_locked(const decrest_engine *engine)
{
    decrest_governor_options merged = engine->runtimes->governor.options;
    for (const decrest_runtime *runtime = engine->runtimes->next; runtime;
         runtime = runtime->next) {
        const decrest_governor_options *options = &runtime->governor.options;
        merged.mode = options->mode > merged.mode ? options->mode : merged.mode;
        merged.performance_percent = fmax(merged.performance_percent, options->performance_percent);
        merged.saver_percent = fmax(merged.saver_percent, options->saver_percent);
        merged.hot_c = fmin(merged.hot_c, options->hot_c);
        merged.hysteresis_percent = fmax(merged.hysteresis_percent, options->hysteresis_percent);
        merged.hysteresis_c = fmax(merged.hysteresis_c, options->hysteresis_c);
        merged.current_limit_a = merge_limits(merged.current_limit_a, options->current_limit_a);
        merged.power_limit_w = merge_limits(merged.power_limit_w, options->power_limit_w);
    }
    return merged;
}

static uint32_t get_kind_config_mask(const decrest_runtime *runtime, decrest_unit_kind kind)
{
    uint32_t mask = 0;
    for (uint32_t i = 0; i < runtime->units.config_count; i++)
        mask |= (uint32_t)(dc_unit_set_get_config_unit(&runtime->units, i)->kind == kind) << i;
    return mask;
}

/* Querying a GPU takes milliseconds, and keeps it awake. */
static bool needs_gpu_readings_locked(const decrest_engine *engine, double power_limit_w)
{
    if (engine->governor.is_idle && power_limit_w == 0)
        return false;
    for (const decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next) {
        const dc_plan_spec spec = dc_plan_get_spec_locked(runtime->buckets.latest->plan);
        uint32_t mask = get_kind_config_mask(runtime, DECREST_GPU);
        if (runtime->governor.advice.mode == DECREST_SAVER)
            mask &= dc_placement_get_config_mask(&spec.placement);
        if (mask)
            return true;
    }
    return false;
}

/* It releases the mutex temporarily. */
static void poll_sensors_locked(decrest_engine *engine)
{
    dc_governor_thread *governor = &engine->governor;
    dc_monitor *monitor = &governor->setup->monitor;
    const decrest_governor_options options = merge_options_locked(engine);
    const decrest_conditions overrides = governor->overrides;
    double now_s = dc_now_s();
    uint32_t level = engine->npu_votes.target_level;
    governor->polled_at_s = now_s;
    governor->activity.performance_level = level;
    const dc_activity activity = governor->activity;
    for (decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next) {
        runtime->executor.activity.performance_level = level;
        dc_usage_observe(&runtime->governor.workload.usage, now_s, &runtime->executor.activity);
    }
    bool skips_gpu = !needs_gpu_readings_locked(engine, options.power_limit_w);
    pthread_mutex_unlock(&engine->mutex);

    /* A failure keeps the previous readings until the next poll. */
    decrest_error err;
    dc_governor_set_options(&monitor->governor, &options);
    dc_sensors_set_skip_gpu(monitor->sensors, skips_gpu);
    dc_monitor_poll(monitor, now_s, &overrides, &activity, &err);
    pthread_mutex_lock(&engine->mutex);
}

static void update_config_specs(decrest_runtime *runtime, const dc_device *device)
{
    const dc_unit_set *units = &runtime->units;
    dc_workload *workload = &runtime->governor.workload;
    workload->config_count = units->config_count;
    for (uint32_t i = 0; i < units->config_count; i++)
        workload->configs[i] = dc_config_spec_make(
            units->configs[i].unit_index, dc_unit_set_get_config_unit(units, i)->kind,
            units->barrier_config_mask >> i & 1, runtime->info.opened_model, device);
}

dc_decision dc_runtime_make_initial_decision(decrest_runtime *runtime)
{
    const dc_workload *workload = &runtime->governor.workload;
    dc_decision decision = {.budget = {.application_w = INFINITY, .thermal_w = INFINITY},
                            .advice = {.current_limit_a = INFINITY}};
    memcpy(decision.budget.unit_power_w, dc_assumed_power_w, sizeof decision.budget.unit_power_w);
    update_config_specs(runtime, &runtime->governor.pending_setup->monitor.device);
    for (uint32_t i = 0; i < workload->config_count; i++)
        for (uint32_t level = 0; level < DC_PERFORMANCE_MODE_COUNT; level++)
            decision.peaks_a[i][level] = workload->configs[i].peak_a;
    return decision;
}

/* Switches to the selected placement at once, if a plan for it is built. Returns whether it has. */
static bool switch_plan_locked(decrest_runtime *runtime, dc_bucket *bucket)
{
    const dc_placement selected = dc_select_plan_locked(runtime, bucket).spec.placement;
    const dc_placement active = dc_plan_get_spec_locked(bucket->plan).placement;
    const dc_placement standby = dc_plan_get_spec_locked(bucket->standby_plan).placement;
    if (!selected.segment_count || dc_placement_is_equal(&selected, &active))
        return false;
    if (dc_placement_is_equal(&selected, &standby))
        dc_bucket_set_plan_locked(runtime, bucket, bucket->standby_plan);
    else if (dc_placement_is_cpu_only(&selected) && runtime->plans.fallback)
        dc_bucket_set_plan_locked(runtime, bucket, runtime->plans.fallback);
    else
        return false;
    return true;
}

/* Without memory, the previous decision stays. It releases the mutex temporarily. */
static void decide_bucket_locked(decrest_runtime *runtime, dc_bucket *bucket)
{
    const dc_monitor *monitor = &runtime->engine->governor.setup->monitor;
    dc_pool *pool = dc_pool_new(NULL);
    dc_decision decision = bucket->decision;
    dc_cost_snapshot snapshot;
    decrest_error err;
    if (pool && dc_bucket_get_costs_locked(pool, runtime, bucket, &snapshot, &err) == DECREST_OK) {
        dc_runtime_unlock(runtime);
        update_config_specs(runtime, &monitor->device);
        dc_governor_decide(pool, &monitor->governor, &runtime->governor.workload, &snapshot.costs,
                           &snapshot.objective, &snapshot.active_placement, &decision, &err);
        dc_runtime_lock(runtime);
    }
    dc_pool_free(pool);
    bucket->pending_decision = decision;
    bucket->has_pending_decision = true;
}

/* A runtime that is closing may still have a run on the NPU, so its peak bounds the level. */
static dc_shared_limits merge_decisions_locked(const decrest_engine *engine)
{
    dc_shared_limits limits = dc_shared_limits_make();
    for (const decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next) {
        const dc_bucket_set *buckets = &runtime->buckets;
        const dc_plan_spec active = dc_plan_get_spec_locked(buckets->latest->plan);
        uint32_t npu_mask =
            runtime->governor.deciding_generation ? get_kind_config_mask(runtime, DECREST_NPU) : 0;
        if (!runtime->is_closing)
            dc_shared_limits_add_decision(&limits, &buckets->latest->decision, &active.placement,
                                          npu_mask);
        for (size_t i = 0; i < buckets->count; i++)
            dc_shared_limits_bound_level(&limits, &buckets->items[i].decision);
    }
    return limits;
}

static void update_advice_locked(decrest_runtime *runtime)
{
    const dc_bucket *bucket = runtime->buckets.latest;
    const dc_plan_spec spec = dc_plan_get_spec_locked(bucket->plan);
    decrest_advice *advice = &runtime->governor.advice;
    uint32_t level = runtime->engine->npu_votes.target_level;
    *advice = bucket->decision.advice;
    if (get_kind_config_mask(runtime, DECREST_NPU))
        advice->npu_mode = dc_performance_modes[level].name;
    if (spec.replicas.worker_count && !dc_placement_is_cpu_only(&spec.placement)) {
        advice->peak_a = bucket->decision.peaks_a[spec.placement.segments[0].config_index][level] +
                         bucket->decision.peaks_a[DC_CPU_INDEX][level];
        advice->peak_origin = DECREST_ESTIMATED;
    }
}

/* All decisions of a round take effect together, so that no run is admitted with a new peak against
 * an old limit. */
static void apply_decisions_locked(decrest_engine *engine)
{
    const dc_monitor *monitor = &engine->governor.setup->monitor;
    for (decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next) {
        dc_bucket_set *buckets = &runtime->buckets;
        for (dc_bucket *bucket = buckets->items; bucket < buckets->items + buckets->count;
             bucket++) {
            if (!bucket->has_pending_decision)
                continue;
            bucket->decision = bucket->pending_decision;
            bucket->has_pending_decision = false;
            runtime->optimizer.wake_s = 0;
            if (!switch_plan_locked(runtime, bucket))
                dc_decision_defer_switch(&bucket->decision);
        }
    }
    const dc_shared_limits limits = merge_decisions_locked(engine);
    dc_shared_limits_apply(&limits, monitor->governor.options.power_limit_w,
                           &engine->scheduler.admission, dc_now_s());
    engine->npu_votes.target_level = dc_shared_limits_get_level(&limits);
    engine->governor.conditions = monitor->conditions;
    for (decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next)
        dc_executor_update_routes_locked(runtime);
}

/* It releases the mutex temporarily. */
static void run_round_locked(decrest_engine *engine)
{
    dc_governor_thread *governor = &engine->governor;
    bool polls = governor->needs_poll || dc_now_s() >= governor->polled_at_s + MIN_POLL_INTERVAL_S;
    governor->needs_poll = false;
    for (decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next)
        runtime->governor.deciding_generation = runtime->governor.requested_generation;
    take_pending_setups_locked(engine);
    if (!governor->setup || !engine->runtimes)
        return;
    if (polls)
        poll_sensors_locked(engine);

    decrest_runtime *runtime = NULL;
    while ((runtime = dc_engine_get_next_runtime_locked(engine, runtime))) {
        const dc_runtime_governor_state *state = &runtime->governor;
        bool is_due = polls || state->deciding_generation != state->decided_generation;
        for (size_t i = 0; is_due && state->deciding_generation && i < runtime->buckets.count; i++)
            decide_bucket_locked(runtime, &runtime->buckets.items[i]);
    }
    apply_decisions_locked(engine);
    dc_npu_votes_lower_locked(engine);

    /* Lower votes reduce the peaks of the runs that are waiting. */
    for (runtime = engine->runtimes; runtime; runtime = runtime->next) {
        dc_executor_update_routes_locked(runtime);
        update_advice_locked(runtime);
        runtime->governor.decided_generation = runtime->governor.deciding_generation;
        if (runtime->governor.decided_generation)
            dc_notifier_post_locked(runtime, &runtime->governor.advice);
    }
    dc_scheduler_dispatch_locked(&engine->scheduler, dc_now_s());
    dc_optimizer_signal_locked(&engine->optimizer);
    pthread_cond_broadcast(&engine->runtime_changed);
}

static bool is_engine_idle_locked(const decrest_engine *engine, double now_s)
{
    for (const decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next)
        if (dc_load_meter_is_active(&runtime->executor.load, now_s, IDLE_AFTER_S))
            return false;
    return engine->npu_votes.fastest_level == DC_IDLE_PERFORMANCE_LEVEL;
}

void *dc_governor_thread_run(void *argument)
{
    decrest_engine *engine = argument;
    dc_governor_thread *governor = &engine->governor;
    pthread_mutex_lock(&engine->mutex);
    while (!governor->is_stopping) {
        governor->is_signaled = false;
        run_round_locked(engine);
        double now_s = dc_now_s();
        governor->is_idle = !governor->is_signaled && is_engine_idle_locked(engine, now_s);
        double wake_s = governor->polled_at_s + (governor->is_idle ? IDLE_TICK_S : TICK_S);
        if (!engine->runtimes || !governor->setup)
            wake_s = INFINITY;
        while (!governor->is_signaled &&
               dc_cond_wait_until(&governor->signal, &engine->mutex, wake_s))
            continue;
    }
    pthread_mutex_unlock(&engine->mutex);
    decrest_free(governor->setup);
    return NULL;
}
