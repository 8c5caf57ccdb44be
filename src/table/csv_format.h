/* Detects the format of delimited text: its separator, decimal mark, header and first data row. */
#ifndef DC_TABLE_CSV_FORMAT_H
#define DC_TABLE_CSV_FORMAT_H

#include "table/cell_value.h"
#include "table/csv_tokenizer.h"

enum { DC_MAX_COLUMNS = 256 };

typedef struct {
    char separator;    /* as csv_tokenizer.h defines it */
    char decimal_mark; /* '.' or ','; 0 if no sampled cell has an unambiguous one */
    dc_str preamble;   /* the titles, comments and metadata before the header */
    dc_str units_row;  /* the row of units below the header, or empty */
    dc_str body;       /* from the first data row to the end of the text */
    size_t body_line;  /* the 1-based line number of the first data row */
    bool has_header;
    DC_LIST(dc_column_header) columns; /* their names are empty if there is no header */
} dc_csv_format;

/* Detects *format from the first rows of the UTF-8 `text`, which it borrows. If none of those rows
 * contains a number, the body is empty and the header is the first row with the most cells. `path`
 * is for messages. */
decrest_status dc_csv_detect_format(dc_pool *pool, const char *path, dc_str text,
                                    dc_csv_format *format, decrest_error *err);

/* Returns the index of the column with one of the space-separated `names`, which are in order of
 * preference, or DC_NONE. Headers are compared by dc_name_equal, with and without their unit. */
uint32_t dc_csv_find_column(const dc_csv_format *format, const char *names);

/* Returns the quoted column headers, for a message, or NULL if memory runs out. */
char *dc_csv_list_headers(dc_pool *pool, const dc_csv_format *format);

#endif
