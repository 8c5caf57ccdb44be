/* Removes the discontinuities of wall-clock timestamps: midnight if they have no date, and a change
 * of daylight saving time (DST) if they have no UTC offset. */
#ifndef DC_CAPTURE_WALL_CLOCK_H
#define DC_CAPTURE_WALL_CLOCK_H

#include "base/warnings.h"

typedef struct {
    bool is_enabled;
    double first_time_s; /* the first timestamp: Unix time, or seconds since midnight */

    /* The state of dc_wall_clock_unwrap. */
    bool has_started, has_dst_change;
    double origin_s;        /* the first time that was passed */
    double previous_time_s; /* after correction */
    double correction_s;
} dc_wall_clock;

/* Corrects the next `count` times in place, if the clock is enabled. They may be relative to any
 * origin. */
void dc_wall_clock_unwrap(dc_wall_clock *clock, double *times_s, size_t count);

/* Adds a warning if times were corrected for DST. */
decrest_status dc_wall_clock_warn(const dc_wall_clock *clock, dc_warnings *warnings,
                                  decrest_error *err);

#endif
