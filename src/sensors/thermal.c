/* Linux's thermal zones. Their numbers change between boots, so they are identified by type. */
#include "sensors/sysfs.h"

/* A thermal domain is a compute unit (CPU, GPU or NPU), the board or, in this file, the battery. */
enum { BATTERY_DOMAIN = DC_THERMAL_DOMAIN_COUNT, DOMAIN_COUNT };

/* A phone has dozens of zones per compute unit, with correlated temperatures. Each poll reads the
 * zones that the previous poll selected, and this many per domain in round-robin order. */
enum { ROUND_ROBIN_ZONE_COUNT = 6 };

/* A zone whose type matches none of these patterns is not read here: many are slow, and some report
 * a voltage, a current or a state of charge. */
static const char *const type_patterns[DOMAIN_COUNT] = {
    [DECREST_CPU] = "*cpu* x86_pkg_temp soc[-_]thermal cluster* big* mid little*",
    [DECREST_GPU] = "gpu* g3d*",
    [DECREST_NPU] = "nsp* npu* cdsp* *hvx*", /* Qualcomm's names for its NPU */
    [DC_BOARD_DOMAIN] = "*skin* tskn quiet* board* xo[-_]therm* sys[-_]therm* acpitz",
    [BATTERY_DOMAIN] = "battery batt[-_]therm* battery[-_]therm*",
};

/* These zones hold a constant threshold or an alarm level, such as Qualcomm's cpu-hw-trip-0. */
static const char threshold_patterns[] = "*trip* *thresh* *limit* *shutdown* *lvl* *lmh*";

typedef struct {
    unsigned domain;
    const char *temperature_path, *source_label;
    double trip_c;
    size_t index_in_domain;
    bool should_read_next_poll; /* the next poll reads it regardless of the round-robin order */
} thermal_zone;

typedef struct {
    DC_LIST(thermal_zone) zones;
    size_t zone_counts[DOMAIN_COUNT];
    size_t poll_count;
} thermal_zone_set;

/* Returns DOMAIN_COUNT for a type that is not read. */
static unsigned classify_zone(const char *type)
{
    unsigned domain = dc_sysfs_matches_any(type, threshold_patterns) ? DOMAIN_COUNT : 0;
    while (domain < DOMAIN_COUNT && !dc_sysfs_matches_any(type, type_patterns[domain]))
        domain++;
    return domain;
}

/* Returns NAN if `set` has no zone with that directory and type. */
static double find_trip_c(const thermal_zone_set *set, const char *source_label)
{
    for (size_t i = 0; i < set->zones.count; i++)
        if (strcmp(set->zones.items[i].source_label, source_label) == 0)
            return set->zones.items[i].trip_c;
    return NAN;
}

static bool add_zone(dc_pool *pool, const char *directory, const thermal_zone_set *previous_set,
                     thermal_zone_set *set)
{
    dc_sysfs_string type = dc_sysfs_read_string(directory, "type");
    thermal_zone zone = {.domain = classify_zone(type.text), .should_read_next_poll = true};
    if (zone.domain == DOMAIN_COUNT)
        return true;
    zone.temperature_path = dc_format(pool, "%s/temp", directory);
    zone.source_label = dc_format(pool, "%s (%s)", directory, type.text);
    if (!zone.temperature_path || !zone.source_label)
        return false;
    double trip_c =
        dc_sysfs_read_lowest_trip(directory, DC_MIN_TRIP_C * 1000, DC_MAX_TRIP_C * 1000) / 1000;
    /* Android's thermal service raises a trip point whenever it is crossed. */
    zone.trip_c = fmin(trip_c, find_trip_c(previous_set, zone.source_label));
    zone.index_in_domain = set->zone_counts[zone.domain]++;
    return !dc_system_is_readable(zone.temperature_path) || DC_PUSH(pool, set->zones, zone);
}

static bool discover_zones(void *state, dc_pool *pool, const char *directory)
{
    dc_string_list directories;
    thermal_zone_set set = {0};
    if (dc_sysfs_list_matches(pool, directory, "thermal_zone*", &directories) == DECREST_NO_MEMORY)
        return false;
    for (size_t i = 0; i < directories.count; i++)
        if (!add_zone(pool, directories.items[i], state, &set))
            return false;
    *(thermal_zone_set *)state = set;
    return true;
}

static void read_zone(const thermal_zone *zone, dc_sensor_poll *poll)
{
    decrest_conditions *conditions = &poll->readings.conditions;
    double temperature_c =
        dc_filter_temperature(dc_sysfs_read_sensor(poll, zone->temperature_path) / 1000);
    if (zone->domain != BATTERY_DOMAIN)
        dc_poll_report_temperature(poll, zone->domain, temperature_c, zone->trip_c,
                                   zone->source_label);
    else if (conditions->has_battery != DECREST_NO)
        dc_poll_report_value(poll, &conditions->battery.temperature_c, temperature_c,
                             zone->source_label);
}

/* True for a battery zone, for the zone of a domain that is hottest or nearest to its trip point,
 * and for every zone of a domain that has no valid reading. */
static bool should_read_next_poll(const thermal_zone *zone, const dc_sensor_poll *poll)
{
    if (zone->domain == BATTERY_DOMAIN)
        return true;
    const char *nearest_source = poll->nearest_to_trip[zone->domain].source;
    const char *hottest_source = poll->hottest_without_trip[zone->domain].source;
    return nearest_source == zone->source_label || hottest_source == zone->source_label ||
           (!nearest_source && !hottest_source);
}

static void read_zones(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    thermal_zone_set *set = state;
    set->poll_count++;
    for (size_t i = 0; i < set->zones.count; i++) {
        const thermal_zone *zone = &set->zones.items[i];
        size_t rotated_index = (zone->index_in_domain + set->poll_count * ROUND_ROBIN_ZONE_COUNT) %
                               set->zone_counts[zone->domain];
        if (zone->should_read_next_poll || rotated_index < ROUND_ROBIN_ZONE_COUNT)
            read_zone(zone, poll);
    }
    for (size_t i = 0; i < set->zones.count; i++)
        set->zones.items[i].should_read_next_poll =
            should_read_next_poll(&set->zones.items[i], poll);
}

const dc_sensor_source dc_thermal_source = {
    .directory = "class/thermal",
    .state_size = sizeof(thermal_zone_set),
    .discover = discover_zones,
    .read = read_zones,
};
