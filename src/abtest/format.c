#include "abtest/format.h"

#include "base/number.h"
#include "base/options.h"

#include <math.h>
#include <stdio.h>

#define SIGNATURE "# decrest ab-test format "
#define FORMAT_VERSION "1"
#define UTF8_BOM "\xef\xbb\xbf"

/* A header key, or a column. A number must be from `min` to `max`. */
typedef struct {
    const char *name;
    size_t offset;
    double min, max;
    bool is_text, is_integer;
    bool is_optional;      /* an empty value is NAN */
    bool is_informational; /* a resumed test may have another value */
} ab_field;

#define SETTING(field, ...) {.name = #field, .offset = offsetof(dc_ab_settings, field), __VA_ARGS__}

static const ab_field settings_fields[] = {
    SETTING(model, .is_text = true, .is_informational = true),
    SETTING(model_digest, .is_text = true),
    SETTING(barrier_count, .min = 1, .max = 1e6, .is_integer = true),
    SETTING(inputs_digest, .is_text = true),
    SETTING(unit, .is_text = true),
    SETTING(hardware, .is_text = true),
    SETTING(unit_digest, .is_text = true),
    SETTING(npu_mode, .is_text = true),
    SETTING(rate_hz, .min = 1e-3, .max = DC_AB_MAX_RATE_HZ),
    SETTING(block_s, .min = 1e-3, .max = DC_AB_MAX_BLOCK_S),
    SETTING(seed, .max = UINT32_MAX, .is_integer = true),
    SETTING(output_error, .max = INFINITY, .is_optional = true, .is_informational = true),
};

/* The columns before the latencies. */
typedef struct {
    double pair_index, is_split, on_mains, charge_percent, min_voltage_v, max_temperature_c,
        throttled_fraction, bcl_interrupt_count;
} ab_row;

#define COLUMN(field, ...) {.name = #field, .offset = offsetof(ab_row, field), __VA_ARGS__}

static const ab_field columns[] = {
    COLUMN(pair_index, .max = 1e9, .is_integer = true),
    COLUMN(is_split, .max = 1, .is_integer = true),
    COLUMN(on_mains, .max = 1, .is_integer = true, .is_optional = true),
    COLUMN(charge_percent, .max = 100, .is_optional = true),
    COLUMN(min_voltage_v, .min = -1e9, .max = 1e9, .is_optional = true),
    COLUMN(max_temperature_c, .min = -1e9, .max = 1e9, .is_optional = true),
    COLUMN(throttled_fraction, .max = 1, .is_optional = true),
    COLUMN(bcl_interrupt_count, .max = 1e20, .is_optional = true),
};

static const ab_field latency_column = {.name = "latencies_ns", .min = 1, .max = 1e15};

static void append_text(dc_buffer *buffer, const char *text)
{
    dc_buffer_append(buffer, dc_str_from_cstr(text));
}

static void append_number(dc_buffer *buffer, double value, bool is_integer)
{
    char digits[32];
    const char *text = digits;
    if (isnan(value))
        return;
    if (is_integer)
        snprintf(digits, sizeof digits, "%.0f", value);
    else
        text = dc_format_double(buffer->pool, value);
    buffer->has_failed |= !text;
    append_text(buffer, text ? text : "");
}

/* `object` is the struct that `field` belongs to. A line break in a text becomes a space. */
static void append_value(dc_buffer *buffer, const ab_field *field, const void *object)
{
    const void *value = (const char *)object + field->offset;
    if (!field->is_text) {
        append_number(buffer, *(const double *)value, field->is_integer);
        return;
    }
    for (const char *text = *(const char *const *)value; *text; text++)
        dc_buffer_append(buffer, (dc_str){*text == '\n' ? " " : text, 1});
}

static void append_column_names(dc_buffer *buffer)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(columns); i++) {
        append_text(buffer, columns[i].name);
        append_text(buffer, ",");
    }
    append_text(buffer, latency_column.name);
}

void dc_ab_format_header(const dc_ab_settings *settings, dc_buffer *buffer)
{
    append_text(buffer, SIGNATURE FORMAT_VERSION "\n");
    for (size_t i = 0; i < DC_ARRAY_SIZE(settings_fields); i++) {
        append_text(buffer, "# ");
        append_text(buffer, settings_fields[i].name);
        append_text(buffer, " = ");
        append_value(buffer, &settings_fields[i], settings);
        append_text(buffer, "\n");
    }
    append_column_names(buffer);
    append_text(buffer, "\n");
}

