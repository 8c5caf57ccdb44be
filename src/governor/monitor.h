/* A governor that reads the system's sensors, and the notification of its advice to the
 * application. Unlike the rest of the governor, it does I/O. It is not thread-safe. */
#ifndef DC_GOVERNOR_MONITOR_H
#define DC_GOVERNOR_MONITOR_H

#include "governor/decision.h"
#include "sensors/sensors.h"

typedef struct {
    dc_sensors *sensors;
    dc_device device; /* from options.device_path, for dc_config_spec_make() */
    dc_governor governor;
    decrest_conditions conditions; /* of the latest poll, with the overrides applied */
} dc_monitor;

/* Validates `options`, which may be NULL, reads the device description and opens the sensors.
 * `pool` must outlive `monitor`, and polls allocate from it. */
decrest_status dc_monitor_open(dc_pool *pool, const decrest_governor_options *options,
                               dc_monitor *monitor, decrest_error *err);

/* Reads the sensors, applies the known values of `overrides`, and calls dc_governor_observe(). It
 * can block for milliseconds. Fails only if sensor discovery runs out of memory. */
decrest_status dc_monitor_poll(dc_monitor *monitor, double now_s,
                               const decrest_conditions *overrides, const dc_activity *activity,
                               decrest_error *err);

/* The on_change callback of one model. Zero-initialize `reported_advice`. */
typedef struct {
    void (*on_change)(void *context, const decrest_advice *advice); /* may be NULL */
    void *context;
    decrest_advice reported_advice;
} dc_advice_listener;

/* Calls on_change if `advice` has changed. The caller must hold no mutex. */
void dc_advice_listener_notify(dc_advice_listener *listener, const decrest_advice *advice);

#endif
