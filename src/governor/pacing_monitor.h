/* Detects a thermal zone that pacing does not cool, such as one that a fan regulates, that another
 * process heats, or whose sensor is constant. Pacing for that zone is then suspended. */
#ifndef DC_GOVERNOR_PACING_MONITOR_H
#define DC_GOVERNOR_PACING_MONITOR_H

#include "governor/thermal_model.h"

/* The state for one zone. Zero-initialize it. */
typedef struct {
    bool has_reading;
    double mean_c, min_mean_c; /* the filtered temperature, and its minimum so far */

    double window_s;    /* the time for which the zone has called for pacing, in this window */
    double reference_c; /* mean_c at the start of the window, or of the suspension */

    bool is_suspended;
    double suspended_s, hold_s; /* the duration of the suspension, and its minimum */
} dc_pacing_monitor;

/* Call it after dc_thermal_model_observe(), with the same `usage` and `power`. */
void dc_pacing_monitor_observe(dc_pacing_monitor *monitor, const dc_thermal_model *thermal,
                               size_t zone_index, const dc_usage *usage,
                               const dc_power_model *power);

#endif
