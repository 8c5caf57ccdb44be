#include "table/csv_format.h"

#include "base/number.h"
#include "base/text.h"

enum { SAMPLE_ROWS = 400, SAMPLE_BYTES = 4 << 20, MASK_COLUMNS = 64 };

/* The kinds of cell in one row. */
typedef struct {
    dc_str text;
    bool has_data;
    uint64_t cell_count, nonempty_count;
    uint64_t numeric_mask, missing_mask, text_mask; /* bit i is column i */
    uint64_t point_mask;                            /* numbers with one point */
    uint64_t integer_mask; /* numbers of at least 100, with no point or several */
    size_t decimal_point_count, decimal_comma_count;
    size_t leading_comma_count; /* decimal commas without a digit before them, as in ",99" */
} row_summary;

/* The first rows of the text, split by one candidate separator. */
typedef struct {
    char separator;
    row_summary rows[SAMPLE_ROWS];
    size_t row_count;
    row_summary typical_row; /* a row with the most frequent cell_count and non-zero numeric_mask */
    size_t consistent_row_count; /* the number of data rows with typical_row.cell_count cells */
} row_sample;

static size_t count_points(dc_str text)
{
    size_t count = 0;
    while (dc_str_skip_past(&text, "."))
        count++;
    return count;
}

static row_summary summarize_row(dc_str row, char separator)
{
    row_summary summary = {.text = row, .has_data = dc_csv_row_has_data(row, separator)};
    /* A rule or a row of placeholders, such as "-,-", counts as empty. */
    if (separator != '\n' && memchr(row.data, separator, row.size) &&
        dc_name_equal(row, (dc_str){0}))
        return (row_summary){.text = row};
    bool starts_with_hash = dc_str_consume_prefix(&row, "#");
    if (separator == ' ' || starts_with_hash)
        row = dc_str_trim(row);
    for (; row.size && summary.cell_count <= DC_MAX_COLUMNS; summary.cell_count++) {
        dc_str cell = dc_csv_consume_cell(&row, separator);
        dc_cell_value value = dc_parse_cell(cell, 0);
        uint64_t bit = summary.cell_count < MASK_COLUMNS ? UINT64_C(1) << summary.cell_count : 0;
        summary.nonempty_count += cell.size > 0;
        summary.numeric_mask |= dc_cell_value_is_numeric(value) ? bit : 0;
        summary.missing_mask |= value.kind == DC_CELL_MISSING ? bit : 0;
        summary.text_mask |= value.kind == DC_CELL_TEXT ? bit : 0;
        if (value.kind == DC_CELL_NUMBER && count_points(cell) == 1)
            summary.point_mask |= bit;
        else if (value.kind == DC_CELL_NUMBER && value.number >= 100)
            summary.integer_mask |= bit;
        summary.decimal_point_count += value.decimal_mark == '.';
        summary.decimal_comma_count += value.decimal_mark == ',';
        summary.leading_comma_count += value.decimal_mark == ',' && *cell.data == ',';
    }
    return summary;
}

static void sample_rows(dc_str text, char separator, row_sample *sample)
{
    row_summary *rows = sample->rows;
    sample->separator = separator;
    sample->row_count = sample->consistent_row_count = 0;
    sample->typical_row = (row_summary){0};
    for (; text.size && sample->row_count < SAMPLE_ROWS; sample->row_count++)
        rows[sample->row_count] = summarize_row(dc_csv_consume_row(&text, separator), separator);

    /* A tie selects the later row, because metadata precedes the data. */
    for (size_t i = 0, max_frequency = 0; i < sample->row_count; i++) {
        size_t frequency = 0;
        for (size_t j = 0; j <= i; j++)
            frequency += rows[j].numeric_mask == rows[i].numeric_mask &&
                         rows[j].cell_count == rows[i].cell_count;
        if (rows[i].has_data && rows[i].numeric_mask && frequency >= max_frequency) {
            max_frequency = frequency;
            sample->typical_row = rows[i];
        }
    }
    for (size_t i = 0; i < sample->row_count; i++)
        sample->consistent_row_count +=
            rows[i].has_data && rows[i].cell_count == sample->typical_row.cell_count;
}

