/* From an ensemble of time-aligned inferences, computes the profile (their mean current or power
 * waveform), its statistics and the supply's voltage droop. PAPR is the peak-to-average power
 * ratio, and gamma is the multiple of the mean at which an interval counts as a burst. */
#ifndef DC_POWER_METRICS_H
#define DC_POWER_METRICS_H

#include "device/device.h"
#include "power/folding.h"

typedef struct {
    const dc_folded_inference *inference;
    const char *unit;      /* "A" or "W"; the profile borrows it */
    decrest_layer *layers; /* the profile borrows them; may be NULL */
    size_t layer_count;
    double supply_v; /* from the options, or NAN */
    const dc_device *device;
} dc_metrics_input;

/* The caller sets inference->idle, idle_source and gamma. This sets `folded` (the number of
 * inferences averaged), the profile and every field derived from it. If the unit is "A", it also
 * updates *supply. */
decrest_status dc_compute_inference_metrics(dc_pool *scratch_pool, dc_pool *result_pool,
                                            const dc_metrics_input *input,
                                            decrest_inference *inference, decrest_supply *supply,
                                            decrest_error *err);

#endif
