#include "table/csv_tokenizer.h"

#include "base/text.h"

static bool is_blank(char c, char separator)
{
    return c == ' ' || (c == '\t' && separator != '\t');
}

/* Returns the position after the quote that closes `opening_quote`, or NULL if there is none. */
static const char *skip_quoted(const char *opening_quote, const char *end)
{
    for (const char *cursor = opening_quote;;) {
        cursor = memchr(cursor + 1, '"', (size_t)(end - cursor - 1));
        if (!cursor)
            return NULL;
        cursor++;
        if (cursor == end || *cursor != '"')
            return cursor;
    }
}

dc_str dc_csv_consume_row(dc_str *text, char separator)
{
    enum { MAX_QUOTED_BYTES = 4096 }; /* keeps an unmatched quote from consuming the file */
    const char *begin = text->data, *cursor = begin, *end = begin + text->size;
    for (; cursor < end && !dc_is_line_break(*cursor); cursor++)
        if (*cursor == '"' && (cursor == begin || cursor[-1] == separator)) {
            const char *limit = end - cursor > MAX_QUOTED_BYTES ? cursor + MAX_QUOTED_BYTES : end;
            const char *quoted_end = skip_quoted(cursor, limit);
            if (quoted_end)
                cursor = quoted_end - 1;
        }
    *text = dc_str_from_range(cursor, end);
    dc_consume_line(text);
    return dc_str_from_range(begin, cursor);
}

/* `row` is trimmed. A spreadsheet's error value is data, although it starts with "#". */
static bool is_comment(dc_str row, char separator)
{
    if (row.size == 0 || !dc_csv_is_comment_char(row.data[0]))
        return false;
    if (row.data[0] == '#')
        return !dc_str_is_one_of(dc_csv_consume_cell(&row, separator),
                                 "#N/A #DIV/0! #VALUE! #REF! #NUM! #NAME?");
    return row.data[0] == ';' ? separator != ';' : dc_str_has_prefix(row, "//");
}

bool dc_csv_row_has_data(dc_str row, char separator)
{
    row = dc_str_trim(row);
    if (is_comment(row, separator))
        return false;
    while (row.size)
        if (dc_csv_consume_cell(&row, separator).size)
            return true;
    return false;
}

/* In space-separated text a bracketed unit is part of the preceding cell, as in "time (s)", but
 * "[N/A]" is a separate cell. */
static bool is_cell_end(const char *cursor, const char *end, char separator)
{
    if (separator != ' ')
        return *cursor == separator;
    return is_blank(*cursor, separator) &&
           !(end - cursor > 2 && (cursor[1] == '(' || cursor[1] == '[') && cursor[2] != 'N');
}

dc_str dc_csv_consume_cell(dc_str *row, char separator)
{
    if (row->size == 0)
        return *row;
    const char *begin = row->data, *end = begin + row->size;
    while (begin < end && is_blank(*begin, separator))
        begin++;
    const char *quoted_end = begin < end && *begin == '"' ? skip_quoted(begin, end) : NULL;
    const char *cursor = quoted_end ? quoted_end : begin;
    while (cursor < end && !is_cell_end(cursor, end, separator))
        cursor++;
    *row = dc_str_from_range(cursor + (cursor < end), end);

    dc_str cell = dc_str_trim(dc_str_from_range(begin, cursor));
    if (quoted_end == cell.data + cell.size)
        return dc_str_trim((dc_str){cell.data + 1, cell.size - 2});
    return cell;
}

dc_str dc_csv_get_cell(dc_str row, char separator, size_t column_index)
{
    for (size_t i = 0; i < column_index; i++)
        dc_csv_consume_cell(&row, separator);
    return dc_csv_consume_cell(&row, separator);
}