/* Whether a `sample` that was split at commas is one column with decimal commas, such as "Current"
 * above "0,5": the header has no comma, and the first numeric row has no point. */
static bool has_decimal_commas(const row_sample *sample)
{
    bool has_single_header = false;
    for (const row_summary *row = sample->rows; row < sample->rows + sample->row_count; row++) {
        if (row->has_data && row->numeric_mask && row->cell_count > 1)
            return has_single_header && !row->text_mask &&
                   !memchr(row->text.data, '.', row->text.size);
        if (row->nonempty_count)
            has_single_header = row->cell_count == 1;
    }
    return false;
}

/* Whether the typical row has several cells, or one that the separator terminates, as in "0.5,". */
static bool has_separator(const row_sample *sample)
{
    dc_str text = sample->typical_row.text;
    return sample->typical_row.cell_count > 1 ||
           (sample->separator != ' ' && text.size && text.data[text.size - 1] == sample->separator);
}

/* Fills *sample for the separator with the highest consistent_row_count. The space is tried only if
 * that count is 0 for all other separators. */
static void detect_separator(dc_str text, row_sample *sample)
{
    char best_separator = '\n';
    size_t max_consistent_count = 0;
    for (const char *candidate = "\t;|, "; *candidate; candidate++) {
        if ((*candidate == ' ' && max_consistent_count) ||
            !memchr(text.data, *candidate, text.size))
            continue;
        sample_rows(text, *candidate, sample);
        if (has_separator(sample) && sample->consistent_row_count > max_consistent_count &&
            !(*candidate == ',' && has_decimal_commas(sample))) {
            best_separator = *candidate;
            max_consistent_count = sample->consistent_row_count;
        }
    }
    /* A separator in the title, or a space before each unit, must not split a single column. */
    sample_rows(text, '\n', sample);
    bool is_single_column =
        (best_separator == ' ' || max_consistent_count * 2 <= sample->consistent_row_count) &&
        sample->typical_row.numeric_mask && sample->consistent_row_count > 2;
    if (best_separator != '\n' && !is_single_column)
        sample_rows(text, best_separator, sample);
}

static bool has_header_with_unit(const row_sample *sample, const row_summary *row)
{
    uint64_t mask = row->text_mask & sample->typical_row.numeric_mask;
    for (dc_str remaining = row->text; remaining.size; mask >>= 1)
        if (dc_parse_column_header(dc_csv_consume_cell(&remaining, sample->separator))
                .unit.quantity &&
            (mask & 1))
            return true;
    return false;
}

/* Whether `row`, which precedes the first complete data row, is a data row with missing numbers. */
static bool is_incomplete_data_row(const row_sample *sample, const row_summary *row)
{
    const row_summary *typical_row = &sample->typical_row, *previous_row = row;
    uint64_t numeric_mask = typical_row->numeric_mask, leftmost_bit = numeric_mask & -numeric_mask;
    while (previous_row > sample->rows) {
        previous_row--;
        if (previous_row->nonempty_count)
            break;
    }
    bool follows_header =
        previous_row->nonempty_count >= typical_row->nonempty_count && !previous_row->numeric_mask;
    bool has_only_placeholders = (row->missing_mask & numeric_mask) == numeric_mask &&
                                 row->nonempty_count >= typical_row->nonempty_count;
    /* A header may have numbers for names, as in "1,2,time". */
    bool is_header =
        (row->text_mask & numeric_mask) && (!follows_header || has_header_with_unit(sample, row));
    return row->cell_count + 1 >= typical_row->cell_count && !is_header &&
           ((row->numeric_mask & (follows_header ? numeric_mask : leftmost_bit)) ||
            has_only_placeholders);
}

/* Returns the index of the first data row, or sample->row_count if no row contains a number. */
static size_t find_first_data_row(const row_sample *sample)
{
    const row_summary *rows = sample->rows;
    uint64_t numeric_mask = sample->typical_row.numeric_mask;
    if (!numeric_mask)
        return sample->row_count;
    size_t first_index = 0;
    while (first_index < sample->row_count &&
           !(rows[first_index].has_data &&
             (rows[first_index].numeric_mask & numeric_mask) == numeric_mask))
        first_index++;
    for (size_t i = first_index; i-- > 0;) {
        if (!rows[i].has_data)
            continue;
        if (!is_incomplete_data_row(sample, &rows[i]))
            break;
        first_index = i;
    }
    return first_index;
}

