/* Folds the occurrences of a pattern into the mean waveform of one inference, and locates that
 * inference's edges and idle level. */
#ifndef DC_POWER_FOLDING_H
#define DC_POWER_FOLDING_H

#include "power/ensemble.h"

typedef struct {
    double window_s; /* of the moving mean */
    double idle;     /* from the options, or NAN */
    bool has_layers; /* layer timings will be aligned with the result */
} dc_folding_options;

typedef struct {
    dc_ensemble ensemble;
    dc_prefix_sums waveform; /* the ensemble mean, with padding; idle is not subtracted */
    dc_interval bounds;      /* of the inference in `waveform` */
    double edge_margin_s;    /* the uncertainty of the bounds' duration that averaging leaves */
    bool is_back_to_back, has_known_start; /* as in dc_pattern, but after locating the edges */

    decrest_statistic idle; /* measured; NAN if the capture shows no idle level */
    double clipping_level;  /* at which the samples saturate, or NAN */
} dc_folded_inference;

decrest_status dc_fold_pattern(dc_pool *pool, const dc_overview *overview,
                               const dc_pattern *pattern, dc_folding_options options,
                               dc_folded_inference *inference, decrest_error *err);

#endif
