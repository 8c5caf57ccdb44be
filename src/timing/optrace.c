/* Reads an optrace, the per-op profile of Qualcomm's QNN SDK, as the Chrome trace that
 * qnn-profile-viewer exports. It has one inference, timed in cycles. Each QNN op (graph node) is
 * compiled to several ops of the HTP (Hexagon Tensor Processor, the NPU), each with its own event.
 * Processes other than 0 repeat the same events. */
#include "timing/formats.h"

#include "timing/trace_events.h"

#include <math.h>

typedef struct {
    dc_timing_reader *reader;
    dc_map thread_ids;
} optrace_parser;

/* Merges the HTP ops of each QNN op into one event. */
static decrest_status visit_event(void *context, const dc_str *values)
{
    optrace_parser *parser = context;
    dc_timing_reader *reader = parser->reader;
    dc_str name = {0};
    if (dc_json_parse_number(values[DC_EVENT_PROCESS]) == 0 &&
        dc_str_equal_cstr(values[DC_EVENT_PHASE], "\"X\""))
        DC_TRY(dc_json_decode_string(
            reader, dc_json_find_member(values[DC_EVENT_ARGS], "QNN Op Name"), &name));
    if (!name.size)
        return DECREST_OK;
    dc_timing_event event;
    DC_TRY(dc_parse_trace_event(reader, values, &parser->thread_ids, &event));
    event.name_id = dc_map_get(&reader->name_ids, name);
    if (event.name_id == DC_NONE)
        return dc_timing_reader_add_event(reader, name, event);
    DC_TRY(dc_timing_reader_check_event(reader, &event));
    /* There is one event per name, so a name ID is also an event index. */
    dc_timing_event *merged_event = &reader->events.items[event.name_id];
    merged_event->start_s = fmin(merged_event->start_s, event.start_s);
    merged_event->end_s = fmax(merged_event->end_s, event.end_s);
    return DECREST_OK;
}

decrest_status dc_read_optrace(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    optrace_parser parser = {.reader = reader, .thread_ids.pool = reader->scratch_pool};
    DC_TRY(dc_scan_trace_events(reader, visit_event, &parser, false));
    reader->timings->kind = DC_TIMING_RUN_RELATIVE;
    reader->timings->has_seconds = false;
    DC_WARN(&reader->warnings,
            "Each QNN op spans from its first HTP op to its last, so layers overlap.");
    return DECREST_OK;
}
