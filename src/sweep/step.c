#include "sweep/step.h"

#include "base/number.h"

#include <math.h>

static const double max_current_or_voltage =
    100; /* in A or V; a larger value is probably in mA or mV */
static const double max_repeat = 1e6;

const char *const dc_step_state_names[] = {
    [DC_STEP_STEADY] = "steady", /* unthrottled */
    [DC_STEP_THROTTLED] = "throttled",  [DC_STEP_SOFTWARE_THROTTLED] = "software",
    [DC_STEP_CURRENT_LIMITED] = "void", [DC_STEP_SHUTDOWN] = "shutdown",
};

static const struct {
    const char *header;
    size_t offset;
    dc_quantity required_quantity; /* 0 if the cell may be empty */
} numeric_columns[] = {
    {"peak_a", offsetof(dc_sweep_step, peak_a), DC_AMPERES},
    {"repeat", offsetof(dc_sweep_step, repeat)},
    {"set_v", offsetof(dc_sweep_step, set_v), DC_VOLTS},
    {"measured_v", offsetof(dc_sweep_step, measured_v)},
    {"idle_a", offsetof(dc_sweep_step, idle_a)},
    {"latency_s", offsetof(dc_sweep_step, mean_latency_s)},
    {"median_s", offsetof(dc_sweep_step, median_latency_s)},
    {"slowest_s", offsetof(dc_sweep_step, max_latency_s)},
    {"throttled_share", offsetof(dc_sweep_step, throttled_fraction)},
    {"temperature_c", offsetof(dc_sweep_step, temperature_c)},
    {"battery_percent", offsetof(dc_sweep_step, battery_percent)},
    {"npu_hz", offsetof(dc_sweep_step, npu_hz)},
    {"gpu_hz", offsetof(dc_sweep_step, gpu_hz)},
    {"cpu_hz", offsetof(dc_sweep_step, cpu_hz)},
    {"dram_hz", offsetof(dc_sweep_step, dram_hz)},
};

static double *get_numeric_field(const dc_sweep_step *step, size_t index)
{
    return (double *)((char *)step + numeric_columns[index].offset);
}

static dc_sweep_step create_empty_step(void)
{
    dc_sweep_step step = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(numeric_columns); i++)
        *get_numeric_field(&step, i) = NAN;
    return step;
}

dc_sweep_step dc_sweep_step_create(const decrest_sweep_variant *variant, uint32_t repeat,
                                   int voltage_mv)
{
    dc_sweep_step step = create_empty_step();
    step.variant = variant->name;
    step.peak_a = variant->peak_a;
    step.repeat = repeat;
    step.set_v = voltage_mv / 1e3;
    return step;
}

/* `text` is NULL after an allocation failure. */
static void append_cell(dc_buffer *buffer, const char *text, const char *terminator)
{
    buffer->has_failed |= !text;
    dc_buffer_append(buffer, dc_str_from_cstr(text ? text : ""));
    dc_buffer_append(buffer, dc_str_from_cstr(terminator));
}

void dc_sweep_csv_append_header(dc_buffer *buffer)
{
    append_cell(buffer, "variant", ",");
    for (size_t i = 0; i < DC_ARRAY_SIZE(numeric_columns); i++)
        append_cell(buffer, numeric_columns[i].header, ",");
    append_cell(buffer, "origin,state", "\n");
}

/* The state is the last column, so a row that has a state is complete. */
void dc_sweep_csv_append_row(dc_buffer *buffer, const dc_sweep_step *step)
{
    decrest_origin origin = step->is_simulated ? DECREST_SIMULATED : DECREST_MEASURED;
    append_cell(buffer, step->variant, ",");
    for (size_t i = 0; i < DC_ARRAY_SIZE(numeric_columns); i++) {
        double value = *get_numeric_field(step, i);
        append_cell(buffer, isnan(value) ? "" : dc_format_double(buffer->pool, value), ",");
    }
    append_cell(buffer, decrest_origin_name(origin), ",");
    append_cell(buffer, dc_step_state_names[step->state], "\n");
}

decrest_status dc_sweep_csv_detect(const char *path, dc_str text, bool *is_sweep,
                                   decrest_error *err)
{
    uint64_t version = 0;
    dc_str cursor = text;
    bool has_signature =
        dc_str_skip_past(&cursor, DC_SWEEP_SIGNATURE) && dc_consume_uint(&cursor, &version);
    *is_sweep = has_signature || dc_str_contains(text, "throttled_share");
    if (version > DC_SWEEP_FORMAT_VERSION)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the sweep format is %llu; expected at most %d; upgrade decrest", path,
                       (unsigned long long)version, DC_SWEEP_FORMAT_VERSION);
    return DECREST_OK;
}

