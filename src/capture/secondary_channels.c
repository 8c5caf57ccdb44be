#include "capture/secondary_channels.h"

#include "capture/line_reader.h"

#include <math.h>

enum { BATCH_SAMPLES = 4096 };

typedef struct {
    dc_capture_reader *reader;
    const dc_text_schema *schema;
    dc_secondary_channel channel;
    dc_line_reader lines;
    double end_s; /* the end of the signal */
    double last_time_s;

    size_t count;
    double times_s[BATCH_SAMPLES], values[BATCH_SAMPLES]; /* in seconds from the first row */
} channel_parser;

/* Sets *number to `cell` in SI units, or to NAN. Returns false if it is invalid, but not missing.
 */
static bool parse_number(const dc_csv_format *format, dc_str cell, dc_physical_unit unit,
                         long double *number)
{
    dc_cell_value value = dc_parse_cell(cell, format->decimal_mark);
    if (value.unit.quantity)
        unit = value.unit;
    bool is_valid =
        (value.kind == DC_CELL_NUMBER || value.kind == DC_CELL_DATE) && !unit.is_ambiguous;
    *number = is_valid ? value.number * unit.scale : NAN;
    return is_valid || value.kind == DC_CELL_MISSING;
}

/* Appends the sample in `row`. A row without a time is after the end of the channel. */
static decrest_status parse_row(channel_parser *parser, dc_str row, decrest_error *err)
{
    dc_secondary_channel *channel = &parser->channel;
    const dc_csv_format *format = &parser->schema->format;
    dc_str cell = dc_csv_get_cell(row, format->separator, channel->value_column);
    long double file_time_s, value;
    parse_number(format, dc_csv_get_cell(row, format->separator, channel->time_column),
                 channel->time_unit, &file_time_s);
    if (isnan(file_time_s))
        return DECREST_OK;
    double time_s = (double)(file_time_s - parser->reader->capture->raw.start_s);
    dc_wall_clock_unwrap(&channel->wall_clock, &time_s, 1);
    if (channel->pin_mask && dc_name_is_one_of(cell, "true high false low x"))
        value = dc_name_is_one_of(cell, "true high");
    else if (!parse_number(format, cell, channel->value_unit, &value))
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%ju: \"%.*s\" %s", parser->reader->path,
                       parser->lines.line_number, DC_CELL_ARG(cell),
                       dc_cell_value_get_error(dc_parse_cell(cell, format->decimal_mark)));
    if (time_s < parser->last_time_s)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%ju: the time in column %u decreases by %g s; correct or remove the row",
                       parser->reader->path, parser->lines.line_number, channel->time_column + 1,
                       parser->last_time_s - time_s);
    parser->last_time_s = time_s;
    parser->times_s[parser->count] = time_s;
    parser->values[parser->count] = (double)value;
    parser->count += time_s <= parser->end_s;
    return DECREST_OK;
}

static decrest_status parse_batch(channel_parser *parser, decrest_error *err)
{
    for (parser->count = 0; parser->count < BATCH_SAMPLES && parser->last_time_s <= parser->end_s &&
                            dc_line_reader_has_next(&parser->lines);) {
        dc_str row;
        DC_TRY(dc_line_reader_read_next(&parser->lines, &row, err));
        if (!parser->lines.is_unterminated &&
            dc_csv_row_has_data(row, parser->schema->format.separator) &&
            !dc_text_schema_is_other_device(parser->schema, row))
            DC_TRY(parse_row(parser, row, err));
    }
    return DECREST_OK;
}

static decrest_status add_batch(const channel_parser *parser, decrest_error *err)
{
    dc_sample_block block = {.times_s = parser->times_s, .count = parser->count};
    uint8_t pin_mask = parser->channel.pin_mask, levels[BATCH_SAMPLES];
    if (!pin_mask)
        return dc_capture_reader_add_samples(parser->reader, DC_CHANNEL_VOLTAGE, block,
                                             parser->values, err);
    for (size_t i = 0; i < parser->count; i++)
        levels[i] = parser->values[i] >= 0.5 ? pin_mask : 0;
    return dc_capture_reader_add_pin_levels(parser->reader, block, levels, pin_mask, err);
}

/* Sets the scale and the timing of the resampler's voltage channel, from the first batch. */
static decrest_status begin_voltage(const channel_parser *parser, decrest_error *err)
{
    dc_resampler_channel *voltage =
        &parser->reader->capture->resampler->channels[DC_CHANNEL_VOLTAGE];
    dc_sample_timing_estimate estimate;
    DC_TRY(dc_estimate_sample_timing(parser->reader->scratch_pool, parser->times_s, parser->count,
                                     &estimate, err));
    voltage->scale = 1;
    if (estimate.timing.period_s > 0)
        voltage->timing = estimate.timing;
    return DECREST_OK;
}

static decrest_status read_channel(channel_parser *parser, decrest_error *err)
{
    DC_TRY(parse_batch(parser, err));
    if (!parser->count)
        DC_WARN(&parser->reader->warnings,
                "Column %u is not used: it starts after the signal ends.",
                parser->channel.value_column + 1);
    if (!parser->channel.pin_mask)
        DC_TRY(begin_voltage(parser, err));
    while (parser->count) {
        DC_TRY(add_batch(parser, err));
        DC_TRY(parse_batch(parser, err));
    }
    return DECREST_OK;
}

decrest_status dc_read_secondary_channels(dc_capture_reader *reader, const dc_text_schema *schema,
                                          decrest_error *err)
{
    const dc_resampler_channel *signal = &reader->capture->resampler->channels[DC_CHANNEL_SIGNAL];
    for (size_t i = 0; i < schema->secondary_channels.count && signal->sample_count; i++) {
        channel_parser *parser;
        DC_CHECK_ALLOC(parser = DC_NEW(reader->scratch_pool, channel_parser, 1));
        parser->reader = reader;
        parser->schema = schema;
        parser->channel = schema->secondary_channels.items[i];
        parser->lines = (dc_line_reader){
            .reader = reader,
            .offset = schema->body_offset,
            .line_number = schema->format.body_line - 1,
        };
        parser->end_s = signal->last_sample.time_s + signal->timing.period_s / 2;
        parser->last_time_s = -INFINITY;
        DC_TRY(read_channel(parser, err));
    }
    return DECREST_OK;
}
