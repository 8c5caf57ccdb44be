/* Reads the log of tegrastats, the monitor of NVIDIA Jetson modules. A line has an optional
 * timestamp, "RAM used/totalMB", other fields, and "NAME now/average" in milliwatts for each power
 * rail. One rail is extracted to a temporary CSV file, which the text format then reads. */
#include "capture/formats.h"

#include "base/number.h"
#include "base/options.h"
#include "base/text.h"
#include "capture/line_reader.h"
#include "capture/wall_clock.h"
#include "table/cell_value.h"
#include "table/csv_tokenizer.h"

#include <math.h>
#include <stdio.h>

enum { SIGNATURE_LINES = 20, FLUSH_BYTES = 1 << 18 };

/* The rail that supplies all others. AGX Xavier and AGX Orin do not monitor it. */
static const char input_rail_names[] = "VDD_IN POM_5V_IN VIN";

typedef struct {
    dc_capture_reader *reader;
    dc_line_reader lines;
    const char *rail_names; /* the rails to sum, separated by "+" */
    bool has_timestamps;
    dc_wall_clock wall_clock;
    double last_time_s;
    uintmax_t skipped_line_count;
    dc_buffer csv; /* the rows that are not yet in `csv_file` */
    dc_random_access_file *csv_file;
    dc_str csv_head;
} log_converter;

/* Splits a line before its RAM field. Returns false if it has none. */
static bool split_line(dc_str line, dc_str *prefix, dc_str *fields)
{
    *fields = line;
    if (!dc_str_skip_past(fields, "RAM "))
        return false;
    *prefix = dc_str_from_range(line.data, fields->data - strlen("RAM "));
    uint64_t size_mb;
    *fields = dc_str_trim(*fields);
    return dc_consume_uint(fields, &size_mb) && dc_str_consume_prefix(fields, "/") &&
           dc_consume_uint(fields, &size_mb) && dc_str_consume_prefix(fields, "MB");
}

/* Finds the first tegrastats line among the first lines of `head`. */
static bool find_first_line(dc_str head, dc_str *prefix, dc_str *fields)
{
    dc_str_consume_prefix(&head, "\xef\xbb\xbf");
    for (int i = 0; i < SIGNATURE_LINES; i++)
        if (split_line(dc_consume_line(&head), prefix, fields))
            return true;
    return false;
}

static bool has_signature(dc_str head)
{
    dc_str prefix, fields;
    return find_first_line(head, &prefix, &fields);
}

/* Parses the first number of "now/average", "nowmW/averagemW[/maxmW]" or "nowmW". */
static bool parse_power(dc_str text, uint64_t *power_mw)
{
    uint64_t average_mw;
    if (!dc_consume_uint(&text, power_mw))
        return false;
    return dc_str_consume_prefix(&text, "mW") ||
           (dc_str_consume_prefix(&text, "/") && dc_consume_uint(&text, &average_mw) &&
            (text.size == 0 || strchr("/\",;", text.data[0])));
}

/* Advances *fields past the next rail. Returns false if there is none. */
static bool consume_rail(dc_str *fields, dc_str *name, uint64_t *power_mw)
{
    for (*name = (dc_str){0}; fields->size;) {
        dc_str word = dc_csv_consume_cell(fields, ' ');
        if (name->size && parse_power(word, power_mw))
            return true;
        *name = word;
    }
    return false;
}

/* Returns the sum of the rails that `rail_names` lists, or -1 if `fields` lacks one. */
static double sum_rails(dc_str fields, const char *rail_names)
{
    double sum_mw = 0;
    for (dc_str names = dc_str_from_cstr(rail_names); names.size;) {
        dc_str requested_name = dc_str_consume_token(&names, '+'), remaining = fields, name;
        uint64_t power_mw;
        do {
            if (!consume_rail(&remaining, &name, &power_mw))
                return -1;
        } while (!dc_name_equal(name, requested_name));
        sum_mw += (double)power_mw;
    }
    return sum_mw;
}

