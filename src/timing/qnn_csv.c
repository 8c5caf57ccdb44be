/* Reads QNN's profiling events as CSV, from ONNX Runtime's QNN execution provider or from the QNN
 * SDK's qnn-profile-viewer. Both have the same columns. The message of a node is NODE in the first
 * and EXECUTE in the second, where a row from NETRUN (qnn-net-run) starts each execution. The
 * provider appends to its file, and quotes no cell. */
#include "timing/formats.h"

#include "base/text.h"
#include "table/csv_format.h"
#include "timing/qnn_events.h"

enum {
    FIELD_MESSAGE,
    FIELD_TIME,
    FIELD_UNIT,
    FIELD_SOURCE,
    FIELD_LEVEL,
    FIELD_IDENTIFIER,
    FIELD_COUNT,
};

static const char *const field_headers[FIELD_COUNT] = {
    [FIELD_MESSAGE] = "message",          [FIELD_TIME] = "time",
    [FIELD_UNIT] = "unit_of_measurement", [FIELD_SOURCE] = "timing_source",
    [FIELD_LEVEL] = "event_level",        [FIELD_IDENTIFIER] = "event_identifier",
};

static decrest_status parse_row(dc_qnn_parser *parser, const dc_str cells[FIELD_COUNT])
{
    if (dc_str_equal_ignore_case(cells[FIELD_SOURCE], "netrun"))
        return dc_qnn_parser_end_execution(parser);
    bool is_root = dc_str_equal_ignore_case(cells[FIELD_LEVEL], "root");
    if (!is_root &&
        !(dc_name_is_one_of(cells[FIELD_MESSAGE], "node execute") && cells[FIELD_IDENTIFIER].size))
        return DECREST_OK;
    return dc_qnn_parser_add_event(parser, &(dc_qnn_event){.identifier = cells[FIELD_IDENTIFIER],
                                                           .value = cells[FIELD_TIME],
                                                           .unit = cells[FIELD_UNIT],
                                                           .is_node = !is_root});
}

/* Skips the viewer's preamble, whose rows of keys and numbers resemble a table. */
static dc_str skip_to_header(dc_str text)
{
    for (dc_str remaining = text; remaining.size;) {
        dc_str rows = remaining;
        if (dc_str_matches_glob(dc_consume_line(&remaining), dc_str_from_cstr("*event?level*")))
            return rows;
    }
    return text;
}

decrest_status dc_read_qnn_csv(dc_timing_reader *reader)
{
    dc_csv_format format;
    uint32_t columns[FIELD_COUNT];
    DC_TRY(dc_csv_detect_format(reader->scratch_pool, reader->path, skip_to_header(reader->text),
                                &format, reader->err));
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        columns[field] = dc_csv_find_column(&format, field_headers[field]);
        if (columns[field] == DC_NONE)
            return dc_timing_reader_fail(reader,
                                         "this %s has no column \"%s\"; use the file as it was "
                                         "written, with its header",
                                         reader->timings->format, field_headers[field]);
    }

    dc_qnn_parser parser = {.reader = reader, .decimal_mark = format.decimal_mark};
    for (dc_str remaining = format.body; remaining.size;) {
        reader->error_position = remaining.data;
        dc_str row = dc_csv_consume_row(&remaining, format.separator), cells[FIELD_COUNT] = {0};
        for (uint32_t column = 0; row.size; column++) {
            dc_str cell = dc_csv_consume_cell(&row, format.separator);
            for (size_t field = 0; field < FIELD_COUNT; field++)
                if (columns[field] == column)
                    cells[field] = cell;
        }
        DC_TRY(parse_row(&parser, cells));
    }
    reader->error_position = NULL;
    DC_TRY(dc_qnn_parser_end_execution(&parser));
    return dc_qnn_parser_assign_runs(&parser);
}
