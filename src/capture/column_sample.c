#include "capture/column_sample.h"

#include <math.h>

enum { MAX_SAMPLE_CELLS = 1 << 17, MAX_FIRST_VALUE_ROWS = 1000 };

/* In the order of precedence: "current time" is a time, and "I(t)" is a current. */
static const struct {
    dc_quantity quantity;
    const char *keywords;
} quantity_keywords[] = {
    {DC_SECONDS, "time timestamp timestamps datetime"},
    {DC_JOULES, "energy"},
    {DC_AMPERES, "current curr i"},
    {DC_WATTS, "power p"},
    {DC_VOLTS, "voltage volt vbat vbus vdd"},
    {DC_COULOMBS, "charge"},
    {DC_SECONDS, "t ts elapsed epoch uptime millis micros"},
};

/* These override a quantity's keyword, as in "current range" and "power state". */
static const char attribute_keywords[] =
    "range state status mode factor level percent percentage pct temp temperature freq frequency";
/* These do not, as in "load current". */
static const char unrelated_keywords[] =
    "load util utilization usage memory mem ram fan rpm clock speed humidity fps latency id";
static const char unrelated_units[] = "c f k degc db dbm rpm b kb mb gb kib mib gib bytes ohm";
/* The header of a column that holds any quantity, according to the row's device ID. */
static const char generic_value_names[] = "value val reading measurement";

bool dc_is_sample_index_name(dc_str name)
{
    return dc_name_is_one_of(name, "sample samples index idx x n no row seq sequence "
                                   "sample_index sample_number sample_no");
}

static dc_quantity infer_quantity_from_name(dc_str name)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(quantity_keywords); i++)
        if (dc_name_contains_any(name, quantity_keywords[i].keywords))
            return quantity_keywords[i].quantity;
    return dc_str_matches_glob(name, dc_str_from_cstr("time*[0-9]")) ? DC_SECONDS : DC_NO_UNIT;
}

/* Whether `text` has a unit that is not electrical. If `is_header`, the unit must be bracketed. */
static bool has_unrelated_unit(dc_str text, bool is_header)
{
    if (dc_str_contains(text, "%") || dc_str_contains(text, "\xb0" /* the degree sign */))
        return true;
    if (is_header && !dc_str_skip_past(&text, "(") && !dc_str_skip_past(&text, "["))
        return false;
    return dc_name_is_one_of(text, unrelated_units);
}

/* Scans many rows, because an instrument writes missing values until it is ready. */
static void find_first_value(dc_column_sample *sample, uint32_t column)
{
    dc_column_profile *profile = &sample->columns[column];
    profile->first_cell = (dc_str){0};
    profile->first_value = (dc_cell_value){.kind = DC_CELL_TEXT};
    for (size_t i = 0; i < sample->row_count && i < MAX_FIRST_VALUE_ROWS &&
                       !dc_cell_value_is_numeric(profile->first_value);
         i++) {
        dc_str cell = dc_column_sample_get_cell(sample, i, column);
        dc_cell_value value = dc_parse_cell(cell, sample->format->decimal_mark);
        if (cell.size && (!profile->first_cell.size || dc_cell_value_is_numeric(value) ||
                          profile->first_value.kind == DC_CELL_MISSING)) {
            profile->first_cell = cell;
            profile->first_value = value;
        }
    }
}

static void infer_quantity(dc_column_sample *sample, uint32_t column)
{
    dc_column_profile *profile = &sample->columns[column];
    dc_column_header header = profile->header;
    dc_str unit_cell = {0};
    if (!header.unit.quantity && dc_name_is_one_of(header.text, generic_value_names)) {
        uint32_t unit_column = dc_csv_find_column(sample->format, "unit units");
        if (unit_column != DC_NONE)
            unit_cell = sample->columns[unit_column].first_cell;
        header = dc_parse_column_header(sample->device_id);
        if (unit_cell.size)
            header.unit = dc_parse_unit(unit_cell);
    }
    profile->unit = profile->first_value.unit.quantity ? profile->first_value.unit : header.unit;
    profile->quantity = profile->unit.quantity;
    profile->is_unrelated = profile->quantity == DC_HERTZ;
    if (profile->quantity)
        return;
    dc_quantity quantity = infer_quantity_from_name(header.name);
    profile->is_unrelated = has_unrelated_unit(header.text, true) ||
                            has_unrelated_unit(unit_cell, false) ||
                            dc_name_contains_any(header.name, attribute_keywords) ||
                            (!quantity && dc_name_contains_any(header.name, unrelated_keywords));
    /* A time column may name its channel, as in "temperature time". */
    profile->is_unrelated &= quantity != DC_SECONDS || has_unrelated_unit(header.text, true);
    profile->quantity = profile->is_unrelated ? DC_NO_UNIT : quantity;
    if (sample->dialect->has_si_units)
        profile->unit.quantity = profile->quantity;
}

