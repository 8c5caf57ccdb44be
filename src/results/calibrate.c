/* JSON for decrest_calibrate, which fits the parameters ("constants") of the latency and current
 * estimator to recordings of supply current. "held_out" estimates are from cross-validation, and
 * "built_in" ones from the default parameters. "barrier_s" is the latency of one barrier, a group
 * of nodes that idles the NPU. "papr" is the peak-to-average power ratio. */
#include "results/serialize.h"

static json_t *serialize_constant(const void *item)
{
    const decrest_constant *constant = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "key", constant->key);
    const dc_metric metrics[] = {
        DC_ESTIMATED("value", constant->value),
        DC_ESTIMATED("low", constant->low),
        DC_ESTIMATED("high", constant->high),
        DC_ESTIMATED("before", constant->before),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_estimate(const decrest_outlook *estimate)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_ESTIMATED("latency_s", estimate->latency_s),
        DC_ESTIMATED("peak_a", estimate->peak_a),
        DC_ESTIMATED("papr", estimate->papr),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_relative_errors(const decrest_outlook *errors)
{
    json_t *json = json_object();
    dc_json_set_number(&json, "latency", errors->latency_s);
    dc_json_set_number(&json, "peak", errors->peak_a);
    dc_json_set_number(&json, "papr", errors->papr);
    return json;
}

static json_t *serialize_row(const void *item)
{
    const decrest_calibration_row *row = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "model", row->model_path);
    dc_json_set_count(&json, "barriers", row->barriers);
    dc_json_set_count(&json, "cpu_node_count", row->cpu_nodes);
    dc_json_set(&json, "held_out", serialize_estimate(&row->held_out));
    dc_json_set(&json, "built_in", serialize_estimate(&row->built_in));
    dc_json_set(&json, "trace", dc_serialize_trace_result(&row->trace));
    const dc_metric barrier_latency = DC_MEASURED("barrier_s", row->barrier_s);
    dc_json_set_metrics(&json, &barrier_latency, 1);
    return json;
}

static json_t *serialize_ab_test(const void *item)
{
    const decrest_ab_calibration_row *row = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "model", row->model_path);
    dc_json_set_string(&json, "path", row->result_path);
    dc_json_set_count(&json, "barrier_count", row->barrier_count);
    dc_json_set_count(&json, "cpu_node_count", row->cpu_node_count);
    const dc_metric metrics[] = {
        DC_MEASURED("latency_s", row->latency_s),
        DC_ESTIMATED("prior_latency_s", row->prior_latency_s),
        DC_ESTIMATED("fitted_latency_s", row->fitted_latency_s),
        {.key = "barrier_s",
         .origin = DECREST_MEASURED,
         .value = row->barrier_s,
         .has_margin = true,
         .margin = row->barrier_margin_s},
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

decrest_status decrest_calibration_to_json(const decrest_calibration *result, char **json,
                                           decrest_error *err)
{
    json_t *root = json_object();
    dc_json_set_string(&root, "verdict", result->verdict);
    dc_json_set(&root, "constants",
                DC_JSON_MAP(result->constants, result->constant_count, serialize_constant));
    dc_json_set_count(&root, "networks", result->networks);
    dc_json_set(&root, "held_out_error", serialize_relative_errors(&result->held_out_error));
    dc_json_set(&root, "built_in_error", serialize_relative_errors(&result->built_in_error));
    dc_json_set(&root, "captures", DC_JSON_MAP(result->rows, result->row_count, serialize_row));
    dc_json_set(&root, "ab_tests",
                DC_JSON_MAP(result->ab_tests, result->ab_test_count, serialize_ab_test));
    dc_json_set(&root, "warnings", dc_json_from_strings(result->warnings));
    dc_json_add_compile_summary(&root, NULL, result->compiles, result->cache_hits);
    return dc_json_export(root, json, err);
}
