/* Measuring, in the compiled schedule of a candidate model, the latency that each fence adds and
 * the resulting current, as the input of the next planning iteration. A fence is a barrier that
 * idles the NPU's matrix unit during a pause: a number of equal steps of dummy vector work. */
#ifndef DC_SPLIT_FEEDBACK_H
#define DC_SPLIT_FEEDBACK_H

#include "split/goal.h"

/* A linear model of one fence, which adds step_count * step_s - slack_s to the latency. The slack
 * is the part of its pause that the compiler overlaps with other work. */
typedef struct {
    double step_s, slack_s;
} dc_fence_response;

typedef struct {
    dc_load_profile profile;      /* with each pause shortened to its slack */
    dc_fence_response *responses; /* by barrier */
    dc_pauses pauses;             /* the fences' delays, relative to `profile` */
    dc_prediction prediction;
} dc_feedback;

/* `candidate` must have compiled without a failure. If goal->is_measured, `profile` remains the
 * measured current, and the responses also absorb the latency that the barriers add outside their
 * pauses. The result is in validator->pool. */
decrest_status dc_feedback_create(const dc_validator *validator, const dc_goal *goal,
                                  const dc_candidate_model *candidate, dc_feedback *feedback,
                                  decrest_error *err);

/* Like dc_feedback_create, for a `barrier_config` that has the candidate's insertion points with
 * other step counts. It assumes that the compiler would keep the schedule's order. */
decrest_status dc_feedback_create_for_durations(dc_pool *pool, const dc_validator *validator,
                                                const dc_goal *goal,
                                                const dc_candidate_model *candidate,
                                                const dc_barrier_config *barrier_config,
                                                dc_feedback *feedback, decrest_error *err);

static inline double dc_fence_response_get_delay_s(dc_fence_response response, uint32_t step_count)
{
    return fmax(0, step_count * response.step_s - response.slack_s);
}

#endif