decrest_status dc_sweep_csv_parse_quantity(const dc_table *table, const dc_table_row *row,
                                           uint32_t column, dc_quantity quantity, double *value,
                                           decrest_error *err)
{
    DC_TRY(dc_table_parse_number(table, row, column, value, err));
    dc_quantity actual_quantity =
        dc_parse_cell(row->cells[column], table->format.decimal_mark).unit.quantity;
    if (!actual_quantity)
        actual_quantity = table->format.columns.items[column].unit.quantity;
    if ((!actual_quantity || actual_quantity == quantity) && *value > 0 &&
        *value <= max_current_or_voltage)
        return DECREST_OK;
    const char *symbol = dc_quantity_get_symbol(quantity);
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s:%zu: column %u: \"%.*s\" is invalid; expected more than 0 %s and at most %g "
                   "%s; correct it, or if it is in m%s, write that unit in the cell, or in the "
                   "header if it applies to every row",
                   table->path, row->line, column + 1, DC_CELL_ARG(row->cells[column]), symbol,
                   max_current_or_voltage, symbol, symbol);
}

typedef struct {
    uint32_t variant, origin, state, numeric[DC_ARRAY_SIZE(numeric_columns)];
} step_column_indices;

/* Returns DC_STEP_STATE_COUNT for an unknown name. */
static dc_step_state parse_state(dc_str cell)
{
    dc_step_state state = 0;
    while (state < DC_STEP_STATE_COUNT &&
           !dc_str_equal_ignore_case(cell, dc_step_state_names[state]))
        state++;
    return state;
}

static decrest_status parse_row(dc_pool *pool, const dc_table *table,
                                const step_column_indices *columns, const dc_table_row *row,
                                dc_sweep_step *step, decrest_error *err)
{
    dc_str origin = row->cells[columns->origin], state = row->cells[columns->state];
    *step = create_empty_step();
    step->state = parse_state(state);
    step->is_simulated = dc_str_equal_ignore_case(origin, "simulated");
    DC_CHECK_ALLOC(step->variant = dc_str_copy(pool, row->cells[columns->variant]));
    for (size_t i = 0; i < DC_ARRAY_SIZE(numeric_columns); i++) {
        uint32_t column = columns->numeric[i];
        dc_quantity quantity = numeric_columns[i].required_quantity;
        double *value = get_numeric_field(step, i);
        if (quantity)
            DC_TRY(dc_sweep_csv_parse_quantity(table, row, column, quantity, value, err));
        else if (dc_parse_cell(row->cells[column], 0).kind != DC_CELL_MISSING)
            DC_TRY(dc_table_parse_number(table, row, column, value, err));
    }
    if (!step->is_simulated && !dc_str_equal_ignore_case(origin, "measured"))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: origin is \"%.*s\"; expected measured or simulated; correct or "
                       "remove the row",
                       table->path, row->line, DC_CELL_ARG(origin));
    if (step->state == DC_STEP_STATE_COUNT)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: state is \"%.*s\"; expected steady, throttled, software, void or "
                       "shutdown; correct or remove the row",
                       table->path, row->line, DC_CELL_ARG(state));
    if (!(step->repeat >= 1 && step->repeat <= max_repeat))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s:%zu: repeat is %g; expected 1 to %.0f; correct or remove the row",
                       table->path, row->line, step->repeat, max_repeat);
    return DECREST_OK;
}

/* Removes the last line if it has neither a line terminator nor a state at its end. */
static dc_str remove_truncated_row(dc_str text)
{
    size_t size = text.size;
    while (size && text.data[size - 1] != '\n' && text.data[size - 1] != '\r')
        size--;
    for (size_t state = 0; state < DC_STEP_STATE_COUNT; state++) {
        dc_str cursor = dc_str_skip(text, size);
        while (dc_str_skip_past(&cursor, dc_step_state_names[state]))
            if (cursor.size <= strlen("\",")) /* a spreadsheet may add a quote and a comma */
                return text;
    }
    return (dc_str){text.data, size};
}

decrest_status dc_sweep_csv_parse(dc_pool *pool, const char *path, dc_str text,
                                  dc_sweep_step_list *steps, decrest_error *err)
{
    dc_table table;
    step_column_indices columns;
    DC_TRY(dc_table_parse(pool, path, remove_truncated_row(text), &table, err));
    DC_TRY(dc_table_require_column(pool, &table, "variant", &columns.variant, err));
    DC_TRY(dc_table_require_column(pool, &table, "origin", &columns.origin, err));
    DC_TRY(dc_table_require_column(pool, &table, "state", &columns.state, err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(numeric_columns); i++)
        DC_TRY(dc_table_require_column(pool, &table, numeric_columns[i].header, &columns.numeric[i],
                                       err));
    DC_CHECK_ALLOC(DC_RESERVE(pool, *steps, table.rows.count));
    for (size_t i = 0; i < table.rows.count; i++) {
        DC_TRY(parse_row(pool, &table, &columns, &table.rows.items[i], &steps->items[steps->count],
                         err));
        steps->count++;
    }
    return DECREST_OK;
}
