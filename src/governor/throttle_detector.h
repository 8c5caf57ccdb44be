/* On a battery whose limit is unknown, an NPU that slows down for no other known reason is probably
 * throttled by its own peak current. That sign makes barriers mandatory for a while. If the
 * deadline allows, the detector also imposes a lower current limit for a hold time, and removes it
 * if the latency does not recover. It is private to src/governor. */
#ifndef DC_GOVERNOR_THROTTLE_DETECTOR_H
#define DC_GOVERNOR_THROTTLE_DETECTOR_H

#include "governor/operating_point.h"

/* Returns the inferred current limit, or INFINITY. `active` must have been evaluated. */
double dc_throttle_detector_update(dc_throttle_detector *detector,
                                   const dc_decision_context *context,
                                   const dc_operating_point *active);

/* Call it when `placement` replaces another, so that its first run can already show a slowdown. */
void dc_throttle_detector_add_baselines(dc_throttle_detector *detector,
                                        const dc_decision_context *context,
                                        const dc_placement *placement);

#endif
