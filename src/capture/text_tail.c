#include "capture/text_tail.h"

#include "base/text.h"
#include "capture/row_parser.h"

#include <math.h>

enum {
    TAIL_BYTES = 1 << 15,
    MAX_FOOTER_ROWS = 128,
    MAX_FOOTER_TABLE_ROWS = 32, /* more consecutive rows that parse as samples are samples */
    MIN_REFERENCE_ROWS = 4,     /* for detecting a truncated row by its length */
};

/* A row that is neither empty nor a comment. */
typedef struct {
    dc_str text;
    long double time;         /* in the time column's unit, or NAN */
    bool is_valid, is_sample; /* a sample is valid, and has no label */
    bool is_table_header;     /* of a table other than the samples */
    bool follows_break;       /* the previous line is empty or a comment */
} tail_row;

typedef DC_LIST(tail_row) tail_row_list;

/* The spacing of the samples before a possible footer, in the time column's unit. */
typedef struct {
    long double last_time, max_interval;
} tail_timing;

/* Reads the up to TAIL_BYTES before *end_offset, after moving that before any trailing NUL and
 * Ctrl-Z bytes. */
static decrest_status read_tail(const dc_capture_reader *reader, uint64_t body_offset,
                                uint64_t *end_offset, dc_str *tail, decrest_error *err)
{
    char *buffer;
    DC_CHECK_ALLOC(buffer = DC_NEW(reader->scratch_pool, char, TAIL_BYTES + DC_ROW_PADDING_BYTES));
    *tail = (dc_str){buffer, 0};
    while (tail->size == 0 && *end_offset > body_offset) {
        uint64_t body_size = *end_offset - body_offset;
        size_t size = body_size < TAIL_BYTES ? (size_t)body_size : TAIL_BYTES, trimmed_size = size;
        DC_TRY(dc_random_access_file_read(reader->file, *end_offset - size, size, buffer, err));
        while (trimmed_size &&
               (buffer[trimmed_size - 1] == '\0' || buffer[trimmed_size - 1] == '\x1a'))
            trimmed_size--;
        *end_offset -= size - trimmed_size;
        if (trimmed_size == size)
            tail->size = size;
    }
    memset(buffer + tail->size, '\n', DC_ROW_PADDING_BYTES);
    if (*end_offset - body_offset > tail->size)
        dc_consume_line(tail); /* the tail may start inside this row */
    return DECREST_OK;
}

/* Bit i is set if cell i is a number, a date, or a placeholder for one such as "nan". */
static uint64_t compute_value_mask(dc_str row, char separator)
{
    uint64_t mask = 0;
    for (uint64_t bit = 1; row.size && bit; bit <<= 1) {
        dc_str cell = dc_csv_consume_cell(&row, separator);
        bool is_rule = cell.size > 3 && strchr("-=_*", *cell.data) && cell.data[1] == *cell.data;
        if (cell.size && !is_rule && dc_parse_cell(cell, 0).kind != DC_CELL_TEXT)
            mask |= bit;
    }
    return mask;
}

static uint64_t compute_first_value_mask(const dc_csv_format *format)
{
    dc_str body = format->body;
    return compute_value_mask(dc_consume_line(&body), format->separator);
}

/* Whether a row starts with no value, as "Mean,1.5" and "-----" do, and differs from the first data
 * row. The arguments are their value masks. */
static bool has_label(uint64_t mask, uint64_t first_mask)
{
    return !(mask & 1) && (mask & first_mask) != first_mask;
}

dc_str dc_text_trim_possible_footer(const dc_csv_format *format)
{
    dc_str body = format->body, rows = dc_str_skip(body, body.size);
    for (size_t count = 0; count <= MAX_FOOTER_ROWS && rows.size < body.size / 4 * 3; rows.size++)
        count += dc_is_line_break(*--rows.data) && !dc_is_line_break(rows.data[-1]);
    uint64_t first_mask = compute_first_value_mask(format);
    for (dc_consume_line(&rows); rows.size;) {
        dc_str row = dc_consume_line(&rows);
        if (dc_csv_row_has_data(row, format->separator) &&
            has_label(compute_value_mask(row, format->separator), first_mask))
            return dc_str_from_range(body.data, row.data);
    }
    return body;
}

