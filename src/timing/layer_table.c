/* Reads per-layer timings from a user's CSV table. Each row has a layer name, a start and an end or
 * a duration, and an optional label of its run (inference). */
#include "timing/formats.h"

#include "base/options.h"
#include "table/table.h"
#include "timing/runs.h"

#include <math.h>

typedef enum {
    FIELD_NAME,
    FIELD_RUN,
    FIELD_START,
    FIELD_END,
    FIELD_DURATION,
    FIELD_COUNT,
} layer_table_field;

/* The accepted headers, as for dc_csv_find_column. */
static const char *const field_headers[FIELD_COUNT] = {
    [FIELD_NAME] =
        "name layername nodename opname layer node module block op operator stage label event",
    [FIELD_RUN] = "run runid inference iteration iter request",
    [FIELD_START] = "start starttime begin begintime tstart ts startcycle startcycles",
    [FIELD_END] = "end endtime stop stoptime finish tend endcycle endcycles",
    [FIELD_DURATION] = "duration dur elapsed latency executiontime durationcycles cycles time",
};

typedef struct {
    dc_timing_reader *reader;
    dc_table table;
    uint32_t columns[FIELD_COUNT]; /* DC_NONE if absent */
    bool is_in_cycles[FIELD_COUNT];
    bool has_total_row;
    bool has_seconds, has_cycles, has_unitless; /* the kinds of time that have been parsed */
    dc_map run_ids;
    uint32_t previous_run_id;
} layer_table_parser;

static decrest_status find_columns(layer_table_parser *parser, decrest_error *err)
{
    const dc_csv_format *format = &parser->table.format;
    uint32_t *columns = parser->columns;
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        columns[field] = dc_csv_find_column(format, field_headers[field]);
        parser->is_in_cycles[field] =
            columns[field] != DC_NONE &&
            dc_name_contains_any(format->columns.items[columns[field]].text, "cycle cycles");
    }
    if (columns[FIELD_START] == DC_NONE)
        columns[FIELD_END] = DC_NONE;
    if (columns[FIELD_NAME] != DC_NONE &&
        (columns[FIELD_END] != DC_NONE || columns[FIELD_DURATION] != DC_NONE))
        return DECREST_OK;
    const char *headers;
    DC_CHECK_ALLOC(headers = dc_csv_list_headers(parser->reader->scratch_pool, format));
    return dc_timing_reader_fail(
        parser->reader,
        "unknown format of layer timings; expected a profile from ONNX Runtime, QNN or AI Hub, a "
        "Chrome trace, or a table with the columns name, start and end, or name and duration, "
        "each time with its own unit, as in \"start (us)\" (the headers are: %s)",
        headers);
}

/* *time is in seconds if the cell, its header or the user specifies a unit of time. */
static decrest_status parse_time(layer_table_parser *parser, const dc_table_row *row,
                                 layer_table_field field, double *time, decrest_error *err)
{
    dc_timing_reader *reader = parser->reader;
    uint32_t column = parser->columns[field];
    dc_quantity quantity;
    DC_TRY(dc_table_parse_quantity(&parser->table, row, column, time, &quantity, err));
    if (quantity == DC_SECONDS && fabs(*time) > DC_MAX_CLOCK_TIME_S)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: column %u: %.3g s is too large for a time, so its unit is wrong; "
                       "correct the unit in the file",
                       reader->path, row->line, column + 1, *time);
    if (quantity == DC_SECONDS) {
        parser->has_seconds = true;
    } else if (quantity) {
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%zu: \"%.*s\" is in %s; expected a unit of time",
                       reader->path, row->line,
                       DC_CELL_ARG(parser->table.format.columns.items[column].text),
                       dc_quantity_get_symbol(quantity));
    } else if (parser->is_in_cycles[field]) {
        parser->has_cycles = true;
    } else if (reader->default_unit_s > 0) {
        *time *= reader->default_unit_s;
        reader->is_default_unit_used = true;
        parser->has_seconds = true;
    } else {
        parser->has_unitless = true;
    }
    if (parser->has_cycles && (parser->has_seconds || parser->has_unitless))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: only some times are in cycles; convert them all to cycles or to "
                       "one unit of time, and name it in each header",
                       reader->path, row->line);
    if (parser->has_seconds && parser->has_unitless)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: only some times have a unit; add each column's own unit to its "
                       "header, as in \"end (ms)\", or set %s to the unit of those without one",
                       reader->path, row->line, DC_OPTION(layers_unit));
    return DECREST_OK;
}

