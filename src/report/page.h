/* The content of an HTML report: a result's JSON, the chart series added to it, and the verdict,
 * which is the summary paragraph at the top. The scripts in views/ turn the JSON into charts and
 * tables. */
#ifndef DC_REPORT_PAGE_H
#define DC_REPORT_PAGE_H

#include "results/serialize.h"
#include "results/text.h"

#include <decrest/report.h>

/* Allocation failures are sticky, and dc_page_finish reports them. */
typedef struct {
    dc_pool *pool;
    json_t *json;
    dc_buffer verdict;
    bool has_failed;
} dc_page;

/* Takes ownership of `json`, which may be NULL after an allocation failure. On success the caller
 * must call dc_page_finish. */
decrest_status dc_page_begin(dc_page *page, json_t *json, decrest_error *err);

/* Sets object[key], where `object` is page->json or is nested in it. Takes ownership of `value`. */
void dc_page_set(dc_page *page, json_t *object, const char *key, json_t *value);

/* Appends to the verdict, like printf. */
#define DC_APPEND_VERDICT(page, ...) dc_buffer_append_format(&(page)->verdict, __VA_ARGS__)

/* Writes the page for `command` to `path`, and releases the page even on failure. */
decrest_status dc_page_finish(dc_page *page, const char *command, const char *subject,
                              const char *path, decrest_error *err);

/* Rounds to five significant digits, which exceeds a chart's resolution. */
json_t *dc_serialize_chart_value(double value);

/* {step_s, low[], high[]}. Omits `low` if it equals `high`. */
json_t *dc_serialize_envelope(const decrest_outline *envelope);

#endif
