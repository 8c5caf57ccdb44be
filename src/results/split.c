/* JSON for decrest_split and decrest_verify. To split a model is to insert barriers: nodes that
 * pause the NPU's matrix unit to lower its peak current. "effect" compares the model before and
 * after; its "bound" is a lower bound on the peak, and "*_onset_v" is the supply voltage below
 * which the device throttles. "has_gain" means that the peak is lower. "measure" has the autotuning
 * results. A round is one measurement of a candidate model on the device. */
#include "results/serialize.h"

static json_t *serialize_effect(const decrest_split_effect *effect)
{
    decrest_origin before_origin = effect->before_origin, after_origin = effect->after_origin;
    json_t *json = json_object();
    dc_json_set_string(&json, "unit", effect->unit);
    dc_json_set_bool(&json, "has_gain", effect->has_gain);
    const dc_metric metrics[] = {
        DC_METRIC("before_peak", before_origin, effect->before_peak),
        DC_METRIC("after_peak", after_origin, effect->after_peak),
        DC_METRIC("before_latency_s", before_origin, effect->before_latency_s),
        DC_METRIC("after_latency_s", after_origin, effect->after_latency_s),
        DC_METRIC("min_peak_fraction", after_origin, effect->min_peak_fraction),
        DC_METRIC("max_peak_fraction", after_origin, effect->max_peak_fraction),
        DC_ESTIMATED("bound", effect->bound),
        DC_ESTIMATED("before_onset_v", effect->before_onset_v),
        DC_ESTIMATED("after_onset_v", effect->after_onset_v),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

/* The barrier's time is "at_s" in the estimated waveform of the model with barriers, "original_s"
 * in that of the original model, and "captured_s" in the original's measured waveform. */
static json_t *serialize_barrier(const void *item)
{
    const decrest_barrier *barrier = item;
    json_t *json = dc_serialize_insertion_point(&barrier->place);
    dc_json_set_count(&json, "first_row", barrier->first_row);
    dc_json_set_count(&json, "first_channel", barrier->first_channel);
    const dc_metric metrics[] = {
        DC_ESTIMATED("pause_s", barrier->pause_s),
        DC_ESTIMATED("at_s", barrier->at_s),
        DC_ESTIMATED("original_s", barrier->original_s),
        DC_ESTIMATED("captured_s", barrier->captured_s),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_rejection(const void *item)
{
    const decrest_rejection *rejection = item;
    json_t *json = dc_serialize_insertion_point(&rejection->place);
    dc_json_set_string(&json, "reason", rejection->reason);
    return json;
}

/* The predicted result of one algorithm for selecting insertion points. "burst_share" is the MAC
 * count of the longest uninterrupted matrix-unit sequence, relative to the original model's;
 * "least" and "most" are its minimum and maximum over the random seeds. */
static json_t *serialize_strategy_estimate(const void *item)
{
    const decrest_prospect *estimate = item;
    json_t *json = json_object();
    dc_json_set_count(&json, "barriers", estimate->barriers);
    dc_json_set_string(&json, "strategy", decrest_strategy_names()[estimate->strategy]);
    const dc_metric metrics[] = {
        DC_ESTIMATED("peak_fraction", estimate->peak_fraction),
        DC_ESTIMATED("latency_fraction", estimate->latency_fraction),
        DC_ESTIMATED("burst_share", estimate->burst_share),
        DC_ESTIMATED("least", estimate->least),
        DC_ESTIMATED("most", estimate->most),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_accuracy(const void *item)
{
    const decrest_accuracy *accuracy = item;
    json_t *json = json_object();
    dc_json_set_count(&json, "barriers", accuracy->barriers);
    const dc_metric metrics[] = {
        DC_MEASURED("max_error", accuracy->max_error),
        DC_MEASURED("relative_error", accuracy->relative_error),
        DC_MEASURED("top1_agreement", accuracy->top1_agreement),
        DC_MEASURED("top1", accuracy->top1),
        DC_MEASURED("top5", accuracy->top5),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    return json;
}

static json_t *serialize_round(const decrest_round *round,
                               const decrest_inference *original_inference)
{
    const decrest_inference *inference = round->trace.inference;
    json_t *json = json_object();
    const dc_metric metrics[] = {
        DC_MEASURED("peak", inference->peak.value),
        DC_MEASURED("peak_ci95", inference->peak.margin),
        DC_MEASURED("latency_s", inference->latency_s.value),
        DC_MEASURED("added_latency",
                    inference->latency_s.value / original_inference->latency_s.value - 1),
    };
    dc_json_set_metrics(&json, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set_string(&json, "outcome", decrest_round_outcome_names()[round->outcome]);
    dc_json_set(&json, "barriers",
                DC_JSON_MAP(round->barriers, round->barrier_count, serialize_barrier));
    dc_json_set(&json, "trace", dc_serialize_trace_result(&round->trace));
    return json;
}

static json_t *serialize_autotuning(const decrest_split_result *result)
{
    json_t *rounds = json_array();
    for (size_t i = 0; i < result->round_count; i++)
        dc_json_append(&rounds,
                       serialize_round(&result->rounds[i], result->rounds[0].trace.inference));
    json_t *json = json_object();
    dc_json_set(&json, "rounds", rounds);
    dc_json_set_count(&json, "chosen_round", result->chosen_round);
    dc_json_set_string(&json, "stopped_by", decrest_stop_names()[result->stopped_by]);
    dc_json_set_bool(&json, "outputs_compared", result->compares_on_device);
    return json;
}

json_t *dc_serialize_split_result(const decrest_split_result *result)
{
    bool is_identical = result->identical_on != DECREST_NOWHERE;
    json_t *json = json_object();
    dc_json_set_string(&json, "verdict", result->verdict);
    dc_json_set(&json, "effect", result->effect ? serialize_effect(result->effect) : json_null());
    dc_json_set(&json, "warnings", dc_json_from_strings(result->warnings));
    dc_json_add_tradeoffs(&json, result->tradeoffs, result->tradeoff_count, result->diagnostics);
    dc_json_set(&json, "barriers",
                DC_JSON_MAP(result->barriers, result->barrier_count, serialize_barrier));
    dc_json_set(&json, "rejections",
                DC_JSON_MAP(result->rejections, result->rejection_count, serialize_rejection));
    dc_json_set(
        &json, "prospects",
        DC_JSON_MAP(result->prospects, result->prospect_count, serialize_strategy_estimate));
    dc_json_set_string(&json, "identical_on",
                       is_identical ? decrest_output_check_names()[result->identical_on] : NULL);
    dc_json_set_count(&json, "samples", result->samples);
    dc_json_set(&json, "accuracy",
                DC_JSON_MAP(result->accuracy, result->accuracy_count, serialize_accuracy));
    dc_json_set(&json, "trace",
                result->trace ? dc_serialize_trace_result(result->trace) : json_null());
    dc_json_set(&json, "measure", result->round_count ? serialize_autotuning(result) : json_null());
    dc_json_set(&json, "before", dc_serialize_schedules(result->before, result->schedule_count));
    dc_json_set(&json, "after", dc_serialize_schedules(result->after, result->schedule_count));
    dc_json_add_compile_summary(&json, result->device, result->compiles, result->cache_hits);
    return json;
}

decrest_status decrest_split_result_to_json(const decrest_split_result *result, char **json,
                                            decrest_error *err)
{
    return dc_json_export(dc_serialize_split_result(result), json, err);
}
