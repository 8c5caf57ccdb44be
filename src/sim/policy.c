#include "sim/policy.h"

/* The runtime uses the median of a segment's last 100 latencies, which a low-pass filter
 * approximates here, and periodically profiles the segments that are not in use. */
static const double FILTER_TIME_CONSTANT_RUNS = 50;
static const double LATENCY_NOISE_FRACTION = 0.005, INITIAL_LATENCY_NOISE_FRACTION = 0.02;
enum { PROFILING_INTERVAL_S = 5 };

/* DECREST_FIXED_RULES: the rules published for a Snapdragon X2 Elite laptop, plus hysteresis. */
static const double LOW_BATTERY_PERCENT = 60, CRITICAL_BATTERY_PERCENT = 20, HOT_C = 70;
static const double HYSTERESIS_PERCENT = 3, HYSTERESIS_C = 5;
static const double NON_NPU_PENALTY_FRACTION = 0.5; /* added to latencies in balanced mode */
static const double DEFAULT_DEADLINE_FACTOR = 2;    /* times the full model's NPU latency */

enum { ALL_UNITS_MASK = (1u << DECREST_UNIT_KINDS) - 1 };

const char *const *decrest_policy_names(void)
{
    static const char *const names[] = {"decrest",     "npu-only",    "always-sustained",
                                        "fixed-rules", "clairvoyant", NULL};
    return names;
}

static size_t get_segment_index(const dc_policy_state *state, dc_segment segment)
{
    return (size_t)(dc_cost_table_get_entry(&state->costs, segment) - state->latencies_s);
}

/* The inverse of get_segment_index(). An unused index yields first >= end. */
static dc_segment get_segment(const dc_policy_state *state, size_t index)
{
    uint32_t range_index = (uint32_t)index / DC_SIM_CONFIG_COUNT;
    uint32_t stage_count = state->costs.stage_count;
    return dc_segment_make(range_index / stage_count, range_index % stage_count + 1,
                           (uint32_t)index % DC_SIM_CONFIG_COUNT);
}

static decrest_status init_governor(dc_policy_state *state, const dc_scenario *scenario,
                                    decrest_error *err)
{
    const dc_device device = {
        .onset_v = scenario->specs.onset_v,
        .onset_v_per_a = scenario->specs.onset_v_per_a,
        .battery_ohm = scenario->specs.battery_ohm,
        .cpu_peak_a = scenario->specs.cpu_peak_a,
        .gpu_peak_a = scenario->specs.gpu_peak_a,
        .npu_peak_a = scenario->specs.npu_peak_without_barriers_a,
    };
    state->workload = (dc_workload){.config_count = DC_SIM_CONFIG_COUNT,
                                    .rate_hz = scenario->app.rate_hz,
                                    .deadline_s = scenario->app.deadline_s};
    dc_config_spec *config_specs = state->workload.configs;
    for (uint32_t i = 0; i < DC_SIM_CONFIG_COUNT; i++) {
        decrest_unit_kind kind = dc_sim_get_unit_kind(i);
        bool has_barriers = i == DC_SIM_NPU_BARRIER_CONFIG;
        config_specs[i] = dc_config_spec_make(kind, kind, has_barriers, NULL, &device);
        double peak_a = has_barriers ? scenario->specs.npu_peak_with_barriers_a : device.npu_peak_a;
        if (kind != DECREST_NPU || isnan(peak_a))
            continue;
        config_specs[i].peak_a = peak_a;
        if (scenario->specs.peaks_are_measured)
            config_specs[i].peak_origin = DECREST_MEASURED;
        else
            config_specs[i].peak_error_fraction = scenario->specs.peak_error_factor - 1;
    }
    decrest_governor_options options = {
        .mode = scenario->app.governor_mode,
        .current_limit_a = scenario->app.current_limit_a,
        .power_limit_w = scenario->app.power_limit_w,
        .deadline_s = scenario->app.deadline_s,
        .rate_hz = scenario->app.rate_hz,
    };
    DC_TRY(dc_governor_resolve_options(&options, &options, err));
    dc_governor_init(&state->governor, &options, &device);
    return DECREST_OK;
}

