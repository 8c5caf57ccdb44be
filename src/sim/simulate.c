#include "sim/simulate.h"

#include "sim/multi_model.h"
#include "sim/policy.h"

/* Smaller fractions occur only at the threshold voltage for throttling, and are not reported. */
static const double MIN_THROTTLED_FRACTION = 0.01;

typedef DC_LIST(decrest_change) advice_change_list;

/* One policy's results while it runs. The means in `run` are sums until finalize_run(). */
typedef struct {
    decrest_simulated_run run;
    decrest_moment *timeline;
    uint32_t bin_width_s;
    double min_latency_s, max_latency_s;
} sim_accumulator;

static void update_timeline(sim_accumulator *accumulator, const dc_plant *plant,
                            const dc_policy_state *state, const dc_plant_output *output,
                            double hottest_c)
{
    const decrest_conditions *conditions = dc_plant_get_true_conditions(plant);
    uint32_t start_s = plant->time_s - 1, index_in_bin = start_s % accumulator->bin_width_s;
    if (!index_in_bin)
        accumulator->timeline[accumulator->run.moment_count++] = (decrest_moment){.time_s = start_s,
                                                                                  .hottest_c = NAN,
                                                                                  .board_c = NAN,
                                                                                  .latency_s = NAN,
                                                                                  .voltage_v = NAN};
    decrest_moment *bin = &accumulator->timeline[accumulator->run.moment_count - 1];
    bin->mode = state->advice.mode;
    bin->limit_a = state->advice.current_limit_a;
    bin->percent = conditions->battery.percent;
    bin->voltage_v = fmin(bin->voltage_v, output->voltage_v);
    bin->hottest_c = fmax(bin->hottest_c, hottest_c);
    bin->board_c = fmax(bin->board_c, conditions->board.temperature_c);
    bin->latency_s = fmax(bin->latency_s, output->latency_s);
    bin->peak_a = fmax(bin->peak_a, output->peak_a);
    bin->is_throttled |=
        output->is_thermally_throttled || output->throttling_factor > 1 + MIN_THROTTLED_FRACTION;
    for (uint32_t i = 0; i < state->input.segment_count; i++)
        bin->has_barriers |= state->input.segments[i].config_index == DC_SIM_NPU_BARRIER_CONFIG;

    /* Running means. */
    double weight = 1.0 / (index_in_bin + 1), utilization_sum = 0;
    bin->rate_hz += weight * (output->rate_hz - bin->rate_hz);
    bin->missed += weight * (output->missed_fraction - bin->missed);
    bin->power_w += weight * (output->inference_power_w - bin->power_w);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        utilization_sum += output->utilization[kind];
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double fraction = utilization_sum > 0 ? output->utilization[kind] / utilization_sum : 0;
        bin->shares[kind] += weight * (fraction - bin->shares[kind]);
    }
}

/* Call it after dc_plant_step(). */
static void accumulate_step(sim_accumulator *accumulator, const dc_plant *plant,
                            const dc_policy_state *state, const dc_plant_output *output)
{
    decrest_simulated_run *run = &accumulator->run;
    double hottest_c = NAN;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        hottest_c = fmax(hottest_c, dc_plant_get_true_conditions(plant)->units[kind].temperature_c);
    update_timeline(accumulator, plant, state, output, hottest_c);
    run->hottest_c = fmax(run->hottest_c, hottest_c);
    run->percent = plant->charge_percent;
    run->missed += output->missed_fraction;
    if (output->is_off) {
        run->off_s = fmin(run->off_s, plant->time_s - 1);
        return;
    }
    run->rate_hz += output->rate_hz;
    run->latency_s += output->rate_hz * output->latency_s;
    run->energy_j += output->inference_power_w;
    if (output->is_thermally_throttled)
        run->heat_throttled_s++;
    if (output->throttled_fraction > MIN_THROTTLED_FRACTION) {
        run->current_throttled_s++;
        if (isnan(run->onset_v))
            run->onset_v = output->voltage_v;
    }
    accumulator->min_latency_s = fmin(accumulator->min_latency_s, output->latency_s);
    accumulator->max_latency_s = fmax(accumulator->max_latency_s, output->latency_s);
}

static decrest_simulated_run finalize_run(const sim_accumulator *accumulator,
                                          const dc_scenario *scenario)
{
    decrest_simulated_run run = accumulator->run;
    double inference_count = run.rate_hz;
    run.missed = dc_scenario_get_deadline_s(scenario) > 0 ? run.missed / scenario->duration_s : NAN;
    run.latency_s /= inference_count;
    run.energy_j /= inference_count;
    run.rate_hz = inference_count / scenario->duration_s;
    run.jitter = accumulator->max_latency_s / accumulator->min_latency_s - 1;
    run.moments = accumulator->timeline;
    return run;
}

