/* JSON for decrest_scan, and for the parts that decrest_split's result shares with it. A schedule
 * is the NPU compiler's output for one SoC, and its profile is the estimated current waveform. A
 * superlayer is an uninterrupted sequence of matrix-unit operations; a barrier, inserted at a
 * "place", interrupts one. "papr" is the peak-to-average power ratio, "onset_v" the supply voltage
 * below which the device throttles, and "bound_a" a lower bound on the peak current. */
#include "results/serialize.h"

static json_t *serialize_superlayer(const void *item)
{
    const decrest_superlayer *superlayer = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "first", superlayer->first);
    dc_json_set_string(&json, "last", superlayer->last);
    dc_json_set_string(&json, "first_node", superlayer->first_node);
    dc_json_set_string(&json, "last_node", superlayer->last_node);
    const dc_metric metrics[] = {
        DC_COMPILED("gmac", superlayer->macs / 1e9),
        DC_COMPILED("tiles", superlayer->tiles),
        DC_COMPILED("dram_bytes", superlayer->dram_bytes),
        DC_ESTIMATED("start_s", superlayer->start_s),
        DC_ESTIMATED("end_s", superlayer->end_s),
        DC_ESTIMATED("peak_a", superlayer->peak_a),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_node(const void *item)
{
    const decrest_node *node = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", node->name);
    dc_json_set_string(&json, "op", node->op);
    return json;
}

static json_t *serialize_schedule(const void *item)
{
    const decrest_schedule *schedule = item;
    const decrest_profile *profile = &schedule->profile;
    decrest_origin origin = profile->origin;
    double time_factor = schedule->latency_error_factor;
    double current_factor = schedule->peak_error_factor;
    double longest_macs = schedule->superlayer_count ? schedule->superlayers[0].macs : 0;
    json_t *json = json_object();
    dc_json_set_count(&json, "soc", schedule->soc);
    dc_json_set_string(&json, "soc_name", schedule->soc_name);
    dc_json_set_string(&json, "compiler", schedule->compiler);
    dc_json_set_string(&json, "device", schedule->device);
    dc_json_set_number(&json, "latency_error_factor", time_factor);
    dc_json_set_number(&json, "peak_error_factor", current_factor);
    const dc_metric metrics[] = {
        DC_COMPILED("longest_gmac", longest_macs / 1e9),
        DC_COMPILED("gmac", schedule->macs / 1e9),
        DC_COMPILED("tiles", schedule->tiles),
        DC_COMPILED("dram_bytes", schedule->dram_bytes),
        DC_COMPILED("graphs", schedule->graphs),
        DC_METRIC_WITH_FACTOR("latency_s", origin, profile->latency_s, time_factor),
        DC_METRIC_WITH_FACTOR("mean_a", origin, profile->mean, current_factor),
        DC_METRIC_WITH_FACTOR("peak_a", origin, profile->peak, current_factor),
        DC_METRIC_WITH_FACTOR("peak_at_s", origin, profile->peak_at_s, time_factor),
        DC_METRIC_WITH_FACTOR("papr", origin, profile->papr, current_factor),
        DC_METRIC("onset_v", origin, schedule->onset_v),
        DC_METRIC("window_s", origin, profile->window_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(
        &json, "superlayers",
        DC_JSON_MAP(schedule->superlayers, schedule->superlayer_count, serialize_superlayer));
    dc_json_set(&json, "cpu_nodes",
                DC_JSON_MAP(schedule->cpu_nodes, schedule->cpu_node_count, serialize_node));
    return json;
}

json_t *dc_serialize_schedules(const decrest_schedule *schedules, size_t count)
{
    return schedules ? DC_JSON_MAP(schedules, count, serialize_schedule) : json_null();
}

json_t *dc_serialize_insertion_point(const decrest_place *point)
{
    json_t *json = json_object();
    dc_json_set_string(&json, "tensor", point->tensor);
    dc_json_set_string(&json, "after", point->after);
    return json;
}

static json_t *serialize_tradeoff(const void *item)
{
    const decrest_tradeoff *tradeoff = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "mode", tradeoff->mode);
    dc_json_set_number(&json, "latency_budget", tradeoff->latency_budget);
    dc_json_set_count(&json, "barrier_count", tradeoff->barrier_count);
    const dc_metric metrics[] = {
        DC_ESTIMATED("latency_s", tradeoff->latency_s),
        DC_ESTIMATED("peak_a", tradeoff->peak_a),
        DC_ESTIMATED("bound_a", tradeoff->bound_a),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

void dc_json_add_tradeoffs(json_t **object, const decrest_tradeoff *tradeoffs, size_t count,
                           decrest_strings diagnostics)
{
    dc_json_set(object, "tradeoffs", DC_JSON_MAP(tradeoffs, count, serialize_tradeoff));
    dc_json_set(object, "diagnostics", dc_json_from_strings(diagnostics));
}

void dc_json_add_compile_summary(json_t **object, const char *device, size_t compile_count,
                                 size_t cache_hit_count)
{
    dc_json_set_string(object, "device", device);
    dc_json_set_count(object, "compiles", compile_count);
    dc_json_set_count(object, "cache_hits", cache_hit_count);
}

json_t *dc_serialize_scan_result(const decrest_scan_result *result)
{
    json_t *points = json_array();
    for (size_t i = 0; i < result->place_count; i++)
        dc_json_append(&points, dc_serialize_insertion_point(&result->places[i]));

    /* Most scripts scan for one SoC, so the top level repeats the first schedule's keys. */
    json_t *json = serialize_schedule(&result->schedules[0]);
    dc_json_set(&json, "schedules",
                dc_serialize_schedules(result->schedules, result->schedule_count));
    dc_json_set(&json, "places", points);
    dc_json_set_count(&json, "device_soc", result->device_soc);
    dc_json_add_tradeoffs(&json, result->tradeoffs, result->tradeoff_count, result->diagnostics);
    dc_json_set(&json, "warnings", dc_json_from_strings(result->warnings));
    return json;
}

decrest_status decrest_scan_result_to_json(const decrest_scan_result *result, char **json,
                                           decrest_error *err)
{
    json_t *root = dc_serialize_scan_result(result);
    dc_json_add_compile_summary(&root, result->device, result->compiles, result->cache_hits);
    return dc_json_export(root, json, err);
}