/* Models a warm start: noisy latencies of all segments, as if cached by an earlier run. */
static void init_costs(dc_policy_state *state, dc_plant *plant)
{
    dc_cost_table *costs = &state->costs;
    *costs = (dc_cost_table){.stage_count = plant->stage_count,
                             .config_count = DC_SIM_CONFIG_COUNT,
                             .latencies_s = state->latencies_s};
    for (uint32_t i = 0; i < DC_SIM_CONFIG_COUNT; i++)
        costs->configs[i].unit_index = dc_sim_get_unit_kind(i);
    for (size_t source = 0; source < DECREST_UNIT_KINDS; source++)
        for (size_t destination = 0; destination < DECREST_UNIT_KINDS; destination++)
            costs->transfer_latency_s[source][destination] = plant->scenario->transfer_latency_s;
    for (size_t i = 0; i < dc_cost_table_get_entry_count(costs); i++) {
        dc_segment segment = get_segment(state, i);
        double noise_factor = 1 + INITIAL_LATENCY_NOISE_FRACTION * dc_plant_sample_noise(plant);
        state->latencies_s[i] = segment.first_stage < segment.end_stage
                                    ? dc_plant_get_nominal_latency_s(plant, segment) * noise_factor
                                    : INFINITY;
        state->is_profiled[i] = segment.first_stage == 0 && segment.end_stage == plant->stage_count;
    }
}

decrest_status dc_policy_init(dc_policy_state *state, decrest_policy policy, uint32_t variant_index,
                              dc_plant *plant, decrest_error *err)
{
    *state = (dc_policy_state){
        .policy = policy,
        .input = {.segments = {dc_segment_make(0, plant->stage_count, DECREST_NPU)},
                  .segment_count = 1,
                  .performance_level = policy == DECREST_ALWAYS_SUSTAINED ? 1 : 0,
                  .is_pipelined = true},
        .advice = {.current_limit_a = INFINITY},
        .clairvoyant = {.variant_index = variant_index},
    };
    init_costs(state, plant);
    return init_governor(state, plant->scenario, err);
}

static void activate_placement(dc_policy_state *state, const dc_placement *placement)
{
    state->active_placement = *placement;
    state->input.segment_count = placement->segment_count;
    memcpy(state->input.segments, placement->segments,
           placement->segment_count * sizeof *placement->segments);
}

/* The planner's objective, restricted to the configurations in `config_mask`. */
static dc_objective make_objective(const dc_plant *plant, uint32_t config_mask)
{
    return (dc_objective){.goal = DECREST_BY_LOAD,
                          .in_flight_count = (uint32_t)plant->scenario->app.max_concurrent_requests,
                          .deadline_s = dc_scenario_get_deadline_s(plant->scenario),
                          .config_mask = plant->config_mask & config_mask};
}

decrest_status dc_policy_follow_governor(dc_pool *pool, dc_policy_state *state,
                                         const dc_governor *governor, const dc_plant *plant,
                                         decrest_error *err)
{
    dc_decision *decision = &state->decision;
    dc_objective objective = make_objective(plant, plant->config_mask);
    dc_usage_observe(&state->workload.usage, plant->time_s, &state->activity);
    DC_TRY(dc_governor_decide(pool, governor, &state->workload, &state->costs, &objective,
                              &state->active_placement, decision, err));

    /* The active placement serves requests until the new one's sessions exist. While it is
     * unchanged, the sessions of the governor's predicted next placement are created instead. */
    bool has_changed = !dc_placement_is_equal(&decision->placement, &state->active_placement);
    const dc_placement *requested_placement =
        has_changed ? &decision->placement : &decision->standby_placement;
    if (!dc_placement_is_equal(requested_placement, &state->pending_placement)) {
        state->pending_placement = *requested_placement;
        state->pending_ready_s = plant->time_s + plant->scenario->session_creation_s;
    }
    if (has_changed &&
        (!state->active_placement.segment_count || plant->time_s >= state->pending_ready_s))
        activate_placement(state, &decision->placement);
    else
        dc_decision_defer_switch(decision);

    state->advice = decision->advice;
    state->input.performance_level = decision->performance_level;
    state->input.is_pipelined = decision->allows_overlap;
    state->input.interval_s = decision->interval_s;
    state->input.pause_s = decision->pause_s;
    state->input.pause_config_mask = decision->pause_config_mask;
    return DECREST_OK;
}