/* Compares the segments' units, the performance level and pipelining, but not the delays. */
static bool is_same_plan(const dc_plant_input *a, const dc_plant_input *b)
{
    return a->segment_count == b->segment_count && a->performance_level == b->performance_level &&
           (a->is_pipelined == b->is_pipelined || a->segment_count == 1) &&
           memcmp(a->segments, b->segments, a->segment_count * sizeof *a->segments) == 0;
}

/* Only DECREST_GOVERNED appends to `changes`. */
static decrest_status run_policy(dc_pool *pool, const dc_scenario *scenario, decrest_policy policy,
                                 uint32_t variant_index, advice_change_list *changes,
                                 decrest_simulated_run *run, decrest_error *err)
{
    dc_plant plant;
    dc_policy_state state;
    sim_accumulator accumulator = {
        .run = {.hottest_c = NAN, .onset_v = NAN, .off_s = NAN},
        .bin_width_s = (uint32_t)ceil(scenario->duration_s / (double)DECREST_MAX_MOMENTS),
        .min_latency_s = NAN,
        .max_latency_s = NAN,
    };
    DC_CHECK_ALLOC(accumulator.timeline = DC_NEW(pool, decrest_moment, DECREST_MAX_MOMENTS));
    dc_plant_init(&plant, scenario);
    DC_TRY(dc_policy_init(&state, policy, variant_index, &plant, err));
    while (plant.time_s < scenario->duration_s) {
        const dc_plant_input previous_input = state.input;
        const decrest_advice previous_advice = state.advice;
        if (!plant.is_off)
            DC_TRY(dc_policy_decide(pool, &state, &plant, err));
        if (plant.time_s && previous_advice.mode != state.advice.mode)
            accumulator.run.mode_changes++;
        if (plant.time_s && !is_same_plan(&previous_input, &state.input))
            accumulator.run.plan_changes++;
        if (policy == DECREST_GOVERNED && changes->count < DECREST_MAX_CHANGES &&
            dc_advice_has_changed(&previous_advice, &state.advice))
            DC_CHECK_ALLOC(DC_PUSH(pool, *changes, (decrest_change){plant.time_s, state.advice}));

        dc_plant_output output = dc_plant_evaluate(&plant, &state.input);
        dc_policy_observe(&state, &plant, &output);
        dc_plant_step(&plant, &output);
        accumulate_step(&accumulator, &plant, &state, &output);
    }
    *run = finalize_run(&accumulator, scenario);
    return DECREST_OK;
}

/* Compares by missed frames, or by throughput if there is no deadline. A run without a timeline
 * has not been simulated. */
static void update_best_run(decrest_simulated_run *best_run, const decrest_simulated_run *run)
{
    bool is_better =
        isnan(run->missed) ? run->rate_hz > best_run->rate_hz : run->missed < best_run->missed;
    if (run->moments && (!best_run->moments || is_better))
        *best_run = *run;
}

decrest_status dc_simulate(dc_pool *pool, const dc_scenario *scenario, uint32_t policy_mask,
                           const decrest_observer *observer, decrest_simulation *result,
                           decrest_error *err)
{
    advice_change_list changes = {0};
    *result = (decrest_simulation){.name = scenario->name, .duration_s = scenario->duration_s};
    for (decrest_policy policy = 0; policy < DECREST_POLICIES; policy++) {
        if (!(policy_mask >> policy & 1))
            continue;
        uint32_t variant_count = policy == DECREST_CLAIRVOYANT ? DC_CLAIRVOYANT_VARIANT_COUNT : 1;
        for (uint32_t i = 0; i < variant_count; i++) {
            decrest_simulated_run run;
            DC_TRY(dc_check_cancelled(observer, err));
            DC_TRY(run_policy(pool, scenario, policy, i, &changes, &run, err));
            update_best_run(&result->runs[policy], &run);
        }
    }
    /* An oracle could also have followed any other policy. */
    if (policy_mask >> DECREST_CLAIRVOYANT & 1)
        for (size_t i = 0; i < DECREST_CLAIRVOYANT; i++)
            update_best_run(&result->runs[DECREST_CLAIRVOYANT], &result->runs[i]);
    result->changes = changes.items;
    result->change_count = changes.count;
    if (!scenario->model_count)
        return DECREST_OK;
    DC_TRY(dc_simulate_models(pool, scenario, DC_SHARED_ENGINE, observer, &result->shared_engine,
                              err));
    return dc_simulate_models(pool, scenario, DC_INDEPENDENT_SESSIONS, observer,
                              &result->independent_sessions, err);
}

decrest_status decrest_simulate(const char *path_or_name, const decrest_observer *observer,
                                decrest_simulation **result, decrest_error *err)
{
    dc_call call;
    dc_scenario scenario;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status = dc_scenario_read(call.result_pool, path_or_name, &scenario, err);
    if (status == DECREST_OK)
        status = dc_simulate(call.result_pool, &scenario, UINT32_MAX, observer, call.result, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