/* Whether `row` has the units for `header`. Only a unit in a numeric column counts: an "a" in a
 * text column is a name, not amperes. Other text, such as a remark, is accepted if `header` names
 * each numeric column. Rigol oscilloscopes write "Sequence" as the unit of the sample index. */
static bool is_units_row(const row_sample *sample, const row_summary *header,
                         const row_summary *row)
{
    size_t unit_count = 0, text_count = 0; /* in numeric columns */
    uint64_t numeric_mask = sample->typical_row.numeric_mask;
    bool allows_text = (header->text_mask & numeric_mask) == numeric_mask;
    for (dc_str remaining = row->text; remaining.size; numeric_mask >>= 1) {
        dc_str cell = dc_csv_consume_cell(&remaining, sample->separator);
        bool is_unit = dc_parse_unit(cell).quantity != DC_NO_UNIT;
        bool is_text = !is_unit && dc_parse_cell(cell, 0).kind == DC_CELL_TEXT &&
                       !dc_name_is_one_of(cell, "sequence");
        if (is_text && !allows_text)
            return false;
        unit_count += is_unit && (numeric_mask & 1);
        text_count += is_text && (numeric_mask & 1);
    }
    return unit_count > text_count;
}

/* Returns the next row that is not empty, or else the last row. */
static const row_summary *find_next_row(const row_sample *sample, const row_summary *row)
{
    const row_summary *last_row = sample->rows + sample->row_count - 1;
    while (row < last_row && !(++row)->nonempty_count)
        continue;
    return row;
}

/* Returns the nearest row before `next_row` that has about as many cells as the data, or NULL. The
 * row may be a "#" comment. */
static const row_summary *find_header_before(const row_sample *sample, const row_summary *next_row)
{
    const uint64_t width = sample->typical_row.nonempty_count;
    const row_summary *comment = NULL;
    for (const row_summary *row = next_row; row-- > sample->rows;) {
        bool is_partial = !comment && row->nonempty_count > 1 && row->nonempty_count * 2 >= width;
        if (row->has_data && (is_partial || row->nonempty_count >= width))
            return row;
        if (!comment && dc_str_has_prefix(row->text, "#") && row->nonempty_count == width)
            comment = row;
    }
    return comment;
}

/* Returns the header row for the data that starts at `first_row`, or NULL. Sets *units_row if a
 * row of units follows the header. */
static const row_summary *find_header(const row_sample *sample, const row_summary *first_row,
                                      dc_str *units_row)
{
    const row_summary *nearest_row = find_header_before(sample, first_row);
    if (!nearest_row)
        return NULL;
    const row_summary *previous_row = find_header_before(sample, nearest_row);
    if (previous_row && find_next_row(sample, previous_row) == nearest_row &&
        previous_row->has_data && is_units_row(sample, previous_row, nearest_row)) {
        *units_row = nearest_row->text;
        return previous_row;
    }
    const row_summary *next_row = find_next_row(sample, nearest_row);
    if (next_row < first_row && is_units_row(sample, nearest_row, next_row))
        *units_row = next_row->text;
    return nearest_row;
}

/* Whether `row` is "0,1,2,...", which pandas writes as the header of unnamed columns. */
static bool is_position_row(const row_sample *sample, const row_summary *row)
{
    uint64_t position = 0, number;
    for (dc_str remaining = row->text; remaining.size; position++) {
        dc_str cell = dc_csv_consume_cell(&remaining, sample->separator);
        if (!dc_consume_uint(&cell, &number) || cell.size || number != position)
            return false;
    }
    return position >= 3;
}

