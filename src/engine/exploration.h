/* Selects the segment to profile next: the full model on each unit, then single stages, and then
 * the segments of placements that promise to beat the active one. For the optimizer. */
#ifndef DC_ENGINE_EXPLORATION_H
#define DC_ENGINE_EXPLORATION_H

#include "engine/bucket.h"

/* A segment whose end_stage is 0 means that there is none. */

/* The full model in a configuration that may be profiled now, and has no profile. */
dc_segment dc_find_unprofiled_full_segment_locked(const decrest_runtime *runtime,
                                                  dc_bucket *bucket);

typedef struct {
    dc_segment segment;
    bool is_predicted; /* it counts against bucket->explored_segment_count */
} dc_exploration_step;

/* A part of the model, whose profile may lead to a better placement. */
decrest_status dc_find_segment_to_explore(decrest_runtime *runtime, dc_bucket *bucket,
                                          dc_exploration_step *step, decrest_error *err);

/* Among the inactive segments that could serve, the one with the oldest profile. Beside replicas or
 * slices, latencies are not representative, so only a rejected segment is selected then. */
dc_segment dc_find_oldest_profile_locked(const decrest_runtime *runtime, dc_bucket *bucket);

#endif
