/* The governor's engine-wide state: its options and its models of power, battery and temperature.
 * It is pure: it takes the time as a parameter and uses no clock, file or thread, so the simulator
 * and the engine run the same code. docs/governor.md has the rules.
 *
 * About once a second, off the request path, call dc_governor_observe(), and then for each model
 * dc_usage_observe() on its dc_workload.usage, and dc_governor_decide() (decision.h). */
#ifndef DC_GOVERNOR_GOVERNOR_H
#define DC_GOVERNOR_GOVERNOR_H

#include "governor/battery_model.h"
#include "governor/mode.h"
#include "governor/observed_throttling.h"
#include "governor/pacing_monitor.h"

/* It holds no resource, and may be copied. Only src/governor writes its fields. */
typedef struct {
    decrest_governor_options options; /* resolved; rate_hz, deadline_s and on_change are unused */
    dc_usage usage;                   /* of all models */
    dc_power_model power;
    dc_battery_model battery;
    dc_thermal_model thermal;
    dc_pacing_monitor pacing_monitors[DC_ZONE_COUNT];
    dc_mode_state mode;
    dc_observed_throttling observed_throttling;
} dc_governor;

/* Validates `options`, which may be NULL, and copies them to *resolved with the defaults filled in:
 * the thresholds, and deadline_s from rate_hz. A limit of 0 still means none. The two paths are set
 * to NULL, since they need not outlive the call. Resolving twice changes nothing. */
decrest_status dc_governor_resolve_options(const decrest_governor_options *options,
                                           decrest_governor_options *resolved, decrest_error *err);

/* `options` must be resolved. */
void dc_governor_init(dc_governor *governor, const decrest_governor_options *options,
                      const dc_device *device);

/* Replaces the options, which must be resolved, and retains all estimates. Limits apply from the
 * next decision, and the mode and thresholds from the next observation. */
void dc_governor_set_options(dc_governor *governor, const decrest_governor_options *options);

/* `activity` is the sum over all models, closed ones included. Observe once before any inference,
 * to measure the idle power. Any interval between calls is valid. */
void dc_governor_observe(dc_governor *governor, double now_s, const decrest_conditions *conditions,
                         const dc_activity *activity);

/* Whether any sensor is at its trip point. */
bool dc_governor_is_overheated(const dc_governor *governor);

#endif
