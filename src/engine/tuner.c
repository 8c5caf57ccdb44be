#include "engine/tuner.h"

#include "engine/state.h"

#include <math.h>

static const double MIN_WINDOW_S = 0.3;
static const double STEADY_TOLERANCE = 0.05;
enum { MIN_WINDOW_COMPLETIONS = 2, MAX_WINDOWS_PER_TRIAL = 6 };

/* A candidate must beat the best so far by this factor, so that ties keep the simpler plan. */
static const double MIN_GAIN = 1.02;

/* Below this fraction of the best score, a trial ends early and a result is out of date. */
static const double POOR_SCORE_FRACTION = 0.7;

/* Trials take at most about this fraction of the time. */
static const double TUNING_TIME_FRACTION = 0.05;

static const double MIN_THROUGHPUT_CONCURRENCY = 1.5, MIN_LATENCY_UTILIZATION = 0.5;

/* A result applies up to this multiple of the concurrency at which it was measured. */
static const double MAX_CONCURRENCY_GROWTH = 1.3;

/* A trial is void if its requests' mean size differs from the baseline's by more than this factor.
 */
static const double MAX_SIZE_RATIO = 1.25;

/* A unit whose profiled latency exceeds the best by more than this factor gets no trial. With
 * concurrent requests, a slower device still adds throughput beside the CPU. */
static const double MAX_LATENCY_RATIO = 2.5, MAX_CONCURRENT_LATENCY_RATIO = 8;

/* Assumed: the part of a fully busy CPU's power that does not depend on the number of busy cores.
 */
static const double CPU_FIXED_POWER_FRACTION = 0.25;

typedef struct {
    double rate_hz;       /* requests per second of busy time */
    double element_count; /* per request */
    double concurrency, utilization;
    bool is_disturbed;
} window_result;

bool dc_should_minimize_energy(const decrest_runtime *runtime, const dc_decision *decision)
{
    return decision->advice.mode == DECREST_SAVER || runtime->objective.goal == DECREST_ENERGY;
}

static double get_max_step_latency_s_locked(const decrest_runtime *runtime)
{
    const dc_plan *plan = runtime->buckets.latest->plan;
    double latency_s = 0;
    for (uint32_t i = 0; plan && i < plan->step_count; i++)
        latency_s += plan->steps[i].expected_s;
    return plan ? fmax(latency_s, plan->overflow_step.expected_s) : 0;
}

static bool is_plan_late_locked(const decrest_runtime *runtime)
{
    return runtime->deadline_s > 0 && get_max_step_latency_s_locked(runtime) > runtime->deadline_s;
}

/* Returns true, and starts the next window, when the current one is long enough. */
static bool close_window_locked(decrest_runtime *runtime, const dc_load_meter *load,
                                double min_duration_s, window_result *result)
{
    dc_tuner *tuner = &runtime->tuner;
    const dc_load_meter *start = &tuner->window_start;
    double optimizer_s =
        dc_optimizer_get_busy_s_locked(&runtime->engine->optimizer, load->updated_s);
    if (!tuner->is_window_open) {
        tuner->window_start = *load;
        tuner->window_start_optimizer_s = optimizer_s;
        tuner->is_window_open = true;
    }
    double active_s = load->active_s - start->active_s, busy_s = load->busy_s - start->busy_s;
    if (active_s < fmax(min_duration_s, 1.5 * get_max_step_latency_s_locked(runtime)) ||
        load->completed_count < start->completed_count + MIN_WINDOW_COMPLETIONS || !(busy_s > 0))
        return false;
    double completed_count = (double)(load->completed_count - start->completed_count);
    *result = (window_result){
        .rate_hz = (completed_count + load->partial_count - start->partial_count) / busy_s,
        .element_count = (load->element_count - start->element_count) / completed_count,
        .concurrency = (load->occupancy_s - start->occupancy_s) / busy_s,
        .utilization = busy_s / active_s,
        .is_disturbed =
            dc_is_measurement_disturbed(active_s, optimizer_s - tuner->window_start_optimizer_s),
    };
    tuner->window_start = *load;
    tuner->window_start_optimizer_s = optimizer_s;
    return true;
}