void dc_ab_format_block(const dc_ab_raw_block *block, dc_buffer *buffer)
{
    static const double answers[] = {[DECREST_UNSURE] = NAN, [DECREST_NO] = 0, [DECREST_YES] = 1};
    const decrest_ab_block *summary = &block->summary;
    const ab_row row = {
        .pair_index = summary->pair_index,
        .is_split = summary->is_split,
        .on_mains = answers[summary->on_mains],
        .charge_percent = summary->charge_percent,
        .min_voltage_v = summary->metrics.min_voltage_v,
        .max_temperature_c = summary->metrics.max_temperature_c,
        .throttled_fraction = summary->metrics.throttled_fraction,
        .bcl_interrupt_count = summary->metrics.bcl_interrupt_count,
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(columns); i++) {
        append_value(buffer, &columns[i], &row);
        append_text(buffer, ",");
    }
    for (size_t i = 0; i < summary->run_count; i++) {
        append_number(buffer, block->latencies_ns[i], true);
        append_text(buffer, i + 1 < summary->run_count ? " " : "\n");
    }
}

bool dc_ab_text_has_signature(dc_str text)
{
    dc_str_consume_prefix(&text, UTF8_BOM);
    return dc_str_has_prefix(text, SIGNATURE);
}

typedef struct {
    dc_pool *pool;
    const char *path;
    dc_str remaining_text;
    size_t line_number; /* of the last line consumed */
} ab_parser;

/* Gets the next complete line that is not blank. Returns false if there is none. */
static bool consume_line(ab_parser *parser, dc_str *line)
{
    *line = (dc_str){0};
    while (!line->size && dc_str_contains(parser->remaining_text, "\n")) {
        *line = dc_str_trim(dc_str_consume_token(&parser->remaining_text, '\n'));
        parser->line_number++;
    }
    return line->size > 0;
}

static decrest_status fail_parse(const ab_parser *parser, const char *subject, dc_str actual,
                                 const char *expected, decrest_error *err)
{
    enum { MAX_QUOTED_SIZE = 60 };
    DC_CHECK_ALLOC(expected);
    actual.size = actual.size < MAX_QUOTED_SIZE ? actual.size : MAX_QUOTED_SIZE;
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s:%zu: %s is \"%.*s\"; expected %s; restore the file as ab-test wrote it",
                   parser->path, parser->line_number, subject, DC_STR_ARG(actual), expected);
}

static decrest_status parse_number(const ab_parser *parser, const ab_field *field, dc_str text,
                                   double *value, decrest_error *err)
{
    *value = NAN;
    if (!text.size && field->is_optional)
        return DECREST_OK;
    if (dc_parse_double(text, value) && *value >= field->min && *value <= field->max &&
        (!field->is_integer || *value == floor(*value)))
        return DECREST_OK;
    return fail_parse(parser, field->name, text,
                      dc_format(parser->pool, "%s from %.10g to %.10g",
                                field->is_integer ? "an integer" : "a number", field->min,
                                field->max),
                      err);
}

static decrest_status parse_value(const ab_parser *parser, const ab_field *field, dc_str text,
                                  void *object, decrest_error *err)
{
    void *value = (char *)object + field->offset;
    if (!field->is_text)
        return parse_number(parser, field, dc_str_trim(text), value, err);
    DC_CHECK_ALLOC(*(const char **)value = dc_str_copy(parser->pool, dc_str_trim(text)));
    return DECREST_OK;
}

static decrest_status parse_signature(ab_parser *parser, decrest_error *err)
{
    dc_str line;
    if (!dc_ab_text_has_signature(parser->remaining_text))
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s:1: not a result file of ab-test; expected the line \"" SIGNATURE FORMAT_VERSION
            "\"; choose another path",
            parser->path);
    if (!consume_line(parser, &line))
        return fail_parse(parser, "the text", parser->remaining_text,
                          "lines that end in LF or CRLF", err);
    dc_str_skip_past(&line, SIGNATURE);
    if (dc_str_equal_cstr(line, FORMAT_VERSION))
        return DECREST_OK;
    return fail_parse(parser, "the format", line,
                      FORMAT_VERSION " (a later one needs a newer decrest)", err);
}

