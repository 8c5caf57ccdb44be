/* JSON for decrest_sweep and decrest_fit. A sweep pass ("descent") lowers the supply voltage in
 * steps to find the onset: the voltage below which the device throttles. A variant is one version
 * of a model. The fit is a line of onset against peak current. "most_" means maximum, "_share"
 * means fraction, and "no_onset" is the reason why a pass found none. */
#include "results/serialize.h"

static json_t *serialize_sweep_passes(const decrest_descent *passes, size_t count,
                                      decrest_origin origin)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        const decrest_descent *pass = &passes[i];
        json_t *json = json_object();
        dc_json_set_string(&json, "variant", pass->variant);
        dc_json_set(&json, "repeat", pass->repeat ? json_integer(pass->repeat) : json_null());
        dc_json_set_string(&json, "no_onset", pass->no_onset);
        const dc_metric metrics[] = {
            DC_METRIC("peak_a", origin, pass->peak_a),
            DC_METRIC("onset_v", origin, pass->onset_v),
        };
        dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
        dc_json_append(&array, json);
    }
    return array;
}

decrest_status decrest_sweep_result_to_json(const decrest_sweep_result *result,
                                            const decrest_sweep_options *options, char **json,
                                            decrest_error *err)
{
    json_t *root = json_object();
    if (options->is_dry_run) {
        const dc_metric max_duration = DC_ESTIMATED("most_s", result->most_s);
        dc_json_set_metrics(&root, &max_duration, 1);
        dc_json_set_count(&root, "most_steps", result->most_steps);
        dc_json_set(&root, "commands", dc_json_from_strings(result->commands));
    } else {
        dc_json_set(
            &root, "points",
            serialize_sweep_passes(result->descents, result->descent_count, result->origin));
        dc_json_set_string(&root, "output", options->output_path);
        dc_json_set_count(&root, "steps", result->steps);
        dc_json_set_count(&root, "resumed_steps", result->resumed_steps);
    }
    dc_json_set_number(&root, "lowest_v", result->lowest_v);
    dc_json_set(&root, "notes", dc_json_from_strings(result->notes));
    return dc_json_export(root, json, err);
}

static json_t *serialize_line_point(const void *item)
{
    const decrest_line_point *point = item;
    json_t *json = json_object();
    dc_json_set_number(&json, "peak_a", point->peak_a);
    dc_json_set_number(&json, "onset_v", point->onset_v.value);
    dc_json_set_number(&json, "low_v", point->onset_v.value - point->onset_v.margin);
    dc_json_set_number(&json, "high_v", point->onset_v.value + point->onset_v.margin);
    return json;
}

static json_t *serialize_curve_point(const void *item)
{
    const decrest_curve_point *point = item;
    json_t *json = json_object();
    dc_json_set_number(&json, "supply_v", point->supply_v);
    dc_json_set_number(&json, "latency_s", point->latency_s);
    dc_json_set_number(&json, "throttled_share", point->throttled_share);
    dc_json_set_count(&json, "steps", point->steps);
    return json;
}

static json_t *serialize_variant(const decrest_fit_variant *variant, decrest_origin origin)
{
    json_t *json = json_object();
    dc_json_set_string(&json, "name", variant->name);
    const dc_metric metrics[] = {
        DC_METRIC("peak_a", origin, variant->peak_a),
        DC_METRIC("onset_v", origin, variant->onset_v),
        DC_METRIC("onsets", origin, variant->onsets),
        DC_METRIC("descents", origin, variant->descents),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "curve",
                DC_JSON_MAP(variant->curve, variant->curve_count, serialize_curve_point));
    return json;
}

json_t *dc_serialize_fit_result(const decrest_fit_result *result)
{
    json_t *variants = json_array();
    for (size_t i = 0; i < result->variant_count; i++)
        dc_json_append(&variants, serialize_variant(&result->variants[i], result->origin));

    /* A line that is fitted to measurements is an estimate. */
    decrest_origin line_origin =
        result->origin == DECREST_MEASURED ? DECREST_ESTIMATED : result->origin;
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_METRIC_WITH_MARGIN("slope_v_per_a", line_origin, result->slope_v_per_a),
        DC_METRIC_WITH_MARGIN("intercept_v", line_origin, result->intercept_v),
        DC_METRIC("shutdown_v", result->origin, result->shutdown_v),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set(&json, "is_significant", json_boolean(result->is_significant));
    dc_json_set(&json, "line", DC_JSON_MAP(result->line, result->line_count, serialize_line_point));
    dc_json_set(&json, "points",
                serialize_sweep_passes(result->descents, result->descent_count, result->origin));
    dc_json_set(&json, "variants", variants);
    dc_json_set(&json, "notes", dc_json_from_strings(result->notes));
    return json;
}

decrest_status decrest_fit_result_to_json(const decrest_fit_result *result,
                                          const decrest_fit_options *options, char **json,
                                          decrest_error *err)
{
    json_t *root = dc_serialize_fit_result(result);
    dc_json_set_string(&root, "output", options->output_path);
    return dc_json_export(root, json, err);
}
