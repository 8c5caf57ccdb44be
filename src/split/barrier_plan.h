/* A barrier plan: planned pauses of the NPU, converted to barriers (inserted nodes whose pause is a
 * number of equal steps of dummy work), but not yet compiled. It is planned on the current of the
 * baseline, the model without barriers, or on that of an already compiled candidate model, its
 * parent. */
#ifndef DC_SPLIT_BARRIER_PLAN_H
#define DC_SPLIT_BARRIER_PLAN_H

#include "split/feedback.h"

typedef struct {
    const dc_insertion_points *points;
    const bool *is_excluded; /* by insertion point; may be NULL */
    const dc_goal *goal;
    double max_latency_s;
    bool requires_max_count; /* as in dc_pause_problem */
    double min_pause_s;      /* of a new pause */

    /* The parent's barriers, and their delays in its compiled schedule; both are NULL for the
     * baseline. */
    const dc_barrier_config *parent;
    const dc_feedback *feedback;
    double retained_fraction;    /* of its duration, that each parent pause keeps at least */
    bool keeps_insertion_points; /* only the parent's insertion points are used */
} dc_barrier_plan_options;

typedef struct {
    dc_pause_plan pause_plan;
    dc_barrier_config barrier_config;
    double changed_fraction; /* the Jaccard distance from the parent's insertion points */
} dc_barrier_plan;

/* barrier_plan->barrier_config is empty if no pause lowers the cost. Uses `pool` only for temporary
 * memory. */
decrest_status dc_barrier_plan_create(dc_pool *pool, const dc_barrier_plan_options *options,
                                      dc_barrier_plan *barrier_plan, decrest_error *err);

#endif