/* Returns the first data row, given the first row of numbers, which may be a header. */
static const row_summary *skip_numeric_header(const row_sample *sample, const row_summary *row)
{
    const row_summary *next_row = find_next_row(sample, row);
    if (!next_row->numeric_mask && is_units_row(sample, row, next_row))
        return find_next_row(sample, next_row);
    return is_position_row(sample, row) && !find_header_before(sample, row) ? next_row : row;
}

/* Returns the first row of the body. A row between `header` and `first_row` has no number, and is
 * skipped as a comment unless it has text in a text column and none in a numeric column. */
static const row_summary *find_body_start(const row_sample *sample, const row_summary *header,
                                          dc_str units_row, const row_summary *first_row)
{
    for (const row_summary *row = header + 1; row < first_row; row++)
        if (row->has_data && row->text.data != units_row.data &&
            (row->text_mask & sample->typical_row.text_mask) &&
            !(row->text_mask & sample->typical_row.numeric_mask))
            return row;
    return first_row;
}

/* Finds the header if `text` has no numbers. Returns the first row with the most non-empty cells
 * over all candidate separators, and sets *separator. Overwrites *sample. */
static dc_str find_widest_row(dc_str text, row_sample *sample, char *separator)
{
    row_summary widest_row = {.text = {text.data, 0}};
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        sample_rows(text, *candidate, sample);
        for (size_t i = 0; i < sample->row_count; i++)
            if (sample->rows[i].nonempty_count > widest_row.nonempty_count) {
                widest_row = sample->rows[i];
                *separator = *candidate;
            }
    }
    return widest_row.text;
}

/* Returns the more frequent decimal mark in the data from `first_row` on, or 0 if there is none.
 * A column with both "901" and "2.100" suggests a thousands point, and so a decimal comma. */
static char detect_decimal_mark(const row_sample *sample, const row_summary *first_row)
{
    size_t point_count = 0, comma_count = 0, leading_comma_count = 0;
    uint64_t point_mask = 0, integer_mask = 0;
    for (const row_summary *row = first_row; row < sample->rows + sample->row_count; row++)
        if (row->has_data) {
            point_count += row->decimal_point_count;
            comma_count += row->decimal_comma_count;
            leading_comma_count += row->leading_comma_count;
            point_mask |= row->point_mask;
            integer_mask |= row->integer_mask;
        }
    /* In one column of integers, ",99" is a row with an empty cell, unless it is frequent. */
    if (sample->separator == '\n' && comma_count == leading_comma_count &&
        2 * comma_count < sample->consistent_row_count)
        comma_count = 0;
    if (!point_count && sample->separator != ',' && (point_mask & integer_mask))
        return ',';
    return (char)(comma_count > point_count ? ',' : point_count ? '.' : 0);
}

/* Fills format->columns from `header_row`, and pads it to `min_count` with unnamed columns. */
static decrest_status parse_headers(dc_pool *pool, const char *path, dc_str header_row,
                                    size_t min_count, dc_csv_format *format, decrest_error *err)
{
    dc_str_consume_prefix(&header_row, "#");
    dc_str units_row = format->units_row;
    while (header_row.size || format->columns.count < min_count) {
        dc_column_header header =
            dc_parse_column_header(dc_csv_consume_cell(&header_row, format->separator));
        dc_physical_unit unit = dc_parse_unit(dc_csv_consume_cell(&units_row, format->separator));
        if (unit.quantity)
            header.unit = unit;
        if (format->columns.count == DC_MAX_COLUMNS)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: more than %d columns; remove the unused columns", path,
                           DC_MAX_COLUMNS);
        DC_CHECK_ALLOC(DC_PUSH(pool, format->columns, header));
    }
    return DECREST_OK;
}

/* In space-separated text, a timestamp such as "2024-01-31 12:00:00 CET" has several cells but may
 * have one header. Moves the last `extra_count` columns, which are unnamed, to after that header.
 */
