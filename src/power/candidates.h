/* The patterns that could be a capture's inference, and their ranking. */
#ifndef DC_POWER_CANDIDATES_H
#define DC_POWER_CANDIDATES_H

#include "power/pattern.h"

enum { DC_MAX_CANDIDATE_COUNT = 32 };

typedef struct {
    const dc_pattern_context *context;
    double period_s, latency_s; /* hints from the options and from the layer timings, or NAN */
    dc_pattern items[DC_MAX_CANDIDATE_COUNT];
    size_t count;
} dc_candidates;

/* Whether the pattern has the hinted period or, without one, the hinted latency. */
bool dc_candidates_is_hinted(const dc_candidates *candidates, const dc_pattern *pattern);

/* Adds the pattern with its score and is_hinted, unless it cannot be an inference. Returns whether
 * it was added. */
bool dc_candidates_add(dc_candidates *candidates, const dc_pattern *pattern);

/* `incumbent` may be NULL. */
bool dc_candidate_is_better(const dc_pattern *candidate, const dc_pattern *incumbent);

/* Returns NULL if there are no candidates. */
const dc_pattern *dc_candidates_find_best(const dc_candidates *candidates);

#endif
