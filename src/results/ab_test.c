/* JSON for decrest_ab_test, which compares a split model with its original in pairs of blocks. */
#include "abtest/analysis.h"
#include "results/serialize.h"

/* `margins` may be NULL. */
static json_t *serialize_metrics(const decrest_ab_metrics *values,
                                 const decrest_ab_metrics *margins)
{
    dc_metric metrics[DC_AB_METRIC_COUNT];
    for (size_t i = 0; i < DC_AB_METRIC_COUNT; i++)
        metrics[i] = (dc_metric){.key = dc_ab_metric_fields[i].name,
                                 .origin = DECREST_MEASURED,
                                 .value = dc_ab_metrics_get(values, i),
                                 .has_margin = margins != NULL,
                                 .margin = margins ? dc_ab_metrics_get(margins, i) : 0};
    json_t *json = json_object();
    dc_json_set_metrics(&json, metrics, DC_AB_METRIC_COUNT);
    return json;
}

static json_t *serialize_band(const void *item)
{
    const decrest_ab_band *band = item;
    json_t *json = json_object();
    dc_json_set_number(&json, "min_charge_percent", band->min_charge_percent);
    dc_json_set_number(&json, "max_charge_percent", band->max_charge_percent);
    dc_json_set_count(&json, "pair_count", band->pair_count);
    dc_json_set_string(&json, "outcome", decrest_ab_outcome_names()[band->outcome]);
    dc_json_set_number(&json, "p_value", band->p_value);
    dc_json_set(&json, "original", serialize_metrics(&band->original, NULL));
    dc_json_set(&json, "split", serialize_metrics(&band->split, NULL));
    dc_json_set(&json, "difference", serialize_metrics(&band->difference, &band->margin));
    return json;
}

static json_t *serialize_block(const void *item)
{
    const decrest_ab_block *block = item;
    json_t *json = json_object();
    dc_json_set_count(&json, "pair_index", block->pair_index);
    dc_json_set_bool(&json, "is_split", block->is_split);
    dc_json_set_count(&json, "run_count", block->run_count);
    dc_json_set_number(&json, "charge_percent", block->charge_percent);
    dc_json_set(&json, "on_mains",
                block->on_mains == DECREST_UNSURE ? json_null()
                                                  : json_boolean(block->on_mains == DECREST_YES));
    for (size_t i = 0; i < DC_AB_METRIC_COUNT; i++)
        dc_json_set_number(&json, dc_ab_metric_fields[i].name,
                           dc_ab_metrics_get(&block->metrics, i));
    return json;
}

json_t *dc_serialize_ab_test_result(const decrest_ab_test_result *result)
{
    json_t *json = json_object();
    dc_json_set_string(&json, "verdict", result->verdict);
    dc_json_set_string(&json, "outcome", decrest_ab_outcome_names()[result->outcome]);
    dc_json_set_string(&json, "stop_reason", result->stop_reason);
    dc_json_set_string(&json, "path", result->path);
    dc_json_set_string(&json, "model_name", result->model_name);
    dc_json_set_string(&json, "unit", result->unit);
    dc_json_set_string(&json, "npu_mode", result->npu_mode);
    dc_json_set_count(&json, "barrier_count", result->barrier_count);
    dc_json_set_number(&json, "rate_hz", result->rate_hz);
    dc_json_set_number(&json, "block_s", result->block_s);
    const dc_metric metrics[] = {
        DC_MEASURED("output_error", result->output_error),
        DC_MEASURED("original_latency_s", result->original_latency_s),
        {.key = "added_latency_s",
         .origin = DECREST_MEASURED,
         .value = result->added_latency_s,
         .has_margin = true,
         .margin = result->added_latency_margin_s},
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set_nested(&json, "origin", "blocks",
                       json_string(decrest_origin_name(DECREST_MEASURED)));
    dc_json_set(&json, "overall", serialize_band(&result->overall));
    dc_json_set(&json, "bands", DC_JSON_MAP(result->bands, result->band_count, serialize_band));
    dc_json_set(&json, "blocks", DC_JSON_MAP(result->blocks, result->block_count, serialize_block));
    dc_json_set(&json, "notes", dc_json_from_strings(result->notes));
    return json;
}

decrest_status decrest_ab_test_result_to_json(const decrest_ab_test_result *result, char **json,
                                              decrest_error *err)
{
    return dc_json_export(dc_serialize_ab_test_result(result), json, err);
}
