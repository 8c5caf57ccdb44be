/* The current or power of one inference over time. Measured and estimated profiles share this
 * type. A profile belongs to the result that contains it. */
#ifndef DECREST_PROFILE_H
#define DECREST_PROFILE_H

#include <decrest/base.h>

typedef struct {
    const char *name;
    uint32_t node;         /* an index into the model's topologically sorted nodes, or UINT32_MAX */
    double start_s, end_s; /* from the start of the inference */
    double mean, peak;     /* in the profile's unit */
    uint32_t last_node;    /* equal to `node`, unless the layer is a module of several nodes */
} decrest_layer;

typedef struct {
    decrest_origin origin; /* whether the values are measured, estimated or simulated */
    const char *unit;      /* of `values`, `mean` and `peak`: "A" or "W" */

    const float *values; /* values[i] covers the time from i * step_s to (i + 1) * step_s */
    size_t count;        /* of `values` */
    double step_s;
    double window_s; /* of the smoothing filter applied to `values`; the peak depends on it */

    double latency_s;  /* count * step_s */
    double mean, peak; /* of `values` */
    double peak_at_s;  /* the time of the peak */
    double papr;       /* the peak-to-average power ratio, peak / mean; NAN unless mean > 0 */

    const decrest_layer *layers; /* sorted by start_s; they may overlap */
    size_t layer_count;
} decrest_profile;

#endif
