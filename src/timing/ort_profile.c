/* Reads the profile of ONNX Runtime: a Chrome trace with an event for each kernel and each run
 * (inference). A QNN partition is a subgraph that runs on Qualcomm's NPU as one kernel. From
 * version 2.8, the QNN provider appends its own events, with the nodes of each execution of a
 * partition. Those nodes replace the kernel. */
#include "timing/formats.h"

#include "base/number.h"
#include "timing/qnn_events.h"
#include "timing/runs.h"
#include "timing/trace_events.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    dc_timing_reader *reader;
    dc_map thread_ids;
    dc_qnn_parser qnn;
    bool has_qnn_partition;
} ort_profile_parser;

static decrest_status decode_member(const dc_timing_reader *reader, dc_str object, const char *key,
                                    dc_str *text)
{
    return dc_json_decode_string(reader, dc_json_find_member(object, key), text);
}

/* The value of an event is in its `args`, unless it is a time. */
static decrest_status add_qnn_event(ort_profile_parser *parser, dc_str name, const dc_str *values)
{
    dc_timing_reader *reader = parser->reader;
    dc_str args = values[DC_EVENT_ARGS], value = dc_json_find_member(args, "value");
    dc_str level, parent_name;
    dc_qnn_event event = {.identifier = name,
                          .value = value.size ? value : values[DC_EVENT_DURATION],
                          .start_s = dc_json_parse_number(values[DC_EVENT_START]) / 1e6};
    if (!(fabs(event.start_s) < DC_MAX_EVENT_TIME))
        return dc_timing_reader_fail(
            reader, "the event's \"ts\" is missing or not a number; correct or remove the event");
    if (dc_str_has_prefix(event.value, "\""))
        DC_TRY(dc_json_decode_string(reader, event.value, &event.value));
    DC_TRY(decode_member(reader, args, "unit", &event.unit));
    DC_TRY(decode_member(reader, args, "level", &level));
    DC_TRY(decode_member(reader, args, "parent_ort_node", &parent_name));
    DC_TRY(dc_timing_reader_intern_name(reader, parent_name, &event.parent_name_id));
    event.is_node = dc_str_equal_cstr(level, "SUB-EVENT");
    return dc_qnn_parser_add_event(&parser->qnn, &event);
}

static bool has_member_value(dc_str object, const char *key, const char *value)
{
    return dc_str_equal_cstr(dc_json_find_member(object, key), value);
}

static decrest_status visit_event(void *context, const dc_str *values)
{
    ort_profile_parser *parser = context;
    dc_timing_reader *reader = parser->reader;
    dc_str name, args = values[DC_EVENT_ARGS];
    DC_TRY(dc_json_decode_string(reader, values[DC_EVENT_NAME], &name));
    if (!dc_str_contains(name, "_kernel_time") && !dc_str_equal_cstr(name, "model_run"))
        return has_member_value(args, "qnn_operation", "\"execute\"")
                   ? add_qnn_event(parser, name, values)
                   : DECREST_OK;
    /* Searching `args` is slow, so it is done once per name. */
    if (dc_map_get(&reader->name_ids, name) == DC_NONE)
        parser->has_qnn_partition |= has_member_value(args, "provider", "\"QNNExecutionProvider\"");
    dc_timing_event event;
    DC_TRY(dc_qnn_parser_end_execution(&parser->qnn));
    DC_TRY(dc_parse_trace_event(reader, values, &parser->thread_ids, &event));
    return dc_timing_reader_add_event(reader, name, event);
}

static int compare_executions(const void *left, const void *right)
{
    const dc_qnn_execution *a = left, *b = right;
    int order = dc_compare_values(a->parent_name_id, b->parent_name_id);
    return order ? order : dc_compare_values(a->start_s, b->start_s);
}

/* Returns 0 if the kernel is the execution's parent, and encloses its midpoint. */
static int compare_kernel_to_execution(const void *left, const void *right)
{
    const dc_timing_event *kernel = left;
    const dc_qnn_execution *execution = right;
    double midpoint_s = execution->start_s + execution->duration_s / 2;
    int order = dc_compare_values(kernel->name_id, execution->parent_name_id);
    return order ? order : (kernel->start_s > midpoint_s) - (kernel->end_s < midpoint_s);
}

/* Returns the number of kernels replaced. The nodes take the kernel's thread, since the provider
 * numbers its threads differently. */
static size_t replace_partitions(dc_timing_reader *reader, dc_qnn_execution *executions,
                                 size_t count)
{
    size_t replaced_count = 0;
    qsort(executions, count, sizeof *executions, compare_executions);
    for (size_t i = 0; i < reader->events.count; i++) {
        dc_timing_event *kernel = &reader->events.items[i];
        dc_qnn_execution *execution =
            bsearch(kernel, executions, count, sizeof *executions, compare_kernel_to_execution);
        if (!execution || execution->first_index == execution->end_index)
            continue;
        kernel->run_id = DC_NONE;
        dc_qnn_execution_schedule(execution, reader, 0, kernel->thread_id);
        execution->first_index = execution->end_index; /* concurrent kernels may overlap */
        replaced_count++;
    }
    return replaced_count;
}

decrest_status dc_read_ort_profile(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    ort_profile_parser parser = {
        .reader = reader, .thread_ids.pool = reader->scratch_pool, .qnn.reader = reader};
    DC_TRY(dc_scan_trace_events(reader, visit_event, &parser, true));
    DC_TRY(dc_qnn_parser_end_execution(&parser.qnn));
    size_t count = parser.qnn.executions.count;
    if (count) {
        size_t replaced_count = replace_partitions(reader, parser.qnn.executions.items, count);
        if (replaced_count < count)
            DC_WARN(&reader->warnings, "Skipped QNN executions outside every kernel: %zu.",
                    count - replaced_count);
        DC_TRY(dc_qnn_parser_add_warnings(&parser.qnn));
    } else if (parser.has_qnn_partition) {
        DC_WARN(&reader->warnings,
                "The profile has each QNN partition as one node. For the layers inside it, set "
                "profiling_level=detailed; before version 2.8 of the QNN provider, use its CSV.");
    }
    uint32_t run_name_id;
    DC_TRY(dc_timing_reader_intern_name(reader, dc_str_from_cstr("model_run"), &run_name_id));
    return dc_assign_runs_by_nesting(reader, run_name_id, false);
}
