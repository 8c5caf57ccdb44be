/* Dynamic time warping: aligns a waveform with a reference whose layers have other durations. */
#ifndef DC_POWER_TIME_WARP_H
#define DC_POWER_TIME_WARP_H

#include <stddef.h>

enum { DC_MAX_WARP_POINT_COUNT = 512 };

/* Sets positions[i] to the index in `points` that corresponds to reference[i]. Consecutive
 * positions differ by 0, 1 or 2, and each step other than 1 costs `step_penalty`. Returns the sum
 * of those penalties and the absolute differences, as a fraction of that sum without warping. */
double dc_warp_time(const float *reference, const float *points, size_t count, float step_penalty,
                    float *positions);

#endif