/* An empty run cell continues the previous run, because spreadsheets save merged cells that way. */
static decrest_status parse_run_id(layer_table_parser *parser, const dc_table_row *row,
                                   uint32_t *run_id, decrest_error *err)
{
    uint32_t column = parser->columns[FIELD_RUN];
    dc_str label = column == DC_NONE ? (dc_str){0} : row->cells[column];
    *run_id = label.size ? dc_map_get(&parser->run_ids, label) : parser->previous_run_id;
    if (*run_id == DC_NONE) {
        *run_id = (uint32_t)parser->run_ids.count;
        DC_CHECK_ALLOC(dc_map_put(&parser->run_ids, label, *run_id));
    }
    parser->previous_run_id = *run_id;
    return DECREST_OK;
}

static decrest_status parse_row(layer_table_parser *parser, const dc_table_row *row,
                                decrest_error *err)
{
    dc_timing_reader *reader = parser->reader;
    const uint32_t *columns = parser->columns;
    dc_str name = row->cells[columns[FIELD_NAME]];
    /* Concatenated files repeat their header. */
    if (dc_str_equal(name, parser->table.format.columns.items[columns[FIELD_NAME]].text))
        return DECREST_OK;
    if (dc_name_equal(name, dc_str_from_cstr("total")) ||
        dc_name_equal(row->cells[0], dc_str_from_cstr("total"))) {
        if (!parser->has_total_row)
            DC_WARN(&reader->warnings, "The total in line %zu is skipped, as is any later one.",
                    row->line);
        parser->has_total_row = true;
        return DECREST_OK;
    }

    dc_timing_event event = {0};
    DC_TRY(parse_run_id(parser, row, &event.run_id, err));
    if (columns[FIELD_START] != DC_NONE)
        DC_TRY(parse_time(parser, row, FIELD_START, &event.start_s, err));
    bool has_end = columns[FIELD_END] != DC_NONE;
    DC_TRY(parse_time(parser, row, has_end ? FIELD_END : FIELD_DURATION, &event.end_s, err));
    event.end_s += has_end ? 0 : event.start_s;
    if (!name.size || event.end_s < event.start_s)
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%zu: the layer %s; correct or remove the row",
                       reader->path, row->line,
                       name.size ? "ends before it starts" : "has no name");
    return dc_timing_reader_add_event(reader, name, event);
}

/* A column named "time" may hold timestamps or running totals, which increase in every row. */
static decrest_status check_durations(const layer_table_parser *parser)
{
    enum { MIN_ROW_COUNT = 6 }; /* fewer durations may increase by chance */
    const dc_timing_reader *reader = parser->reader;
    const dc_timing_event *events = reader->events.items;
    bool is_ambiguous = reader->events.count >= MIN_ROW_COUNT &&
                        parser->columns[FIELD_DURATION] ==
                            dc_csv_find_column(&parser->table.format, "time elapsed");
    for (size_t i = 1; is_ambiguous && i < reader->events.count; i++)
        is_ambiguous = events[i].end_s > events[i - 1].end_s;
    if (!is_ambiguous)
        return DECREST_OK;
    return dc_timing_reader_fail(reader,
                                 "the time increases in every row, so it may be a timestamp; if it "
                                 "is, give each layer a column start and a column end; if it is "
                                 "each layer's own duration, name the column duration");
}

