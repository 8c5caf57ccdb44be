#include "capture/text_schema.h"

#include "base/options.h"
#include "capture/column_selection.h"
#include "capture/device_column.h"
#include "capture/line_reader.h"
#include "capture/text_tail.h"
#include "capture/time_columns.h"

#include <math.h>

typedef struct {
    dc_capture_reader *reader;
    dc_text_schema *schema;
    dc_capture_metadata metadata;
    dc_column_sample sample;
    dc_time_columns time_columns; /* empty if the rows are schema->period_s apart */
    /* DC_NONE until they are selected. */
    uint32_t signal_column, voltage_column, time_column;
    uint32_t pin_columns[DC_MAX_PINS]; /* for reader->pins, unless they are packed */
    size_t pin_column_count;
    dc_id_columns id_columns;
} schema_builder;

static const char pin_keywords[] = "d0 d1 d2 d3 d4 d5 d6 d7 gpi gpi0 gpi1 gpio trigger marker";

static dc_text_column *assign_role(schema_builder *builder, uint32_t column, dc_column_role role)
{
    dc_text_schema *schema = builder->schema;
    if (column >= schema->parsed_column_count)
        schema->parsed_column_count = column + 1;
    builder->sample.columns[column].is_selected = true;
    schema->columns[column].role = role;
    schema->columns[column].unit = builder->sample.columns[column].unit;
    return &schema->columns[column];
}

/* Selects the column that the value of an option names, so that no heuristic selects it. */
static decrest_status select_requested_column(schema_builder *builder, dc_column_option option,
                                              dc_str query, uint32_t *column, decrest_error *err)
{
    DC_TRY(dc_find_requested_column(&builder->sample, option, query, column, err));
    builder->sample.columns[*column].is_selected = true;
    return DECREST_OK;
}

static decrest_status add_pin(schema_builder *builder, uint32_t column, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    dc_column_profile *profile = &builder->sample.columns[column];
    const char *name;
    DC_CHECK_ALLOC(name = profile->header.text.size
                              ? dc_str_copy(reader->scratch_pool, profile->header.text)
                              : reader->options->marker);
    profile->is_selected = true;
    builder->pin_columns[builder->pin_column_count++] = column;
    reader->pins[reader->pin_count++].name = name;
    return DECREST_OK;
}

/* Selects the pin that options->marker names as high during each inference, or else all pins. */
static decrest_status select_pins(schema_builder *builder, decrest_error *err)
{
    static const char *const packed_names[DC_MAX_PINS] = {"D0", "D1", "D2", "D3",
                                                          "D4", "D5", "D6", "D7"};
    dc_capture_reader *reader = builder->reader;
    const dc_column_sample *sample = &builder->sample;
    const char *marker = reader->options->marker;
    uint32_t column = dc_csv_find_column(sample->format, "d0_d7");
    for (unsigned pin = 0; column != DC_NONE && pin < DC_MAX_PINS; pin++)
        if (!marker || dc_str_equal_ignore_case(dc_str_from_cstr(marker), packed_names[pin])) {
            assign_role(builder, column, DC_ROLE_PACKED_PINS)->pin_mask |= (uint8_t)(1u << pin);
            reader->pins[reader->pin_count++].name = packed_names[pin];
        }
    if (reader->pin_count)
        return DECREST_OK;
    if (marker) {
        DC_TRY(select_requested_column(builder, DC_SELECT_MARKER, dc_str_from_cstr(marker), &column,
                                       err));
        return add_pin(builder, column, err);
    }
    for (column = 0; column < sample->column_count && reader->pin_count < DC_MAX_PINS; column++)
        if (dc_column_sample_is_candidate(sample, column) && !sample->columns[column].quantity &&
            dc_name_contains_any(sample->columns[column].header.name, pin_keywords))
            DC_TRY(add_pin(builder, column, err));
    return DECREST_OK;
}

