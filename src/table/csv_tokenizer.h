/* Splits delimited text into rows, and rows into cells. A `separator` of ' ' matches any run of
 * spaces and tabs, and '\n' means that there is only one column. */
#ifndef DC_TABLE_CSV_TOKENIZER_H
#define DC_TABLE_CSV_TOKENIZER_H

#include "base/str.h"

/* The arguments of a "%.*s" for a cell in a message. The cell is truncated to 60 bytes, so that the
 * remedy still fits. */
#define DC_CELL_ARG(cell) (int)((cell).size < 60 ? (cell).size : 60), (cell).size ? (cell).data : ""

static inline bool dc_is_line_break(char c)
{
    return c == '\n' || c == '\r';
}

/* False if a row whose first non-blank character is `c` cannot be a comment. */
static inline bool dc_csv_is_comment_char(char c)
{
    return c == '#' || c == '/' || c == ';';
}

/* Removes the next row from *text, and returns it without its line ending. A line break inside
 * quotes is part of the row. */
dc_str dc_csv_consume_row(dc_str *text, char separator);

/* False for a comment, and for a row of empty cells. */
bool dc_csv_row_has_data(dc_str row, char separator);

/* Removes the next cell from *row, and returns it trimmed and without its enclosing quotes. Escaped
 * (doubled) quotes are not unescaped. Returns an empty cell if *row is empty. */
dc_str dc_csv_consume_cell(dc_str *row, char separator);

/* Returns the cell of `row` at the 0-based `column_index`, as dc_csv_consume_cell does. */
dc_str dc_csv_get_cell(dc_str row, char separator, size_t column_index);

#endif
