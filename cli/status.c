/* decrest status: prints the battery, thermal and load sensors, and the power mode and current
 * limit that the governor (the runtime's power-management policy) would select. */
#include "advice_text.h"
#include "shared_options.h"
#include "table.h"

#include <decrest/results.h>

#include <math.h>

static decrest_status run_status(decrest_strings operands, void **result, decrest_error *err)
{
    (void)operands;
    decrest_governor_options options = cli_get_governor_options();
    decrest_system_status *system_status;
    CLI_TRY(decrest_system_status_read(&options, &system_status, err));
    *result = system_status;
    return DECREST_OK;
}

/* Its columns are the component, label, value, unit, origin and source. */
typedef struct {
    cli_table table;
    const decrest_readings *readings;
    const char *component; /* for the next rows, such as "battery" */
} readings_table;

/* Adds a row with a word as its value. `source` may be NULL. */
static void add_text_row(readings_table *rows, const char *label, const char *value,
                         const char *source)
{
    cli_table_add_left(&rows->table, rows->component);
    cli_table_add_left(&rows->table, label);
    cli_table_add_right(&rows->table, value);
    if (source) {
        cli_table_add_left(&rows->table, "");
        cli_table_add_left(&rows->table, "");
        cli_table_add_left(&rows->table, source);
    }
    cli_table_end_row(&rows->table);
}

static void add_tristate_row(readings_table *rows, const char *label, const decrest_answer *value)
{
    static const char *const names[] = {
        [DECREST_UNSURE] = "unknown", [DECREST_NO] = "no", [DECREST_YES] = "yes"};
    add_text_row(rows, label, names[*value], decrest_readings_source(rows->readings, value));
}

/* Adds no row if *value is NAN. `value` must point into the readings. */
static void add_number_row(readings_table *rows, const char *label, const cli_unit *unit,
                           decrest_origin origin, const double *value)
{
    if (isnan(*value))
        return;
    cli_table_add_left(&rows->table, rows->component);
    cli_table_add_left(&rows->table, label);
    cli_table_add_number(&rows->table, unit, *value);
    cli_table_add_left(&rows->table, unit->symbol);
    cli_table_add_left(&rows->table, decrest_origin_name(origin));
    cli_table_add_left(&rows->table, decrest_readings_source(rows->readings, value));
    cli_table_end_row(&rows->table);
}

static void add_battery_rows(readings_table *rows, const decrest_battery *battery)
{
    static const cli_unit milliohms = {.symbol = "mOhm", .scale = 1e-3};
    rows->component = "battery";
    add_number_row(rows, "charge", &cli_charge_percent, DECREST_MEASURED, &battery->percent);
    add_number_row(rows, "draw", &cli_watts, DECREST_MEASURED, &battery->draw_w);
    add_number_row(rows, "voltage", &cli_volts, DECREST_MEASURED, &battery->voltage_v);
    add_number_row(rows, "open circuit", &cli_volts, DECREST_ESTIMATED, &battery->open_circuit_v);
    add_number_row(rows, "resistance", &milliohms, DECREST_ESTIMATED, &battery->resistance_ohm);
    add_number_row(rows, "temperature", &cli_celsius, DECREST_MEASURED, &battery->temperature_c);
}

static void add_unit_rows(readings_table *rows, const char *name,
                          const decrest_unit_conditions *unit)
{
    static const cli_unit load_percent = {.symbol = "%", .scale = 0.01};
    static const cli_unit joules = {.symbol = "J", .scale = 1, .decimal_count = 1};
    size_t initial_cell_count = rows->table.cell_count;
    rows->component = name;
    add_number_row(rows, "temperature", &cli_celsius, DECREST_MEASURED, &unit->temperature_c);
    add_number_row(rows, "trip point", &cli_celsius, DECREST_MEASURED, &unit->trip_c);
    add_number_row(rows, "load", &load_percent, DECREST_MEASURED, &unit->load);
    add_number_row(rows, "power", &cli_watts, DECREST_MEASURED, &unit->power_w);
    add_number_row(rows, "energy counter", &joules, DECREST_MEASURED, &unit->energy_j);
    if (rows->table.cell_count == initial_cell_count)
        add_text_row(rows, "", "unknown", NULL);
}

static void add_throttling_rows(readings_table *rows, const decrest_throttling *throttling)
{
    static const cli_unit integer = {.symbol = "", .scale = 1};
    rows->component = "throttling";
    add_number_row(rows, "NPU cooling state", &integer, DECREST_MEASURED,
                   &throttling->npu_cooling_state);
    add_number_row(rows, "battery alarms", &integer, DECREST_MEASURED,
                   &throttling->bcl_interrupt_count);
    add_number_row(rows, "charge threshold", &cli_charge_percent, DECREST_MEASURED,
                   &throttling->threshold_percent);
}

static void print_text(const void *result)
{
    const decrest_system_status *system_status = result;
    const decrest_conditions *conditions = system_status->conditions;
    readings_table rows = {.readings = system_status->readings, .component = "system"};
    add_tristate_row(&rows, "on mains", &conditions->on_mains);
    add_tristate_row(&rows, "has a battery", &conditions->has_battery);
    add_tristate_row(&rows, "power saver", &conditions->saves_power);
    add_number_row(&rows, "thermal headroom", &cli_unitless, DECREST_MEASURED,
                   &conditions->thermal_headroom);
    add_battery_rows(&rows, &conditions->battery);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        add_unit_rows(&rows, decrest_unit_kind_names()[kind], &conditions->units[kind]);
    add_unit_rows(&rows, "board", &conditions->board);
    add_throttling_rows(&rows, &conditions->throttling);
    puts("Readings");
    cli_table_print(&rows.table);
    putchar('\n');
    cli_print_advice(&system_status->advice);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_system_status_to_json(result, json, err);
}

const cli_command cli_status = {
    .name = "status",
    .summary = "Show the sensor readings and the governor's decision",
    .description = "Reads the battery, temperature and load sensors once, and shows each reading "
                   "with its source, then the mode, its reason and the current limit. An unknown "
                   "value is omitted from the text, and is null in JSON.",
    .example = "decrest status --device my-phone.device",
    .groups = {&cli_governor_group},
    .run = run_status,
    .print_text = print_text,
    .format_json = format_json,
};
