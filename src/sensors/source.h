/* The interface of sensor back ends. To add one, define a dc_sensor_source in a new file, and list
 * it in sensors.c. */
#ifndef DC_SENSORS_SOURCE_H
#define DC_SENSORS_SOURCE_H

#include "base/pool.h"

#include <decrest/conditions.h>

#include <math.h>

/* decrest_answer, an optional boolean, is the smallest field type of decrest_conditions, so each
 * field has its own slot in `sources`, the names of the files or calls that were read. */
enum { DC_READING_SLOT_COUNT = sizeof(decrest_conditions) / sizeof(decrest_answer) };

struct decrest_readings {
    decrest_conditions conditions;
    const char *sources[DC_READING_SLOT_COUNT]; /* by field offset / sizeof(decrest_answer) */
};

/* A thermal domain is a decrest_unit_kind (CPU, GPU or NPU), or the board. A trip point, `trip_c`,
 * is the temperature at which throttling begins. */
enum { DC_BOARD_DOMAIN = DECREST_UNIT_KINDS, DC_THERMAL_DOMAIN_COUNT };

typedef struct {
    double temperature_c, trip_c;
    const char *source;
} dc_temperature_reading;

/* The state of one pass over all sources. */
typedef struct {
    double now_s;
    bool should_skip_gpu;
    bool needs_discovery; /* the current source sets this when a sensor's file has disappeared */
    decrest_readings readings;
    dc_temperature_reading nearest_to_trip[DC_THERMAL_DOMAIN_COUNT];
    dc_temperature_reading hottest_without_trip[DC_THERMAL_DOMAIN_COUNT];
} dc_sensor_poll;

/* `discover` and `close` may be NULL. */
typedef struct {
    const char *directory; /* absolute, or relative to /sys; NULL if a system API is called */
    size_t state_size;     /* `state` starts zeroed, and lives as long as the dc_sensors */

    /* Enumerates the sensors: once if `directory` is NULL, and otherwise whenever the directory may
     * have changed. On success, the `pool` of the previous call is freed. When out of memory, it
     * returns false and leaves `state` unchanged. */
    bool (*discover)(void *state, dc_pool *pool, const char *directory);
    void (*read)(void *state, const char *directory, dc_sensor_poll *poll);
    void (*close)(void *state);
} dc_sensor_source;

extern const dc_sensor_source dc_power_supply_source, dc_thermal_source, dc_hwmon_source,
    dc_rapl_source, dc_kgsl_source, dc_drm_source, dc_platform_profile_source, dc_nvml_source,
    dc_android_source, dc_windows_power_source, dc_windows_counters_source,
    dc_qualcomm_zones_source, dc_bcl_interrupts_source;

void dc_poll_begin(dc_sensor_poll *poll, double now_s);

/* Stores `value` and `source`, unless `value` is unknown or `field` is set already. `field` points
 * into poll->readings.conditions. */
void dc_poll_report_value(dc_sensor_poll *poll, double *field, double value, const char *source);
void dc_poll_report_answer(dc_sensor_poll *poll, decrest_answer *field, decrest_answer value,
                           const char *source);

/* Adds a candidate for the temperature of the thermal domain `domain`. `trip_c` may be NAN. */
void dc_poll_report_temperature(dc_sensor_poll *poll, unsigned domain, double temperature_c,
                                double trip_c, const char *source);

/* Stores in poll->readings each domain's candidate that is nearest to throttling. */
void dc_poll_end(dc_sensor_poll *poll);

/* Returns `value`, or NAN if it is out of range. Drivers report a missing reading as an implausible
 * number. */
static inline double dc_filter_range(double value, double min, double max)
{
    return value >= min && value <= max ? value : NAN;
}

static inline double dc_filter_temperature(double temperature_c)
{
    return dc_filter_range(temperature_c, -39.9, 200);
}

/* A trip point below 30 degrees C is a placeholder or a low-temperature limit. */
enum { DC_MIN_TRIP_C = 30, DC_MAX_TRIP_C = 200 };

static inline double dc_filter_trip_point(double trip_c)
{
    return dc_filter_range(trip_c, DC_MIN_TRIP_C, DC_MAX_TRIP_C);
}

static inline double dc_filter_battery_power(double draw_w)
{
    return dc_filter_range(draw_w, -300, 300);
}

/* Whether a battery that reports that it discharges is the power source although an adapter reads
 * online: the adapter is too weak, or its driver is wrong. At a charge threshold, some batteries
 * report discharging without any current. `power_w` and `percent` may be NAN. */
static inline bool dc_is_discharge_significant(double power_w, double percent)
{
    return power_w >= 0.5 || percent <= 20;
}

static inline decrest_answer dc_answer_from_bool(bool value)
{
    return value ? DECREST_YES : DECREST_NO;
}

#endif
