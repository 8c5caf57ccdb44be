/* Batteries and power adapters, from Linux's power_supply class. There are few, so each poll reads
 * every supply's type again. `on_mains` means that external power supplies the device, `percent` is
 * the state of charge, and `draw_w` is the discharge power. */
#include "base/file.h"
#include "sensors/sysfs.h"

enum { MAX_BATTERY_COUNT = 8 };

/* For this long after external power changes, a fuel gauge can report the previous power. */
static const double settling_time_s = 5;

/* Below this current, the voltage drop is smaller than the fuel gauge's noise. */
static const double min_resistance_current_a = 0.1;

/* A running device draws more. A smaller reading is in milli-units instead of micro-units. */
static const double min_plausible_current_a = 0.01, min_plausible_power_w = 0.05;

typedef struct {
    dc_string_list directories;
    bool is_listed; /* the class directory could be listed */
    decrest_answer previous_on_mains;
    double settling_end_s;
} power_supply_state;

typedef enum {
    SUPPLY_UNKNOWN,
    SUPPLY_IDLE, /* "Full" or "Not charging" */
    SUPPLY_CHARGING,
    SUPPLY_DISCHARGING,
    SUPPLY_STATUS_COUNT,
} charging_status;

typedef struct {
    const char *directory;
    charging_status status;
    double percent, stored_wh, full_wh;
    double voltage_v, power_w; /* magnitudes */
} battery_reading;

typedef struct {
    battery_reading batteries[MAX_BATTERY_COUNT];
    size_t battery_count;
    const char *online_adapter, *offline_adapter; /* the directory of one of each, or NULL */
    bool is_complete; /* every supply's type is known, so no battery is missing */
} power_supply_snapshot;

static bool discover_supplies(void *state, dc_pool *pool, const char *directory)
{
    power_supply_state *supplies = state;
    dc_string_list directories;
    decrest_status status = dc_sysfs_list_matches(pool, directory, "*", &directories);
    if (status == DECREST_NO_MEMORY)
        return false;
    supplies->directories = directories;
    supplies->is_listed = status == DECREST_OK;
    return true;
}

static double filter_positive(double value)
{
    return value > 0 ? value : NAN;
}

/* Converts from the kernel's micro-units. */
static double read_si_value(const char *directory, const char *name)
{
    return dc_sysfs_read_integer(directory, "%s", name) / 1e6;
}

static double filter_voltage(double voltage_v)
{
    return dc_filter_range(voltage_v, 1, 100);
}

/* Some fuel gauges count in millivolts. The plausible ranges of the two units do not overlap. */
static bool is_in_millivolts(double si_value)
{
    return !isnan(filter_voltage(si_value * 1000));
}

static double convert_voltage(double si_value)
{
    return filter_voltage(is_in_millivolts(si_value) ? si_value * 1000 : si_value);
}

static double filter_resistance(double resistance_ohm)
{
    return dc_filter_range(resistance_ohm, 0.002, 5);
}

/* Sets battery->voltage_v and power_w. Current times voltage takes precedence, because on
 * Snapdragon phones power_now is not the battery's power. */
static void read_voltage_and_power(battery_reading *battery)
{
    double reported_voltage = read_si_value(battery->directory, "voltage_now");
    double current_a = fabs(read_si_value(battery->directory, "current_now"));
    battery->voltage_v = convert_voltage(reported_voltage);

    /* Milliamperes are inferred only together with millivolts. Otherwise the unit is unknown. */
    if (current_a < min_plausible_current_a && is_in_millivolts(reported_voltage))
        current_a *= 1000;
    battery->power_w = current_a * battery->voltage_v;
    if (!(battery->power_w > 0))
        battery->power_w =
            fmax(battery->power_w, fabs(read_si_value(battery->directory, "power_now")));
    else if (current_a < min_plausible_current_a)
        battery->power_w = NAN;
    if (battery->power_w > 0 && battery->power_w < min_plausible_power_w)
        battery->power_w = NAN;
}

static charging_status read_charging_status(const char *directory)
{
    static const char *const patterns[SUPPLY_STATUS_COUNT] = {[SUPPLY_IDLE] = "full not?charging",
                                                              [SUPPLY_CHARGING] = "charging",
                                                              [SUPPLY_DISCHARGING] = "discharging"};
    dc_sysfs_string value = dc_sysfs_read_string(directory, "status");
    for (charging_status status = SUPPLY_IDLE; status < SUPPLY_STATUS_COUNT; status++)
        if (dc_sysfs_matches_any(value.text, patterns[status]))
            return status;
    return SUPPLY_UNKNOWN;
}

/* Sets battery->full_wh and stored_wh from the attributes that start with `prefix`, "energy" or
 * "charge". Returns the state of charge from 0 to 1, or NAN. */
