#include "timing/trace_events.h"

#include <math.h>

enum { MAX_ID_BYTES = 200 };

static const dc_str keys[DC_EVENT_KEY_COUNT] = {
    [DC_EVENT_NAME] = DC_JSON_KEY("name"),   [DC_EVENT_PHASE] = DC_JSON_KEY("ph"),
    [DC_EVENT_START] = DC_JSON_KEY("ts"),    [DC_EVENT_DURATION] = DC_JSON_KEY("dur"),
    [DC_EVENT_PROCESS] = DC_JSON_KEY("pid"), [DC_EVENT_THREAD] = DC_JSON_KEY("tid"),
    [DC_EVENT_ARGS] = DC_JSON_KEY("args"),
};

decrest_status dc_scan_trace_events(dc_timing_reader *reader, dc_json_item_visitor *visit_event,
                                    void *context, bool allows_truncation)
{
    return dc_json_scan_array(&(dc_json_scan){
        .reader = reader,
        .array_key = "traceEvents",
        .keys = keys,
        .key_count = DC_EVENT_KEY_COUNT,
        .visit_item = visit_event,
        .context = context,
        .allows_truncation = allows_truncation,
    });
}

/* Writes up to MAX_ID_BYTES of `value` and a line break. Returns the position after them. */
static char *append_id(char *cursor, dc_str value)
{
    for (size_t i = 0; i < value.size && i < MAX_ID_BYTES; i++)
        *cursor++ = value.data[i];
    *cursor = '\n';
    return cursor + 1;
}

decrest_status dc_intern_value_pair(dc_map *ids, dc_str a, dc_str b, uint32_t *id,
                                    decrest_error *err)
{
    char buffer[2 * (MAX_ID_BYTES + 1)];
    dc_str key = dc_str_from_range(buffer, append_id(append_id(buffer, a), b));
    *id = dc_map_get(ids, key);
    if (*id == DC_NONE) {
        *id = (uint32_t)ids->count;
        DC_CHECK_ALLOC(key.data = dc_str_copy(ids->pool, key));
        DC_CHECK_ALLOC(dc_map_put(ids, key, *id));
    }
    return DECREST_OK;
}

decrest_status dc_parse_trace_event(const dc_timing_reader *reader, const dc_str *values,
                                    dc_map *thread_ids, dc_timing_event *event)
{
    dc_str start = values[DC_EVENT_START], duration = values[DC_EVENT_DURATION];
    double start_us = dc_json_parse_number(start);
    double duration_us = duration.size ? dc_json_parse_number(duration) : 0;
    if (isnan(start_us + duration_us))
        return dc_timing_reader_fail(
            reader, "the event's \"%s\" is missing or not a number; correct or remove the event",
            isnan(start_us) ? "ts" : "dur");
    *event = (dc_timing_event){.start_s = start_us / 1e6, .end_s = (start_us + duration_us) / 1e6};
    return dc_intern_value_pair(thread_ids, values[DC_EVENT_PROCESS], values[DC_EVENT_THREAD],
                                &event->thread_id, reader->err);
}