static dc_regime classify_load_locked(const decrest_runtime *runtime, const window_result *window)
{
    const dc_bucket *bucket = runtime->buckets.latest;
    if (runtime->pinned_count || (bucket->plan && dc_plan_spec_is_yielding(&bucket->plan->spec)))
        return DC_REGIME_NONE;
    if (dc_should_minimize_energy(runtime, &bucket->decision))
        return dc_placement_is_cpu_only(&bucket->decision.placement) ? DC_REGIME_ENERGY
                                                                     : DC_REGIME_NONE;
    if (bucket->decision.constraint != DC_CONSTRAINT_NONE)
        return DC_REGIME_NONE;
    if (window->concurrency >= MIN_THROUGHPUT_CONCURRENCY &&
        runtime->objective.goal != DECREST_LATENCY)
        return DC_REGIME_THROUGHPUT;
    bool has_choice = dc_unit_set_count_units(&runtime->units, runtime->objective.config_mask) > 1;
    return has_choice && window->utilization >= MIN_LATENCY_UTILIZATION ? DC_REGIME_LATENCY
                                                                        : DC_REGIME_NONE;
}

static double compute_score_locked(const decrest_runtime *runtime, const window_result *window)
{
    const dc_policy *policy = &runtime->tuner.policy;
    if (policy->regime != DC_REGIME_ENERGY || !policy->replicas.thread_count)
        return window->rate_hz;
    double core_fraction =
        (double)policy->replicas.thread_count / dc_unit_set_get_core_count(&runtime->units);
    return window->rate_hz /
           (CPU_FIXED_POWER_FRACTION + (1 - CPU_FIXED_POWER_FRACTION) * core_fraction);
}

static bool is_policy_equal(const dc_policy *a, const dc_policy *b)
{
    return a->overrides_placement == b->overrides_placement && a->config_index == b->config_index &&
           a->replicas.worker_count == b->replicas.worker_count &&
           a->replicas.thread_count == b->replicas.thread_count;
}

static void add_candidate(dc_tuner *tuner, dc_policy policy)
{
    for (uint32_t i = 0; i < tuner->candidate_count; i++)
        if (is_policy_equal(&tuner->candidates[i], &policy))
            return;
    policy.regime = tuner->best.policy.regime;
    policy.trial_bucket = tuner->best.policy.trial_bucket;
    policy.baseline_config_mask = tuner->best.policy.baseline_config_mask;
    if (tuner->candidate_count < DC_MAX_POLICY_CANDIDATES)
        tuner->candidates[tuner->candidate_count++] = policy;
}

/* The workers are the callers of one session, whose pool threads fill the remaining cores. */
static void add_replica_candidate(dc_tuner *tuner, uint32_t config_index, long worker_count,
                                  long core_count)
{
    worker_count = worker_count < core_count ? worker_count : core_count;
    if (worker_count < (config_index == DC_CPU_INDEX ? 2 : 1))
        return;
    add_candidate(tuner, (dc_policy){.overrides_placement = true,
                                     .config_index = config_index,
                                     .replicas = {.worker_count = (uint32_t)worker_count,
                                                  .thread_count =
                                                      (uint32_t)(core_count - worker_count + 1)}});
}

/* INFINITY if the configuration may not have a trial. */
static double get_full_latency_s_locked(decrest_runtime *runtime, uint32_t config_index)
{
    dc_bucket *bucket = runtime->buckets.latest;
    dc_profile_entry *entry = dc_profile_store_find(
        &bucket->profiles, dc_runtime_get_full_segment(runtime, config_index));
    uint32_t mask = runtime->objective.config_mask & bucket->decision.profiling_config_mask;
    if (!entry || entry->rejection.status != DECREST_OK || !(mask >> config_index & 1))
        return INFINITY;
    double latency_s = dc_profile_entry_get_latency_s(entry);
    bool is_late = runtime->deadline_s > 0 && latency_s > runtime->deadline_s;
    return isnan(latency_s) || is_late ? INFINITY : latency_s;
}

