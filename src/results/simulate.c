/* JSON for decrest_simulate, which compares power-management policies on a simulated device.
 * "percent" is the battery's charge, "missed" the fraction of frames dropped or late, "shares" each
 * compute unit's fraction of the busy time, "onset_v" the voltage below which the device throttles,
 * and "off_s" the time of shutdown. Advice is a decision of decrest's policy, the governor:
 * "restraint" is its limiting constraint, and "barriers" whether it uses the nodes that idle the
 * NPU. */
#include "results/serialize.h"

static json_t *serialize_mode(decrest_mode mode)
{
    return mode == DECREST_AUTO ? json_null() : json_string(decrest_mode_names()[mode]);
}

static json_t *serialize_timeline_sample(const void *item)
{
    const decrest_moment *sample = item;
    json_t *json = json_object();
    dc_json_set(&json, "mode", serialize_mode(sample->mode));
    dc_json_set_number(&json, "time_s", sample->time_s);
    dc_json_set_number(&json, "percent", sample->percent);
    dc_json_set_number(&json, "voltage_v", sample->voltage_v);
    dc_json_set_number(&json, "hottest_c", sample->hottest_c);
    dc_json_set_number(&json, "board_c", sample->board_c);
    dc_json_set_number(&json, "latency_s", sample->latency_s);
    dc_json_set_number(&json, "missed", sample->missed);
    dc_json_set_number(&json, "throughput_per_s", sample->rate_hz);
    dc_json_set_number(&json, "power_w", sample->power_w);
    dc_json_set_number(&json, "peak_a", sample->peak_a);
    dc_json_set_number(&json, "limit_a", sample->limit_a);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        dc_json_set_nested(&json, "shares", decrest_unit_kind_names()[kind],
                           dc_json_from_number(sample->shares[kind]));
    dc_json_set_bool(&json, "barriers", sample->has_barriers);
    dc_json_set_bool(&json, "throttled", sample->is_throttled);
    return json;
}

static json_t *serialize_policy_run(const decrest_simulated_run *run)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_SIMULATED("missed", run->missed),
        DC_SIMULATED("throughput_per_s", run->rate_hz),
        DC_SIMULATED("latency_s", run->latency_s),
        DC_SIMULATED("jitter", run->jitter),
        DC_SIMULATED("energy_j", run->energy_j),
        DC_SIMULATED("hottest_c", run->hottest_c),
        DC_SIMULATED("heat_throttled_s", run->heat_throttled_s),
        DC_SIMULATED("current_throttled_s", run->current_throttled_s),
        DC_SIMULATED("onset_v", run->onset_v),
        DC_SIMULATED("off_s", run->off_s),
        DC_SIMULATED("percent", run->percent),
        DC_SIMULATED("mode_changes", run->mode_changes),
        DC_SIMULATED("plan_changes", run->plan_changes),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "timeline",
                DC_JSON_MAP(run->moments, run->moment_count, serialize_timeline_sample));
    return json;
}

static json_t *serialize_advice_change(const void *item)
{
    const decrest_change *change = item;
    const decrest_advice *advice = &change->advice;
    json_t *json = json_object();
    dc_json_set_number(&json, "time_s", change->time_s);
    dc_json_set(&json, "mode", serialize_mode(advice->mode));
    dc_json_set_string(&json, "reason", advice->reason);
    dc_json_set_string(&json, "restraint", advice->restraint);
    dc_json_set_string(&json, "npu_mode", advice->npu_mode);
    dc_json_set_bool(&json, "barriers", advice->keeps_barriers);
    dc_json_set_bool(&json, "nothing_fits", advice->nothing_fits);
    dc_json_set_bool(&json, "system_throttled", advice->is_system_throttled);
    return json;
}

static json_t *serialize_simulated_model(const void *item)
{
    const decrest_simulated_model *model = item;
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_SIMULATED("missed_fraction", model->missed_fraction),
        DC_SIMULATED("served_count", model->served_count),
        DC_SIMULATED("dropped_count", model->dropped_count),
        DC_SIMULATED("late_count", model->late_count),
        DC_SIMULATED("throughput_per_s", model->rate_hz),
        DC_SIMULATED("mean_latency_s", model->mean_latency_s),
        DC_SIMULATED("max_latency_s", model->max_latency_s),
    };
    dc_json_set_string(&json, "name", model->name);
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_current_bin(const void *item)
{
    const decrest_current_bin *bin = item;
    json_t *json = json_object();
    dc_json_set_number(&json, "time_s", bin->time_s);
    dc_json_set_number(&json, "peak_a", bin->peak_a);
    dc_json_set_number(&json, "limit_a", bin->limit_a);
    return json;
}

static json_t *serialize_multi_model_run(const decrest_multi_model_run *run)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_SIMULATED("max_peak_a", run->max_peak_a),
        DC_SIMULATED("limit_at_max_peak_a", run->limit_at_max_peak_a),
        DC_SIMULATED("min_margin_a", run->min_margin_a),
        DC_SIMULATED("over_limit_s", run->over_limit_s),
        DC_SIMULATED("current_throttled_s", run->current_throttled_s),
        DC_SIMULATED("off_s", run->off_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "models",
                DC_JSON_MAP(run->models, run->model_count, serialize_simulated_model));
    dc_json_set(&json, "timeline", DC_JSON_MAP(run->bins, run->bin_count, serialize_current_bin));
    return json;
}

json_t *dc_serialize_simulation(const decrest_simulation *result)
{
    json_t *json = json_object();
    dc_json_set_string(&json, "name", result->name);
    dc_json_set_string(&json, "origin", decrest_origin_name(DECREST_SIMULATED));
    dc_json_set_number(&json, "duration_s", result->duration_s);
    for (size_t policy = 0; policy < DECREST_POLICIES; policy++)
        dc_json_set_nested(&json, "runs", decrest_policy_names()[policy],
                           serialize_policy_run(&result->runs[policy]));
    dc_json_set(&json, "changes",
                DC_JSON_MAP(result->changes, result->change_count, serialize_advice_change));
    if (result->shared_engine.model_count) {
        dc_json_set(&json, "shared_engine", serialize_multi_model_run(&result->shared_engine));
        dc_json_set(&json, "independent_sessions",
                    serialize_multi_model_run(&result->independent_sessions));
    }
    return json;
}

decrest_status decrest_simulation_to_json(const decrest_simulation *result, char **json,
                                          decrest_error *err)
{
    return dc_json_export(dc_serialize_simulation(result), json, err);
}
