/* The selection of the decrest_mode from the state of charge and the temperatures. */
#ifndef DC_GOVERNOR_MODE_H
#define DC_GOVERNOR_MODE_H

#include "governor/thermal_model.h"

#include <decrest/governor.h>

/* A flag with a minimum hold time, which doubles whenever the flag is set again soon after it was
 * cleared. That damps the cycle in which clearing it causes the next overheating. */
typedef struct {
    bool is_set, was_ever_set;
    double hold_s, changed_at_s;
} dc_latch;

/* Zero-initialize it. Each threshold has hysteresis. */
typedef struct {
    bool is_battery_low, is_battery_critical; /* by performance_percent and saver_percent */
    dc_latch hot[DC_ZONE_COUNT];              /* at or above hot_c */
    dc_latch tripped[DC_ZONE_COUNT];          /* at or above the trip point */
    decrest_mode mode;
    char reason[sizeof((decrest_advice){0}).reason]; /* for display */
} dc_mode_state;

void dc_mode_state_observe(dc_mode_state *state, const decrest_governor_options *options,
                           const decrest_conditions *conditions, const dc_thermal_model *thermal,
                           double now_s);

#endif
