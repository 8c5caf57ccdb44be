/* The supply's voltage droop under the current waveform of an inference: R * I + L * dI/dt. The
 * onset is the supply voltage below which the device throttles, and the voltage margin is the idle
 * supply voltage minus the onset. */
#ifndef DC_POWER_DROOP_H
#define DC_POWER_DROOP_H

#include "device/device.h"

#include <decrest/trace.h>

/* Returns a supply whose values are all NAN. */
decrest_supply dc_supply_create_unknown(void);

/* Fits V = source_v - R * I - L * dI/dt by linear least squares. `voltages_v` has current->count
 * samples. Always sets source_v; sets R, L and droop_ci95_v only if the intervals are narrow. */
void dc_supply_fit(const decrest_profile *current, const float *voltages_v, decrest_supply *supply);

/* Computes the maximum droop, the onset voltage and the margin. Takes R and L from `device` unless
 * supply->is_fitted. */
void dc_supply_compute_droop(const decrest_profile *current, const dc_device *device,
                             decrest_supply *supply);

/* The voltage margin that `trace` gains over `baseline`: device->onset_v_per_a times the reduction
 * in peak current, or else the reduction in droop. Its confidence margin is NAN if that of any term
 * is unknown. Both traces must have an inference. */
decrest_statistic dc_compute_margin_gain(const decrest_trace_result *baseline,
                                         const decrest_trace_result *trace,
                                         const dc_device *device);

#endif
