#include "sim/multi_model.h"

#include "engine/shared_limits.h"
#include "sim/request_queue.h"

static const double MIN_THROTTLED_FRACTION = 0.01;
static const uint32_t NPU_CONFIG_MASK = 1u << DECREST_NPU | 1u << DC_SIM_NPU_BARRIER_CONFIG;

typedef struct {
    const dc_scenario *scenario;
    dc_multi_model_policy policy;
    dc_plant plant;
    dc_governor governor; /* with independent sessions, it only computes the limit */
    dc_activity activity;
    dc_request_queue queue;

    decrest_multi_model_run run;
    decrest_current_bin *bins;
    uint32_t bin_width_s;
} multi_model_state;

static uint32_t find_fastest_config(const dc_plant *plant)
{
    uint32_t fastest_index = 0;
    for (uint32_t i = 1; i < DECREST_UNIT_KINDS; i++)
        if (dc_plant_get_nominal_latency_s(plant, dc_segment_make(0, plant->stage_count, i)) <
            dc_plant_get_nominal_latency_s(plant,
                                           dc_segment_make(0, plant->stage_count, fastest_index)))
            fastest_index = i;
    return fastest_index;
}

static decrest_status init_client(const multi_model_state *state, size_t index,
                                  dc_sim_client *client, decrest_error *err)
{
    const dc_sim_model *model = &state->scenario->models[index];
    dc_scenario_select_model(state->scenario, index, &client->scenario);
    client->scenario.seed += (double)(index + 1);
    dc_plant_init(&client->plant, &client->scenario);
    DC_TRY(dc_policy_init(&client->policy, DECREST_GOVERNED, 0, &client->plant, err));
    client->policy.input.segments[0].config_index = find_fastest_config(&client->plant);
    if (state->policy == DC_SHARED_ENGINE)
        client->admission_client.priority = (int32_t)model->priority;
    client->result = (decrest_simulated_model){.name = model->name, .max_latency_s = NAN};
    return DECREST_OK;
}

/* Updates the governor and, with a shared engine, applies its decisions to admission. */
static decrest_status update_limits(dc_pool *pool, multi_model_state *state, decrest_error *err)
{
    dc_request_queue *queue = &state->queue;
    decrest_conditions readings = dc_plant_read_sensors(&state->plant);
    dc_governor_observe(&state->governor, state->plant.time_s, &readings, &state->activity);
    double application_limit_a = state->scenario->app.current_limit_a;
    queue->limit_a = fmin(state->governor.battery.limit_a,
                          application_limit_a > 0 ? application_limit_a : INFINITY);
    for (size_t i = 0; i < queue->client_count; i++)
        dc_plant_copy_state(&queue->clients[i].plant, &state->plant);
    if (state->policy != DC_SHARED_ENGINE)
        return DECREST_OK;

    dc_shared_limits limits = dc_shared_limits_make();
    for (size_t i = 0; i < queue->client_count; i++) {
        dc_sim_client *client = &queue->clients[i];
        dc_policy_state *policy = &client->policy;
        DC_TRY(dc_policy_follow_governor(pool, policy, &state->governor, &client->plant, err));
        dc_shared_limits_add_decision(&limits, &policy->decision, &policy->active_placement,
                                      client->plant.config_mask & NPU_CONFIG_MASK);
        client->admission_client.is_serial =
            dc_decision_requires_serial_runs(&policy->decision, &policy->active_placement);
    }
    state->activity.performance_level = dc_shared_limits_get_level(&limits);
    for (size_t i = 0; i < queue->client_count; i++)
        queue->clients[i].policy.input.performance_level = state->activity.performance_level;
    queue->limit_a = limits.current_limit_a;
    dc_shared_limits_apply(&limits, state->governor.options.power_limit_w, &queue->admission,
                           state->plant.time_s);
    return DECREST_OK;
}

/* Passes each model's activity in the last second to its policy. Returns the sum. */
static dc_plant_output collect_output(multi_model_state *state)
{
    dc_plant_output total = {0};
    for (size_t i = 0; i < state->queue.client_count; i++) {
        dc_sim_client *client = &state->queue.clients[i];
        const dc_plant_output *output = &client->output;
        if (state->policy == DC_SHARED_ENGINE)
            dc_policy_observe(&client->policy, &client->plant, output);
        state->activity.served_count += (uint64_t)output->rate_hz;
        total.throttled_fraction = fmax(total.throttled_fraction, output->throttled_fraction);
        for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
            state->activity.busy_s[kind] += output->utilization[kind];
            total.utilization[kind] += output->utilization[kind];
            total.unit_power_w[kind] += output->unit_power_w[kind];
        }
    }
    dc_plant_complete_output(&state->plant, &total);
    return total;
}

