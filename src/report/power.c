/* The HTML reports that chart current over time: scan, split, trace and compare. A profile is the
 * waveform of one inference, either estimated from the NPU compiler's schedule or measured in a
 * capture (a recording of supply current). A burst is an interval whose peak-to-average power ratio
 * (PAPR) reaches the threshold gamma. A superlayer is an uninterrupted sequence of matrix-unit
 * operations. A round is one measurement of a candidate model. */
#include "report/page.h"

#include <math.h>
#include <stdlib.h>

/* The envelope of `values`, which has the length and the time step of `profile`. */
static json_t *serialize_series(const decrest_profile *profile, const float *values)
{
    decrest_outline *envelope = calloc(1, sizeof *envelope);
    if (!envelope)
        return NULL;
    envelope->step_s = profile->step_s;
    for (size_t i = 0; i < profile->count; i++)
        decrest_outline_add(envelope, ((double)i + 0.5) * profile->step_s, values[i]);
    json_t *json = dc_serialize_envelope(envelope);
    free(envelope);
    return json;
}

static json_t *serialize_chart_layer(const void *item)
{
    const decrest_layer *layer = item;
    json_t *json = json_object();
    dc_json_set_string(&json, "name", layer->name);
    dc_json_set(&json, "start_s", dc_serialize_chart_value(layer->start_s));
    dc_json_set(&json, "end_s", dc_serialize_chart_value(layer->end_s));
    dc_json_set(&json, "peak", dc_serialize_chart_value(layer->peak));
    return json;
}

/* Extends each element of page->json[key]. `schedules` may be NULL. */
static void add_estimated_series(dc_page *page, const char *key, const decrest_schedule *schedules,
                                 size_t count)
{
    for (size_t i = 0; schedules && i < count; i++) {
        const decrest_profile *profile = &schedules[i].profile;
        json_t *schedule_json = json_array_get(json_object_get(page->json, key), i);
        dc_page_set(page, schedule_json, "profile", serialize_series(profile, profile->values));
        dc_page_set(page, schedule_json, "layers",
                    DC_JSON_MAP(profile->layers, profile->layer_count, serialize_chart_layer));
    }
}

/* Joins the spans whose gap is below `step_s`, which bounds the size of the page. */
static json_t *serialize_spans(const decrest_population *population, double step_s)
{
    json_t *json = json_array();
    const decrest_time_span *spans = population->spans;
    for (size_t first = 0, last = 0; last < population->count; last++) {
        if (last + 1 < population->count && spans[last + 1].start_s - spans[last].end_s < step_s)
            continue;
        json_t *span_json = json_array();
        dc_json_append(&span_json, dc_serialize_chart_value(spans[first].start_s));
        dc_json_append(&span_json, dc_serialize_chart_value(spans[last].end_s));
        dc_json_append(&json, span_json);
        first = last + 1;
    }
    return json;
}

static void add_measured_series(dc_page *page, json_t *trace_json,
                                const decrest_trace_result *trace)
{
    if (trace->capture.outline) {
        json_t *spans_json = json_array();
        for (size_t i = 0; i < trace->population_count; i++)
            dc_json_append(&spans_json,
                           serialize_spans(&trace->populations[i], trace->capture.outline->step_s));
        dc_page_set(page, trace_json, "population_spans", spans_json);
        dc_page_set(page, trace_json, "outline", dc_serialize_envelope(trace->capture.outline));
    }
    if (!trace->inference)
        return;
    const decrest_profile *profile = &trace->inference->profile;
    dc_page_set(page, trace_json, "profile", serialize_series(profile, profile->values));
    dc_page_set(page, trace_json, "p10", serialize_series(profile, trace->inference->low));
    dc_page_set(page, trace_json, "p90", serialize_series(profile, trace->inference->high));
}

static void append_scan_verdict(dc_page *page, const decrest_schedule *schedule)
{
    const decrest_profile *profile = &schedule->profile;
    DC_APPEND_VERDICT(
        page, "On %s the peak is %.2f A and the latency %.4g ms, at a PAPR of %.2f (estimated). ",
        schedule->soc_name, profile->peak, profile->latency_s * 1e3, profile->papr);
    if (!isnan(schedule->onset_v))
        DC_APPEND_VERDICT(page, "Throttling begins below %.3f V (estimated). ", schedule->onset_v);
    if (schedule->superlayer_count) {
        double longest_macs = schedule->superlayers[0].macs;
        DC_APPEND_VERDICT(page,
                          "The longest superlayer has %.3g GMAC, %.0f%% of the total (compiled). ",
                          longest_macs / 1e9, 100 * longest_macs / schedule->macs);
    } else {
        DC_APPEND_VERDICT(page, "No layer uses the matrix unit (compiled). ");
    }
    DC_APPEND_VERDICT(page, "Current was not measured.");
}

decrest_status decrest_scan_result_write_report(const decrest_scan_result *result,
                                                const char *subject, const char *path,
                                                decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_scan_result(result), err));
    dc_page_set(&page, page.json, "gamma", dc_json_from_number(decrest_split_defaults().gamma));
    dc_page_set(&page, page.json, "device", dc_json_from_string(result->device));
    add_estimated_series(&page, "schedules", result->schedules, result->schedule_count);
    append_scan_verdict(&page, &result->schedules[0]);
    return dc_page_finish(&page, "scan", subject, path, err);
}