static void align_headers_with_timestamp(dc_str row, size_t extra_count, dc_csv_format *format)
{
    dc_column_header *headers = format->columns.items;
    size_t named_count = format->columns.count - extra_count;
    uint32_t column = 0;
    while (column < named_count &&
           !dc_name_contains_any(headers[column].name, "date time timestamp datetime"))
        column++;
    /* The headers may be "date time". */
    size_t cell_count =
        extra_count + 1 +
        (column + 1 < named_count && dc_name_is_one_of(headers[column + 1].name, "time"));
    dc_str first_cell = dc_csv_get_cell(row, ' ', column);
    dc_str last_cell = dc_csv_get_cell(row, ' ', column + cell_count - 1);
    if (column == named_count || !last_cell.size ||
        dc_parse_cell(dc_str_from_range(first_cell.data, last_cell.data + last_cell.size), 0)
                .kind != DC_CELL_DATE)
        return;
    dc_column_header unnamed_header = headers[named_count];
    memmove(headers + column + 1 + extra_count, headers + column + 1,
            (named_count - column - 1) * sizeof *headers);
    for (size_t i = 1; i <= extra_count; i++)
        headers[column + i] = unnamed_header;
}

decrest_status dc_csv_detect_format(dc_pool *pool, const char *path, dc_str text,
                                    dc_csv_format *format, decrest_error *err)
{
    row_sample *sample;
    DC_CHECK_ALLOC(sample = DC_NEW(pool, row_sample, 1));
    const char *end = text.data + text.size;
    text.size = text.size < SAMPLE_BYTES ? text.size : SAMPLE_BYTES;
    detect_separator(text, sample);
    size_t first_index = find_first_data_row(sample);
    *format = (dc_csv_format){.separator = sample->separator, .body = {end, 0}, .body_line = 1};
    if (first_index == sample->row_count) {
        dc_str header_row = find_widest_row(text, sample, &format->separator);
        format->has_header = header_row.size > 0;
        return parse_headers(pool, path, header_row, 0, format, err);
    }

    const row_summary *first_row = skip_numeric_header(sample, &sample->rows[first_index]);
    const row_summary *header = find_header(sample, first_row, &format->units_row);
    format->decimal_mark = detect_decimal_mark(sample, first_row);
    if (header)
        first_row = find_body_start(sample, header, format->units_row, first_row);
    format->body = dc_str_from_range(first_row->text.data, end);
    for (dc_str preceding_text = dc_str_from_range(text.data, format->body.data);
         preceding_text.size; dc_consume_line(&preceding_text))
        format->body_line++;
    if (header && header->cell_count < sample->typical_row.nonempty_count &&
        sample->separator == ',')
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: the rows have more cells than the header; if some commas are "
                       "decimal marks, save the file with decimal points or semicolon separators",
                       path, format->body_line);
    format->has_header = header != NULL;
    format->preamble = dc_str_from_range(text.data, header ? header->text.data : format->body.data);
    DC_TRY(parse_headers(pool, path, header ? header->text : dc_str_from_cstr(""),
                         sample->typical_row.cell_count, format, err));
    if (header && header->cell_count < format->columns.count && sample->separator == ' ')
        align_headers_with_timestamp(sample->typical_row.text,
                                     format->columns.count - (size_t)header->cell_count, format);
    return DECREST_OK;
}

uint32_t dc_csv_find_column(const dc_csv_format *format, const char *names)
{
    for (dc_str remaining = dc_str_from_cstr(names); remaining.size;) {
        dc_str name = dc_str_consume_token(&remaining, ' ');
        for (uint32_t i = 0; i < format->columns.count; i++)
            if (dc_name_equal(format->columns.items[i].name, name) ||
                dc_name_equal(format->columns.items[i].text, name))
                return i;
    }
    return DC_NONE;
}

char *dc_csv_list_headers(dc_pool *pool, const dc_csv_format *format)
{
    enum { MAX_LIST_BYTES = 500 }; /* leaves space for the rest of a decrest_error */
    char *header_list = dc_format(pool, "%s", format->has_header ? "" : "none");
    for (size_t i = 0; header_list && i < format->columns.count; i++) {
        dc_str text = format->columns.items[i].text;
        if (strlen(header_list) > MAX_LIST_BYTES)
            return dc_format(pool, "%s, ...", header_list);
        if (text.size)
            header_list = dc_format(pool, "%s%s\"%.*s\"", header_list, *header_list ? ", " : "",
                                    DC_CELL_ARG(text));
    }
    return header_list;
}