static long double parse_row_time(const dc_text_schema *schema, dc_str row)
{
    if (!schema->time_column)
        return NAN;
    dc_cell_value value =
        dc_parse_cell(dc_csv_get_cell(row, schema->format.separator,
                                      (size_t)(schema->time_column - schema->columns)),
                      schema->format.decimal_mark);
    if (!dc_cell_value_is_numeric(value))
        return NAN;
    return value.unit.quantity ? value.number * value.unit.scale / schema->time_column->unit.scale
                               : value.number;
}

static tail_row classify_row(const dc_text_schema *schema, dc_str text, bool is_valid,
                             uint64_t first_mask)
{
    const dc_csv_format *format = &schema->format;
    uint64_t mask = compute_value_mask(text, format->separator);
    bool is_labelled = has_label(mask, first_mask);
    dc_str other_cells = text, first_cell = dc_csv_consume_cell(&other_cells, format->separator);
    return (tail_row){
        .text = text,
        .time =
            is_labelled && first_cell.size && first_mask & 1 ? NAN : parse_row_time(schema, text),
        .is_valid = is_valid,
        .is_sample = is_valid && !is_labelled,
        .is_table_header =
            !mask && other_cells.size && !dc_str_equal(first_cell, format->columns.items[0].text),
    };
}

/* Omits the rows of other devices and channels. */
static decrest_status split_rows(dc_pool *pool, const dc_text_schema *schema, dc_str tail,
                                 tail_row_list *rows, decrest_error *err)
{
    dc_row_batch batch;
    DC_CHECK_ALLOC(dc_row_batch_init(pool, 1, &batch));
    uint64_t first_mask = compute_first_value_mask(&schema->format);
    for (bool follows_break = false; tail.size;) {
        dc_str text = dc_consume_line(&tail);
        bool has_data = dc_csv_row_has_data(text, schema->format.separator);
        tail_row row =
            classify_row(schema, text, !dc_parse_rows(schema, text, &batch).error, first_mask);
        row.follows_break = follows_break;
        bool is_excluded = row.is_valid && batch.count == 0;
        if (has_data && !(is_excluded && (row.is_sample || schema->has_time_per_channel)))
            DC_CHECK_ALLOC(DC_PUSH(pool, *rows, row));
        follows_break = !has_data;
    }
    return DECREST_OK;
}

/* Whether `time` is plausible for the sample that is `distance` rows after timing.last_time. */
static bool is_continuation(tail_timing timing, long double time, size_t distance)
{
    return time >= timing.last_time &&
           time <= timing.last_time + 2 * timing.max_interval * (long double)distance;
}

/* Whether the rows from `first_row` to `end` contain samples, damaged or not: a time that continues
 * the recording, three rows at its sample rate, or a long sequence of valid rows. */
static bool has_samples(const tail_row *first_row, const tail_row *end, tail_timing timing)
{
    /* Without times, only the layout distinguishes a label and its value from damage. */
    size_t max_valid_count = !isnan(timing.last_time)   ? MAX_FOOTER_TABLE_ROWS
                             : first_row->follows_break ? MAX_FOOTER_TABLE_ROWS / 4
                                                        : 1;
    size_t valid_count = 0, regular_count = 0;
    bool is_in_table = false; /* its numbers may resemble times by chance */
    for (const tail_row *row = first_row; row < end; row++) {
        long double interval = row->time - row[-1].time;
        bool is_regular = interval > timing.max_interval / 2 && interval < timing.max_interval * 2;
        valid_count = row->is_sample ? valid_count + 1 : 0;
        regular_count = valid_count > 1 && is_regular ? regular_count + 1 : 0;
        is_in_table |= row->is_table_header && (row > first_row || row->follows_break);
        bool is_next_sample = row->time > timing.last_time &&
                              is_continuation(timing, row->time, (size_t)(row - first_row) + 1);
        if (valid_count > MAX_FOOTER_TABLE_ROWS ||
            (!is_in_table &&
             (valid_count > max_valid_count || regular_count == 2 || is_next_sample)))
            return true;
    }
    return false;
}

