/* Reduces the runs (inferences) in a profiler's layer timings to one median run. */
#ifndef DC_POWER_LAYER_TIMELINE_H
#define DC_POWER_LAYER_TIMELINE_H

#include "capture/capture.h"
#include "timing/timing.h"

#include <decrest/profile.h>

typedef struct {
    decrest_layer *layers; /* start_s and end_s are fractions of the run, from 0 to 1 */
    size_t layer_count;
    double duration_s; /* of the median run; NAN if the file counts cycles */

    /* Each run, from its first layer's start to its last layer's end. Empty unless the file has
     * absolute times in seconds. */
    dc_interval_list runs;
} dc_layer_timeline;

/* If some runs last about `expected_duration_s`, which may be NAN, the median is taken among them.
 * The layers borrow their names from `timings`. Fails if the median run has a duration of 0. */
decrest_status dc_layer_timeline_create(dc_pool *pool, const dc_timings *timings,
                                        double expected_duration_s, dc_layer_timeline *timeline,
                                        decrest_error *err);

#endif