static decrest_status apply_governor(dc_pool *pool, dc_policy_state *state, dc_plant *plant,
                                     decrest_error *err)
{
    decrest_conditions readings = dc_plant_read_sensors(plant);
    dc_governor_observe(&state->governor, plant->time_s, &readings, &state->activity);
    return dc_policy_follow_governor(pool, state, &state->governor, plant, err);
}

/* Updates state->is_hot, and returns the mask of the units that are not hot. */
static uint32_t update_hot_units(dc_policy_state *state, const decrest_conditions *readings)
{
    uint32_t cool_mask = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        state->is_hot[kind] =
            readings->units[kind].temperature_c >= HOT_C - (state->is_hot[kind] ? HYSTERESIS_C : 0);
        if (!state->is_hot[kind])
            cool_mask |= 1u << kind;
    }
    return cool_mask;
}

/* The state of charge selects the governor mode, and a hot unit moves it one step towards saver. */
static void update_mode(dc_policy_state *state, const decrest_conditions *readings,
                        bool has_hot_unit)
{
    double percent = readings->battery.percent;
    state->is_battery_low =
        percent <= LOW_BATTERY_PERCENT + (state->is_battery_low ? HYSTERESIS_PERCENT : 0);
    state->is_battery_critical =
        percent <= CRITICAL_BATTERY_PERCENT + (state->is_battery_critical ? HYSTERESIS_PERCENT : 0);
    if (readings->on_mains == DECREST_YES || !state->is_battery_low)
        state->advice.mode = has_hot_unit ? DECREST_BALANCED : DECREST_PERFORMANCE;
    else
        state->advice.mode =
            has_hot_unit || state->is_battery_critical ? DECREST_SAVER : DECREST_BALANCED;
}

/* Activates the first of these placements that meets the deadline and the frame rate, or else the
 * last: the mode's preference among cool units, the fastest on cool units, the fastest on all. */
static decrest_status apply_fixed_rules(dc_pool *pool, dc_policy_state *state, dc_plant *plant,
                                        decrest_error *err)
{
    decrest_conditions readings = dc_plant_read_sensors(plant);
    uint32_t cool_mask = update_hot_units(state, &readings);
    update_mode(state, &readings, cool_mask != ALL_UNITS_MASK);
    decrest_mode mode = state->advice.mode;
    const uint32_t config_masks[] = {mode == DECREST_SAVER ? cool_mask & 1u << DECREST_NPU
                                                           : cool_mask,
                                     cool_mask, ALL_UNITS_MASK};
    dc_placement placement = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(config_masks); i++) {
        dc_objective objective = make_objective(plant, config_masks[i]),
                     search_objective = objective;
        dc_cost_table search_costs = state->costs;
        if (objective.deadline_s == 0)
            objective.deadline_s =
                DEFAULT_DEADLINE_FACTOR *
                *dc_cost_table_get_entry(&state->costs,
                                         dc_segment_make(0, plant->stage_count, DECREST_NPU));
        if (i == 0 && mode == DECREST_BALANCED) {

            search_costs.configs[DECREST_CPU].slowdown_fraction = NON_NPU_PENALTY_FRACTION;
            search_costs.configs[DECREST_GPU].slowdown_fraction = NON_NPU_PENALTY_FRACTION;
            search_objective =
                (dc_objective){.goal = DECREST_LATENCY, .config_mask = objective.config_mask};
        }
        DC_TRY(dc_placement_search(pool, &search_costs, &search_objective, &placement, err));
        dc_cost_estimate estimate =
            dc_placement_estimate_cost(&state->costs, &objective, &placement);
        if (estimate.lateness_s == 0 && estimate.period_s * plant->scenario->app.rate_hz <= 1)
            break;
    }
    activate_placement(state, &placement);
    return DECREST_OK;
}

