/* JSON for decrest_loadgen_run and decrest_workload_run, the runtime's benchmarks. A stage is a
 * subgraph of the model, and a segment is a sequence of stages on one compute unit (NPU, GPU or
 * CPU). "plan" lists the segments in use, and "tried" all that were evaluated; "refusal" is the
 * reason for a rejection. A unit's "trouble" is its error message, and "stand_in" means that it is
 * emulated in software. */
#include "results/serialize.h"

#include <math.h>

static json_t *serialize_latencies_ms(const decrest_loadgen_result *result)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_MEASURED("p50", 1e3 * result->p50_latency_s),
        DC_MEASURED("p90", 1e3 * result->p90_latency_s),
        DC_MEASURED("p99", 1e3 * result->p99_latency_s),
        DC_MEASURED("max", 1e3 * result->max_latency_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_segment(const void *item)
{
    const decrest_segment *segment = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "unit", segment->unit);
    dc_json_set_string(&json, "first_node", segment->first_node);
    dc_json_set_string(&json, "last_node", segment->last_node);
    dc_json_set_bool(&json, "barriers", segment->has_barriers);
    dc_json_set_string(&json, "refusal", segment->refusal);
    const dc_metric metrics[] = {
        DC_COMPILED("first_stage", segment->first_stage),
        DC_COMPILED("stages", segment->stage_count),
        DC_MEASURED("time_s", segment->time_s),
        DC_MEASURED("error", segment->error),
        DC_COMPILED("nodes", segment->nodes),
        DC_COMPILED("cpu_nodes", segment->cpu_nodes),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_unit(const void *item)
{
    const decrest_unit_report *unit = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", unit->name);
    dc_json_set_string(&json, "provider", unit->provider);
    dc_json_set_bool(&json, "present", unit->provider != NULL);
    dc_json_set_bool(&json, "stand_in", unit->is_software);
    dc_json_set_string(&json, "trouble", unit->trouble);
    const dc_metric metrics[] = {
        DC_MEASURED("runs", unit->runs),
        DC_MEASURED("failures", unit->failures),
        DC_MEASURED("busy_s", unit->busy_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_current_check(const decrest_current_check *check)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_ESTIMATED("max_peak_a", check->max_peak_a),
        DC_ESTIMATED("max_overlap_peak_a", check->max_overlap_peak_a),
        DC_ESTIMATED("min_limit_a", check->min_limit_a),
        DC_MEASURED("overlap_count", check->overlap_count),
        DC_ESTIMATED("over_limit_count", check->over_limit_count),
        DC_ESTIMATED("solo_over_limit_count", check->solo_over_limit_count),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

/* The options that were in effect. A rate or deadline that was not set is null. */
static json_t *serialize_load(const decrest_loadgen_result *result)
{
    json_t *json = json_object();
    dc_json_set_number(&json, "rate_hz", result->rate_hz > 0 ? result->rate_hz : NAN);
    dc_json_set_number(&json, "deadline_s", result->deadline_s > 0 ? result->deadline_s : NAN);
    dc_json_set_count(&json, "in_flight", result->in_flight);
    dc_json_set_number(&json, "priority", result->priority);
    return json;
}

json_t *dc_serialize_loadgen_result(const decrest_loadgen_result *result)
{
    const decrest_runtime_report *runtime = &result->runtime;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", result->name);
    dc_json_set(&json, "load", serialize_load(result));
    dc_json_set(&json, "latency_ms", serialize_latencies_ms(result));
    const dc_metric metrics[] = {
        DC_MEASURED("throughput_per_s", result->throughput_per_s),
        DC_MEASURED("served", result->served_count),
        DC_MEASURED("dropped", result->dropped_count),
        DC_MEASURED("failed", result->failed_count),
        DC_MEASURED("held_back", result->delayed_count),
        DC_MEASURED("past_deadline", result->missed_deadline_count),
        DC_MEASURED("plan_changes", runtime->plan_changes),
        DC_MEASURED("copied_bytes", runtime->copied_bytes),
        DC_ESTIMATED("weight_bytes", runtime->weight_bytes),
        DC_MEASURED("cpu_worker_count", runtime->cpu_worker_count),
        DC_MEASURED("cpu_thread_count", runtime->cpu_thread_count),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_add_advice(&json, &result->advice);
    if (result->current)
        dc_json_set(&json, "current", serialize_current_check(result->current));
    dc_json_set_count(&json, "stages", runtime->stage_count);
    dc_json_set(&json, "plan", DC_JSON_MAP(runtime->plan, runtime->plan_count, serialize_segment));
    dc_json_set(&json, "units", DC_JSON_MAP(runtime->units, runtime->unit_count, serialize_unit));
    dc_json_set(&json, "tried",
                DC_JSON_MAP(runtime->tried, runtime->tried_count, serialize_segment));
    return json;
}

decrest_status decrest_loadgen_result_to_json(const decrest_loadgen_result *result, char **json,
                                              decrest_error *err)
{
    return dc_json_export(dc_serialize_loadgen_result(result), json, err);
}

static json_t *serialize_model(const void *item)
{
    return dc_serialize_loadgen_result(item);
}

json_t *dc_serialize_workload_result(const decrest_workload_result *result)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_MEASURED("elapsed_s", result->elapsed_s),
        DC_MEASURED("throughput_per_s", result->throughput_per_s),
        DC_MEASURED("served", result->served_count),
        DC_MEASURED("dropped", result->dropped_count),
        DC_MEASURED("failed", result->failed_count),
        DC_MEASURED("past_deadline", result->missed_deadline_count),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "current", serialize_current_check(&result->current));
    dc_json_set(&json, "models", DC_JSON_MAP(result->models, result->model_count, serialize_model));
    return json;
}

decrest_status decrest_workload_result_to_json(const decrest_workload_result *result, char **json,
                                               decrest_error *err)
{
    return dc_json_export(dc_serialize_workload_result(result), json, err);
}
