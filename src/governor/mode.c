#include "governor/mode.h"

#include <stdio.h>

/* A latch that is set again within RECURRENCE_WINDOW_S gets a hold time in this range. */
static const double MIN_HOLD_S = 60, MAX_HOLD_S = 960, RECURRENCE_WINDOW_S = 120;

const char *const *decrest_mode_names(void)
{
    static const char *const names[] = {"auto", "performance", "balanced", "saver", NULL};
    return names;
}

static void update_latch(dc_latch *latch, bool should_set, bool can_clear, double now_s)
{
    double elapsed_s = now_s - latch->changed_at_s;
    if (latch->is_set ? !can_clear || elapsed_s < latch->hold_s : !should_set)
        return;
    if (!latch->is_set)
        latch->hold_s = latch->was_ever_set && elapsed_s < RECURRENCE_WINDOW_S
                            ? fmin(fmax(2 * latch->hold_s, MIN_HOLD_S), MAX_HOLD_S)
                            : 0;
    latch->is_set = !latch->is_set;
    latch->was_ever_set = true;
    latch->changed_at_s = now_s;
}

static bool is_below_threshold(double percent, double threshold, bool was_below, double hysteresis)
{
    return isnan(percent) ? was_below : percent <= threshold + (was_below ? hysteresis : 0);
}

static void set_mode(dc_mode_state *state, decrest_mode mode, const char *reason)
{
    state->mode = mode;
    snprintf(state->reason, sizeof state->reason, "%s", reason);
}

static void select_mode_by_battery(dc_mode_state *state, const decrest_conditions *conditions)
{
    double percent = conditions->battery.percent;
    if (conditions->saves_power == DECREST_YES) {
        set_mode(state, DECREST_SAVER, "the system's power saver is on");
    } else if (conditions->on_mains == DECREST_YES || conditions->has_battery == DECREST_NO) {
        set_mode(state, DECREST_PERFORMANCE, "on mains");
    } else if (!isnan(percent)) {
        state->mode = state->is_battery_critical ? DECREST_SAVER
                      : state->is_battery_low    ? DECREST_BALANCED
                                                 : DECREST_PERFORMANCE;
        snprintf(state->reason, sizeof state->reason, "the battery is at %.0f%%", percent);
    } else if (conditions->on_mains == DECREST_NO || conditions->has_battery == DECREST_YES) {
        set_mode(state, state->is_battery_critical ? DECREST_SAVER : DECREST_BALANCED,
                 "on a battery whose charge is unknown");
    } else {
        set_mode(state, DECREST_PERFORMANCE, "no sensor reports a battery");
    }
}

/* Updates the zones' latches, and lowers the mode for them unless it is pinned. */
static void lower_mode_by_temperature(dc_mode_state *state, const decrest_governor_options *options,
                                      const dc_thermal_model *thermal, double now_s)
{
    static const char *const zone_names[DC_ZONE_COUNT] = {"CPU", "GPU", "NPU", "device", "device"};
    decrest_mode base_mode = state->mode;
    for (size_t i = 0; i < DC_ZONE_COUNT; i++) {
        const dc_thermal_zone *zone = &thermal->zones[i];
        /* In performance mode, a converged forecast replaces the hot_c threshold. */
        bool is_exempt = !dc_is_unit_zone(i) ||
                         (base_mode == DECREST_PERFORMANCE && dc_thermal_zone_is_converged(zone));
        double excess_c = zone->temperature_c - options->hot_c;
        update_latch(&state->hot[i], !is_exempt && excess_c >= 0,
                     is_exempt || !(excess_c > -options->hysteresis_c), now_s);
        excess_c = zone->temperature_c - zone->trip_c;
        double trip_hysteresis_c = options->hysteresis_c / (dc_is_unit_zone(i) ? 1 : 2);
        update_latch(&state->tripped[i], excess_c >= 0, !(excess_c > -trip_hysteresis_c), now_s);

        bool is_tripped = state->tripped[i].is_set;
        decrest_mode mode =
            is_tripped || base_mode != DECREST_PERFORMANCE ? DECREST_SAVER : DECREST_BALANCED;
        if (options->mode || !(is_tripped || state->hot[i].is_set) || mode <= state->mode)
            continue;
        state->mode = mode;
        if (is_tripped)
            snprintf(state->reason, sizeof state->reason, "the %s has reached its thermal limit",
                     zone_names[i]);
        else
            snprintf(state->reason, sizeof state->reason, "the %s has warmed to %.0f C",
                     zone_names[i], fmax(zone->temperature_c, options->hot_c));
    }
}

void dc_mode_state_observe(dc_mode_state *state, const decrest_governor_options *options,
                           const decrest_conditions *conditions, const dc_thermal_model *thermal,
                           double now_s)
{
    double percent = conditions->battery.percent, hysteresis = options->hysteresis_percent;
    state->is_battery_low = is_below_threshold(percent, options->performance_percent,
                                               state->is_battery_low, hysteresis);
    state->is_battery_critical =
        is_below_threshold(percent, options->saver_percent, state->is_battery_critical, hysteresis);
    if (options->mode)
        set_mode(state, options->mode, "pinned by the app");
    else
        select_mode_by_battery(state, conditions);
    lower_mode_by_temperature(state, options, thermal, now_s);
}
