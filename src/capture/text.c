/* Reads an instrument's recording of current, power or voltage from delimited text (CSV). The first
 * rows determine the schema (each column's meaning and unit) and the sample timing. The file is
 * then parsed in blocks on several threads, and the blocks are added to the reader in order. */
#include "capture/formats.h"

#include "base/options.h"
#include "base/simd.h"
#include "capture/device_monitor.h"
#include "capture/fast_parser.h"
#include "capture/line_reader.h"
#include "capture/ordered_thread_pool.h"
#include "capture/secondary_channels.h"
#include "capture/text_tail.h"

#include <math.h>

enum {
    MAX_ROW_BYTES = 8192,
    TIMING_SAMPLE_ROWS = 1 << 14,
    MIN_INTERPOLATED_ROWS = 1024, /* duplicate timestamps are interpolated over this many rows */
    MAX_ROWS_PER_TIMESTAMP = 250000,
};

typedef struct {
    dc_capture_reader *reader;
    dc_text_schema schema;
    uint64_t end_offset; /* of the data rows in the file */
    dc_sample_timing_estimate timing_estimate;
    uint64_t added_row_count;
    double last_time_s;
    dc_row_batch pending_rows; /* rows whose times will be interpolated up to a later timestamp */
} text_parser;

/* A byte range of the file, and the rows that start in it. */
typedef struct {
    dc_fast_parser *fast_parser;
    uint64_t offset;        /* of buffer[0] in the file */
    char *storage, *buffer; /* `buffer` is the aligned part of `storage` */
    dc_str text;            /* the part of `buffer` in which the rows start */
    dc_row_batch batch;
    dc_row_parse_result result;
} text_block;

static bool has_signature(dc_str head)
{
    /* After a crash, data that never reached the disk can read as trailing NUL bytes. */
    while (head.size && head.data[head.size - 1] == '\0')
        head.size--;
    return head.size && !memchr(head.data, '\0', head.size < 4096 ? head.size : 4096);
}

/* Returns the 1-based line number of `position` in `block`. It rereads the file, so that successful
 * reads need not count lines. */
static decrest_status find_line_number(const text_parser *parser, const text_block *block,
                                       const char *position, uintmax_t *line, decrest_error *err)
{
    uint64_t end_offset = block->offset + (size_t)(position - block->buffer);
    char buffer[1 << 14], previous_char = 0;
    *line = 1;
    for (uint64_t offset = 0; offset < end_offset; offset += sizeof buffer) {
        size_t size =
            end_offset - offset < sizeof buffer ? (size_t)(end_offset - offset) : sizeof buffer;
        DC_TRY(dc_random_access_file_read(parser->reader->file, offset, size, buffer, err));
        for (size_t i = 0; i < size; i++) {
            *line += buffer[i] == '\r' || (buffer[i] == '\n' && previous_char != '\r');
            previous_char = buffer[i];
        }
    }
    return DECREST_OK;
}

/* Reports that the time of row `row_index` is `decrease_s` before that of the preceding row. */
static decrest_status fail_decreasing_time(const text_parser *parser, text_block *block,
                                           size_t row_index, double decrease_s, decrest_error *err)
{
    /* Parse again up to that row, to find its position. */
    block->batch.capacity = row_index + 1;
    const char *position =
        dc_fast_parser_parse_rows(block->fast_parser, block->text, &block->batch).next_row - 1;
    while (dc_is_line_break(*position))
        position--;
    uintmax_t line;
    DC_TRY(find_line_number(parser, block, position, &line, err));
    return dc_fail(
        err, DECREST_BAD_INPUT,
        "%s:%ju: the time decreases by %g s; if another recording or device starts here, "
        "save each in its own file, or else correct the timestamps",
        parser->reader->path, line, decrease_s);
}

/* Fails at the first row of `block` that is invalid or whose time decreases. `previous_time_s` is
 * the time of the row before the block. Sets block->batch.has_regular_times. */
static decrest_status check_block(const text_parser *parser, text_block *block,
                                  double previous_time_s, decrest_error *err)
{
    const double *times_s = block->batch.values[DC_ROLE_TIME];
    size_t row_count = block->batch.count;
    if (parser->schema.time_column && row_count) {
        size_t sorted_count = 0;
        if (times_s[0] >= previous_time_s) {
            double period_s = parser->timing_estimate.timing.period_s;
            sorted_count = 1 + dc_count_leading_in_range(times_s + 1, times_s, row_count - 1,
                                                         period_s * (1 - DC_MAX_REGULAR_JITTER),
                                                         period_s * (1 + DC_MAX_REGULAR_JITTER));
            block->batch.has_regular_times = sorted_count == row_count;
            sorted_count +=
                dc_count_leading_in_range(times_s + sorted_count, times_s + sorted_count - 1,
                                          row_count - sorted_count, 0, INFINITY);
            previous_time_s = times_s[sorted_count - 1];
        }
        if (sorted_count < row_count)
            return fail_decreasing_time(parser, block, sorted_count,
                                        previous_time_s - times_s[sorted_count], err);
    }
    if (!block->result.error)
        return DECREST_OK;
    uintmax_t line;
    DC_TRY(find_line_number(parser, block, block->result.next_row, &line, err));
    return dc_fail(err, DECREST_BAD_INPUT, "%s:%ju: \"%.*s\" %s", parser->reader->path, line,
                   DC_CELL_ARG(block->result.error_text), block->result.error);
}

