/* Correcting a load profile, the predicted unfiltered current of one inference, with the current
 * that was measured on a model with pauses. */
#ifndef DC_AUTOTUNE_REWEIGHT_H
#define DC_AUTOTUNE_REWEIGHT_H

#include "split/load_profile.h"

/* `pauses` divide the inference into intervals. Scales the load of each interval, in place, by the
 * ratio of its peak in `captured_profile` to its predicted peak, clamped to a maximum correction.
 * The pauses' durations are first scaled to match the latency of `captured_profile`. */
decrest_status dc_load_profile_reweight(dc_pool *pool, dc_load_profile *profile, dc_pauses pauses,
                                        const decrest_profile *captured_profile,
                                        decrest_error *err);

#endif
