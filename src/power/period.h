/* Estimates the period of a waveform by autocorrelation at several time scales. */
#ifndef DC_POWER_PERIOD_H
#define DC_POWER_PERIOD_H

#include "power/prefix_sums.h"

enum { DC_MAX_PERIOD_CANDIDATES = 11 }; /* one per time scale */

/* A period of fewer samples can be detected, but is too short to track or to average. */
static const double dc_min_inference_sample_count = 8;

typedef struct {
    double period_s;
    double center_s;        /* of the analysis window */
    double autocorrelation; /* normalized, at a lag of period_s */
    double variance;        /* of the periodic component */
} dc_period_candidate;

typedef struct {
    dc_period_candidate items[DC_MAX_PERIOD_CANDIDATES];
    size_t count;
} dc_period_candidates;

/* Returns the fundamental period in each of a series of windows around `center_s` within `span`,
 * widest window first. If `hint_s` is not 0, only periods within 25% of it are considered. */
dc_period_candidates dc_find_periods(const dc_prefix_sums *waveform, dc_interval span,
                                     double center_s, double hint_s);

#endif