/* Splits options->column, SIGNAL[@ID...], at the first "@" that is not part of a header. */
static dc_str split_column_option(const schema_builder *builder, dc_str *device_ids)
{
    const char *option_value = builder->reader->options->column;
    dc_str text = dc_str_from_cstr(option_value ? option_value : "");
    size_t name_size = strcspn(text.data, "@");
    for (uint32_t i = 0; i < builder->sample.column_count; i++) {
        const dc_column_header *header = &builder->sample.columns[i].header;
        for (size_t size = name_size + 1; name_size && size <= text.size; size++)
            if ((size == text.size || text.data[size] == '@') &&
                dc_str_contains(header->text, "@") &&
                (dc_name_equal((dc_str){text.data, size}, header->text) ||
                 dc_name_equal((dc_str){text.data, size}, header->name)))
                name_size = size;
    }
    *device_ids = dc_str_skip(text, name_size + (name_size < text.size));
    return (dc_str){text.data, name_size};
}

/* Returns the cell of `row` that is `id` and in an ID column. *column is DC_NONE if there is none.
 */
static dc_str find_id_cell(const schema_builder *builder, dc_str row, const char *id,
                           uint32_t *column)
{
    for (*column = 0; *column < builder->sample.column_count; ++*column) {
        dc_str cell = dc_csv_consume_cell(&row, builder->schema->format.separator);
        if (builder->id_columns.kinds[*column] && dc_str_equal_ignore_case(cell, id))
            return cell;
    }
    *column = DC_NONE;
    return (dc_str){0};
}

/* Like dc_find_device, for the complete file. Moves the body and the sample to that device. */
static decrest_status seek_device(schema_builder *builder, const char *id, uint32_t *column,
                                  dc_str *device_id, decrest_error *err)
{
    dc_text_schema *schema = builder->schema;
    dc_line_reader lines = {.reader = builder->reader,
                            .offset = schema->body_offset,
                            .line_number = schema->format.body_line - 1};
    DC_TRY(dc_find_id_columns(&builder->sample, &builder->id_columns, err));
    while (dc_line_reader_has_next(&lines)) {
        uint64_t offset = lines.offset;
        dc_str row;
        DC_TRY(dc_line_reader_read_next(&lines, &row, err));
        *device_id = find_id_cell(builder, row, id, column);
        if (*column != DC_NONE && !dc_text_schema_is_other_device(schema, row)) {
            schema->body_offset = offset;
            schema->format.body_line = (size_t)lines.line_number;
            DC_TRY(dc_read_lines(builder->reader, offset, &schema->format.body, err));
            return dc_column_sample_load_rows(&builder->sample, schema->columns,
                                              dc_text_trim_possible_footer(&schema->format), err);
        }
    }
    *column = DC_NONE;
    return DECREST_OK;
}

static decrest_status select_device(schema_builder *builder, dc_str requested_id,
                                    decrest_error *err)
{
    uint32_t column;
    dc_str device_id;
    const char *id;
    DC_CHECK_ALLOC(id = dc_str_copy(builder->reader->scratch_pool, requested_id));
    DC_TRY(dc_find_device(&builder->sample, id, &column, &device_id, err));
    if (column == DC_NONE)
        DC_TRY(seek_device(builder, id, &column, &device_id, err));
    if (column == DC_NONE)
        return dc_fail_unknown_device(&builder->sample, requested_id, err);
    assign_role(builder, column, DC_ROLE_DEVICE_ID)->device_id = device_id;
    builder->schema->has_device_id = true;
    dc_column_sample_filter_rows(&builder->sample, column, device_id);
    return DECREST_OK;
}

/* Selects the rows that have all of `requested_ids`, which are separated by "@". Those rows must be
 * from one device. */
