/* The selection of an operating point. The planner proposes candidate placements, and each is
 * evaluated at every performance level, with and without pipelining, and with pauses. It is private
 * to src/governor. */
#ifndef DC_GOVERNOR_SELECTION_H
#define DC_GOVERNOR_SELECTION_H

#include "governor/operating_point.h"

/* One single-segment placement per configuration; 3 goals for each of 4 sets of unit kinds, with
 * and without barriers; and the previous placement. */
enum { DC_MAX_CANDIDATES = DC_MAX_CONFIGS + 3 * 4 * 2 + 1 };

typedef struct {
    dc_placement placements[DC_MAX_CANDIDATES];
    size_t count;
} dc_candidate_set;

/* Fills `candidates`, which then includes `previous_placement` unless that is empty. */
decrest_status dc_candidate_set_search(dc_pool *pool, const dc_decision_context *context,
                                       const dc_placement *previous_placement,
                                       dc_candidate_set *candidates, decrest_error *err);

/* Returns the previous operating point unless a candidate is clearly better. Updates
 * decision->history, and applies the throttle detector's limit to `context`. The result points into
 * `candidates` or to `previous_placement`. */
dc_operating_point dc_select_operating_point(dc_decision_context *context,
                                             const dc_candidate_set *candidates,
                                             const dc_placement *previous_placement,
                                             dc_decision *decision);

/* The best operating point of `placement`, without hysteresis. */
dc_operating_point dc_select_point_for_placement(const dc_decision_context *context,
                                                 const dc_placement *placement);

/* The placement that is most likely to be needed after `point`, or an empty one. */
dc_placement dc_select_standby_placement(const dc_decision_context *context,
                                         const dc_candidate_set *candidates,
                                         const dc_operating_point *point);

static inline bool dc_can_pipeline(const dc_decision_context *context,
                                   const dc_placement *placement)
{
    return placement->segment_count > 1 && context->objective.in_flight_count > 1;
}

#endif
