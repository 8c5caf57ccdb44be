/* Runs control policies on the plant (the simulated device) that a scenario describes, and collects
 * each policy's totals and timeline. A `decrest_moment` is one time bin of a timeline. */
#ifndef DC_SIM_SIMULATE_H
#define DC_SIM_SIMULATE_H

#include "sim/scenario.h"

/* Bit i of `policy_mask` selects decrest_policy i; the other runs are zeroed. The arrays of *result
 * are allocated from `pool`, and its name is borrowed from `scenario`. `observer` may be NULL. */
decrest_status dc_simulate(dc_pool *pool, const dc_scenario *scenario, uint32_t policy_mask,
                           const decrest_observer *observer, decrest_simulation *result,
                           decrest_error *err);

#endif