static decrest_status select_rows(schema_builder *builder, dc_str requested_ids, decrest_error *err)
{
    dc_column_sample *sample = &builder->sample;
    while (requested_ids.size)
        DC_TRY(select_device(builder, dc_str_consume_token(&requested_ids, '@'), err));
    DC_TRY(dc_check_single_device(sample, err));
    DC_TRY(dc_find_id_columns(sample, &builder->id_columns, err));
    bool is_identified = builder->schema->has_device_id;
    for (uint32_t i = 0; i < sample->column_count && !is_identified; i++)
        if (builder->id_columns.kinds[i] == DC_CERTAIN_IDS) {
            is_identified = sample->columns[i].is_selected = true;
            dc_column_sample_filter_rows(sample, i, sample->columns[i].first_cell);
        }
    builder->schema->may_interleave_devices = sample->dialect->device_columns && !is_identified;
    return DECREST_OK;
}

/* A second device may start after the sample, and must not be merged with the first. */
static void assign_constant_id_columns(schema_builder *builder)
{
    unsigned id_mask = 1;
    for (uint32_t i = 0; i < builder->sample.column_count; i++) {
        dc_id_column_kind kind = builder->id_columns.kinds[i];
        if (kind == DC_NO_IDS || builder->schema->columns[i].role != DC_ROLE_UNUSED)
            continue;
        dc_text_column *column = assign_role(builder, i, DC_ROLE_CONSTANT_ID);
        column->device_id = builder->sample.columns[i].first_cell;
        column->id_mask = id_mask;
        column->has_certain_ids = kind == DC_CERTAIN_IDS;
        id_mask = id_mask << 1 ? id_mask << 1 : id_mask; /* further columns share the last bit */
    }
}

/* Uses the first that is available: options->rate_hz, the time columns, column 0 if
 * options->time_unit is set, or the sample period in the metadata. */
static decrest_status select_time_source(schema_builder *builder, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    const decrest_capture_options *options = reader->options;
    const dc_capture_metadata *metadata = &builder->metadata;
    dc_column_profile *first_column = &builder->sample.columns[0];
    dc_time_columns time_columns = dc_find_time_columns(&builder->sample);
    if (options->rate_hz > 0) {
        builder->schema->period_s = 1 / options->rate_hz;
        if (time_columns.count)
            DC_WARN(&reader->warnings, "%s overrides the timestamps in the file.",
                    DC_OPTION(rate_hz));
        return DECREST_OK;
    }
    if (!time_columns.count && options->time_unit && builder->sample.column_count > 1 &&
        dc_column_sample_is_candidate(&builder->sample, 0)) {
        time_columns = (dc_time_columns){.items = {0}, .count = 1};
        first_column->is_selected = true;
    }
    builder->time_columns = time_columns;
    if (time_columns.count)
        return DECREST_OK;
    if (options->time_unit || !(metadata->period_s > 0))
        return dc_fail_no_time_column(&builder->sample, err);
    builder->schema->period_s = metadata->period_s;
    if (dc_is_sample_index_name(first_column->header.text))
        reader->capture->raw.start_s =
            metadata->start_s + (double)first_column->first_value.number * metadata->period_s;
    return DECREST_OK;
}

static decrest_status resolve_time_unit(const schema_builder *builder, uint32_t column,
                                        dc_physical_unit *unit, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    const dc_column_profile *profile = &builder->sample.columns[column];
    *unit = profile->unit.quantity ? profile->unit : builder->metadata.time_unit;
    if (builder->sample.dialect->nominal_rate_hz > 0 && !reader->options->time_unit) {
        unit->scale = 1;
        builder->schema->nominal_rate_hz = builder->sample.dialect->nominal_rate_hz;
        DC_WARN(&reader->warnings,
                "The times are read as seconds, which PyMonsoon labels as \"ms\".");
    }
    DC_TRY(dc_capture_reader_override_unit(reader, DC_OPTION(time_unit), reader->options->time_unit,
                                           unit, err));
    if (unit->quantity != DC_SECONDS)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: column %u, \"%.*s\", has no unit of time; set %s to the unit in which "
                       "it was recorded, such as s, ms or days",
                       reader->path, column + 1, DC_CELL_ARG(profile->header.text),
                       DC_OPTION(time_unit));
    double first_time_s = (double)profile->first_value.number * unit->scale;
    if (fabs(first_time_s) > DC_MAX_CLOCK_TIME_S && !reader->options->time_unit)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: column %u, \"%.*s\", starts at %.3g s, which is too large for a time; "
                       "set %s to the unit in which it was recorded: a Unix time has 13 digits in "
                       "ms, 16 in us and 19 in ns",
                       reader->path, column + 1, DC_CELL_ARG(profile->header.text), first_time_s,
                       DC_OPTION(time_unit));
    return DECREST_OK;
}