/* Parses up to `max_count` rows from a padded copy of `rows`. */
static decrest_status parse_copy(const text_parser *parser, dc_str rows, size_t max_count,
                                 text_block *block, decrest_error *err)
{
    dc_pool *pool = parser->reader->scratch_pool;
    DC_CHECK_ALLOC(block->buffer = DC_NEW(pool, char, rows.size + DC_ROW_PADDING_BYTES));
    DC_CHECK_ALLOC(dc_row_batch_init(pool, max_count, &block->batch));
    DC_CHECK_ALLOC(block->fast_parser = dc_fast_parser_create(pool, &parser->schema));
    memcpy(block->buffer, rows.data, rows.size);
    memset(block->buffer + rows.size, '\n', DC_ROW_PADDING_BYTES);
    block->text = (dc_str){block->buffer, rows.size};
    block->result = dc_fast_parser_parse_rows(block->fast_parser, block->text, &block->batch);
    return DECREST_OK;
}

static decrest_status check_timing(const text_parser *parser, decrest_error *err)
{
    dc_capture_reader *reader = parser->reader;
    const dc_sample_timing_estimate *estimate = &parser->timing_estimate;
    if (estimate->timing.period_s == 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the first rows do not have two distinct timestamps; set %s",
                       reader->path, DC_OPTION(rate_hz));
    if (estimate->is_clustered && parser->schema.may_interleave_devices)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the rows appear to be from several GPUs, but no column identifies "
                       "them; run nvidia-smi with -i to record one, or add index to its query",
                       reader->path);
    /* A rate about 1000 times too low means that the timestamps are in milliseconds after all. */
    if (parser->schema.nominal_rate_hz * estimate->timing.period_s > 500)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: this instrument's software labels seconds as \"ms\", but the sample "
                       "rate would then be only %g Hz; if the times are milliseconds, set %s to ms",
                       reader->path, 1 / estimate->timing.period_s, DC_OPTION(time_unit));
    if (estimate->has_duplicate_times)
        DC_WARN(&reader->warnings, "Duplicate timestamps are replaced by linear interpolation.");
    if (estimate->timing.is_nonuniform)
        DC_WARN(&reader->warnings,
                "The samples are unevenly spaced; each value is held until the next sample.");
    return DECREST_OK;
}

/* Sets parser->timing_estimate and the time origin from the first rows. */
static decrest_status estimate_timing(text_parser *parser, decrest_error *err)
{
    dc_capture_reader *reader = parser->reader;
    dc_text_schema *schema = &parser->schema;
    const dc_text_column *time_column = schema->time_column;
    if (!time_column) {
        parser->timing_estimate.timing = dc_make_uniform_timing(schema->period_s);
        return DECREST_OK;
    }
    dc_str rows = schema->format.body;
    if (parser->end_offset - parser->schema.body_offset < rows.size)
        rows.size = (size_t)(parser->end_offset - parser->schema.body_offset);
    text_block block = {.offset = parser->schema.body_offset};
    DC_TRY(parse_copy(parser, rows, TIMING_SAMPLE_ROWS, &block, err));
    dc_wall_clock wall_clock = schema->wall_clock; /* a copy, because these rows are read again */
    dc_wall_clock_unwrap(&wall_clock, block.batch.values[DC_ROLE_TIME], block.batch.count);
    DC_TRY(check_block(parser, &block, -INFINITY, err));
    const double *times_s = block.batch.values[DC_ROLE_TIME];
    schema->first_time_s = times_s[0];
    reader->capture->raw.start_s +=
        (double)time_column->origin * time_column->unit.scale + times_s[0];
    DC_TRY(dc_estimate_sample_timing(reader->scratch_pool, times_s, block.batch.count,
                                     &parser->timing_estimate, err));
    if (parser->timing_estimate.has_duplicate_times)
        DC_CHECK_ALLOC(dc_row_batch_init(reader->scratch_pool,
                                         MIN_INTERPOLATED_ROWS + MAX_ROWS_PER_TIMESTAMP,
                                         &parser->pending_rows));
    return check_timing(parser, err);
}