static uint32_t get_trial_config_mask_locked(decrest_runtime *runtime)
{
    uint32_t mask = 0;
    if (runtime->buckets.latest->decision.advice.mode != DECREST_PERFORMANCE)
        return 0;
    for (uint32_t i = 0; i < runtime->units.config_count; i++)
        if (isfinite(get_full_latency_s_locked(runtime, i)))
            mask |= 1u << i;
    return mask;
}

/* Returns the fastest configuration other than the CPU's that has a trial, or DC_NONE. */
static uint32_t add_unit_candidates_locked(decrest_runtime *runtime, double max_device_ratio)
{
    const dc_decision *decision = &runtime->buckets.latest->decision;
    const dc_placement *baseline = &decision->placement;
    double latencies_s[DC_MAX_CONFIGS] = {0}, best_s = INFINITY;
    uint32_t device_index = DC_NONE;
    if (decision->advice.mode != DECREST_PERFORMANCE)
        return DC_NONE;
    for (uint32_t i = 0; i < runtime->units.config_count; i++) {
        latencies_s[i] = get_full_latency_s_locked(runtime, i);
        best_s = fmin(best_s, latencies_s[i]);
    }
    for (uint32_t i = 0; isfinite(best_s) && i < runtime->units.config_count; i++) {
        bool is_baseline = baseline->segment_count == 1 && baseline->segments[0].config_index == i;
        bool has_barriers = runtime->units.barrier_config_mask >> i & 1;
        if (!is_baseline && !has_barriers && latencies_s[i] <= MAX_LATENCY_RATIO * best_s)
            add_candidate(&runtime->tuner,
                          (dc_policy){.overrides_placement = true, .config_index = i});
        if (i != DC_CPU_INDEX && latencies_s[i] <= max_device_ratio * best_s &&
            (device_index == DC_NONE || latencies_s[i] < latencies_s[device_index]))
            device_index = i;
    }
    return device_index;
}

static void add_throughput_candidates_locked(decrest_runtime *runtime, long concurrency)
{
    dc_tuner *tuner = &runtime->tuner;
    long core_count = (long)dc_unit_set_get_core_count(&runtime->units);
    uint32_t device_index = add_unit_candidates_locked(runtime, MAX_CONCURRENT_LATENCY_RATIO);
    if (isinf(get_full_latency_s_locked(runtime, DC_CPU_INDEX)))
        return;
    if (device_index != DC_NONE) {
        /* A fast device's worker and the application need a core each, and the device a second
         * request to upload. A device that is no faster than a few cores does better without. */
        if (core_count > 4)
            add_replica_candidate(tuner, device_index, concurrency - 1, core_count - 1);
        long spare_core_count = core_count > 4 ? core_count - 2 : (core_count + 1) / 2;
        long spare_request_count = concurrency > 2 ? concurrency - 2 : 1;
        long worker_count =
            spare_request_count < spare_core_count ? spare_request_count : spare_core_count;
        add_replica_candidate(tuner, device_index, worker_count, spare_core_count);
        add_replica_candidate(tuner, device_index, worker_count - 2, spare_core_count - 2);
        add_replica_candidate(tuner, device_index, worker_count / 2, spare_core_count - 2);
        add_replica_candidate(tuner, device_index, worker_count / 4, spare_core_count / 2);
    }
    long worker_count = concurrency < core_count ? concurrency : core_count;
    add_replica_candidate(tuner, DC_CPU_INDEX, worker_count, core_count);
    add_replica_candidate(tuner, DC_CPU_INDEX, worker_count / 2, core_count);
}

