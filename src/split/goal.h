/* The input (dc_goal) and the output (dc_selection) of a strategy that selects barriers: nodes
 * inserted to pause the NPU and lower its peak current. A fence is the lossless form of barrier;
 * its pause is a number of equal steps of dummy work. The baseline has no barriers. */
#ifndef DC_SPLIT_GOAL_H
#define DC_SPLIT_GOAL_H

#include "split/pause_planner.h"
#include "split/validator.h"

#include <math.h>

/* The shortest pause that the search plans, in time constants of the supply. */
#define DC_MIN_PAUSE_TIME_CONSTANTS 0.05

/* The limits on one fence's pause. */
#define DC_MAX_PAUSE_S 0.01
enum { DC_MAX_STEP_COUNT = 8192 };

/* The objective and constraints of a selection. */
typedef struct {
    const dc_load_profile *profile; /* of the baseline */
    bool is_measured;               /* `profile` was recorded by a power meter */
    dc_peak_objective objective;
    double max_latency_s; /* in the time base of `profile`; may be INFINITY */

    decrest_strategy strategy;
    uint64_t seed;
    size_t max_barrier_count, max_compiles;
    double pause_s;         /* of each fence; NAN lets the search choose */
    double duration_factor; /* a fence's actual duration divided by its estimated one */
    double min_local_peak;  /* DECREST_PAPR skips insertion points with a lower peak */
    const dc_barrier_config *required_barrier_config; /* if not NULL, the insertion points to use */
} dc_goal;

/* The predicted peaks and latency of a candidate, on a goal's profile. */
typedef struct {
    dc_peaks peaks;
    double latency_s;
} dc_prediction;

/* Why no barriers are inserted, as text for the result's summary. */
typedef struct {
    const char *cause;  /* a clause; NULL if the split is not skipped */
    const char *remedy; /* a sentence, "" for none, or NULL to suggest one of the tradeoffs */
} dc_skip_reason;

/* If both `candidate` and skip_reason.cause are NULL, the selection failed, and the validator's
 * rejections give the reasons. */
typedef struct {
    dc_candidate_model *candidate; /* has passed validation */
    dc_skip_reason skip_reason;
} dc_selection;

/* The number of steps that makes a fence at `point` last `duration_s`. It is at least 1, because
 * the HTP compiler can abort on a fence that delays a block of a tensor and has no steps. */
static inline uint32_t dc_insertion_point_count_steps(const dc_insertion_point *point,
                                                      double duration_s)
{
    return (uint32_t)lround(
        fmin(fmax((duration_s - point->gate_s) / point->step_s, 1), DC_MAX_STEP_COUNT));
}

#endif
