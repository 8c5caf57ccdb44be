/* The battery and the NPU's limit, from the thermal class of Qualcomm's Android kernels. Qualcomm's
 * SELinux policy lets every app and the adb shell read it, but not class/power_supply.
 *
 * The "temperature" of the zone socd is the depth of discharge in percent, and that of vbat is the
 * battery's voltage in millivolts. The cooling device cdsp limits the NPU's clock. */
#include "sensors/sysfs.h"

typedef struct {
    const char *depletion_path, *voltage_path; /* NULL if absent or unreadable */
    double throttle_percent;
    dc_string_list cooling_state_paths;
} qualcomm_zones;

/* Sets *path to the attribute `name`, if `directory` has a type in `patterns` and the attribute is
 * readable. Returns false when out of memory. */
static bool find_attribute(dc_pool *pool, const char *directory, const dc_sysfs_string *type,
                           const char *patterns, const char *name, const char **path)
{
    if (!dc_sysfs_matches_any(type->text, patterns))
        return true;
    const char *candidate = dc_format(pool, "%s/%s", directory, name);
    if (candidate && dc_system_is_readable(candidate))
        *path = candidate;
    return candidate != NULL;
}

static bool add_device(dc_pool *pool, const char *directory, qualcomm_zones *zones)
{
    dc_sysfs_string type = dc_sysfs_read_string(directory, "type");
    const char *depletion_path = NULL, *state_path = NULL;
    if (!find_attribute(pool, directory, &type, "socd", "temp", &depletion_path) ||
        !find_attribute(pool, directory, &type, "vbat", "temp", &zones->voltage_path) ||
        !find_attribute(pool, directory, &type, "cdsp*", "cur_state", &state_path))
        return false;
    if (depletion_path) {
        zones->depletion_path = depletion_path;
        /* A trip point of 100 is a placeholder for the thermal service. */
        zones->throttle_percent = 100 - dc_sysfs_read_lowest_trip(directory, 50, 99);
    }
    return !state_path || DC_PUSH(pool, zones->cooling_state_paths, state_path);
}

static bool discover_devices(void *state, dc_pool *pool, const char *directory)
{
    dc_string_list directories;
    qualcomm_zones zones = {0};
    if (dc_sysfs_list_matches(pool, directory, "thermal_zone* cooling_device*", &directories) ==
        DECREST_NO_MEMORY)
        return false;
    for (size_t i = 0; i < directories.count; i++)
        if (!add_device(pool, directories.items[i], &zones))
            return false;
    *(qualcomm_zones *)state = zones;
    return true;
}

static void report_battery_value(dc_sensor_poll *poll, double *field, double value,
                                 const char *path)
{
    dc_poll_report_value(poll, field, value, path);
    if (!isnan(value))
        dc_poll_report_answer(poll, &poll->readings.conditions.has_battery, DECREST_YES, path);
}

static void read_battery(const qualcomm_zones *zones, dc_sensor_poll *poll)
{
    decrest_conditions *conditions = &poll->readings.conditions;
    const char *path = zones->depletion_path;
    if (path) {
        /* The driver also reports 0 if it cannot find the battery, so 0 does not mean full. */
        double depletion_percent = dc_filter_range(dc_sysfs_read_sensor(poll, path), 1, 100);
        report_battery_value(poll, &conditions->battery.percent, 100 - depletion_percent, path);
        dc_poll_report_value(poll, &conditions->throttling.threshold_percent,
                             zones->throttle_percent, path);
    }
    path = zones->voltage_path;
    if (path)
        report_battery_value(poll, &conditions->battery.voltage_v,
                             dc_filter_range(dc_sysfs_read_sensor(poll, path) / 1000, 2, 10), path);
}

static void read_devices(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    const qualcomm_zones *zones = state;
    decrest_conditions *conditions = &poll->readings.conditions;
    if (conditions->has_battery != DECREST_NO)
        read_battery(zones, poll);
    dc_sysfs_report_max(poll, &conditions->throttling.npu_cooling_state,
                        &zones->cooling_state_paths, 1, INFINITY);
}

const dc_sensor_source dc_qualcomm_zones_source = {
    .directory = "class/thermal",
    .state_size = sizeof(qualcomm_zones),
    .discover = discover_devices,
    .read = read_devices,
};