static void add_energy_candidates(decrest_runtime *runtime)
{
    uint32_t thread_count = dc_unit_set_get_core_count(&runtime->units);
    while ((thread_count /= 2) > 0)
        add_candidate(&runtime->tuner,
                      (dc_policy){.replicas = {.worker_count = 1, .thread_count = thread_count}});
}

static dc_tuner_status set_policy(dc_tuner *tuner, dc_policy policy)
{
    bool has_changed = !is_policy_equal(&tuner->policy, &policy);
    tuner->policy = policy;
    tuner->is_window_open &= !has_changed;
    return has_changed ? DC_TUNER_CHANGED : DC_TUNER_IDLE;
}

static bool has_pipelined_baseline_locked(const decrest_runtime *runtime)
{
    return runtime->buckets.latest->decision.placement.segment_count > 1;
}

/* The first candidate is the baseline: the governor's placement, unmodified. */
static void start_tuning(dc_tuner *tuner, dc_regime regime)
{
    tuner->best = tuner->results[regime];
    tuner->best.policy = (dc_policy){.regime = regime};
    tuner->best.score = 0;
    tuner->candidate_count = tuner->candidate_index = 0;
    tuner->window_count = tuner->serial_window_count = 0;
    tuner->started_s = tuner->window_start.active_s;
    tuner->cpu_only_rate_hz = NAN;
    add_candidate(tuner, (dc_policy){0});
}

/* The other candidates follow from the baseline's last window, in which the load was steady. */
static void add_candidates_locked(decrest_runtime *runtime, const window_result *window)
{
    dc_tuner *tuner = &runtime->tuner;
    dc_tuning_result *best = &tuner->best;
    tuner->baseline_element_count = window->element_count;
    best->policy.trial_bucket = runtime->buckets.latest;
    best->policy.baseline_config_mask =
        dc_placement_get_config_mask(&runtime->buckets.latest->decision.placement);
    best->config_mask |= get_trial_config_mask_locked(runtime);
    best->has_pipelined_baseline |= has_pipelined_baseline_locked(runtime);
    if (best->policy.regime == DC_REGIME_THROUGHPUT)
        add_throughput_candidates_locked(runtime, lround(window->concurrency + 0.25));
    else if (best->policy.regime == DC_REGIME_LATENCY)
        add_unit_candidates_locked(runtime, MAX_LATENCY_RATIO);
    else
        add_energy_candidates(runtime);
}

static bool is_tuning(const dc_tuner *tuner)
{
    return tuner->candidate_index < tuner->candidate_count;
}

static void stop_tuning(dc_tuner *tuner)
{
    double now_s = tuner->window_start.active_s;
    tuner->candidate_count = 0;
    tuner->retune_after_s[tuner->best.policy.regime] =
        now_s + (now_s - tuner->started_s) / TUNING_TIME_FRACTION;
}

/* A trial of the CPU alone can slow a model that needs its device down for many seconds. */
static bool is_predicted_poor(const dc_tuner *tuner, const dc_policy *candidate)
{
    return candidate->config_index == DC_CPU_INDEX &&
           tuner->cpu_only_rate_hz < POOR_SCORE_FRACTION * tuner->best.score;
}

static dc_tuner_status start_next_trial(dc_tuner *tuner)
{
    do
        tuner->candidate_index++;
    while (is_tuning(tuner) &&
           is_predicted_poor(tuner, &tuner->candidates[tuner->candidate_index]));
    tuner->window_count = 0;
    if (is_tuning(tuner))
        return set_policy(tuner, tuner->candidates[tuner->candidate_index]);
    stop_tuning(tuner);
    tuner->best.is_valid = true;
    tuner->results[tuner->best.policy.regime] = tuner->best;
    return set_policy(tuner, tuner->best.policy);
}

/* The governor leaves a unit after five slow runs, which a few milliseconds of noise can cause, and
 * the latencies that it has left behind keep it away. Its unit therefore becomes an override too.
 */
