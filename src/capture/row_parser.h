/* The general parser for the CSV rows of a capture (an instrument's recording). It defines their
 * syntax and reports all errors; fast_parser.h accelerates it. All functions are thread-safe. */
#ifndef DC_CAPTURE_ROW_PARSER_H
#define DC_CAPTURE_ROW_PARSER_H

#include "capture/row_batch.h"

/* The parsers may read this many bytes past the last row, the first of which is a line break. */
enum { DC_ROW_PADDING_BYTES = 64 };

typedef struct {
    const char *next_row; /* the start of the first row that was not parsed */
    const char *error;    /* why that row is invalid, or NULL; follows `error_text` in a message */
    dc_str error_text;    /* the invalid cell or row */
} dc_row_parse_result;

/* Fills `batch`, up to its capacity, with the rows that start within `text`. Times are converted to
 * seconds from the first row of the file. */
dc_row_parse_result dc_parse_rows(const dc_text_schema *schema, dc_str text, dc_row_batch *batch);

/* The steps of dc_parse_rows follow. */

/* Sets *value to a cell of a used column, in the column's unit and minus column->origin. Packed
 * pins give their levels as bits, and a constant ID gives 1 if it has changed. Returns an error
 * description, or NULL. */
const char *dc_parse_column_cell(const dc_text_schema *schema, const dc_text_column *column,
                                 dc_str cell, long double *value);

/* Appends the first non-empty row at `cursor` to `batch`, unless it is no sample or is invalid. */
dc_row_parse_result dc_parse_row(const dc_text_schema *schema, const char *cursor,
                                 dc_row_batch *batch);

void dc_convert_times(const dc_text_schema *schema, const dc_row_batch *batch);

/* Returns the pins that are high, as bits, for the `value` of a column with no numeric role. */
static inline uint8_t dc_get_pin_levels(const dc_text_column *column, double value)
{
    if (column->role == DC_ROLE_PACKED_PINS)
        return (uint8_t)value;
    return column->role == DC_ROLE_PIN && value * column->unit.scale >= 0.5 ? column->pin_mask : 0;
}

/* Further cells must be empty, unless the last column may be free text. */
static inline size_t dc_get_max_cell_count(const dc_text_schema *schema)
{
    size_t count = schema->parsed_column_count;
    return count < schema->format.columns.count ||
                   schema->columns[count - 1].role == DC_ROLE_CONSTANT_ID
               ? SIZE_MAX
               : count;
}

/* Returns the first line break at or after `cursor`. The padding guarantees that there is one. */
static inline const char *dc_find_line_break(const char *cursor)
{
    while (!dc_is_line_break(*cursor))
        cursor++;
    return cursor;
}

static inline const char *dc_skip_line_breaks(const char *cursor, const char *end)
{
    while (cursor < end && dc_is_line_break(*cursor))
        cursor++;
    return cursor;
}

#endif