/* Converts durations to start and end times. The rows of different runs may be interleaved. */
static decrest_status accumulate_durations(dc_timing_reader *reader, decrest_error *err)
{
    double *run_ends_s; /* indexed by run ID */
    DC_CHECK_ALLOC(run_ends_s = DC_NEW(reader->scratch_pool, double, reader->events.count + 1));
    for (size_t i = 0; i < reader->events.count; i++) {
        dc_timing_event *event = &reader->events.items[i];
        event->start_s = run_ends_s[event->run_id];
        event->end_s += event->start_s;
        run_ends_s[event->run_id] = event->end_s;
    }
    reader->timings->kind = DC_TIMING_DURATIONS_ONLY;
    DC_WARN(&reader->warnings,
            "The table has only durations, so the layers are placed back to back.");
    return DECREST_OK;
}

/* If every run starts before the midpoint of every other, times are relative to each run. */
static decrest_status detect_timing_kind(layer_table_parser *parser, decrest_error *err)
{
    dc_timing_reader *reader = parser->reader;
    dc_timed_run *runs; /* indexed by run ID */
    DC_CHECK_ALLOC(runs = DC_NEW(reader->scratch_pool, dc_timed_run, reader->events.count + 1));
    for (size_t i = 0; i < reader->events.count; i++) {
        const dc_timing_event *event = &reader->events.items[i];
        dc_timed_run *run = &runs[event->run_id];
        run->start_s = run->layer_count ? fmin(run->start_s, event->start_s) : event->start_s;
        run->end_s = run->layer_count ? fmax(run->end_s, event->end_s) : event->end_s;
        run->layer_count++;
    }
    double max_start_s = -INFINITY, min_midpoint_s = INFINITY;
    size_t run_count = 0;
    for (const dc_timed_run *run = runs; run <= runs + reader->events.count; run++) {
        if (run->layer_count) {
            max_start_s = fmax(max_start_s, run->start_s);
            min_midpoint_s = fmin(min_midpoint_s, (run->start_s + run->end_s) / 2);
            run_count++;
        }
    }
    bool has_shared_clock = max_start_s > min_midpoint_s;
    if (has_shared_clock && parser->has_unitless)
        return dc_timing_reader_fail(reader,
                                     "the times have no unit; set %s to s, ms, us or ns, or add "
                                     "the unit to the headers, as in \"start (ms)\"",
                                     DC_OPTION(layers_unit));
    if (!parser->has_seconds || (run_count > 1 && !has_shared_clock))
        reader->timings->kind = DC_TIMING_RUN_RELATIVE;
    return DECREST_OK;
}

decrest_status dc_read_layer_table(dc_timing_reader *reader)
{
    decrest_error *err = reader->err;
    layer_table_parser parser = {.reader = reader, .run_ids.pool = reader->scratch_pool};
    DC_TRY(dc_table_open(reader->scratch_pool, reader->path, reader->text, &parser.table, err));
    DC_TRY(find_columns(&parser, err));
    for (dc_table_row row;;) {
        DC_TRY(dc_table_read_row(reader->scratch_pool, &parser.table, &row, err));
        if (!row.cells)
            break;
        DC_TRY(parse_row(&parser, &row, err));
    }
    if (parser.columns[FIELD_START] == DC_NONE)
        DC_TRY(check_durations(&parser));
    if (parser.columns[FIELD_RUN] == DC_NONE)
        DC_TRY(dc_assign_runs_by_first_name(reader, "add a column named \"run\""));
    DC_TRY(parser.columns[FIELD_START] == DC_NONE ? accumulate_durations(reader, err)
                                                  : detect_timing_kind(&parser, err));
    reader->timings->has_seconds = parser.has_seconds;
    if (parser.has_unitless)
        DC_WARN(&reader->warnings,
                "The times have no unit, so they are used only as fractions of an inference; set "
                "the unit with %s.",
                DC_OPTION(layers_unit));
    return DECREST_OK;
}