static decrest_status add_rows(text_parser *parser, const dc_row_batch *batch, decrest_error *err)
{
    dc_capture_reader *reader = parser->reader;
    dc_sample_block samples = {
        .times_s = parser->schema.time_column ? batch->values[DC_ROLE_TIME] : NULL,
        .first_index = (double)parser->added_row_count,
        .period_s = parser->schema.period_s,
        .count = batch->count,
        .has_regular_times = batch->has_regular_times,
    };
    parser->added_row_count += batch->count;
    const double *signal = batch->values[DC_ROLE_SIGNAL];
    DC_TRY(parser->schema.counter
               ? dc_counter_add_samples(parser->schema.counter, reader, samples, signal, err)
               : dc_capture_reader_add_samples(reader, DC_CHANNEL_SIGNAL, samples, signal, err));
    if (parser->schema.voltage_scale > 0)
        DC_TRY(dc_capture_reader_add_samples(reader, DC_CHANNEL_VOLTAGE, samples,
                                             batch->values[DC_ROLE_VOLTAGE], err));
    if (reader->pin_count)
        DC_TRY(
            dc_capture_reader_add_pin_levels(reader, samples, batch->pin_levels, UINT8_MAX, err));
    return DECREST_OK;
}

/* Spaces the pending rows evenly up to `next_time_s`, and adds them. If a gap precedes that time,
 * they are at most one nominal period apart. */
static decrest_status flush_pending_rows(text_parser *parser, double next_time_s,
                                         decrest_error *err)
{
    dc_row_batch *pending_rows = &parser->pending_rows;
    double *times_s = pending_rows->values[DC_ROLE_TIME];
    double period_s = (next_time_s - times_s[0]) / (double)pending_rows->count;
    if (next_time_s - times_s[pending_rows->count - 1] >
        parser->timing_estimate.timing.max_interval_s)
        period_s = fmin(period_s, parser->timing_estimate.timing.period_s);
    for (size_t i = 1; i < pending_rows->count; i++)
        times_s[i] = times_s[0] + (double)i * period_s;
    DC_TRY(add_rows(parser, pending_rows, err));
    pending_rows->count = 0;
    return DECREST_OK;
}

/* Like add_rows, for a file with duplicate timestamps. Rows are buffered up to a gap, or up to the
 * first new timestamp after MIN_INTERPOLATED_ROWS. */
static decrest_status add_interpolated_rows(text_parser *parser, const dc_row_batch *batch,
                                            decrest_error *err)
{
    dc_row_batch *pending_rows = &parser->pending_rows;
    for (size_t i = 0; i < batch->count; i++) {
        double time_s = batch->values[DC_ROLE_TIME][i];
        double interval_s =
            pending_rows->count
                ? time_s - pending_rows->values[DC_ROLE_TIME][pending_rows->count - 1]
                : 0;
        if (interval_s > (pending_rows->count < MIN_INTERPOLATED_ROWS
                              ? parser->timing_estimate.timing.max_interval_s
                              : 0))
            DC_TRY(flush_pending_rows(parser, time_s, err));
        if (pending_rows->count == pending_rows->capacity)
            return dc_fail(
                err, DECREST_BAD_INPUT, "%s: more than %d rows have the timestamp %g s; set %s",
                parser->reader->path, MAX_ROWS_PER_TIMESTAMP, time_s, DC_OPTION(rate_hz));
        dc_row_batch_append_row(pending_rows, batch, i);
    }
    return DECREST_OK;
}

static void *allocate_block(dc_pool *pool, const void *context)
{
    const text_parser *parser = context;
    size_t size = parser->reader->tuning.block_bytes;
    text_block *block = DC_NEW(pool, text_block, 1);
    if (!block)
        return NULL;
    block->fast_parser = dc_fast_parser_create(pool, &parser->schema);
    block->storage =
        DC_NEW(pool, char, DC_READ_ALIGNMENT + size + MAX_ROW_BYTES + DC_ROW_PADDING_BYTES);
    /* A row has at least two bytes: a digit and a line break. */
    bool has_batch = dc_row_batch_init(pool, size / 2 + 2, &block->batch);
    return block->fast_parser && block->storage && has_batch ? block : NULL;
}

/* Returns the offset of the first line break from `begin` up to `end`, or `end`. */
static size_t find_line_break_offset(const char *buffer, size_t begin, size_t end)
{
    while (begin < end && !dc_is_line_break(buffer[begin]))
        begin++;
    return begin;
}

/* Reads one extra byte before the block, which shows whether the block starts with a row, and
 * MAX_ROW_BYTES after it, which complete its last row. */
