/* Aligns a profiler's layer timings with the mean current or power waveform of an inference. A
 * "run" is an inference in those timings. */
#ifndef DC_POWER_ALIGN_H
#define DC_POWER_ALIGN_H

#include "power/layer_timeline.h"
#include "power/prefix_sums.h"

typedef struct {
    dc_interval run;   /* the interval of the waveform that the layers cover */
    double confidence; /* from 0 to 1, that the layer boundaries are the waveform's edges */
    bool is_ambiguous; /* another offset fits about as well */
} dc_layer_alignment;

/* `waveform` must cover `inference` and a tenth of its duration on each side. If `is_periodic`, the
 * inferences run back to back, and the first layer may start at any phase. */
decrest_status dc_layer_timeline_align(dc_pool *pool, const dc_layer_timeline *timeline,
                                       const dc_prefix_sums *waveform, dc_interval inference,
                                       bool is_periodic, dc_layer_alignment *alignment,
                                       decrest_error *err);

#endif