static void profile_columns(dc_column_sample *sample)
{
    for (uint32_t i = 0; i < sample->column_count; i++)
        find_first_value(sample, i);
    for (uint32_t i = 0; i < sample->column_count; i++)
        infer_quantity(sample, i);
}

void dc_column_sample_init(dc_capture_reader *reader, const dc_csv_format *format,
                           dc_column_sample *sample)
{
    *sample = (dc_column_sample){
        .reader = reader,
        .format = format,
        .dialect = dc_detect_dialect(format),
        .column_count = (uint32_t)format->columns.count,
    };
    for (uint32_t i = 0; i < sample->column_count; i++)
        sample->columns[i].header = format->columns.items[i];
}

decrest_status dc_column_sample_load_rows(dc_column_sample *sample, const dc_text_column *columns,
                                          dc_str rows, decrest_error *err)
{
    const dc_csv_format *format = sample->format;
    dc_str_list cells = {0};
    sample->row_count = 0;
    for (dc_str remaining = rows; remaining.size && cells.count < MAX_SAMPLE_CELLS;) {
        dc_str row = dc_csv_consume_row(&remaining, format->separator);
        bool may_be_truncated = row.data + row.size == remaining.data && sample->row_count;
        if (may_be_truncated || !dc_csv_row_has_data(row, format->separator))
            continue;
        DC_CHECK_ALLOC(DC_RESERVE(sample->reader->scratch_pool, cells, sample->column_count));
        for (uint32_t i = 0; i < sample->column_count; i++)
            cells.items[cells.count++] = dc_csv_consume_cell(&row, format->separator);
        sample->row_count++;
    }
    sample->cells = cells.items;
    profile_columns(sample);
    for (uint32_t i = 0; i < sample->column_count; i++)
        if (columns[i].role == DC_ROLE_DEVICE_ID)
            dc_column_sample_filter_rows(sample, i, columns[i].device_id);
    return DECREST_OK;
}

void dc_column_sample_filter_rows(dc_column_sample *sample, uint32_t column, dc_str device_id)
{
    size_t row_count = 0, column_count = sample->column_count;
    for (size_t i = 0; i < sample->row_count; i++)
        if (dc_str_equal(dc_column_sample_get_cell(sample, i, column), device_id))
            memmove(sample->cells + row_count++ * column_count, sample->cells + i * column_count,
                    column_count * sizeof(dc_str));
    sample->row_count = row_count;
    sample->device_id = device_id;
    profile_columns(sample);
}

long double dc_column_sample_parse_number(const dc_column_sample *sample, size_t row_index,
                                          uint32_t column)
{
    dc_cell_value value = dc_parse_cell(dc_column_sample_get_cell(sample, row_index, column),
                                        sample->format->decimal_mark);
    if (!dc_cell_value_is_numeric(value))
        return NAN;
    return value.unit.quantity
               ? value.number * value.unit.scale / sample->columns[column].unit.scale
               : value.number;
}

/* Returns the change from the number in *previous_value to that in the row, and stores the latter.
 * Returns NAN if either is missing. */
static double compute_step(const dc_column_sample *sample, size_t row_index, uint32_t column,
                           long double *previous_value)
{
    long double value = dc_column_sample_parse_number(sample, row_index, column);
    double step = (double)(value - *previous_value);
    if (!isnan(value))
        *previous_value = value;
    return step;
}

dc_column_trend dc_column_sample_compute_trend(const dc_column_sample *sample, uint32_t column)
{
    size_t step_count = 0, rise_count = 0, fall_count = 0, regular_count = 0;
    double rise_sum = 0;
    long double value = NAN;
    for (size_t i = 0; i < sample->row_count; i++) {
        double step = compute_step(sample, i, column, &value);
        step_count += isnan(step) ? 0 : 1;
        rise_count += step > 0;
        fall_count += step < 0;
        rise_sum += fmax(step, 0);
    }
    dc_column_trend trend = {
        .value_count = isnan(value) ? 0 : step_count + 1,
        .mean_step = step_count > fall_count ? rise_sum / (double)(step_count - fall_count) : 0,
        .is_increasing = rise_count > 10 * fall_count,
    };
    value = NAN;
    for (size_t i = 0; i < sample->row_count; i++)
        regular_count +=
            fabs(compute_step(sample, i, column, &value) - trend.mean_step) < trend.mean_step / 4;
    trend.is_regular = 5 * regular_count > 4 * step_count;
    return trend;
}