static decrest_status parse_block(const void *context, uint64_t block_index, void *result,
                                  decrest_error *err)
{
    const text_parser *parser = context;
    const dc_capture_reader *reader = parser->reader;
    text_block *block = result;
    size_t lookbehind_size = block_index > 0 ? 1 : 0;
    size_t block_end = lookbehind_size + reader->tuning.block_bytes;
    block->offset =
        parser->schema.body_offset + block_index * reader->tuning.block_bytes - lookbehind_size;
    block->buffer = dc_align_read_buffer(block->storage, block->offset);
    uint64_t available_size = parser->end_offset - block->offset;
    size_t read_size = available_size < block_end + MAX_ROW_BYTES ? (size_t)available_size
                                                                  : block_end + MAX_ROW_BYTES;
    DC_TRY(dc_random_access_file_read(reader->file, block->offset, read_size, block->buffer, err));
    memset(block->buffer + read_size, '\n', DC_ROW_PADDING_BYTES);

    block_end = block_end < read_size ? block_end : read_size;
    size_t first_row_offset =
        lookbehind_size ? find_line_break_offset(block->buffer, 0, block_end - 1) + 1 : 0;
    block->text = (dc_str){block->buffer + first_row_offset, block_end - first_row_offset};
    if (read_size < available_size &&
        find_line_break_offset(block->buffer, block_end - 1, read_size) == read_size)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: byte %ju: the row is longer than %d bytes; save one sample per row",
                       reader->path, (uintmax_t)(block->offset + block_end), MAX_ROW_BYTES);
    block->result = dc_fast_parser_parse_rows(block->fast_parser, block->text, &block->batch);
    return DECREST_OK;
}

static decrest_status read_rows(text_parser *parser, decrest_error *err)
{
    dc_capture_reader *reader = parser->reader;
    size_t block_bytes = reader->tuning.block_bytes;
    dc_ordered_jobs jobs = {
        .job_count =
            (parser->end_offset - parser->schema.body_offset + block_bytes - 1) / block_bytes,
        .thread_count = reader->tuning.thread_count,
        .context = parser,
        .allocate_result = allocate_block,
        .run_job = parse_block,
    };
    dc_device_monitor monitor = {.reader = reader,
                                 .schema = &parser->schema,
                                 .allows_duplicate_times =
                                     parser->timing_estimate.has_duplicate_times};
    dc_ordered_thread_pool *thread_pool;
    DC_TRY(dc_ordered_thread_pool_start(reader->scratch_pool, jobs, &thread_pool, err));
    for (uint64_t i = 0; i < jobs.job_count && !reader->is_past_range; i++) {
        void *result;
        DC_TRY(dc_check_cancelled(reader->observer, err));
        DC_TRY(dc_ordered_thread_pool_wait_next(thread_pool, &result, err));
        text_block *block = result;
        const dc_row_batch *batch = &block->batch;
        dc_wall_clock_unwrap(&parser->schema.wall_clock, batch->values[DC_ROLE_TIME], batch->count);
        DC_TRY(check_block(parser, block, parser->last_time_s, err));
        DC_TRY(dc_device_monitor_check_rows(
            &monitor, batch, block->text,
            block->offset + (size_t)(block->text.data - block->buffer), err));
        if (batch->count)
            parser->last_time_s = batch->values[DC_ROLE_TIME][batch->count - 1];
        DC_TRY(parser->timing_estimate.has_duplicate_times
                   ? add_interpolated_rows(parser, batch, err)
                   : add_rows(parser, batch, err));
    }
    return parser->pending_rows.count ? flush_pending_rows(parser, INFINITY, err) : DECREST_OK;
}

static decrest_status read_text(dc_capture_reader *reader, decrest_error *err)
{
    text_parser *parser;
    DC_CHECK_ALLOC(parser = DC_NEW(reader->scratch_pool, text_parser, 1));
    parser->reader = reader;
    dc_text_schema *schema = &parser->schema;
    dc_str head = reader->head;
    dc_str_consume_prefix(&head, "\xef\xbb\xbf"); /* the UTF-8 byte order mark */
    if (reader->head.size < reader->file->size)
        head = dc_trim_partial_line(head);
    DC_TRY(dc_csv_detect_format(reader->scratch_pool, reader->path, head, &schema->format, err));
    if (schema->format.body.size == 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the first lines contain no row of numbers; expected one sample per row",
                       reader->path);

    schema->body_offset = (size_t)(schema->format.body.data - reader->head.data);
    DC_TRY(dc_text_schema_infer(reader, schema, err));
    DC_TRY(dc_text_find_body_end(reader, schema, schema->body_offset, &parser->end_offset, err));
    DC_TRY(estimate_timing(parser, err));
    DC_TRY(dc_capture_reader_begin(reader, schema->signal_unit, schema->voltage_scale,
                                   parser->timing_estimate.timing, err));
    DC_TRY(read_rows(parser, err));
    DC_TRY(dc_wall_clock_warn(&schema->wall_clock, &reader->warnings, err));
    return dc_read_secondary_channels(reader, schema, err);
}

const dc_capture_format dc_text_format = {has_signature, read_text};
