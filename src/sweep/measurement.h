/* Measures one step of a supply-voltage sweep: sets the voltage of the power supply unit (PSU),
 * waits for the device under test (DUT) to cool, runs the inferences of one model variant, and
 * classifies the step as throttled or not. A pass is a variant's steps by descending voltage. */
#ifndef DC_SWEEP_MEASUREMENT_H
#define DC_SWEEP_MEASUREMENT_H

#include "sweep/dut_command.h"
#include "sweep/psu.h"

/* Fills in *step, which comes from dc_sweep_step_create. `baseline_latency_s` is the variant's
 * unthrottled latency, or 0 for its first step. At the maximum voltage, any state but
 * DC_STEP_STEADY is an error, because that step is the reference for the others. */
decrest_status dc_sweep_step_measure(dc_pool *pool, dc_psu *psu,
                                     const decrest_sweep_variant *variant,
                                     double baseline_latency_s, dc_sweep_step *step,
                                     decrest_error *err);

#endif