static void record_step(multi_model_state *state, const dc_plant_output *output)
{
    decrest_multi_model_run *run = &state->run;
    uint32_t time_s = state->plant.time_s;
    double peak_a = state->queue.max_peak_a, limit_a = state->queue.limit_a;
    if (peak_a > run->max_peak_a) {
        run->max_peak_a = peak_a;
        run->limit_at_max_peak_a = limit_a;
    }
    if (peak_a > limit_a)
        run->over_limit_s++;
    if (peak_a > 0 && isfinite(limit_a))
        run->min_margin_a = fmin(run->min_margin_a, limit_a - peak_a);
    if (output->throttled_fraction > MIN_THROTTLED_FRACTION)
        run->current_throttled_s++;
    if (output->is_off)
        run->off_s = time_s;

    bool is_new_bin = time_s % state->bin_width_s == 0;
    run->bin_count += is_new_bin;
    decrest_current_bin *bin = &state->bins[run->bin_count - 1];
    if (is_new_bin)
        bin->time_s = time_s;
    bool is_closer = isinf(limit_a) && isinf(bin->limit_a)
                         ? peak_a > bin->peak_a
                         : limit_a - peak_a < bin->limit_a - bin->peak_a;
    if (is_new_bin || is_closer) {
        bin->peak_a = peak_a;
        bin->limit_a = limit_a;
    }
}

/* Frames that would have arrived after a shutdown are missed. */
static decrest_simulated_model finalize_model(const dc_sim_client *client, double off_duration_s)
{
    decrest_simulated_model result = client->result;
    const dc_scenario *scenario = &client->scenario;
    result.dropped_count += (uint64_t)(off_duration_s * scenario->app.rate_hz);
    double frame_count = (double)(result.served_count + result.dropped_count);
    result.missed_fraction = dc_scenario_get_deadline_s(scenario) > 0
                                 ? (double)(result.dropped_count + result.late_count) / frame_count
                                 : NAN;
    result.rate_hz = (double)result.served_count / scenario->duration_s;
    result.mean_latency_s = client->latency_sum_s / (double)result.served_count;
    return result;
}

static decrest_status run_steps(dc_pool *pool, multi_model_state *state,
                                const decrest_observer *observer, decrest_error *err)
{
    const dc_scenario *scenario = state->scenario;
    dc_sim_client *clients;
    DC_CHECK_ALLOC(clients = DC_NEW(pool, dc_sim_client, scenario->model_count));
    dc_plant_init(&state->plant, scenario);
    for (size_t i = 0; i < scenario->model_count; i++) {
        DC_TRY(init_client(state, i, &clients[i], err));
        dc_plant_add_units(&state->plant, clients[i].plant.config_mask);
    }
    state->governor = clients[0].policy.governor;
    dc_request_queue_init(&state->queue, clients, scenario->model_count,
                          state->policy == DC_SHARED_ENGINE);
    while (state->plant.time_s < scenario->duration_s && !state->plant.is_off) {
        DC_TRY(dc_check_cancelled(observer, err));
        DC_TRY(update_limits(pool, state, err));
        dc_request_queue_run_step(&state->queue);
        dc_plant_output output = collect_output(state);
        record_step(state, &output);
        dc_plant_step(&state->plant, &output);
    }
    return DECREST_OK;
}

decrest_status dc_simulate_models(dc_pool *pool, const dc_scenario *scenario,
                                  dc_multi_model_policy policy, const decrest_observer *observer,
                                  decrest_multi_model_run *run, decrest_error *err)
{
    multi_model_state state = {
        .scenario = scenario,
        .policy = policy,
        .run = {.limit_at_max_peak_a = INFINITY, .min_margin_a = INFINITY, .off_s = NAN},
        .bin_width_s = (uint32_t)ceil(scenario->duration_s / (double)DECREST_MAX_MOMENTS)};
    decrest_simulated_model *models;
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(models = DC_NEW(pool, decrest_simulated_model, scenario->model_count));
    DC_CHECK_ALLOC(state.bins = DC_NEW(pool, decrest_current_bin, DECREST_MAX_MOMENTS));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(run_steps(scratch_pool, &state, observer, err));
    for (size_t i = 0; i < scenario->model_count; i++)
        models[i] =
            finalize_model(&state.queue.clients[i], scenario->duration_s - state.plant.time_s);
    dc_pool_free(scratch_pool);
    *run = state.run;
    run->models = models;
    run->model_count = scenario->model_count;
    run->bins = state.bins;
    return DECREST_OK;
}
