#include "governor/pacing_monitor.h"

/* Pacing must cool a zone by `min_change_c` in each window. A die responds faster than the board.
 */
typedef struct {
    double window_s, min_change_c;
} cooling_criterion;

static const cooling_criterion UNIT_CRITERION = {.window_s = 10, .min_change_c = 1};
static const cooling_criterion BOARD_CRITERION = {.window_s = 20, .min_change_c = 0.2};

static const double FILTER_TIME_CONSTANT_S = 2;

/* A zone that has warmed by this much since the first reading evidently responds to power. */
static const double RESPONSIVE_RISE_C = 1;

/* Each suspension lasts at least twice the minimum of the previous one. */
static const double MIN_HOLD_S = 30, MAX_HOLD_S = 960;

/* Whether inference heats the zone, and the present power would take it to its ceiling. */
static bool is_pacing_required(const dc_thermal_forecast *forecast, size_t zone_index,
                               const dc_usage *usage, const dc_power_model *power,
                               double tolerance_c)
{
    double predicted_c = forecast->idle_c;
    bool is_heated = false;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        predicted_c +=
            forecast->c_per_w[kind] * power->active_w[kind] * usage->mean.power_utilization[kind];
        if (kind == zone_index || !dc_is_unit_zone(zone_index))
            is_heated |= dc_usage_get_max_utilization(usage, kind) > 0;
    }
    return is_heated && predicted_c > forecast->ceiling_c - tolerance_c;
}

void dc_pacing_monitor_observe(dc_pacing_monitor *monitor, const dc_thermal_model *thermal,
                               size_t zone_index, const dc_usage *usage,
                               const dc_power_model *power)
{
    const cooling_criterion *criterion =
        dc_is_unit_zone(zone_index) ? &UNIT_CRITERION : &BOARD_CRITERION;
    double temperature_c = thermal->zones[zone_index].temperature_c;
    double elapsed_s = usage->history[0].elapsed_s, min_change_c = criterion->min_change_c;
    if (!isfinite(temperature_c))
        return;
    monitor->mean_c = dc_update_average(monitor->has_reading ? monitor->mean_c : NAN, temperature_c,
                                        elapsed_s, FILTER_TIME_CONSTANT_S);
    monitor->min_mean_c = fmin(monitor->has_reading ? monitor->min_mean_c : NAN, monitor->mean_c);
    monitor->has_reading = true;

    /* A change in either direction shows that the temperature is not fixed. */
    if (monitor->is_suspended) {
        monitor->suspended_s += elapsed_s;
        monitor->is_suspended = monitor->suspended_s < monitor->hold_s ||
                                fabs(monitor->mean_c - monitor->reference_c) < 2 * min_change_c;
        return;
    }

    dc_thermal_forecast forecast =
        dc_thermal_model_compute_forecast(thermal, zone_index, dc_pacing_horizon_s);
    if (monitor->window_s == 0)
        monitor->reference_c = monitor->mean_c;
    bool is_required = is_pacing_required(&forecast, zone_index, usage, power, min_change_c);
    monitor->window_s = is_required ? monitor->window_s + elapsed_s : 0;
    if (monitor->window_s < criterion->window_s)
        return;

    /* Successful pacing holds the temperature constant too, but at the ceiling. */
    bool is_regulated = monitor->mean_c < forecast.ceiling_c + min_change_c &&
                        monitor->mean_c > monitor->min_mean_c + RESPONSIVE_RISE_C;
    monitor->window_s = 0;
    if (is_regulated || monitor->mean_c < monitor->reference_c - min_change_c)
        return;
    monitor->is_suspended = true;
    monitor->suspended_s = 0;
    monitor->hold_s = fmin(fmax(2 * monitor->hold_s, MIN_HOLD_S), MAX_HOLD_S);
    monitor->reference_c = monitor->mean_c;
}