/* Returns the first row of the footer, or NULL. A footer follows a sample, and contains none. It
 * starts with an invalid row, or with an implausible time after an empty line or a comment. */
static const tail_row *find_footer(tail_row_list rows)
{
    tail_timing timing = {.last_time = NAN};
    size_t sample_count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        const tail_row *row = &rows.items[i];
        bool is_detached =
            row->follows_break && timing.max_interval > 0 && !is_continuation(timing, row->time, 1);
        if (sample_count > 1 && rows.count - i <= MAX_FOOTER_ROWS && row[-1].is_sample &&
            (!row->is_sample || is_detached) && !has_samples(row, rows.items + rows.count, timing))
            return row;
        if (row->is_sample) {
            timing.max_interval = fmaxl(timing.max_interval, row->time - timing.last_time);
            timing.last_time = row->time;
            sample_count++;
        }
    }
    return NULL;
}

/* Returns a sort key for detecting a truncated row, whose key is lower. It orders rows by their
 * cell count, and then by the length of the last cell from its decimal mark on. */
static size_t compute_length_key(dc_str row, char separator)
{
    size_t cell_count = 0, fraction_size = 0;
    dc_str cell = {0};
    for (; row.size; cell_count++)
        cell = dc_csv_consume_cell(&row, separator);
    while (fraction_size < cell.size && !strchr(".,", cell.data[cell.size - 1 - fraction_size]))
        fraction_size++;
    return cell_count * TAIL_BYTES + (fraction_size < cell.size ? fraction_size + 1 : 0);
}

/* Whether the last of two or more `rows` is invalid, or shorter than all the others. */
static bool is_last_row_incomplete(const dc_text_schema *schema, tail_row_list rows)
{
    const tail_row *last_row = &rows.items[rows.count - 1];
    size_t key = compute_length_key(last_row->text, schema->format.separator);
    if (!last_row->is_valid)
        return true;
    if (rows.count <= MIN_REFERENCE_ROWS)
        return key < schema->parsed_column_count * TAIL_BYTES;
    for (const tail_row *row = rows.items; row < last_row; row++)
        if (compute_length_key(row->text, schema->format.separator) <= key)
            return false;
    return true;
}

decrest_status dc_text_find_body_end(dc_capture_reader *reader, const dc_text_schema *schema,
                                     uint64_t body_offset, uint64_t *end_offset, decrest_error *err)
{
    dc_str tail;
    tail_row_list rows = {0};
    *end_offset = reader->file->size;
    DC_TRY(read_tail(reader, body_offset, end_offset, &tail, err));
    DC_TRY(split_rows(reader->scratch_pool, schema, tail, &rows, err));
    if (rows.count < 2)
        return DECREST_OK;

    const char *end = tail.data + tail.size;
    const tail_row *footer = find_footer(rows), *last_row = &rows.items[rows.count - 1];
    bool is_unterminated = last_row->text.data + last_row->text.size == end;
    /* A single unterminated row is a footer only if it starts with a letter. */
    if (footer && (footer < last_row || !is_unterminated || (uint8_t)*footer->text.data >= 'A')) {
        *end_offset -= (size_t)(end - footer->text.data);
        DC_WARN(&reader->warnings, "The footer that starts with \"%.*s\" is skipped.",
                DC_CELL_ARG(footer->text));
    } else if (is_unterminated && (footer || is_last_row_incomplete(schema, rows))) {
        *end_offset -= last_row->text.size;
        DC_WARN(&reader->warnings, "The last row is truncated, and is skipped.");
    }
    return DECREST_OK;
}
