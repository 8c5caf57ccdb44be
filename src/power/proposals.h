/* Proposes isolated patterns, by clustering the bursts of a capture by duration and shape. No one
 * threshold or pause suits every capture, so a range of each is tried. */
#ifndef DC_POWER_PROPOSALS_H
#define DC_POWER_PROPOSALS_H

#include "power/pattern.h"

typedef struct {
    dc_interval_list bursts; /* above one threshold */
    double max_pause_s;      /* up to which consecutive bursts are joined into a span */
    dc_interval medoid;      /* the span at the center of the cluster */
    dc_shape shape;          /* of `medoid` */
    double charge;           /* of the cluster; an estimate */
} dc_proposal;

typedef struct {
    DC_LIST(dc_proposal) clusters; /* distinct, by decreasing charge */
    dc_interval_list long_spans;   /* which may hold back-to-back inferences */
} dc_proposals;

/* If `latency_s` is not NAN, clusters of about that duration are also proposed, with an infinite
 * charge. */
decrest_status dc_propose_patterns(const dc_pattern_context *context, double latency_s,
                                   dc_proposals *proposals, decrest_error *err);

/* Finds the occurrences of a proposed cluster. */
decrest_status dc_proposal_match(const dc_pattern_context *context, const dc_proposal *proposal,
                                 dc_pattern *pattern, decrest_error *err);

#endif
