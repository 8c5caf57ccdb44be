#include "capture/wall_clock.h"

#include <math.h>

#define HOUR_S 3600.0
#define DAY_S (24 * HOUR_S)
#define ZONE_RESOLUTION_S 900.0 /* every UTC offset is a multiple of this */
#define MAX_SAMPLE_INTERVAL_S 60.0

/* Whether a sample interval of `interval_s` from the previous time contains an instant at which DST
 * can change. */
static bool can_span_dst_change(const dc_wall_clock *clock, double interval_s)
{
    const double tolerance_s = 1e-6;
    double start_s = clock->first_time_s + (clock->previous_time_s - clock->origin_s) + tolerance_s;
    return interval_s <= MAX_SAMPLE_INTERVAL_S &&
           floor((start_s + interval_s) / ZONE_RESOLUTION_S) > floor(start_s / ZONE_RESOLUTION_S);
}

/* Returns the amount to add to a step of `step_s` from the previous time. */
static double compute_correction(dc_wall_clock *clock, double step_s)
{
    bool has_date = clock->first_time_s > 2 * DAY_S;
    double correction_s = !has_date && step_s < -DAY_S / 2 ? DAY_S : 0;
    double dst_correction_s = step_s + correction_s < 0 ? HOUR_S : -HOUR_S;
    if (!can_span_dst_change(clock, step_s + correction_s + dst_correction_s))
        return correction_s;
    clock->has_dst_change = true;
    return correction_s + dst_correction_s;
}

void dc_wall_clock_unwrap(dc_wall_clock *clock, double *times_s, size_t count)
{
    if (!clock->is_enabled || count == 0)
        return;
    if (!clock->has_started)
        clock->origin_s = clock->previous_time_s = times_s[0];
    clock->has_started = true;
    for (size_t i = 0; i < count; i++) {
        double step_s = times_s[i] + clock->correction_s - clock->previous_time_s;
        if (fabs(step_s) >= HOUR_S - MAX_SAMPLE_INTERVAL_S)
            clock->correction_s += compute_correction(clock, step_s);
        times_s[i] += clock->correction_s;
        clock->previous_time_s = times_s[i];
    }
}

decrest_status dc_wall_clock_warn(const dc_wall_clock *clock, dc_warnings *warnings,
                                  decrest_error *err)
{
    if (clock->has_dst_change)
        DC_WARN(warnings, "The timestamps are corrected for daylight saving time.");
    return DECREST_OK;
}
