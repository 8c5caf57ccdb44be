/* Linux's hwmon class, for processors that have no thermal zone with a trip point. */
#include "sensors/sysfs.h"

static const struct {
    const char *name_patterns;
    decrest_unit_kind unit_kind;
    unsigned channel_count;
} chips[] = {
    /* Channel 1 is the package. Reading a per-core channel would wake that core. */
    {"coretemp k10temp zenpower", DECREST_CPU, 1},
    {"amdgpu radeon nouveau i915 xe", DECREST_GPU, 3},
};

typedef enum { HWMON_TEMPERATURE, HWMON_POWER, HWMON_ENERGY } hwmon_quantity;

static const struct {
    const char *prefix, *suffix;
    hwmon_quantity quantity;
} attributes[] = {
    {"temp", "input", HWMON_TEMPERATURE},
    {"power", "input", HWMON_POWER},
    {"power", "average", HWMON_POWER},
    {"energy", "input", HWMON_ENERGY},
};

typedef struct {
    decrest_unit_kind unit_kind;
    hwmon_quantity quantity;
    const char *path;
    double trip_c;
} hwmon_sensor;

typedef DC_LIST(hwmon_sensor) hwmon_sensor_list;

static bool add_channel(dc_pool *pool, const char *directory, decrest_unit_kind unit_kind,
                        unsigned channel, hwmon_sensor_list *sensors)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(attributes); i++) {
        hwmon_sensor sensor = {.unit_kind = unit_kind, .quantity = attributes[i].quantity};
        sensor.path = dc_format(pool, "%s/%s%u_%s", directory, attributes[i].prefix, channel,
                                attributes[i].suffix);
        if (!sensor.path)
            return false;
        if (!dc_system_is_readable(sensor.path))
            continue;
        if (sensor.quantity == HWMON_TEMPERATURE)
            sensor.trip_c = dc_sysfs_read_integer(directory, "temp%u_crit", channel) / 1000;
        if (!DC_PUSH(pool, *sensors, sensor))
            return false;
    }
    return true;
}

static bool add_chip(dc_pool *pool, const char *directory, hwmon_sensor_list *sensors)
{
    dc_sysfs_string name = dc_sysfs_read_string(directory, "name");
    for (size_t i = 0; i < DC_ARRAY_SIZE(chips); i++)
        if (dc_sysfs_matches_any(name.text, chips[i].name_patterns))
            for (unsigned channel = 1; channel <= chips[i].channel_count; channel++)
                if (!add_channel(pool, directory, chips[i].unit_kind, channel, sensors))
                    return false;
    return true;
}

static bool discover_chips(void *state, dc_pool *pool, const char *directory)
{
    dc_string_list directories;
    hwmon_sensor_list sensors = {0};
    if (dc_sysfs_list_matches(pool, directory, "hwmon*", &directories) == DECREST_NO_MEMORY)
        return false;
    for (size_t i = 0; i < directories.count; i++)
        if (!add_chip(pool, directories.items[i], &sensors))
            return false;
    *(hwmon_sensor_list *)state = sensors;
    return true;
}

static void read_chips(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    const hwmon_sensor_list *sensors = state;
    for (size_t i = 0; i < sensors->count; i++) {
        const hwmon_sensor *sensor = &sensors->items[i];
        if (sensor->unit_kind == DECREST_GPU && poll->should_skip_gpu)
            continue;
        decrest_unit_conditions *unit = &poll->readings.conditions.units[sensor->unit_kind];
        double value = dc_sysfs_read_sensor(poll, sensor->path);
        if (sensor->quantity == HWMON_TEMPERATURE)
            dc_poll_report_temperature(poll, sensor->unit_kind, value / 1000, sensor->trip_c,
                                       sensor->path);
        else if (value >= 0)
            dc_poll_report_value(poll,
                                 sensor->quantity == HWMON_POWER ? &unit->power_w : &unit->energy_j,
                                 value / 1e6, sensor->path);
    }
}

const dc_sensor_source dc_hwmon_source = {
    .directory = "class/hwmon",
    .state_size = sizeof(hwmon_sensor_list),
    .discover = discover_chips,
    .read = read_chips,
};
