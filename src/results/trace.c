/* JSON for decrest_trace and decrest_compare, which analyze captures: recordings of supply current
 * or power. An inference's profile is its waveform, averaged over "folded" repetitions. "hot" lists
 * its bursts: the intervals whose peak-to-average power ratio ("papr") reaches the threshold
 * "gamma". "onset_v" is the supply voltage below which the device throttles. The alignment maps a
 * profiler's layer timings to the capture's time axis. */
#include "results/serialize.h"

static json_t *serialize_burst(const decrest_hot_interval *burst, double mean)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_MEASURED("start_s", burst->start_s),
        DC_MEASURED("end_s", burst->end_s),
        DC_MEASURED("peak", burst->peak),
        DC_MEASURED("papr", burst->peak / mean),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

/* "own_peak" is the median of the individual inferences' maxima, and "highest" is their maximum. */
static json_t *serialize_inference(const decrest_inference *inference)
{
    static const char *const idle_source_names[] = {
        [DECREST_IDLE_KEPT] = "kept",
        [DECREST_IDLE_MEASURED] = "measured",
        [DECREST_IDLE_GIVEN] = "given",
    };
    json_t *json = json_object();
    dc_json_set_string(&json, "found_by", inference->found_by);
    dc_json_set_count(&json, "count", inference->count);
    dc_json_set_count(&json, "folded", inference->folded);
    dc_json_set_string(&json, "idle_source", idle_source_names[inference->idle_source]);
    const dc_metric metrics[] = {
        DC_METRIC_WITH_MARGIN("latency_s", DECREST_MEASURED, inference->latency_s),
        DC_METRIC_WITH_MARGIN("peak", DECREST_MEASURED, inference->peak),
        DC_METRIC_WITH_MARGIN("mean", DECREST_MEASURED, inference->mean),
        DC_METRIC_WITH_MARGIN("power_w", DECREST_MEASURED, inference->power_w),
        DC_METRIC_WITH_MARGIN("papr", DECREST_MEASURED, inference->papr),
        DC_METRIC_WITH_MARGIN("energy_j", DECREST_MEASURED, inference->energy_j),
        DC_MEASURED("peak_at_s", inference->profile.peak_at_s),
        DC_MEASURED("own_peak", inference->own_peak),
        DC_MEASURED("highest", inference->highest),
        DC_MEASURED("period_s", inference->period_s),
        DC_MEASURED("first_start_s", inference->first_start_s),
        DC_MEASURED("window_s", inference->profile.window_s),
        DC_MEASURED("idle", inference->idle),
        DC_MEASURED("throttled_fraction", inference->throttled_fraction),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set_number(&json, "gamma", inference->gamma);
    dc_json_set_string(&json, "ambiguity", inference->ambiguity);

    json_t *bursts = json_array();
    for (size_t i = 0; i < inference->hot_count; i++)
        dc_json_append(&bursts, serialize_burst(&inference->hot[i], inference->profile.mean));
    dc_json_set(&json, "hot", bursts);
    return json;
}

static json_t *serialize_population(const void *item)
{
    const decrest_population *population = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "kind", population->name);
    dc_json_set_bool(&json, "is_selected", population->is_selected);
    dc_json_set_count(&json, "count", population->count);
    const dc_metric metrics[] = {
        DC_MEASURED("duration_s", population->duration_s),
        DC_MEASURED("mean", population->mean),
        DC_MEASURED("start_s", population->spans[0].start_s),
        DC_MEASURED("end_s", population->spans[population->count - 1].end_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_supply(const decrest_supply *supply)
{
    decrest_origin impedance_origin = supply->is_fitted ? DECREST_MEASURED : DECREST_ESTIMATED;
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_METRIC("resistance_ohm", impedance_origin, supply->resistance_ohm.value),
        DC_METRIC("resistance_ci95_ohm", impedance_origin, supply->resistance_ohm.margin),
        DC_METRIC("inductance_h", impedance_origin, supply->inductance_h.value),
        DC_METRIC("inductance_ci95_h", impedance_origin, supply->inductance_h.margin),
        DC_MEASURED("source_v", supply->source_v),
        DC_ESTIMATED("droop_v", supply->droop_v),
        DC_ESTIMATED("droop_ci95_v", supply->droop_ci95_v),
        DC_ESTIMATED("droop_at_s", supply->droop_at_s),
        DC_ESTIMATED("onset_v", supply->onset_v),
        DC_ESTIMATED("margin_v", supply->margin_v),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_alignment(const decrest_alignment *alignment)
{
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_ESTIMATED("confidence", alignment->confidence),
        DC_MEASURED("offset_s", alignment->offset_s),
        DC_MEASURED("drift", alignment->drift),
        DC_MEASURED("lag_s", alignment->lag_s),
        DC_MEASURED("unmatched_share", alignment->unmatched_share),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set_string(&json, "format", alignment->format);
    dc_json_set_bool(&json, "is_doubtful", alignment->is_doubtful);
    dc_json_set_string(&json, "reason", alignment->reason);
    return json;
}

static json_t *serialize_layer(const decrest_layer *layer, decrest_origin origin)
{
    bool is_matched = layer->node != DC_NONE;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", layer->name);
    dc_json_set(&json, "node", is_matched ? json_integer(layer->node) : json_null());
    dc_json_set(&json, "last_node", is_matched ? json_integer(layer->last_node) : json_null());
    const dc_metric metrics[] = {
        DC_METRIC("start_s", origin, layer->start_s),
        DC_METRIC("end_s", origin, layer->end_s),
        DC_METRIC("mean", origin, layer->mean),
        DC_METRIC("peak", origin, layer->peak),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_layers(const decrest_trace_result *result)
{
    json_t *layers = json_array();
    if (!result->inference || !result->alignment)
        return layers;
    const decrest_profile *profile = &result->inference->profile;
    for (size_t i = 0; i < profile->layer_count; i++)
        dc_json_append(&layers, serialize_layer(&profile->layers[i], result->alignment->origin));
    return layers;
}

const char *dc_get_no_inference_reason(const decrest_trace_result *result)
{
    return result->notes.count ? result->notes.items[result->notes.count - 1] : "";
}

json_t *dc_serialize_trace_result(const decrest_trace_result *result)
{
    const decrest_capture *capture = &result->capture;
    json_t *json = json_object();
    dc_json_set_string(&json, "path", result->path);
    dc_json_set_string(&json, "format", capture->format);
    dc_json_set_string(&json, "column", capture->column);
    dc_json_set_string(&json, "unit", capture->unit);
    dc_json_set_bool(&json, "holds_means", capture->holds_means);
    const dc_metric metrics[] = {
        DC_MEASURED("samples", capture->samples),
        DC_MEASURED("missing", capture->missing),
        DC_MEASURED("rate_hz", capture->rate_hz),
        DC_MEASURED("start_s", capture->start_s),
        DC_MEASURED("duration_s", capture->duration_s),
        DC_MEASURED("mean", capture->mean),
        DC_MEASURED("peak", capture->peak),
        DC_MEASURED("peak_at_s", capture->peak_at_s),
        DC_MEASURED("papr", capture->papr),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "inference",
                result->inference ? serialize_inference(result->inference) : json_null());
    dc_json_set(&json, "populations",
                DC_JSON_MAP(result->populations, result->population_count, serialize_population));
    dc_json_set(&json, "supply", serialize_supply(&result->supply));
    dc_json_set(&json, "alignment",
                result->alignment ? serialize_alignment(result->alignment) : json_null());
    dc_json_set(&json, "layers", serialize_layers(result));
    dc_json_set(&json, "notes", dc_json_from_strings(result->notes));
    return json;
}

decrest_status decrest_trace_result_to_json(const decrest_trace_result *result, char **json,
                                            decrest_error *err)
{
    return dc_json_export(dc_serialize_trace_result(result), json, err);
}

static json_t *serialize_ratios(const decrest_ratios *ratios, const char *capture_path)
{
    json_t *json = json_object();
    dc_json_set_string(&json, "path", capture_path);
    const dc_metric metrics[] = {
        DC_METRIC_WITH_MARGIN("latency", DECREST_MEASURED, ratios->latency),
        DC_METRIC_WITH_MARGIN("peak", DECREST_MEASURED, ratios->peak),
        DC_METRIC_WITH_MARGIN("mean", DECREST_MEASURED, ratios->mean),
        DC_METRIC_WITH_MARGIN("power", DECREST_MEASURED, ratios->power),
        DC_METRIC_WITH_MARGIN("papr", DECREST_MEASURED, ratios->papr),
        DC_METRIC_WITH_MARGIN("energy", DECREST_MEASURED, ratios->energy),
        DC_METRIC_WITH_MARGIN("margin_gained_v", DECREST_ESTIMATED, ratios->margin_gained_v),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

json_t *dc_serialize_compare_result(const decrest_compare_result *result)
{
    json_t *captures = json_array(), *ratios = json_array();
    for (size_t i = 0; i < result->count; i++)
        dc_json_append(&captures, dc_serialize_trace_result(&result->traces[i]));
    for (size_t i = 1; i < result->count; i++)
        dc_json_append(&ratios, serialize_ratios(&result->ratios[i], result->traces[i].path));
    json_t *json = json_object();
    dc_json_set(&json, "captures", captures);
    dc_json_set(&json, "ratios", ratios);
    return json;
}

decrest_status decrest_compare_result_to_json(const decrest_compare_result *result, char **json,
                                              decrest_error *err)
{
    return dc_json_export(dc_serialize_compare_result(result), json, err);
}
