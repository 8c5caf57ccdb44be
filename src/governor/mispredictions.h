/* A latency that was measured at one operating point is scaled to the others by assumed factors.
 * Throttling, or a device with other factors, can then make each of two points look better while
 * the other one runs. A point that is abandoned because it ran slower than predicted therefore
 * keeps its measured latency for a hold time. It is private to src/governor. */
#ifndef DC_GOVERNOR_MISPREDICTIONS_H
#define DC_GOVERNOR_MISPREDICTIONS_H

#include "governor/operating_point.h"

/* Call it when `next` replaces `previous`. Both must have been evaluated. */
void dc_mispredictions_observe_change(dc_mispredictions *mispredictions,
                                      const dc_operating_point *previous,
                                      const dc_operating_point *next, double now_s);

/* The latency at which `point` was abandoned, or 0 if none is held. */
double dc_mispredictions_get_latency_s(const dc_mispredictions *mispredictions,
                                       const dc_operating_point *point, double now_s);

#endif
