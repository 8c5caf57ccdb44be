#include "governor/governor.h"

#include "base/options.h"

static decrest_status check_options(const decrest_governor_options *options, decrest_error *err)
{
    DC_REQUIRE((unsigned)options->mode <= DECREST_SAVER, "%s is %d; expected a decrest_mode",
               DC_OPTION(mode), (int)options->mode);
    DC_REQUIRE_RANGE(DC_OPTION(performance_percent), options->performance_percent, 0, 100, "%");
    DC_REQUIRE_RANGE(DC_OPTION(saver_percent), options->saver_percent, 0, 100, "%");
    DC_REQUIRE_RANGE(DC_OPTION(hot_c), options->hot_c, 0, 200, "C");
    DC_REQUIRE_RANGE(DC_OPTION(hysteresis_percent), options->hysteresis_percent, 0, 50, "%");
    DC_REQUIRE_RANGE(DC_OPTION(hysteresis_c), options->hysteresis_c, 0, 50, "C");
    DC_REQUIRE_RANGE(DC_OPTION(current_limit_a), options->current_limit_a, 0, 1e4, "A");
    DC_REQUIRE_RANGE(DC_OPTION(power_limit_w), options->power_limit_w, 0, 1e5, "W");
    DC_REQUIRE_RANGE(DC_OPTION(rate_hz), options->rate_hz, 0, 1e7, "Hz");
    /* The deadline that the rate implies is valid too, so that resolving is idempotent. */
    if (options->rate_hz == 0 || options->deadline_s != 1 / options->rate_hz)
        DC_REQUIRE_RANGE(DC_OPTION(deadline_s), options->deadline_s, 0, 1e5, "s");
    return DECREST_OK;
}

static void apply_default(double *value, double default_value)
{
    if (*value == 0)
        *value = default_value;
}

decrest_status dc_governor_resolve_options(const decrest_governor_options *options,
                                           decrest_governor_options *resolved, decrest_error *err)
{
    decrest_governor_options result = options ? *options : (decrest_governor_options){0};
    DC_TRY(check_options(&result, err));
    apply_default(&result.performance_percent, 60);
    apply_default(&result.saver_percent, 20);
    apply_default(&result.hot_c, 70);
    apply_default(&result.hysteresis_percent, 3);
    apply_default(&result.hysteresis_c, 5);
    if (result.rate_hz > 0)
        apply_default(&result.deadline_s, 1 / result.rate_hz);
    DC_REQUIRE(result.saver_percent <= result.performance_percent,
               "%s is %g%%; expected at most %s, which is %g%%", DC_OPTION(saver_percent),
               result.saver_percent, DC_OPTION(performance_percent), result.performance_percent);
    result.device_path = result.sysfs = NULL;
    *resolved = result;
    return DECREST_OK;
}

void dc_governor_init(dc_governor *governor, const decrest_governor_options *options,
                      const dc_device *device)
{
    *governor = (dc_governor){.options = *options};
    dc_power_model_init(&governor->power);
    dc_battery_model_init(&governor->battery, device);
    dc_thermal_model_init(&governor->thermal);
}

void dc_governor_set_options(dc_governor *governor, const decrest_governor_options *options)
{
    governor->options = *options;
}

void dc_governor_observe(dc_governor *governor, double now_s, const decrest_conditions *conditions,
                         const dc_activity *activity)
{
    dc_usage *usage = &governor->usage;
    double elapsed_s = usage->has_observation ? fmax(now_s - usage->observed_at_s, 0) : 0;
    if (dc_usage_observe(usage, now_s, activity)) {
        dc_power_model_observe(&governor->power, usage, conditions);
        dc_thermal_model_observe(&governor->thermal, conditions, usage, &governor->power);
        for (size_t i = 0; i < DC_ZONE_COUNT; i++)
            dc_pacing_monitor_observe(&governor->pacing_monitors[i], &governor->thermal, i, usage,
                                      &governor->power);
    }
    dc_battery_model_observe(&governor->battery, conditions, governor->power.base_power_w,
                             elapsed_s);
    dc_mode_state_observe(&governor->mode, &governor->options, conditions, &governor->thermal,
                          now_s);
    dc_observed_throttling_update(&governor->observed_throttling, &conditions->throttling,
                                  governor->battery.is_on_battery,
                                  dc_governor_is_overheated(governor), now_s);
}

bool dc_governor_is_overheated(const dc_governor *governor)
{
    for (size_t i = 0; i < DC_ZONE_COUNT; i++)
        if (governor->mode.tripped[i].is_set)
            return true;
    return false;
}
