/* A CSV table with a header, parsed at once or one row at a time. */
#ifndef DC_TABLE_TABLE_H
#define DC_TABLE_TABLE_H

#include "table/csv_format.h"

typedef struct {
    size_t line;         /* 1-based */
    const dc_str *cells; /* one per column, unquoted; a short row is padded with empty cells */
} dc_table_row;

typedef struct {
    const char *path;
    dc_csv_format format;
    DC_LIST(dc_table_row) rows; /* set by dc_table_parse; excludes comments and empty rows */

    /* The state of dc_table_read_row. */
    dc_str unread_text;
    size_t next_line;
    dc_str *cells;
} dc_table;

/* Parses all rows of the UTF-8 `text`, which may have up to a million cells, and may have no rows.
 * The table borrows `path` and `text`. */
decrest_status dc_table_parse(dc_pool *pool, const char *path, dc_str text, dc_table *table,
                              decrest_error *err);

/* Like dc_table_parse, but has no size limit and leaves the rows to dc_table_read_row. */
decrest_status dc_table_open(dc_pool *pool, const char *path, dc_str text, dc_table *table,
                             decrest_error *err);

/* Reads the next data row. row->cells is valid until the next call, and is NULL at the end. */
decrest_status dc_table_read_row(dc_pool *pool, dc_table *table, dc_table_row *row,
                                 decrest_error *err);

/* Like dc_csv_find_column, but a missing column is an error that lists the headers. */
decrest_status dc_table_require_column(dc_pool *pool, const dc_table *table, const char *names,
                                       uint32_t *column, decrest_error *err);

/* Parses a cell, and converts it to SI by its unit, or else by the unit of its column, if any. A
 * date is converted to seconds. Any other cell is an error that names the line and the column. */
decrest_status dc_table_parse_number(const dc_table *table, const dc_table_row *row,
                                     uint32_t column, double *number, decrest_error *err);

/* Like dc_table_parse_number, and also returns the quantity of the unit. */
decrest_status dc_table_parse_quantity(const dc_table *table, const dc_table_row *row,
                                       uint32_t column, double *number, dc_quantity *quantity,
                                       decrest_error *err);

#endif