decrest_status dc_policy_decide(dc_pool *pool, dc_policy_state *state, dc_plant *plant,
                                decrest_error *err)
{
    switch (state->policy) {
    case DECREST_GOVERNED: return apply_governor(pool, state, plant, err);
    case DECREST_FIXED_RULES: return apply_fixed_rules(pool, state, plant, err);
    case DECREST_CLAIRVOYANT:
        dc_clairvoyant_decide(&state->clairvoyant, plant, &state->input);
        return DECREST_OK;
    default: return DECREST_OK; /* the initial input never changes */
    }
}

/* Filters a noisy measurement of `segment`, normalized to performance level 0, into the costs. */
static void measure_segment(dc_policy_state *state, dc_plant *plant, dc_segment segment,
                            double throttling_factor, double time_constant_s)
{
    uint32_t level = state->input.performance_level;
    size_t index = get_segment_index(state, segment);
    double latency_s =
        dc_plant_get_latency_s(plant, segment, level) * throttling_factor /
        dc_get_performance_mode(dc_sim_get_unit_kind(segment.config_index), level)->latency_factor *
        (1 + LATENCY_NOISE_FRACTION * dc_plant_sample_noise(plant));

    state->latencies_s[index] =
        dc_update_average(state->latencies_s[index], latency_s, 1, time_constant_s);
    state->profiled_at_s[index] = plant->time_s + 1;
    state->is_profiled[index] = true;
}

/* Runs the least recently profiled segment in isolation, and replaces its latency. */
static void profile_oldest_segment(dc_policy_state *state, dc_plant *plant)
{
    uint32_t config_mask = state->policy == DECREST_GOVERNED ? state->decision.profiling_config_mask
                                                             : plant->config_mask & ALL_UNITS_MASK;
    size_t oldest_index = get_segment_index(state, state->input.segments[0]);
    for (size_t i = 0; i < dc_cost_table_get_entry_count(&state->costs); i++)
        if (state->is_profiled[i] && config_mask >> get_segment(state, i).config_index & 1 &&
            state->profiled_at_s[i] < state->profiled_at_s[oldest_index])
            oldest_index = i;
    const dc_plant_input input = {.segments = {get_segment(state, oldest_index)},
                                  .segment_count = 1,
                                  .performance_level = state->input.performance_level};
    dc_plant_output output = dc_plant_evaluate(plant, &input);
    const double unfiltered_time_constant_s = 1e-9;
    if (!output.is_off)
        measure_segment(state, plant, input.segments[0], output.throttling_factor,
                        unfiltered_time_constant_s);
}

void dc_policy_observe(dc_policy_state *state, dc_plant *plant, const dc_plant_output *output)
{
    if (output->is_off ||
        (state->policy != DECREST_GOVERNED && state->policy != DECREST_FIXED_RULES))
        return;
    state->served_count += output->rate_hz;
    state->activity.served_count = (uint64_t)state->served_count;
    state->activity.performance_level = state->input.performance_level;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        state->activity.busy_s[kind] += output->utilization[kind];
    for (uint32_t i = 0; i < state->input.segment_count; i++)
        measure_segment(state, plant, state->input.segments[i], output->throttling_factor,
                        FILTER_TIME_CONSTANT_RUNS / output->rate_hz);
    if (plant->time_s % PROFILING_INTERVAL_S == 0)
        profile_oldest_segment(state, plant);
}
