#include "governor/monitor.h"

decrest_status dc_monitor_open(dc_pool *pool, const decrest_governor_options *options,
                               dc_monitor *monitor, decrest_error *err)
{
    decrest_governor_options resolved;
    DC_TRY(dc_governor_resolve_options(options, &resolved, err));
    DC_TRY(dc_device_read(pool, options ? options->device_path : NULL, &monitor->device, err));
    dc_governor_init(&monitor->governor, &resolved, &monitor->device);
    monitor->conditions = decrest_conditions_unknown();
    return dc_sensors_open(pool, options ? options->sysfs : NULL, &monitor->sensors, err);
}

decrest_status dc_monitor_poll(dc_monitor *monitor, double now_s,
                               const decrest_conditions *overrides, const dc_activity *activity,
                               decrest_error *err)
{
    const decrest_readings *readings = dc_sensors_read(monitor->sensors, now_s);
    DC_CHECK_ALLOC(dc_sensors_is_discovery_complete(monitor->sensors));
    monitor->conditions =
        decrest_conditions_merge(decrest_readings_conditions(readings), overrides);
    dc_governor_observe(&monitor->governor, now_s, &monitor->conditions, activity);
    return DECREST_OK;
}

void dc_advice_listener_notify(dc_advice_listener *listener, const decrest_advice *advice)
{
    if (listener->on_change && dc_advice_has_changed(advice, &listener->reported_advice))
        listener->on_change(listener->context, advice);
    listener->reported_advice = *advice;
}