/* Sets converter->rail_names from options->column, or to the input rail in `fields`. */
static decrest_status select_rails(log_converter *converter, dc_str fields, decrest_error *err)
{
    const dc_capture_reader *reader = converter->reader;
    const char *requested_names = reader->options->column, *rail_list;
    converter->rail_names = requested_names;
    if (requested_names && *requested_names && sum_rails(fields, requested_names) >= 0)
        return DECREST_OK;
    dc_string_list names = {0};
    dc_str name;
    for (uint64_t power_mw; consume_rail(&fields, &name, &power_mw);) {
        DC_CHECK_ALLOC(converter->rail_names = dc_str_copy(reader->scratch_pool, name));
        if (!requested_names && dc_name_is_one_of(name, input_rail_names))
            return DECREST_OK;
        DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, names, converter->rail_names));
    }
    if (!requested_names && names.count == 1)
        return DECREST_OK;
    if (names.count == 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the tegrastats log has no power rail; run tegrastats as root",
                       reader->path);
    DC_CHECK_ALLOC(rail_list = dc_join_strings(reader->scratch_pool, DC_STRINGS(names), ", "));
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the tegrastats log has no rail %s%.60s; set %s to one of %.600s, or to a "
                   "sum A+B of rails that do not overlap",
                   reader->path, requested_names ? "named " : "for the total input power",
                   requested_names ? requested_names : "", DC_OPTION(column), rail_list);
}

/* Parses the text before the RAM field: tegrastats's own "MM-DD-YYYY hh:mm:ss", or a timestamp or
 * Unix time that a script prepended. */
static bool parse_time(dc_str prefix, double *time_s)
{
    char iso_text[sizeof "YYYY-MM-DD hh:mm:ss"];
    dc_str own_time = {0};
    while (prefix.size && strchr(" \t,;:|\"", prefix.data[prefix.size - 1]))
        prefix.size--;
    if (dc_str_matches_glob(prefix, dc_str_from_cstr("*[01][0-9]-[0-3][0-9]-2??? ??:??:??"))) {
        prefix.size -= sizeof iso_text - 1;
        const char *date = prefix.data + prefix.size;
        snprintf(iso_text, sizeof iso_text, "%.4s-%.5s%.9s", date + 6, date, date + 10);
        own_time = dc_str_from_cstr(iso_text);
    }
    while (prefix.size && strchr(" \t,;:|\"]", prefix.data[prefix.size - 1]))
        prefix.size--;
    if (dc_str_has_prefix(prefix, "[") || dc_str_has_prefix(prefix, "\""))
        prefix = dc_str_skip(prefix, 1);
    /* A script's timestamp takes precedence, because its purpose is a finer resolution. */
    dc_cell_value value = dc_parse_cell(prefix, '.');
    bool is_unix_time = value.kind == DC_CELL_NUMBER && value.number > 1e9L && value.number < 1e10L;
    if (value.kind != DC_CELL_DATE && !is_unix_time)
        value = dc_parse_cell(own_time, '.');
    *time_s = (double)value.number;
    return value.kind == DC_CELL_DATE || is_unix_time;
}

/* Sets *time_s to the time of a line, with the discontinuities of the wall clock removed. */
static decrest_status read_time(log_converter *converter, dc_str prefix, double *time_s,
                                decrest_error *err)
{
    const char *path = converter->reader->path;
    if (!parse_time(prefix, time_s))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%ju: the tegrastats line has no timestamp; correct or remove it", path,
                       converter->lines.line_number);
    dc_wall_clock_unwrap(&converter->wall_clock, time_s, 1);
    if (*time_s < converter->last_time_s)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%ju: the time decreases by %g s; save each run of tegrastats in its own "
                       "file",
                       path, converter->lines.line_number, converter->last_time_s - *time_s);
    converter->last_time_s = *time_s;
    return DECREST_OK;
}

/* Appends the row for `line`, if it is from tegrastats. The row has only integers, whose notation
 * does not depend on the locale. */
