#include "timing/qnn_events.h"

#include "table/cell_value.h"
#include "table/csv_tokenizer.h"

static bool has_nodes(const dc_qnn_execution *execution)
{
    return execution->end_index > execution->first_index;
}

static bool has_cycle_counts(const dc_qnn_parser *parser)
{
    return parser->executions.count && parser->executions.items[0].is_in_cycles;
}

decrest_status dc_qnn_parser_end_execution(dc_qnn_parser *parser)
{
    decrest_error *err = parser->reader->err;
    dc_qnn_execution execution = parser->open_execution;
    parser->open_execution = (dc_qnn_execution){0};
    /* A file may list the nodes in both units. Cycles are more precise. */
    if (!has_nodes(&execution) || (has_cycle_counts(parser) && !execution.is_in_cycles))
        return DECREST_OK;
    if (!execution.is_in_cycles && execution.duration_s == 0)
        execution.duration_s = execution.total_cost;
    if (execution.duration_s == 0 || execution.total_cost == 0) {
        parser->has_untimed_execution = true;
        return DECREST_OK;
    }
    bool starts_session = parser->is_after_graph_load && parser->executions.count;
    if (starts_session || execution.is_in_cycles != has_cycle_counts(parser))
        parser->executions.count = 0;
    parser->has_several_sessions |= starts_session;
    parser->is_after_graph_load = false;
    DC_CHECK_ALLOC(DC_PUSH(parser->reader->scratch_pool, parser->executions, execution));
    return DECREST_OK;
}

/* Returns 0 unless `text` is a unit of time. */
static double parse_time_scale(dc_str text)
{
    dc_physical_unit unit = dc_parse_unit(text);
    return unit.quantity == DC_SECONDS ? unit.scale : 0;
}

static bool is_cycle_count(const dc_qnn_event *event)
{
    return dc_name_is_one_of(event->unit, "cycles cycle");
}

/* Whether the value is a cycle count such as "1.100", which a spreadsheet wrote for 1100. */
static bool has_thousands_point(const dc_qnn_event *event)
{
    return is_cycle_count(event) && event->value.size <= strlen("999.999") &&
           dc_str_matches_glob(event->value, dc_str_from_cstr("[1-9]*.[0-9][0-9][0-9]"));
}

/* QNN writes UNKNOWN for a value that it did not measure. */
static decrest_status parse_value(const dc_qnn_parser *parser, const dc_qnn_event *event,
                                  double *number)
{
    dc_cell_value value = dc_parse_cell(event->value, parser->decimal_mark);
    *number = value.kind == DC_CELL_NUMBER ? (double)value.number : 0;
    if (*number >= 0 && *number < DC_MAX_EVENT_TIME && !has_thousands_point(event) &&
        (value.kind == DC_CELL_NUMBER || dc_str_equal_ignore_case(event->value, "unknown")))
        return DECREST_OK;
    return dc_timing_reader_fail(
        parser->reader,
        "the value of \"%.*s\" is \"%.*s\"; expected a number >= 0 with no "
        "thousands separator, as QNN writes it",
        DC_CELL_ARG(event->identifier), DC_CELL_ARG(event->value));
}

/* With linting, each node has sub-events such as "Wait (Scheduler) time" and "Overlap time". */
static bool is_linting_detail(dc_str identifier)
{
    return dc_str_matches_glob(identifier, dc_str_from_cstr("Wait (*) time")) ||
           dc_str_matches_glob(identifier, dc_str_from_cstr("Overlap *time"));
}

static decrest_status add_node(dc_qnn_parser *parser, const dc_qnn_event *event)
{
    dc_timing_reader *reader = parser->reader;
    dc_qnn_execution *execution = &parser->open_execution;
    bool is_in_cycles = is_cycle_count(event);
    double scale = is_in_cycles ? 1 : parse_time_scale(event->unit), cost;
    if (scale == 0 || is_linting_detail(event->identifier) ||
        (execution->is_in_cycles && !is_in_cycles))
        return DECREST_OK;
    DC_TRY(parse_value(parser, event, &cost));
    if (has_nodes(execution) &&
        (parser->is_after_root_event || is_in_cycles != execution->is_in_cycles))
        DC_TRY(dc_qnn_parser_end_execution(parser));
    if (!has_nodes(execution))
        *execution = (dc_qnn_execution){.first_index = reader->events.count,
                                        .is_in_cycles = is_in_cycles,
                                        .start_s = event->start_s,
                                        .duration_s = execution->duration_s,
                                        .parent_name_id = event->parent_name_id};
    parser->is_after_root_event = false;
    dc_timing_event layer = {.run_id = DC_NONE,
                             .start_s = execution->total_cost,
                             .end_s = execution->total_cost + cost * scale};
    execution->total_cost = layer.end_s;
    execution->end_index = reader->events.count + 1;
    return dc_timing_reader_add_event(reader, event->identifier, layer);
}

