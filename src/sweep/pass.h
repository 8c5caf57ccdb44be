/* A pass (decrest_descent) of a supply-voltage sweep: the steps that run one model at successively
 * lower voltages, to find the onset, the voltage below which the device throttles. Both functions
 * require count >= 1. */
#ifndef DC_SWEEP_PASS_H
#define DC_SWEEP_PASS_H

#include "sweep/step.h"

/* Finds the throttling onset. The result borrows the variant name of steps[0]. */
decrest_descent dc_sweep_pass_find_onset(const dc_sweep_step *steps, size_t count);

/* Whether the pass should stop. With `continues_after_onset`, throttling does not stop it. */
bool dc_sweep_pass_is_complete(const dc_sweep_step *steps, size_t count,
                               bool continues_after_onset);

#endif
