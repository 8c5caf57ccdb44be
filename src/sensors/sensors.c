#include "sensors/sensors.h"

#include "base/clock.h"
#include "base/file.h"
#include "sensors/sysfs.h"

/* In order of precedence: the first source to report a value sets it. */
static const dc_sensor_source *const sources[] = {
    &dc_nvml_source,
#ifdef _WIN32
    &dc_windows_power_source,
    &dc_windows_counters_source,
#endif
#ifdef __ANDROID__
    &dc_android_source,
#endif
    &dc_power_supply_source,
    &dc_qualcomm_zones_source,
    &dc_bcl_interrupts_source,
    &dc_thermal_source,
    &dc_hwmon_source,
    &dc_rapl_source,
    &dc_kgsl_source,
    &dc_drm_source,
    &dc_platform_profile_source,
};

/* Periodic discovery detects changes that a directory listing misses, such as a new trip point. */
static const double discovery_period_s = 60;

typedef struct {
    const dc_sensor_source *source;
    const char *directory;
    void *state;
    dc_pool *discovery_pool; /* of the last successful discovery, or NULL */
    uint64_t directory_hash;
    double next_discovery_s;
} sensor_source_instance;

struct dc_sensors {
    dc_pool *pool;
    sensor_source_instance instances[DC_ARRAY_SIZE(sources)];
    size_t instance_count;
    bool should_skip_gpu;
    dc_sensor_poll poll;
};

static decrest_status check_sysfs_directory(const char *sysfs, decrest_error *err)
{
    if (!sysfs || dc_path_is_directory(sysfs))
        return DECREST_OK;
    return dc_fail(err, DECREST_IO,
                   "%s: %s; expected a directory with the layout of /sys, such as "
                   "class/power_supply or class/thermal",
                   sysfs, dc_path_exists(sysfs) ? "not a directory" : "no such directory");
}

/* `sysfs` replaces /sys, and is also the root for an absolute directory. */
static const char *resolve_directory(dc_pool *pool, const char *sysfs, const char *directory)
{
    if (*directory == '/')
        return dc_format(pool, "%s%s", sysfs ? sysfs : "", directory);
    return dc_format(pool, "%s/%s", sysfs ? sysfs : "/sys", directory);
}

decrest_status dc_sensors_open(dc_pool *pool, const char *sysfs, dc_sensors **sensors,
                               decrest_error *err)
{
    DC_TRY(check_sysfs_directory(sysfs, err));
    dc_sensors *result;
    DC_CHECK_ALLOC(result = DC_NEW(pool, dc_sensors, 1));
    DC_CHECK_ALLOC(result->pool = dc_pool_new(pool));
    for (size_t i = 0; i < DC_ARRAY_SIZE(sources); i++) {
        const dc_sensor_source *source = sources[i];
        if (sysfs && !source->directory)
            continue;
        sensor_source_instance *instance = &result->instances[result->instance_count++];
        *instance = (sensor_source_instance){.source = source, .next_discovery_s = -INFINITY};
        DC_CHECK_ALLOC(instance->state =
                           dc_pool_alloc_resource(pool, source->state_size, source->close));
        if (source->directory)
            DC_CHECK_ALLOC(instance->directory = resolve_directory(pool, sysfs, source->directory));
    }
    *sensors = result;
    return DECREST_OK;
}

/* Leaves `instance` unchanged when out of memory. */
static void run_discovery(dc_sensors *sensors, sensor_source_instance *instance,
                          double next_discovery_s)
{
    dc_pool *pool = dc_pool_new(sensors->pool);
    if (pool && instance->source->discover(instance->state, pool, instance->directory)) {
        dc_pool_free(instance->discovery_pool);
        instance->discovery_pool = pool;
        instance->next_discovery_s = next_discovery_s;
    } else {
        dc_pool_free(pool);
    }
}

/* Runs discovery if it is due, or if the source's directory has changed. */
static void refresh_sysfs_source(dc_sensors *sensors, sensor_source_instance *instance,
                                 double now_s)
{
    bool is_due = now_s >= instance->next_discovery_s;
    if (instance->directory_hash == DC_SYSFS_DENIED && !is_due)
        return; /* Android logs each denied access */
    uint64_t directory_hash = dc_sysfs_hash_directory(instance->directory);
    bool has_changed = instance->discovery_pool && directory_hash != instance->directory_hash;
    instance->directory_hash = directory_hash;

    /* A new device's directory appears before its files, so the next read repeats discovery. */
    if (is_due || has_changed)
        run_discovery(sensors, instance, has_changed ? now_s : now_s + discovery_period_s);
}

const decrest_readings *dc_sensors_read(dc_sensors *sensors, double now_s)
{
    dc_sensor_poll *poll = &sensors->poll;
    dc_poll_begin(poll, now_s);
    poll->should_skip_gpu = sensors->should_skip_gpu;
    for (size_t i = 0; i < sensors->instance_count; i++) {
        sensor_source_instance *instance = &sensors->instances[i];
        if (instance->source->discover && instance->directory)
            refresh_sysfs_source(sensors, instance, now_s);
        else if (instance->source->discover && !instance->discovery_pool)
            run_discovery(sensors, instance, INFINITY);
        poll->needs_discovery = false;
        instance->source->read(instance->state, instance->directory, poll);
        if (poll->needs_discovery)
            instance->next_discovery_s = now_s;
    }
    dc_poll_end(poll);
    return &poll->readings;
}

bool dc_sensors_is_discovery_complete(const dc_sensors *sensors)
{
    for (size_t i = 0; i < sensors->instance_count; i++)
        if (sensors->instances[i].source->discover && !sensors->instances[i].discovery_pool)
            return false;
    return true;
}

void dc_sensors_set_skip_gpu(dc_sensors *sensors, bool should_skip)
{
    sensors->should_skip_gpu = should_skip;
}

static decrest_status read_sensors_once(const dc_call *call, const char *sysfs, decrest_error *err)
{
    dc_sensors *sensors;
    DC_TRY(dc_sensors_open(call->scratch_pool, sysfs, &sensors, err));
    decrest_readings *readings = call->result;
    *readings = *dc_sensors_read(sensors, dc_now_s());
    DC_CHECK_ALLOC(dc_sensors_is_discovery_complete(sensors));
    for (size_t i = 0; i < DC_READING_SLOT_COUNT; i++)
        if (readings->sources[i])
            DC_CHECK_ALLOC(readings->sources[i] =
                               dc_format(call->result_pool, "%s", readings->sources[i]));
    return DECREST_OK;
}

decrest_status decrest_readings_take(const char *sysfs, decrest_readings **readings,
                                     decrest_error *err)
{
    *readings = NULL;
    dc_call call;
    DC_TRY(dc_call_begin(&call, sizeof **readings, err));
    decrest_status status = read_sensors_once(&call, sysfs, err);
    *readings = dc_call_end(&call, status == DECREST_OK);
    return status;
}

decrest_status decrest_conditions_read(const char *sysfs, decrest_conditions *conditions,
                                       decrest_error *err)
{
    decrest_readings *readings;
    decrest_status status = decrest_readings_take(sysfs, &readings, err);
    *conditions = readings ? readings->conditions : decrest_conditions_unknown();
    decrest_free(readings);
    return status;
}