static decrest_status convert_line(log_converter *converter, dc_str line, decrest_error *err)
{
    dc_str prefix, fields;
    if (!split_line(line, &prefix, &fields)) {
        converter->skipped_line_count += dc_str_trim(line).size > 0;
        return DECREST_OK;
    }
    double power_mw = sum_rails(fields, converter->rail_names), time_s = 0;
    if (power_mw < 0 && converter->lines.is_unterminated)
        return DECREST_OK;
    char row[128];
    int size = 0;
    if (converter->has_timestamps) {
        DC_TRY(read_time(converter, prefix, &time_s, err));
        size = snprintf(row, sizeof row, "%.0f,", time_s * 1e6);
    }
    snprintf(row + size, sizeof row - (size_t)size, "%.0f\n", power_mw < 0 ? NAN : power_mw);
    dc_buffer_append(&converter->csv, dc_str_from_cstr(row));
    return DECREST_OK;
}

static decrest_status convert_log(log_converter *converter, decrest_error *err)
{
    dc_pool *pool = converter->reader->scratch_pool;
    dc_buffer *csv = &converter->csv;
    DC_TRY(dc_random_access_file_create_temporary(pool, &converter->csv_file, err));
    dc_buffer_append(csv, dc_str_from_cstr(converter->has_timestamps ? "time (us),power (mW)\n"
                                                                     : "power (mW)\n"));
    while (dc_line_reader_has_next(&converter->lines)) {
        dc_str line;
        DC_TRY(dc_line_reader_read_next(&converter->lines, &line, err));
        dc_str_consume_prefix(&line, "\xef\xbb\xbf");
        DC_TRY(convert_line(converter, line, err));
        if (csv->bytes.count < FLUSH_BYTES && dc_line_reader_has_next(&converter->lines))
            continue;
        DC_CHECK_ALLOC(!csv->has_failed);
        dc_str rows = dc_buffer_get_str(csv);
        if (!converter->csv_head.size) {
            DC_CHECK_ALLOC(converter->csv_head.data = dc_str_copy(pool, rows));
            converter->csv_head.size = rows.size;
        }
        DC_TRY(dc_random_access_file_append(converter->csv_file, rows, err));
        csv->bytes.count = 0;
    }
    return DECREST_OK;
}

static decrest_status read_csv(const log_converter *converter, decrest_error *err)
{
    dc_capture_reader *reader = converter->reader;
    const decrest_capture_options *options = reader->options;
    decrest_capture_options csv_options = *options;
    csv_options.column = csv_options.time_unit = NULL;
    reader->file = converter->csv_file;
    reader->head = converter->csv_head;
    reader->options = &csv_options;
    decrest_status status = dc_text_format.read(reader, err);
    reader->options = options;
    return status;
}

static decrest_status read_tegrastats(dc_capture_reader *reader, decrest_error *err)
{
    log_converter converter = {
        .reader = reader,
        .lines = {.reader = reader},
        .wall_clock = {.is_enabled = true},
        .last_time_s = -INFINITY,
        .csv = {.pool = reader->scratch_pool},
    };
    dc_str prefix = {0}, fields = {0};
    find_first_line(reader->head, &prefix, &fields);
    DC_TRY(select_rails(&converter, fields, err));
    converter.has_timestamps = parse_time(prefix, &converter.wall_clock.first_time_s);
    if (!converter.has_timestamps && reader->options->rate_hz == 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the tegrastats log has no timestamps; set %s to 1000 divided by its "
                       "interval in ms, which is 1 for the default interval",
                       reader->path, DC_OPTION(rate_hz));
    DC_TRY(convert_log(&converter, err));
    if (converter.skipped_line_count)
        DC_WARN(&reader->warnings, "Lines that are not from tegrastats are skipped: %ju.",
                converter.skipped_line_count);
    DC_TRY(read_csv(&converter, err));
    reader->capture->raw.format = "tegrastats";
    DC_CHECK_ALLOC(reader->capture->raw.column =
                       dc_format(reader->result_pool, "%s", converter.rail_names));
    return dc_wall_clock_warn(&converter.wall_clock, &reader->warnings, err);
}

const dc_capture_format dc_tegrastats_format = {has_signature, read_tegrastats};
