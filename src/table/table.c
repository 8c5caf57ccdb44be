#include "table/table.h"

#include "base/text.h"

enum { MAX_CELLS = 1000000 };

/* Replaces each doubled quote in *cell by a single one. Returns false if memory runs out. */
static bool unescape_quotes(dc_pool *pool, dc_str *cell)
{
    if (!dc_str_contains(*cell, "\"\""))
        return true;
    char *copy = DC_NEW(pool, char, cell->size);
    size_t size = 0;
    for (dc_str remaining = *cell; copy && remaining.size; remaining = dc_str_skip(remaining, 1)) {
        remaining = dc_str_skip(remaining, dc_str_has_prefix(remaining, "\"\""));
        copy[size++] = remaining.data[0];
    }
    *cell = (dc_str){copy, size};
    return copy != NULL;
}

static decrest_status split_row(dc_pool *pool, dc_table *table, dc_str text, size_t line,
                                decrest_error *err)
{
    size_t column_count = table->format.columns.count;
    bool has_quotes = memchr(text.data, '"', text.size) != NULL;
    for (size_t i = 0; i < column_count; i++) {
        table->cells[i] = dc_csv_consume_cell(&text, table->format.separator);
        DC_CHECK_ALLOC(!has_quotes || unescape_quotes(pool, &table->cells[i]));
    }
    if (dc_csv_row_has_data(text, table->format.separator))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: the row has more cells than the table's %zu columns; quote any "
                       "cell that contains the separator",
                       table->path, line, column_count);
    return DECREST_OK;
}

decrest_status dc_table_open(dc_pool *pool, const char *path, dc_str text, dc_table *table,
                             decrest_error *err)
{
    *table = (dc_table){.path = path};
    DC_TRY(dc_csv_detect_format(pool, path, text, &table->format, err));
    table->unread_text = table->format.body;
    table->next_line = table->format.body_line;
    DC_CHECK_ALLOC(table->cells = DC_NEW(pool, dc_str, table->format.columns.count));
    return DECREST_OK;
}

decrest_status dc_table_read_row(dc_pool *pool, dc_table *table, dc_table_row *row,
                                 decrest_error *err)
{
    while (table->unread_text.size) {
        dc_str text = dc_csv_consume_row(&table->unread_text, table->format.separator);
        dc_str lines = text; /* a quoted cell may span several */
        *row = (dc_table_row){table->next_line, table->cells};
        do {
            dc_consume_line(&lines);
            table->next_line++;
        } while (lines.size);
        if (dc_csv_row_has_data(text, table->format.separator))
            return split_row(pool, table, text, row->line, err);
    }
    row->cells = NULL;
    return DECREST_OK;
}

decrest_status dc_table_parse(dc_pool *pool, const char *path, dc_str text, dc_table *table,
                              decrest_error *err)
{
    DC_TRY(dc_table_open(pool, path, text, table, err));
    size_t column_count = table->format.columns.count;
    for (dc_table_row row;;) {
        DC_TRY(dc_table_read_row(pool, table, &row, err));
        if (!row.cells)
            return DECREST_OK;
        if (table->rows.count * column_count >= MAX_CELLS)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s:%zu: more than %d cells; remove rows or columns", path, row.line,
                           MAX_CELLS);
        DC_CHECK_ALLOC(row.cells = dc_pool_copy(pool, row.cells, column_count, sizeof(dc_str)));
        DC_CHECK_ALLOC(DC_PUSH(pool, table->rows, row));
    }
}

decrest_status dc_table_require_column(dc_pool *pool, const dc_table *table, const char *names,
                                       uint32_t *column, decrest_error *err)
{
    *column = dc_csv_find_column(&table->format, names);
    if (*column != DC_NONE)
        return DECREST_OK;
    const char *headers;
    DC_CHECK_ALLOC(headers = dc_csv_list_headers(pool, &table->format));
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: no column is named \"%.*s\"; add or rename one (the headers are: %s)",
                   table->path, (int)strcspn(names, " "), names, headers);
}

decrest_status dc_table_parse_quantity(const dc_table *table, const dc_table_row *row,
                                       uint32_t column, double *number, dc_quantity *quantity,
                                       decrest_error *err)
{
    const dc_column_header *header = &table->format.columns.items[column];
    dc_str error_text = row->cells[column];
    dc_cell_value value = dc_parse_cell(error_text, table->format.decimal_mark);
    bool is_valid = value.kind == DC_CELL_NUMBER || value.kind == DC_CELL_DATE;
    if (is_valid && !value.unit.quantity) {
        value.unit = header->unit;
        error_text = header->text;
    }
    if (!is_valid || value.unit.is_ambiguous)
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%zu: column %u: \"%.*s\" %s", table->path,
                       row->line, column + 1, DC_CELL_ARG(error_text),
                       dc_cell_value_get_error(value));
    *number = (double)(value.number * value.unit.scale);
    *quantity = value.unit.quantity;
    return DECREST_OK;
}

decrest_status dc_table_parse_number(const dc_table *table, const dc_table_row *row,
                                     uint32_t column, double *number, decrest_error *err)
{
    dc_quantity quantity;
    return dc_table_parse_quantity(table, row, column, number, &quantity, err);
}
