/* The HTML reports of decrest_loadgen_run and decrest_workload_run, the runtime's benchmarks. A
 * span is the time interval of a request or of a subgraph's execution. "lanes" holds one track of
 * spans for each compute unit. */
#include "base/options.h"
#include "report/page.h"

#include <math.h>

/* [start_s, end_s, total_s, max_s, span_count] */
static json_t *serialize_span_group(const void *item)
{
    const decrest_span_group *group = item;
    json_t *json = json_array();
    dc_json_append(&json, dc_json_from_number(group->start_s));
    dc_json_append(&json, dc_json_from_number(group->end_s));
    dc_json_append(&json, dc_serialize_chart_value(group->total_s));
    dc_json_append(&json, dc_serialize_chart_value(group->max_s));
    dc_json_append(&json, json_integer((json_int_t)group->span_count));
    return json;
}

static json_t *serialize_span_track(const void *item)
{
    const decrest_span_track *track = item;
    return DC_JSON_MAP(track->groups, track->group_count, serialize_span_group);
}

static json_t *serialize_history(const decrest_loadgen_history *history)
{
    json_t *json = json_object();
    dc_json_set(&json, "percent", dc_serialize_envelope(&history->battery_percent));
    dc_json_set(&json, "hottest_c", dc_serialize_envelope(&history->max_temperature_c));
    dc_json_set(&json, "mode", dc_serialize_envelope(&history->mode));
    dc_json_set_number(&json, "duration_s", history->duration_s);
    dc_json_set(&json, "requests", serialize_span_track(&history->requests));
    dc_json_set(&json, "lanes",
                DC_JSON_MAP(history->units, history->unit_count, serialize_span_track));
    return json;
}

static void add_current_history(dc_page *page, const decrest_current_history *history)
{
    json_t *json = json_object();
    dc_json_set(&json, "peak_a", dc_serialize_envelope(&history->peak_a));
    dc_json_set(&json, "limit_a", dc_serialize_envelope(&history->limit_a));
    dc_page_set(page, page->json, "current_history", json);
}

static void append_current_verdict(dc_page *page, const decrest_current_check *check)
{
    if (check->overlap_count)
        DC_APPEND_VERDICT(page,
                          " The summed peak current of overlapping runs was at most %.2f A "
                          "(estimated).",
                          check->max_overlap_peak_a);
    else
        DC_APPEND_VERDICT(page, " No runs of different models or units overlapped.");
    if (!isfinite(check->min_limit_a))
        DC_APPEND_VERDICT(page, " There was no current limit.");
    else if (check->overlap_count)
        DC_APPEND_VERDICT(page, " It exceeded the limit in %zu of %zu overlaps.",
                          check->over_limit_count, check->overlap_count);
    if (check->solo_over_limit_count)
        DC_APPEND_VERDICT(page, " Runs that exceeded the limit on their own: %zu (estimated).",
                          check->solo_over_limit_count);
}

static void append_emulation_verdict(dc_page *page, const decrest_loadgen_result *result)
{
    for (size_t i = 0; i < result->history->unit_count; i++) {
        const decrest_unit_report *unit = &result->runtime.units[i];
        if (unit->is_software && result->history->units[i].group_count)
            DC_APPEND_VERDICT(
                page, " The unit %s is emulated: its timings do not reflect hardware.", unit->name);
    }
}

static void append_loadgen_verdict(dc_page *page, const decrest_loadgen_result *result)
{
    DC_APPEND_VERDICT(page,
                      "Served %zu requests at %.1f per second, and dropped %zu. The median latency "
                      "was %.3g ms, and the 99th percentile %.3g ms (measured).",
                      result->served_count, result->throughput_per_s, result->dropped_count,
                      1e3 * result->p50_latency_s, 1e3 * result->p99_latency_s);
    append_emulation_verdict(page, result);
}

decrest_status decrest_loadgen_result_write_report(const decrest_loadgen_result *result,
                                                   const char *subject, const char *path,
                                                   decrest_error *err)
{
    DC_REQUIRE(result->history, "%s: the result has no history to chart; set %s", path,
               DC_OPTION(records_history));
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_loadgen_result(result), err));
    dc_page_set(&page, page.json, "history", serialize_history(result->history));
    append_loadgen_verdict(&page, result);
    if (result->current && result->current->history && isfinite(result->current->min_limit_a)) {
        add_current_history(&page, result->current->history);
        append_current_verdict(&page, result->current);
    }
    return dc_page_finish(&page, "run", subject, path, err);
}

decrest_status decrest_workload_result_write_report(const decrest_workload_result *result,
                                                    const char *subject, const char *path,
                                                    decrest_error *err)
{
    DC_REQUIRE(result->current.history, "%s: the result has no history to chart; set %s", path,
               DC_OPTION(records_history));
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_workload_result(result), err));
    add_current_history(&page, result->current.history);
    DC_APPEND_VERDICT(&page,
                      "Served %zu requests of %zu models in %.3g s; %zu were dropped, %zu failed "
                      "and %zu missed their deadline (measured).",
                      result->served_count, result->model_count, result->elapsed_s,
                      result->dropped_count, result->failed_count, result->missed_deadline_count);
    append_current_verdict(&page, &result->current);
    for (size_t i = 0; i < result->model_count; i++) {
        const decrest_loadgen_result *model = &result->models[i];
        dc_page_set(&page, json_array_get(json_object_get(page.json, "models"), i), "history",
                    serialize_history(model->history));
        append_emulation_verdict(&page, model);
    }
    return dc_page_finish(&page, "run", subject, path, err);
}