static double read_stored_energy(battery_reading *battery, const char *prefix, double wh_per_unit)
{
    double full_capacity =
        filter_positive(dc_sysfs_read_integer(battery->directory, "%s_full", prefix));
    double stored_amount =
        dc_filter_range(dc_sysfs_read_integer(battery->directory, "%s_now", prefix), 0, INFINITY);
    double charge_fraction = stored_amount > full_capacity ? 1 : stored_amount / full_capacity;
    battery->full_wh = full_capacity * wh_per_unit;
    battery->stored_wh = charge_fraction * battery->full_wh;
    return charge_fraction;
}

static battery_reading read_battery(const char *directory)
{
    battery_reading battery = {.directory = directory, .status = read_charging_status(directory)};
    read_voltage_and_power(&battery);

    double charge_fraction = read_stored_energy(&battery, "energy", 1e-6);
    if (isnan(charge_fraction))
        charge_fraction = read_stored_energy(&battery, "charge", 1e-6 * battery.voltage_v);
    double capacity_percent = dc_sysfs_read_integer(directory, "capacity");
    battery.percent = capacity_percent >= 0 ? fmin(capacity_percent, 100) : 100 * charge_fraction;
    return battery;
}

static void add_supply(power_supply_snapshot *snapshot, const char *directory)
{
    dc_sysfs_string type = dc_sysfs_read_string(directory, "type");
    if (dc_sysfs_matches_any(dc_sysfs_read_string(directory, "scope").text, "device"))
        return; /* it powers a peripheral */
    if (dc_sysfs_matches_any(type.text, "battery")) {
        if (dc_sysfs_read_integer(directory, "present") != 0 &&
            snapshot->battery_count < MAX_BATTERY_COUNT)
            snapshot->batteries[snapshot->battery_count++] = read_battery(directory);
    } else if (*type.text) {
        double online = dc_sysfs_read_integer(directory, "online");
        if (online > 0)
            snapshot->online_adapter = directory;
        else if (online == 0)
            snapshot->offline_adapter = directory;
    } else {
        snapshot->is_complete = false;
    }
}

/* A phone can list its only battery twice: as "battery", and under its fuel gauge's name. */
static void remove_duplicate_batteries(power_supply_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->battery_count; i++) {
        if (strcmp(dc_path_get_basename(snapshot->batteries[i].directory), "battery") == 0) {
            snapshot->batteries[0] = snapshot->batteries[i];
            snapshot->battery_count = 1;
        }
    }
}

/* Returns the directory of the first battery with `status`, or NULL. */
static const char *find_battery(const power_supply_snapshot *snapshot, charging_status status)
{
    for (size_t i = 0; i < snapshot->battery_count; i++)
        if (snapshot->batteries[i].status == status)
            return snapshot->batteries[i].directory;
    return NULL;
}

/* Returns the directory of a battery that contradicts an online adapter, or NULL. */
static const char *find_draining_battery(const power_supply_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->battery_count; i++) {
        const battery_reading *battery = &snapshot->batteries[i];
        if (battery->status == SUPPLY_DISCHARGING &&
            dc_is_discharge_significant(battery->power_w, battery->percent))
            return battery->directory;
    }
    return NULL;
}

static void report_on_mains(const power_supply_snapshot *snapshot, const char *directory,
                            dc_sensor_poll *poll)
{
    /* In order of reliability. Some machines list no adapter, or omit the one in use. */
    const struct {
        const char *source; /* NULL if the rule does not apply */
        decrest_answer on_mains;
    } rules[] = {
        {find_draining_battery(snapshot), DECREST_NO},
        {snapshot->online_adapter, DECREST_YES},
        {snapshot->is_complete && !snapshot->battery_count ? directory : NULL, DECREST_YES},
        {find_battery(snapshot, SUPPLY_DISCHARGING), DECREST_NO},
        {find_battery(snapshot, SUPPLY_CHARGING), DECREST_YES},
        {snapshot->offline_adapter, DECREST_NO},
        {find_battery(snapshot, SUPPLY_IDLE), DECREST_YES},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(rules); i++)
        if (rules[i].source)
            dc_poll_report_answer(poll, &poll->readings.conditions.on_mains, rules[i].on_mains,
                                  rules[i].source);
}

/* The mean state of charge, weighted by capacity unless a battery does not report its energy. */
static double compute_total_percent(const power_supply_snapshot *snapshot)
{
    double stored_wh = 0, full_wh = 0, percent_sum = 0, count = 0;
    for (size_t i = 0; i < snapshot->battery_count; i++) {
        const battery_reading *battery = &snapshot->batteries[i];
        if (isnan(battery->percent))
            continue;
        stored_wh += battery->stored_wh;
        full_wh += battery->full_wh;
        percent_sum += battery->percent;
        count++;
    }
    if (count > 1 && !isnan(stored_wh))
        return 100 * stored_wh / full_wh;
    return count > 0 ? percent_sum / count : NAN;
}