static decrest_status assign_time_column(schema_builder *builder, decrest_error *err)
{
    dc_text_schema *schema = builder->schema;
    uint32_t column = builder->time_column =
        dc_pair_time_column(&builder->sample, &builder->time_columns, builder->signal_column);
    if (column == DC_NONE)
        return DECREST_OK;
    dc_text_column *time_column = assign_role(builder, column, DC_ROLE_TIME);
    long double first_time = builder->sample.columns[column].first_value.number;
    if (fabsl(first_time) > 1e6L && fabsl(first_time) < 4e18L)
        time_column->origin = (int64_t)first_time;
    schema->time_column = time_column;
    schema->has_time_per_channel = builder->time_columns.count > 1;
    schema->wall_clock = dc_column_sample_make_wall_clock(&builder->sample, column);
    return resolve_time_unit(builder, column, &time_column->unit, err);
}

/* Reports why the signal has no usable unit. It advises options->unit only for a column that could
 * be a signal, and then with units of the column's own quantity. */
static decrest_status fail_signal_unit(const schema_builder *builder, decrest_error *err)
{
    const dc_column_profile *profile = &builder->sample.columns[builder->signal_column];
    const char *path = builder->reader->path, *name = builder->reader->capture->raw.column;
    if (builder->schema->signal_unit.is_ambiguous)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the unit of \"%s\" is ambiguous: the prefix M means mega, but may be "
                       "milli in upper case; if so, set %s to that unit with a lower-case m",
                       path, name, DC_OPTION(unit));
    if (profile->is_unrelated || profile->quantity == DC_SECONDS ||
        profile->first_value.kind == DC_CELL_TEXT || dc_is_sample_index_name(profile->header.name))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" is not a current, power, charge, energy or voltage; omit %s to "
                       "select the default signal",
                       path, name, DC_OPTION(column));
    if (dc_str_matches_glob(profile->header.text, dc_str_from_cstr("*[([]*[0-9]*[a-z]*")) &&
        profile->quantity)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the unit of \"%s\" is not supported; convert the values to an SI unit, "
                       "and state it in the header",
                       path, name);
    dc_column_trend trend =
        dc_column_sample_compute_trend(&builder->sample, builder->signal_column);
    if (dc_get_rate_quantity(profile->quantity) || trend.is_increasing)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" has no unit; if it counts energy or charge, set %s to the unit "
                       "in which it was recorded, such as uJ or mAh",
                       path, name, DC_OPTION(unit));
    if (profile->quantity)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" has no unit; set %s to the unit in which it was recorded, such "
                       "as %s or m%s",
                       path, name, DC_OPTION(unit), dc_quantity_get_symbol(profile->quantity),
                       dc_quantity_get_symbol(profile->quantity));
    return DECREST_OK; /* dc_capture_reader_begin reports it */
}

/* Makes the signal the rate of change of its column, which is an energy or a charge. */
static decrest_status assign_counter(schema_builder *builder, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    dc_text_schema *schema = builder->schema;
    decrest_capture *raw = &reader->capture->raw;
    double *values;
    DC_CHECK_ALLOC(values = DC_NEW(reader->scratch_pool, double, builder->sample.row_count));
    for (size_t i = 0; i < builder->sample.row_count; i++)
        values[i] =
            (double)dc_column_sample_parse_number(&builder->sample, i, builder->signal_column);
    DC_CHECK_ALLOC(schema->counter = DC_NEW(reader->scratch_pool, dc_counter, 1));
    *schema->counter = dc_detect_counter(values, builder->sample.row_count);
    if (schema->counter->kind == DC_COUNTER_AMBIGUOUS)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" both rises and falls, so it may be a running total or an amount "
                       "per sample; export the power or the current instead",
                       reader->path, raw->column);
    DC_WARN(&reader->warnings, "\"%s\" is read as %s, and converted to its rate per second.",
            raw->column,
            schema->counter->kind == DC_COUNTER_CUMULATIVE ? "a running total"
                                                           : "an amount per sample");
    schema->signal_unit.quantity = dc_get_rate_quantity(schema->signal_unit.quantity);
    raw->holds_means = true;
    return DECREST_OK;
}

