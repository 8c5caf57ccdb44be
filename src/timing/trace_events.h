/* Parsing for the formats that are based on Chrome's Trace Event Format. */
#ifndef DC_TIMING_TRACE_EVENTS_H
#define DC_TIMING_TRACE_EVENTS_H

#include "timing/json.h"

/* The indices of the values that a visitor receives. */
enum {
    DC_EVENT_NAME,
    DC_EVENT_PHASE,
    DC_EVENT_START,
    DC_EVENT_DURATION,
    DC_EVENT_PROCESS,
    DC_EVENT_THREAD,
    DC_EVENT_ARGS,
    DC_EVENT_KEY_COUNT,
};

/* Calls dc_json_scan_array on the trace events of reader->text. */
decrest_status dc_scan_trace_events(dc_timing_reader *reader, dc_json_item_visitor *visit_event,
                                    void *context, bool allows_truncation);

/* Equal pairs of JSON values get the same ID. IDs are consecutive from 0. ids->pool must be set. */
decrest_status dc_intern_value_pair(dc_map *ids, dc_str a, dc_str b, uint32_t *id,
                                    decrest_error *err);

/* Initializes *event with its times and its ID in `thread_ids`. A missing "dur" is 0. */
decrest_status dc_parse_trace_event(const dc_timing_reader *reader, const dc_str *values,
                                    dc_map *thread_ids, dc_timing_event *event);

#endif
