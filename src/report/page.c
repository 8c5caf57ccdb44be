#include "report/page.h"

#include <stdio.h>
#include <stdlib.h>

decrest_status dc_page_begin(dc_page *page, json_t *json, decrest_error *err)
{
    dc_pool *pool = json ? dc_pool_new(NULL) : NULL;
    if (!pool)
        json_decref(json);
    DC_CHECK_ALLOC(pool);
    *page = (dc_page){.pool = pool, .json = json, .verdict = {.pool = pool}};
    return DECREST_OK;
}

void dc_page_set(dc_page *page, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        page->has_failed = true;
}

/* Returns NULL if out of memory. */
static const char *escape_unprintable(dc_pool *pool, const char *text)
{
    size_t capacity = DC_ESCAPED_CAPACITY(strlen(text));
    char *buffer = DC_NEW(pool, char, capacity);
    return buffer ? dc_escape_text(text, DC_ESCAPE_UNPRINTABLE, buffer, capacity) : NULL;
}

static decrest_status write_page(const dc_page *page, const char *command, const char *subject,
                                 const char *path, decrest_error *err)
{
    decrest_report report = {.command = command};
    DC_CHECK_ALLOC(!page->has_failed && !page->verdict.has_failed);
    DC_CHECK_ALLOC(report.subject = escape_unprintable(page->pool, subject));
    DC_CHECK_ALLOC(report.verdict = escape_unprintable(page->pool, page->verdict.bytes.items));
    DC_CHECK_ALLOC(report.json = dc_json_format_compact(page->pool, page->json));
    return decrest_report_write(path, &report, err);
}

decrest_status dc_page_finish(dc_page *page, const char *command, const char *subject,
                              const char *path, decrest_error *err)
{
    decrest_status status = write_page(page, command, subject, path, err);
    json_decref(page->json);
    dc_pool_free(page->pool);
    return status;
}

json_t *dc_serialize_chart_value(double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.5g", value); /* strtod expects the same locale */
    return dc_json_from_number(strtod(text, NULL));
}

static json_t *serialize_bin(const void *item)
{
    return dc_serialize_chart_value(*(const float *)item);
}

static bool has_distinct_minimum(const decrest_outline *envelope)
{
    for (size_t i = 0; i < envelope->count; i++)
        if (envelope->low[i] < envelope->high[i])
            return true;
    return false;
}

json_t *dc_serialize_envelope(const decrest_outline *envelope)
{
    json_t *json = json_object();
    dc_json_set_number(&json, "step_s", envelope->step_s);
    if (has_distinct_minimum(envelope))
        dc_json_set(&json, "low", DC_JSON_MAP(envelope->low, envelope->count, serialize_bin));
    dc_json_set(&json, "high", DC_JSON_MAP(envelope->high, envelope->count, serialize_bin));
    return json;
}