static decrest_status assign_signal_column(schema_builder *builder, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    decrest_capture *raw = &reader->capture->raw;
    const dc_dialect *dialect = builder->sample.dialect;
    const dc_column_header *header = &builder->sample.columns[builder->signal_column].header;
    DC_CHECK_ALLOC(raw->column = header->text.size ? dc_str_copy(reader->result_pool, header->text)
                                                   : dc_format(reader->result_pool, "column %u",
                                                               builder->signal_column + 1));
    raw->format = dialect->name;
    raw->holds_means =
        !dc_name_contains_any(header->name, "instant") &&
        (dialect->has_averaged_samples || dc_name_contains_any(header->name, "avg average mean"));

    dc_physical_unit *unit = &builder->schema->signal_unit;
    *unit = assign_role(builder, builder->signal_column, DC_ROLE_SIGNAL)->unit;
    if (!unit->quantity)
        *unit = builder->metadata.signal_unit;
    bool has_counter_unit = dc_get_rate_quantity(unit->quantity) != DC_NO_UNIT;
    DC_TRY(
        dc_capture_reader_override_unit(reader, DC_OPTION(unit), reader->options->unit, unit, err));
    bool is_counter = dc_get_rate_quantity(unit->quantity) != DC_NO_UNIT;
    if (has_counter_unit && !is_counter &&
        dc_column_sample_compute_trend(&builder->sample, builder->signal_column).is_increasing)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: \"%s\" is a running total of energy or charge, which cannot be in %s; omit %s",
            reader->path, raw->column, reader->options->unit, DC_OPTION(unit));
    if (!unit->quantity || (is_counter && unit->is_ambiguous))
        return fail_signal_unit(builder, err);
    return is_counter ? assign_counter(builder, err) : DECREST_OK;
}

/* Assigns the voltage, or the pin with a non-zero `pin_mask`, to `column`. */
static decrest_status assign_channel(schema_builder *builder, uint32_t column, uint8_t pin_mask,
                                     decrest_error *err)
{
    dc_secondary_channel channel = {
        .time_column = dc_pair_time_column(&builder->sample, &builder->time_columns, column),
        .value_column = column,
        .value_unit = builder->sample.columns[column].unit,
        .pin_mask = pin_mask,
    };
    if (channel.time_column == builder->time_column) {
        assign_role(builder, column, pin_mask ? DC_ROLE_PIN : DC_ROLE_VOLTAGE)->pin_mask = pin_mask;
        if (!pin_mask)
            builder->schema->voltage_scale = channel.value_unit.scale;
        return DECREST_OK;
    }
    channel.wall_clock = dc_column_sample_make_wall_clock(&builder->sample, channel.time_column);
    DC_TRY(resolve_time_unit(builder, channel.time_column, &channel.time_unit, err));
    DC_CHECK_ALLOC(
        DC_PUSH(builder->reader->scratch_pool, builder->schema->secondary_channels, channel));
    return DECREST_OK;
}