static void hold_baseline_unit_locked(const decrest_runtime *runtime, dc_policy *policy)
{
    const dc_placement *baseline = &runtime->buckets.latest->decision.placement;
    uint32_t config_index = baseline->segments[0].config_index;
    if (baseline->segment_count == 1 && !(runtime->units.barrier_config_mask >> config_index & 1)) {
        policy->overrides_placement = true;
        policy->config_index = config_index;
    }
}

static void finish_trial_locked(decrest_runtime *runtime, const window_result *window, double score)
{
    dc_tuner *tuner = &runtime->tuner;
    dc_tuning_result *best = &tuner->best;
    bool is_baseline = tuner->candidate_index == 0;
    bool is_for_throughput = best->policy.regime == DC_REGIME_THROUGHPUT;
    double size_ratio = is_baseline ? 1 : window->element_count / tuner->baseline_element_count;
    if (score > best->score * MIN_GAIN && fmax(size_ratio, 1 / size_ratio) <= MAX_SIZE_RATIO) {
        double max_concurrency =
            is_for_throughput ? MAX_CONCURRENCY_GROWTH * window->concurrency : INFINITY;
        best->policy = tuner->policy;
        best->score = score;
        best->min_concurrency = is_for_throughput ? window->concurrency / 2 : 0;
        best->max_concurrency =
            is_baseline ? max_concurrency : fmax(best->max_concurrency, max_concurrency);
    }
    if (is_baseline)
        add_candidates_locked(runtime, window);
    if (is_baseline && best->policy.regime == DC_REGIME_LATENCY)
        hold_baseline_unit_locked(runtime, &best->policy);
    const dc_plan *plan = runtime->buckets.latest->plan;
    if (plan && plan->overflow_step.element_count > 0)
        tuner->cpu_only_rate_hz =
            fmax(tuner->cpu_only_rate_hz,
                 1 / (plan->overflow_step.expected_s * plan->overflow_step.load_fraction));
}

static dc_tuner_status continue_trial_locked(decrest_runtime *runtime, const window_result *window)
{
    dc_tuner *tuner = &runtime->tuner;
    double score = compute_score_locked(runtime, window), previous_score = tuner->previous_score;
    tuner->previous_score = score;
    tuner->window_count++;

    /* At a fixed request rate, a faster candidate also ends the concurrency. */
    bool is_serial = tuner->policy.regime == DC_REGIME_THROUGHPUT &&
                     window->concurrency < MIN_THROUGHPUT_CONCURRENCY &&
                     (tuner->candidate_index == 0 || score < tuner->best.score * MIN_GAIN);
    tuner->serial_window_count = is_serial ? tuner->serial_window_count + 1 : 0;
    if (tuner->serial_window_count == 2) {
        stop_tuning(tuner);
        return set_policy(tuner, (dc_policy){0});
    }
    if (tuner->candidate_index > 0 && is_plan_late_locked(runtime))
        return start_next_trial(tuner);

    /* A unit that is still waking up improves from one window to the next. */
    bool is_steady = fabs(score - previous_score) <= STEADY_TOLERANCE * score;
    bool is_poor = score < POOR_SCORE_FRACTION * tuner->best.score && score < previous_score;
    if (tuner->window_count < 2 || is_serial ||
        (!is_steady && !is_poor && tuner->window_count < MAX_WINDOWS_PER_TRIAL))
        return DC_TUNER_IDLE;
    finish_trial_locked(runtime, window, (score + previous_score) / 2);
    return start_next_trial(tuner);
}

