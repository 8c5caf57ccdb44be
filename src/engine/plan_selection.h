/* The plan that a shape bucket should have. It is the governor's placement or the application's
 * pins, modified by the tuner's policy, and made to yield if a more urgent model competes with it.
 */
#ifndef DC_ENGINE_PLAN_SELECTION_H
#define DC_ENGINE_PLAN_SELECTION_H

#include "engine/bucket.h"

typedef struct {
    dc_plan_spec spec;
    bool is_tuned; /* the tuner's policy has modified it */
} dc_plan_selection;

dc_plan_selection dc_select_plan_locked(decrest_runtime *runtime, dc_bucket *bucket);

/* The placement to build in advance; empty if there is none. */
dc_placement dc_select_standby_placement_locked(decrest_runtime *runtime, dc_bucket *bucket);

/* The placement that decrest_pin has asked for; empty without pins. */
dc_placement dc_get_requested_placement_locked(const decrest_runtime *runtime);

/* The same, with the segments that cannot run moved to the CPU. */
dc_placement dc_get_pinned_placement_locked(const decrest_runtime *runtime, dc_bucket *bucket);

#endif