static decrest_status assign_voltage_column(schema_builder *builder, decrest_error *err)
{
    dc_capture_reader *reader = builder->reader;
    uint32_t column = builder->voltage_column;
    if (column == DC_NONE && builder->schema->signal_unit.quantity != DC_VOLTS)
        column = dc_find_default_voltage(&builder->sample);
    if (column == DC_NONE)
        return DECREST_OK;
    const dc_column_profile *profile = &builder->sample.columns[column];
    bool has_valid_unit = profile->unit.quantity == DC_VOLTS && !profile->unit.is_ambiguous;
    if (!has_valid_unit && !reader->options->voltage_column) {
        DC_WARN(&reader->warnings,
                "Column %u is not used as the voltage: its unit is missing or ambiguous.",
                column + 1);
        return DECREST_OK;
    }
    if (!has_valid_unit && profile->unit.quantity)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: \"%.*s\" %s %s", reader->path,
                       DC_CELL_ARG(profile->header.text),
                       profile->unit.quantity == DC_VOLTS
                           ? "has an ambiguous unit; write mV in its header, or omit"
                           : "is not a voltage; omit",
                       DC_OPTION(voltage_column));
    if (!has_valid_unit)
        DC_WARN(&reader->warnings, "The voltage column has no unit; volts are assumed.");
    return assign_channel(builder, column, 0, err);
}

/* Selects the rows and the columns: first by the options, and then by heuristics. */
static decrest_status select_columns(schema_builder *builder, decrest_error *err)
{
    const char *voltage_name = builder->reader->options->voltage_column;
    dc_str device_ids, signal_name = split_column_option(builder, &device_ids);
    if (signal_name.size)
        DC_TRY(select_requested_column(builder, DC_SELECT_SIGNAL, signal_name,
                                       &builder->signal_column, err));
    if (voltage_name)
        DC_TRY(select_requested_column(builder, DC_SELECT_VOLTAGE, dc_str_from_cstr(voltage_name),
                                       &builder->voltage_column, err));
    DC_TRY(select_pins(builder, err));
    DC_TRY(select_rows(builder, device_ids, err));
    DC_TRY(select_time_source(builder, err));
    return signal_name.size
               ? DECREST_OK
               : dc_find_default_signal(&builder->sample, &builder->signal_column, err);
}

decrest_status dc_text_schema_infer(dc_capture_reader *reader, dc_text_schema *schema,
                                    decrest_error *err)
{
    schema_builder *builder;
    DC_CHECK_ALLOC(builder = DC_NEW(reader->scratch_pool, schema_builder, 1));
    builder->reader = reader;
    builder->schema = schema;
    builder->metadata = dc_parse_capture_metadata(&schema->format);
    builder->signal_column = builder->voltage_column = builder->time_column = DC_NONE;
    for (size_t i = 0; i < schema->format.columns.count; i++)
        schema->columns[i].role = DC_ROLE_UNUSED;
    dc_column_sample_init(reader, &schema->format, &builder->sample);
    DC_TRY(dc_column_sample_load_rows(&builder->sample, schema->columns,
                                      dc_text_trim_possible_footer(&schema->format), err));
    DC_TRY(select_columns(builder, err));

    DC_TRY(assign_time_column(builder, err));
    DC_TRY(assign_signal_column(builder, err));
    DC_TRY(assign_voltage_column(builder, err));
    for (size_t i = 0; i < builder->pin_column_count; i++)
        DC_TRY(assign_channel(builder, builder->pin_columns[i], (uint8_t)(1u << i), err));
    assign_constant_id_columns(builder);
    return DECREST_OK;
}

bool dc_text_schema_is_other_device(const dc_text_schema *schema, dc_str row)
{
    for (size_t i = 0; schema->has_device_id && i < schema->parsed_column_count; i++) {
        dc_str cell = dc_csv_consume_cell(&row, schema->format.separator);
        if (schema->columns[i].role == DC_ROLE_DEVICE_ID &&
            !dc_str_equal(cell, schema->columns[i].device_id))
            return true;
    }
    return false;
}

bool dc_text_schema_excludes_row(const dc_text_schema *schema, dc_str row)
{
    if (dc_text_schema_is_other_device(schema, row))
        return true;
    if (!schema->has_time_per_channel)
        return false;
    dc_str cell = dc_csv_get_cell(row, schema->format.separator,
                                  (size_t)(schema->time_column - schema->columns));
    return dc_parse_cell(cell, schema->format.decimal_mark).kind == DC_CELL_MISSING;
}