/* Applies the stored result for the load, or starts to tune for it. */
static dc_tuner_status monitor_load_locked(decrest_runtime *runtime, const window_result *window)
{
    dc_tuner *tuner = &runtime->tuner;
    dc_regime regime = classify_load_locked(runtime, window);
    dc_tuning_result *result = &tuner->results[regime];
    bool is_degraded = !window->is_disturbed && tuner->policy.regime == regime &&
                       is_policy_equal(&tuner->policy, &result->policy) &&
                       compute_score_locked(runtime, window) < POOR_SCORE_FRACTION * result->score;
    bool is_overriding =
        result->policy.overrides_placement &&
        dc_placement_get_config_mask(&runtime->buckets.latest->decision.placement) !=
            1u << result->policy.config_index;
    /* The choice of one unit returns to the governor if it slows down or is late. */
    if (!result->policy.replicas.worker_count &&
        (is_degraded || (is_overriding && is_plan_late_locked(runtime))))
        result->policy = (dc_policy){.regime = regime};
    bool is_applicable = result->is_valid && window->concurrency >= result->min_concurrency;

    /* Each of these can recur only a few times, so they need no time budget. */
    bool has_new_candidates =
        result->is_valid &&
        (window->concurrency > result->max_concurrency ||
         get_trial_config_mask_locked(runtime) & ~result->config_mask ||
         (has_pipelined_baseline_locked(runtime) && !result->has_pipelined_baseline));
    bool is_due = (!is_applicable || is_degraded ||
                   (is_overriding && !dc_policy_is_spread(&result->policy))) &&
                  tuner->window_start.active_s >= tuner->retune_after_s[regime];
    if (regime != DC_REGIME_NONE && (has_new_candidates || is_due)) {
        start_tuning(tuner, regime);
        return set_policy(tuner, tuner->candidates[0]);
    }
    return set_policy(tuner, is_applicable ? result->policy : (dc_policy){0});
}

/* If even the highest load leaves nothing to select, a window only awaits its requests, whose
 * latencies may still change the plan. */
static double get_min_window_duration_s_locked(const decrest_runtime *runtime)
{
    const window_result max_load = {.concurrency = runtime->objective.in_flight_count,
                                    .utilization = 1};
    return classify_load_locked(runtime, &max_load) == DC_REGIME_NONE ? 0 : MIN_WINDOW_S;
}

dc_tuner_status dc_tuner_update_locked(decrest_runtime *runtime, double now_s)
{
    dc_tuner *tuner = &runtime->tuner;
    const dc_load_meter load = dc_executor_get_load_locked(runtime, now_s);
    window_result window;
    if (close_window_locked(runtime, &load, get_min_window_duration_s_locked(runtime), &window)) {
        tuner->has_measured_load = true;
        /* A pin, a mode or a constraint ends a tuning. A change of concurrency does not, since the
         * candidates themselves cause one. */
        const window_result full_load = {
            .concurrency = tuner->policy.regime == DC_REGIME_THROUGHPUT ? INFINITY : 1,
            .utilization = 1};
        if (is_tuning(tuner) && classify_load_locked(runtime, &full_load) != tuner->policy.regime)
            tuner->candidate_count = 0;
        dc_tuner_status status = is_tuning(tuner) ? continue_trial_locked(runtime, &window)
                                                  : monitor_load_locked(runtime, &window);
        if (status == DC_TUNER_CHANGED)
            return status;
    }
    bool is_incomplete = is_tuning(tuner) || !tuner->has_measured_load;
    return is_incomplete &&
                   dc_load_meter_is_active(&runtime->executor.load, now_s, DC_ACTIVE_LINGER_S)
               ? DC_TUNER_MEASURING
               : DC_TUNER_IDLE;
}

void dc_tuner_reset_measurement_locked(dc_tuner *tuner)
{
    tuner->is_window_open = false;
    tuner->has_measured_load = false;
    memset(tuner->retune_after_s, 0, sizeof tuner->retune_after_s);
}

void dc_tuner_reject_policy_locked(decrest_runtime *runtime)
{
    dc_tuner *tuner = &runtime->tuner;
    dc_regime regime = tuner->policy.regime;
    if (is_tuning(tuner)) {
        start_next_trial(tuner);
    } else {
        tuner->results[regime].policy = (dc_policy){.regime = regime};
        set_policy(tuner, tuner->results[regime].policy);
    }
}
