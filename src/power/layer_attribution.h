/* Places a profiler's layers on a folded inference, and judges whether they belong there. A "run"
 * is an inference in the profiler's timings. */
#ifndef DC_POWER_LAYER_ATTRIBUTION_H
#define DC_POWER_LAYER_ATTRIBUTION_H

#include "power/folding.h"
#include "power/layer_timeline.h"

typedef struct {
    const dc_timings *timings;
    double unmatched_fraction; /* of the layer time, with no model node; NAN without a model */
    const dc_interval_list *inferences; /* in the capture */
    double capture_start_s;             /* on the capture file's clock */
    bool is_segmented_by_runs;          /* `inferences` were not detected independently */
} dc_attribution_input;

typedef struct {
    decrest_alignment alignment;
    decrest_layer *layers; /* with times from the start of the inference */
    size_t layer_count;
} dc_layer_attribution;

/* If the inferences are back to back, moves inference->bounds to the layers. All memory that
 * *attribution points to is in `result_pool`. */
decrest_status dc_attribute_layers(dc_pool *scratch_pool, dc_pool *result_pool,
                                   const dc_attribution_input *input,
                                   dc_folded_inference *inference,
                                   dc_layer_attribution *attribution, decrest_error *err);

#endif
