#include "power/time_warp.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* A position lies within MAX_SHIFT points of its index (the Sakoe-Chiba band). */
enum { MAX_SHIFT = 32, BAND_WIDTH = 2 * MAX_SHIFT + 1 };

double dc_warp_time(const float *reference, const float *points, size_t count, float step_penalty,
                    float *positions)
{
    /* Beyond each end, the outermost point repeats. */
    float padded_points[DC_MAX_WARP_POINT_COUNT + 2 * MAX_SHIFT];
    for (size_t i = 0; i < count + (size_t)2 * MAX_SHIFT; i++)
        padded_points[i] = points[i < MAX_SHIFT           ? 0
                                  : i < count + MAX_SHIFT ? i - MAX_SHIFT
                                                          : count - 1];

    /* costs[1 + s] is that of the best path to the current index with the shift s - MAX_SHIFT. */
    float costs[BAND_WIDTH + 2], next_costs[BAND_WIDTH];
    int8_t shift_changes[DC_MAX_WARP_POINT_COUNT][BAND_WIDTH];
    costs[0] = costs[BAND_WIDTH + 1] = INFINITY;
    for (int s = 0; s < BAND_WIDTH; s++)
        costs[1 + s] = step_penalty * fabsf((float)(s - MAX_SHIFT));
    double unwarped_cost = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t s = 0; s < BAND_WIDTH; s++) {
            float warped_cost = (costs[s] < costs[s + 2] ? costs[s] : costs[s + 2]) + step_penalty;
            int is_warped = warped_cost < costs[s + 1];
            shift_changes[i][s] = (int8_t)(is_warped * (2 * (costs[s] < costs[s + 2]) - 1));
            next_costs[s] = (warped_cost < costs[s + 1] ? warped_cost : costs[s + 1]) +
                            fabsf(reference[i] - padded_points[i + s]);
        }
        memcpy(costs + 1, next_costs, sizeof next_costs);
        unwarped_cost += fabsf(reference[i] - points[i]);
    }

    int shift = MAX_SHIFT;
    for (int s = 0; s < BAND_WIDTH; s++)
        shift = costs[1 + s] < costs[1 + shift] ? s : shift;
    double cost = costs[1 + shift];
    for (size_t i = count; i-- > 0;) {
        positions[i] = (float)((int)i + shift - MAX_SHIFT);
        shift -= shift_changes[i][shift];
    }
    return cost / unwarped_cost;
}
