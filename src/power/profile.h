/* The metrics of a profile, the current or power waveform of one inference: its peak, its mean and
 * their ratio, the peak-to-average power ratio (PAPR). */
#ifndef DC_POWER_PROFILE_H
#define DC_POWER_PROFILE_H

#include "base/pool.h"

#include <decrest/profile.h>

/* Both use the values that overlap [start_s, end_s], or the nearest value if none does. */
double dc_profile_compute_peak(const decrest_profile *profile, double start_s, double end_s);
double dc_profile_compute_mean(const decrest_profile *profile, double start_s, double end_s);

/* Computes the latency, mean, peak and PAPR from profile->values. Sorts `layers` by start time,
 * sets each one's mean, peak and last_node, and stores them in the profile, which borrows them. */
void dc_profile_compute_metrics(decrest_profile *profile, decrest_layer *layers,
                                size_t layer_count);

#endif