decrest_status decrest_split_result_write_report(const decrest_split_result *result,
                                                 const decrest_split_options *options,
                                                 const char *subject, const char *path,
                                                 decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_split_result(result), err));
    dc_page_set(&page, page.json, "gamma", dc_json_from_number(options->gamma));
    add_estimated_series(&page, "before", result->before, result->schedule_count);
    add_estimated_series(&page, "after", result->after, result->schedule_count);
    if (result->trace)
        add_measured_series(&page, json_object_get(page.json, "trace"), result->trace);
    if (result->chosen_round > 0 && result->chosen_round < result->round_count) {
        json_t *rounds = json_object_get(json_object_get(page.json, "measure"), "rounds");
        json_t *trace_json = json_object_get(json_array_get(rounds, result->chosen_round), "trace");
        add_measured_series(&page, trace_json, &result->rounds[result->chosen_round].trace);
    }
    DC_APPEND_VERDICT(&page, "%s", result->verdict);
    return dc_page_finish(&page, "split", subject, path, err);
}

/* Appends `text`, then `value` with three or four digits and an SI prefix on `unit`. */
static void append_quantity(dc_page *page, const char *text, double value, const char *unit)
{
    double magnitude = value == 0 ? INFINITY : fabs(value);
    const char *prefix = magnitude < 1e-3 ? "u" : magnitude < 1 ? "m" : "";
    double scale = magnitude < 1e-3 ? 1e-6 : magnitude < 1 ? 1e-3 : 1;
    int decimal_count = magnitude >= 100 * scale ? 1 : magnitude < 1e-3 ? 3 : 2;
    DC_APPEND_VERDICT(page, "%s%.*f %s%s", text, decimal_count, value / scale, prefix, unit);
}

static void append_trace_verdict(dc_page *page, const decrest_trace_result *result)
{
    const decrest_inference *inference = result->inference;
    if (!inference) {
        append_quantity(page, "The highest sample is ", result->capture.peak, result->capture.unit);
        append_quantity(page, ", and the mean ", result->capture.mean, result->capture.unit);
        DC_APPEND_VERDICT(page, " (measured). %s", dc_get_no_inference_reason(result));
        return;
    }
    append_quantity(page, "An inference takes ", inference->latency_s.value, "s");
    append_quantity(page, " and peaks at ", inference->peak.value, inference->profile.unit);
    DC_APPEND_VERDICT(page, ", a PAPR of %.2f (measured, averaged over %zu of %zu inferences). ",
                      inference->papr.value, inference->folded, inference->count);
    if (inference->hot_count)
        DC_APPEND_VERDICT(page, "It reaches gamma %g in %zu burst%s.", inference->gamma,
                          inference->hot_count, inference->hot_count == 1 ? "" : "s");
    else
        DC_APPEND_VERDICT(page, "It never reaches gamma %g.", inference->gamma);
    if (inference->throttled_fraction > 0)
        DC_APPEND_VERDICT(page, " %.0f%% of the runs are throttled.",
                          100 * inference->throttled_fraction);
    if (inference->ambiguity)
        DC_APPEND_VERDICT(page, " This result is ambiguous. %s", inference->ambiguity);
    if (result->alignment && result->alignment->is_doubtful)
        DC_APPEND_VERDICT(page, " The layer alignment is unreliable: %s",
                          result->alignment->reason);
}

decrest_status decrest_trace_result_write_report(const decrest_trace_result *result,
                                                 const char *subject, const char *path,
                                                 decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_trace_result(result), err));
    add_measured_series(&page, page.json, result);
    append_trace_verdict(&page, result);
    return dc_page_finish(&page, "trace", subject, path, err);
}

static void append_percent_change(dc_page *page, const char *text, decrest_statistic ratio)
{
    DC_APPEND_VERDICT(page, "%s%+.1f%%", text, 100 * (ratio.value - 1));
    if (!isnan(ratio.margin))
        DC_APPEND_VERDICT(page, " ± %.1f", 100 * ratio.margin);
}

static void append_compare_verdict(dc_page *page, const decrest_compare_result *result)
{
    DC_APPEND_VERDICT(page, "Relative to %s,", result->traces[0].path);
    for (size_t i = 1; i < result->count; i++) {
        const decrest_ratios *ratios = &result->ratios[i];
        DC_APPEND_VERDICT(page, " %s changes", result->traces[i].path);
        append_percent_change(page, " the peak by ", ratios->peak);
        append_percent_change(page, " and the latency by ", ratios->latency);
        DC_APPEND_VERDICT(page, " (measured)");
        decrest_statistic gain_v = ratios->margin_gained_v;
        if (!isnan(gain_v.margin))
            DC_APPEND_VERDICT(page, ", and the voltage margin by %+.0f mV ± %.1f (estimated)",
                              1e3 * gain_v.value, 1e3 * gain_v.margin);
        else if (!isnan(gain_v.value))
            DC_APPEND_VERDICT(page, ", and the voltage margin by %+.0f mV (estimated, no interval)",
                              1e3 * gain_v.value);
        DC_APPEND_VERDICT(page, ".");
    }
}

decrest_status decrest_compare_result_write_report(const decrest_compare_result *result,
                                                   const char *subject, const char *path,
                                                   decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_compare_result(result), err));
    json_t *captures = json_object_get(page.json, "captures");
    for (size_t i = 0; i < result->count; i++)
        add_measured_series(&page, json_array_get(captures, i), &result->traces[i]);
    append_compare_verdict(&page, result);
    return dc_page_finish(&page, "compare", subject, path, err);
}