/* The accelerator time follows the nodes, or precedes them in a delimited execution. */
static decrest_status add_accelerator_time(dc_qnn_parser *parser, const dc_qnn_event *event)
{
    dc_qnn_execution *execution = &parser->open_execution;
    double scale = parse_time_scale(event->unit), duration = 0;
    if (scale > 0)
        DC_TRY(parse_value(parser, event, &duration));
    execution->duration_s = duration * scale;
    return has_nodes(execution) ? dc_qnn_parser_end_execution(parser) : DECREST_OK;
}

decrest_status dc_qnn_parser_add_event(dc_qnn_parser *parser, const dc_qnn_event *event)
{
    dc_str identifier = event->identifier;
    if (dc_str_equal_ignore_case(identifier, "accelerator (execute) time"))
        return add_accelerator_time(parser, event);
    if (event->is_node)
        return add_node(parser, event);
    parser->is_after_root_event = true;
    /* HVX is the NPU's vector unit. */
    if (dc_str_equal_ignore_case(identifier, "number of hvx threads used"))
        parser->is_emulated = dc_str_equal_cstr(event->value, "0");
    if (dc_str_contains(identifier, "(finalize)") || dc_str_contains(identifier, "(load binary)")) {
        DC_TRY(dc_qnn_parser_end_execution(parser));
        parser->is_after_graph_load = true;
    }
    return DECREST_OK;
}

void dc_qnn_execution_schedule(const dc_qnn_execution *execution, dc_timing_reader *reader,
                               uint32_t run_id, uint32_t thread_id)
{
    for (size_t i = execution->first_index; i < execution->end_index; i++) {
        dc_timing_event *layer = &reader->events.items[i];
        layer->run_id = run_id;
        layer->thread_id = thread_id;
        layer->start_s =
            execution->start_s + execution->duration_s * (layer->start_s / execution->total_cost);
        layer->end_s =
            execution->start_s + execution->duration_s * (layer->end_s / execution->total_cost);
    }
}

decrest_status dc_qnn_parser_add_warnings(const dc_qnn_parser *parser)
{
    decrest_error *err = parser->reader->err;
    dc_warnings *warnings = &parser->reader->warnings;
    if (has_cycle_counts(parser))
        DC_WARN(warnings,
                "QNN sums each node's cycles over all threads. They are scaled to the accelerator "
                "time and placed back to back, so the timeline is approximate.");
    else
        DC_WARN(warnings, "QNN's nodes are placed back to back, so the timeline is approximate.");
    if (parser->has_several_sessions)
        DC_WARN(warnings, "The file contains several sessions; only the last is read.");
    if (parser->has_untimed_execution)
        DC_WARN(warnings, "Nodes with no accelerator time after them are skipped.");
    if (parser->is_emulated)
        DC_WARN(warnings, "No HVX thread ran, so the times are probably from an emulator.");
    return DECREST_OK;
}

/* A graph is identified by the name of its first node after "Input". */
static uint32_t get_graph_id(const dc_timing_reader *reader, const dc_qnn_execution *execution)
{
    size_t index = execution->first_index + (execution->end_index - execution->first_index > 1);
    return reader->events.items[index].name_id;
}

/* A model with several graphs executes each in every run, so a run starts with the first graph. */
decrest_status dc_qnn_parser_assign_runs(dc_qnn_parser *parser)
{
    dc_timing_reader *reader = parser->reader;
    decrest_error *err = reader->err;
    dc_qnn_execution *executions = parser->executions.items;
    if (!parser->executions.count)
        return dc_timing_reader_fail(
            reader, "%s",
            parser->has_untimed_execution
                ? "no inference has both node cycles and an \"Accelerator (execute) time\"; use "
                  "the complete file, as QNN wrote it"
                : "no inference has per-node timings; run the model with profiling_level=detailed");
    uint32_t run_count = 0;
    for (size_t i = 0; i < parser->executions.count; i++) {
        if (get_graph_id(reader, &executions[i]) == get_graph_id(reader, executions))
            run_count++;
        else
            executions[i].start_s = executions[i - 1].start_s + executions[i - 1].duration_s;
        dc_qnn_execution_schedule(&executions[i], reader, run_count, 0);
    }
    reader->timings->kind = DC_TIMING_DURATIONS_ONLY;
    DC_TRY(dc_qnn_parser_add_warnings(parser));
    if (run_count < parser->executions.count)
        DC_WARN(&reader->warnings,
                "The model runs as several graphs; the time between them is unknown.");
    return DECREST_OK;
}