static decrest_status parse_header(ab_parser *parser, dc_ab_settings *settings, decrest_error *err)
{
    dc_str line;
    DC_TRY(parse_signature(parser, err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(settings_fields); i++) {
        const ab_field *field = &settings_fields[i];
        consume_line(parser, &line);
        dc_str value = line, key = dc_str_consume_token(&value, '=');
        if (!dc_str_consume_prefix(&key, "#") || !dc_str_equal_cstr(dc_str_trim(key), field->name))
            return fail_parse(parser, "the line", line,
                              dc_format(parser->pool, "\"# %s = VALUE\"", field->name), err);
        DC_TRY(parse_value(parser, field, value, settings, err));
    }
    dc_buffer names = {.pool = parser->pool};
    append_column_names(&names);
    DC_CHECK_ALLOC(!names.has_failed);
    if (consume_line(parser, &line) && dc_str_equal(line, dc_buffer_get_str(&names)))
        return DECREST_OK;
    return fail_parse(parser, "the line", line,
                      dc_str_copy(parser->pool, dc_buffer_get_str(&names)), err);
}

static decrest_status parse_latencies(const ab_parser *parser, dc_str text, dc_ab_raw_block *block,
                                      decrest_error *err)
{
    size_t count = 1;
    double *latencies_ns;
    if (dc_str_contains(text, ","))
        return fail_parse(parser, latency_column.name, text, "integers separated by spaces", err);
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == ' ';
    DC_CHECK_ALLOC(latencies_ns = DC_NEW(parser->pool, double, count));
    for (size_t i = 0; i < count; i++)
        DC_TRY(parse_number(parser, &latency_column, dc_str_consume_token(&text, ' '),
                            &latencies_ns[i], err));
    block->latencies_ns = latencies_ns;
    block->summary.run_count = count;
    return DECREST_OK;
}

static decrest_status parse_block(const ab_parser *parser, dc_str line, dc_ab_raw_block *block,
                                  decrest_error *err)
{
    ab_row row = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(columns); i++)
        DC_TRY(parse_value(parser, &columns[i], dc_str_consume_token(&line, ','), &row, err));
    block->summary = (decrest_ab_block){
        .pair_index = (uint32_t)row.pair_index,
        .is_split = row.is_split == 1,
        .charge_percent = row.charge_percent,
        .metrics = {.throttled_fraction = row.throttled_fraction,
                    .bcl_interrupt_count = row.bcl_interrupt_count,
                    .min_voltage_v = row.min_voltage_v,
                    .max_temperature_c = row.max_temperature_c},
    };
    if (!isnan(row.on_mains))
        block->summary.on_mains = row.on_mains == 1 ? DECREST_YES : DECREST_NO;
    return parse_latencies(parser, dc_str_trim(line), block, err);
}

/* A block starts a later pair, or completes the last one with the other variant. */
static bool can_append_block(const dc_ab_record *record, const decrest_ab_block *block)
{
    if (!record->blocks.count)
        return true;
    size_t last_index = record->blocks.count - 1;
    const decrest_ab_block *last = &record->blocks.items[last_index].summary;
    if (block->pair_index != last->pair_index)
        return block->pair_index > last->pair_index;
    return block->is_split != last->is_split && !dc_ab_record_is_pair_end(record, last_index);
}

decrest_status dc_ab_record_parse(dc_pool *pool, const char *path, dc_str text,
                                  dc_ab_record *record, decrest_error *err)
{
    ab_parser parser = {.pool = pool, .path = path, .remaining_text = text};
    *record = (dc_ab_record){0};
    DC_TRY(parse_header(&parser, &record->settings, err));
    for (dc_str line; consume_line(&parser, &line);) {
        dc_ab_raw_block block = {0};
        DC_TRY(parse_block(&parser, line, &block, err));
        if (!can_append_block(record, &block.summary))
            return fail_parse(&parser, "the row", line,
                              "a higher pair_index, or the other variant of the last pair", err);
        DC_CHECK_ALLOC(DC_PUSH(pool, record->blocks, block));
    }
    record->had_partial_row = dc_str_trim(parser.remaining_text).size > 0;
    return DECREST_OK;
}

decrest_status dc_ab_settings_check_match(dc_pool *pool, const char *path,
                                          const dc_ab_settings *saved,
                                          const dc_ab_settings *requested, decrest_error *err)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(settings_fields); i++) {
        const ab_field *field = &settings_fields[i];
        dc_buffer saved_text = {.pool = pool}, requested_text = {.pool = pool};
        append_value(&saved_text, field, saved);
        append_value(&requested_text, field, requested);
        DC_CHECK_ALLOC(!saved_text.has_failed && !requested_text.has_failed);
        dc_str actual = dc_buffer_get_str(&saved_text),
               expected = dc_buffer_get_str(&requested_text);
        if (!field->is_informational && !dc_str_equal(actual, expected))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: its %s is %.*s, but this test's is %.*s; resume with the same "
                           "model and settings, or change %s",
                           path, field->name, DC_STR_ARG(actual), DC_STR_ARG(expected),
                           DC_OPTION(output_path));
    }
    return DECREST_OK;
}
