/* The energy counters of x86 CPU packages, from Running Average Power Limit (RAPL). The other RAPL
 * domains are subsets or duplicates of the packages, and are ignored. */
#include "sensors/sysfs.h"

#include <string.h>

/* A decrease in a counter is a wraparound if that implies at most this power, and otherwise a
 * counter reset. */
static const double max_package_power_w = 2000;

typedef struct {
    const char *path;
    double range_j;                     /* the value at which the counter wraps, or NAN */
    double last_counter_j, last_read_s; /* NAN before the first read */
} rapl_package;

typedef DC_LIST(rapl_package) rapl_package_list;

typedef struct {
    rapl_package_list packages;
    double total_j;
} rapl_state;

/* A package that is also in `previous_packages` keeps its last reading. */
static bool add_package(dc_pool *pool, const char *directory,
                        const rapl_package_list *previous_packages, rapl_package_list *packages)
{
    rapl_package package = {.path = dc_format(pool, "%s/energy_uj", directory),
                            .last_counter_j = NAN,
                            .last_read_s = NAN};
    if (!package.path)
        return false;
    if (!dc_sysfs_matches_any(dc_sysfs_read_string(directory, "name").text, "package*") ||
        !dc_system_is_readable(package.path))
        return true;
    package.range_j = dc_sysfs_read_integer(directory, "max_energy_range_uj") / 1e6;
    for (size_t i = 0; i < previous_packages->count; i++) {
        if (strcmp(previous_packages->items[i].path, package.path) == 0) {
            package.last_counter_j = previous_packages->items[i].last_counter_j;
            package.last_read_s = previous_packages->items[i].last_read_s;
        }
    }
    return DC_PUSH(pool, *packages, package);
}

static bool discover_packages(void *state, dc_pool *pool, const char *directory)
{
    rapl_state *rapl = state;
    dc_string_list directories;
    rapl_package_list packages = {0};
    if (dc_sysfs_list_matches(pool, directory, "intel-rapl:*", &directories) == DECREST_NO_MEMORY)
        return false;
    for (size_t i = 0; i < directories.count; i++)
        if (!add_package(pool, directories.items[i], &rapl->packages, &packages))
            return false;
    rapl->packages = packages;
    return true;
}

/* Returns the energy since the last read, or NAN on the first read and after a counter reset. */
static double compute_delta_j(const rapl_package *package, double counter_j, double elapsed_s)
{
    double delta_j = counter_j - package->last_counter_j;
    if (delta_j >= 0)
        return delta_j;
    return dc_filter_range(delta_j + package->range_j, 0, max_package_power_w * fmax(elapsed_s, 1));
}

static void read_packages(void *state, const char *directory, dc_sensor_poll *poll)
{
    rapl_state *rapl = state;
    double power_w = 0;
    size_t read_count = 0;
    for (size_t i = 0; i < rapl->packages.count; i++) {
        rapl_package *package = &rapl->packages.items[i];
        double counter_j = dc_sysfs_read_sensor(poll, package->path) / 1e6;
        if (!(counter_j >= 0))
            continue;
        double elapsed_s = poll->now_s - package->last_read_s;
        double delta_j = compute_delta_j(package, counter_j, elapsed_s);
        rapl->total_j += isnan(delta_j) ? 0 : delta_j;
        power_w += elapsed_s > 0 ? delta_j / elapsed_s : NAN;
        package->last_counter_j = counter_j;
        package->last_read_s = poll->now_s;
        read_count++;
    }
    if (read_count && read_count == rapl->packages.count) {
        decrest_unit_conditions *cpu = &poll->readings.conditions.units[DECREST_CPU];
        dc_poll_report_value(poll, &cpu->energy_j, rapl->total_j, directory);
        dc_poll_report_value(poll, &cpu->power_w, power_w, directory);
    }
}

const dc_sensor_source dc_rapl_source = {
    .directory = "class/powercap",
    .state_size = sizeof(rapl_state),
    .discover = discover_packages,
    .read = read_packages,
};
