/* Ranking the boundaries between layers as insertion points for barriers, which pause the NPU: by
 * the peak current near them (DECREST_PAPR, Algorithm 1 of arXiv 2607.16555), at equal intervals of
 * time, or at random. The functions are pure. */
#ifndef DC_SPLIT_RANKING_H
#define DC_SPLIT_RANKING_H

#include "split/load_profile.h"

#include <decrest/split.h>

/* An insertion point between two layers. */
typedef struct {
    uint32_t insertion_point_index;
    double time_s;
    double local_peak; /* the peak filtered current in the two adjacent layers */
    bool is_excluded;
} dc_boundary;

typedef struct {
    dc_boundary *boundaries; /* sorted by time */
    size_t boundary_count;
    double latency_s;
    decrest_strategy strategy; /* any but DECREST_SPREAD */
    uint64_t seed;
} dc_ranking;

/* Writes up to `max_count` insertion point indices, best first, and returns their count. */
size_t dc_ranking_choose(const dc_ranking *ranking, size_t max_count,
                         uint32_t *insertion_point_indices);

#endif