/* Fuel gauges differ in their sign convention, so the sign comes from the charging status. */
static double compute_total_draw_w(const power_supply_snapshot *snapshot, bool is_unplugged)
{
    bool is_any_discharging = find_battery(snapshot, SUPPLY_DISCHARGING);
    double draw_w = 0;
    for (size_t i = 0; i < snapshot->battery_count; i++) {
        const battery_reading *battery = &snapshot->batteries[i];
        if (battery->status == SUPPLY_CHARGING)
            draw_w -= battery->power_w;
        else if (battery->status == SUPPLY_DISCHARGING || (is_unplugged && !is_any_discharging))
            draw_w += battery->power_w;
        else if (battery->status == SUPPLY_UNKNOWN && !is_any_discharging && battery->power_w != 0)
            return NAN;
    }
    /* Without external power, a draw of 0 is a missing reading. */
    return dc_filter_battery_power(is_unplugged ? filter_positive(draw_w) : draw_w);
}

/* Returns the battery with the highest discharge power, or the first if none is discharging. */
static const battery_reading *select_primary_battery(const power_supply_snapshot *snapshot)
{
    const battery_reading *primary_battery = snapshot->batteries;
    for (size_t i = 1; i < snapshot->battery_count; i++) {
        const battery_reading *battery = &snapshot->batteries[i];
        if (battery->status == SUPPLY_DISCHARGING &&
            (primary_battery->status != SUPPLY_DISCHARGING ||
             battery->power_w > primary_battery->power_w))
            primary_battery = battery;
    }
    return primary_battery;
}

static void report_primary_battery(const battery_reading *battery, bool is_settled,
                                   dc_sensor_poll *poll)
{
    decrest_battery *result = &poll->readings.conditions.battery;
    const char *directory = battery->directory;
    dc_poll_report_value(poll, &result->voltage_v, battery->voltage_v, directory);
    dc_poll_report_value(poll, &result->open_circuit_v,
                         convert_voltage(read_si_value(directory, "voltage_ocv")), directory);
    dc_poll_report_value(poll, &result->temperature_c,
                         dc_filter_temperature(dc_sysfs_read_integer(directory, "temp") / 10),
                         directory);
    dc_poll_report_value(poll, &result->resistance_ohm,
                         filter_resistance(read_si_value(directory, "internal_resistance")),
                         directory);

    /* If the fuel gauge reports no resistance, derive it from the voltage drop. */
    double current_a = battery->power_w / battery->voltage_v;
    double drop_v = filter_positive(result->open_circuit_v - battery->voltage_v);
    if (is_settled && battery->status == SUPPLY_DISCHARGING &&
        current_a >= min_resistance_current_a)
        dc_poll_report_value(poll, &result->resistance_ohm, filter_resistance(drop_v / current_a),
                             directory);
}

static void update_settling_time(power_supply_state *supplies, decrest_answer on_mains,
                                 double now_s)
{
    if (on_mains == DECREST_UNSURE)
        return;
    if (supplies->previous_on_mains != DECREST_UNSURE && supplies->previous_on_mains != on_mains)
        supplies->settling_end_s = now_s + settling_time_s;
    supplies->previous_on_mains = on_mains;
}

static void read_supplies(void *state, const char *directory, dc_sensor_poll *poll)
{
    power_supply_state *supplies = state;
    decrest_conditions *conditions = &poll->readings.conditions;
    power_supply_snapshot snapshot = {.is_complete = supplies->is_listed};
    for (size_t i = 0; i < supplies->directories.count; i++)
        add_supply(&snapshot, supplies->directories.items[i]);
    remove_duplicate_batteries(&snapshot);

    report_on_mains(&snapshot, directory, poll);
    update_settling_time(supplies, conditions->on_mains, poll->now_s);
    bool is_settled = poll->now_s >= supplies->settling_end_s;
    const char *source = snapshot.battery_count == 1 ? snapshot.batteries[0].directory : directory;
    if (snapshot.battery_count || snapshot.is_complete)
        dc_poll_report_answer(poll, &conditions->has_battery,
                              dc_answer_from_bool(snapshot.battery_count > 0), source);
    if (!snapshot.battery_count)
        return;
    dc_poll_report_value(poll, &conditions->battery.percent, compute_total_percent(&snapshot),
                         source);
    if (is_settled)
        dc_poll_report_value(poll, &conditions->battery.draw_w,
                             compute_total_draw_w(&snapshot, conditions->on_mains == DECREST_NO),
                             source);
    report_primary_battery(select_primary_battery(&snapshot), is_settled, poll);
}

const dc_sensor_source dc_power_supply_source = {
    .directory = "class/power_supply",
    .state_size = sizeof(power_supply_state),
    .discover = discover_supplies,
    .read = read_supplies,
};
