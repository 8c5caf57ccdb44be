/* Reads per-layer timings from a generic Chrome trace: complete (X) events, and pairs of begin (B)
 * and end (E) events on one thread. A run is one inference. */
#include "timing/formats.h"

#include "table/unit.h"
#include "timing/runs.h"
#include "timing/trace_events.h"

#include <ctype.h>

/* The names that tracers use for the event around an inference, in order of preference. */
static const char *const run_names[] = {
    "inference", "model_run", "forward",      "invoke",    "infer", "predict",
    "run",       "request",   "ProfilerStep", "iteration", "step",  "frame",
};

typedef struct {
    dc_timing_reader *reader;
    dc_map thread_ids, request_ids;
    DC_LIST(dc_index_list) open_events; /* per thread, a stack of the events that have not ended */
} chrome_parser;

/* `decrest run` writes an event for each stage, a range of consecutive ONNX nodes that it executes
 * as one unit. The event's `args` name the inference request and the first and last node. */
static decrest_status parse_stage_args(chrome_parser *parser, dc_str args, dc_timing_event *event)
{
    dc_timing_reader *reader = parser->reader;
    dc_str request = dc_json_find_member(args, "request"), first_node_name, last_node_name;
    if (!request.size)
        return DECREST_OK;
    if (dc_json_find_member(args, "model").size && dc_json_find_member(args, "first_node").size)
        return dc_timing_reader_fail(reader, "the timeline has the events of several models; "
                                             "record one with a single model");
    DC_TRY(
        dc_json_decode_string(reader, dc_json_find_member(args, "first_node"), &first_node_name));
    DC_TRY(dc_json_decode_string(reader, dc_json_find_member(args, "last_node"), &last_node_name));
    event->is_stage = first_node_name.size && last_node_name.size;
    if (!event->is_stage)
        return DECREST_OK;
    DC_TRY(dc_timing_reader_intern_name(reader, first_node_name, &event->first_node_name_id));
    DC_TRY(dc_timing_reader_intern_name(reader, last_node_name, &event->last_node_name_id));
    return dc_intern_value_pair(&parser->request_ids, request, (dc_str){0}, &event->run_id,
                                reader->err);
}

/* Ends the event on top of `stack`. The stack may be empty, because a trace from a ring buffer may
 * start with end events. */
static decrest_status end_open_event(dc_timing_reader *reader, dc_index_list *stack, double end_s)
{
    dc_timing_event unmatched_event = {.start_s = end_s}, *event = &unmatched_event;
    if (stack->count) {
        stack->count--;
        event = &reader->events.items[stack->items[stack->count]];
    }
    if (!(end_s >= event->start_s && end_s < DC_MAX_EVENT_TIME))
        return dc_timing_reader_fail(reader,
                                     "the end event at %g s is before its begin event, or out of "
                                     "range; write each thread's events in time order",
                                     end_s);
    event->end_s = end_s;
    return DECREST_OK;
}

static decrest_status visit_event(void *context, const dc_str *values)
{
    chrome_parser *parser = context;
    dc_timing_reader *reader = parser->reader;
    decrest_error *err = reader->err;
    bool is_begin = dc_str_equal_cstr(values[DC_EVENT_PHASE], "\"B\"");
    bool is_end = dc_str_equal_cstr(values[DC_EVENT_PHASE], "\"E\"");
    if (!is_begin && !is_end && !dc_str_equal_cstr(values[DC_EVENT_PHASE], "\"X\""))
        return DECREST_OK;
    dc_timing_event event;
    DC_TRY(dc_parse_trace_event(reader, values, &parser->thread_ids, &event));
    if (event.thread_id == parser->open_events.count)
        DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, parser->open_events, (dc_index_list){0}));
    dc_index_list *stack = &parser->open_events.items[event.thread_id];
    if (is_end)
        return end_open_event(reader, stack, event.start_s);
    if (is_begin)
        DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, *stack, (uint32_t)reader->events.count));
    DC_TRY(parse_stage_args(parser, values[DC_EVENT_ARGS], &event));
    dc_str name;
    DC_TRY(dc_json_decode_string(reader, values[DC_EVENT_NAME], &name));
    return dc_timing_reader_add_event(reader, name.size ? name : dc_str_from_cstr("unnamed"),
                                      event);
}

/* Returns the index in run_names of a name such as "Inference" or "ProfilerStep#12", or the size of
 * that array. */
static size_t get_run_name_rank(const char *event_name)
{
    dc_str name = dc_str_from_cstr(event_name);
    while (name.size && isdigit((unsigned char)name.data[name.size - 1]))
        name.size--;
    size_t rank = 0;
    while (rank < DC_ARRAY_SIZE(run_names) &&
           !dc_name_equal(name, dc_str_from_cstr(run_names[rank])))
        rank++;
    return rank;
}

/* Assigns one name ID to all events with the best-ranked run name, and returns it, or DC_NONE.
 * `ranks` is a scratch array with an element for each name. */
static uint32_t merge_run_names(dc_timing_reader *reader, uint8_t *ranks)
{
    uint32_t best_id = 0;
    for (uint32_t i = 0; i < reader->names.count; i++) {
        ranks[i] = (uint8_t)get_run_name_rank(reader->names.items[i]);
        best_id = ranks[i] < ranks[best_id] ? i : best_id;
    }
    if (!reader->names.count || ranks[best_id] == DC_ARRAY_SIZE(run_names))
        return DC_NONE;
    for (size_t i = 0; i < reader->events.count; i++)
        if (ranks[reader->events.items[i].name_id] == ranks[best_id])
            reader->events.items[i].name_id = best_id;
    return best_id;
}

decrest_status dc_read_chrome_trace(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    chrome_parser parser = {.reader = reader,
                            .thread_ids.pool = reader->scratch_pool,
                            .request_ids.pool = reader->scratch_pool};
    DC_TRY(dc_scan_trace_events(reader, visit_event, &parser, true));
    size_t unclosed_count = 0;
    for (size_t thread_id = 0; thread_id < parser.open_events.count; thread_id++) {
        const dc_index_list *stack = &parser.open_events.items[thread_id];
        for (size_t i = 0; i < stack->count; i++)
            reader->events.items[stack->items[i]].run_id = DC_NONE;
        unclosed_count += stack->count;
    }
    if (unclosed_count)
        DC_WARN(&reader->warnings, "Skipped events that never ended: %zu.", unclosed_count);

    if (parser.request_ids.count) {
        for (size_t i = 0; i < reader->events.count; i++)
            if (!reader->events.items[i].is_stage)
                reader->events.items[i].run_id = DC_NONE;
        return DECREST_OK;
    }
    uint8_t *ranks;
    DC_CHECK_ALLOC(ranks = DC_NEW(reader->scratch_pool, uint8_t, reader->names.count));
    uint32_t run_name_id = merge_run_names(reader, ranks);
    if (run_name_id == DC_NONE)
        run_name_id = dc_find_enclosing_name(reader);
    DC_TRY(dc_assign_runs_by_nesting(reader, run_name_id, true));
    if (run_name_id != DC_NONE)
        return DECREST_OK;
    return dc_assign_runs_by_first_name(reader,
                                        "enclose each inference in an event named \"inference\"");
}
