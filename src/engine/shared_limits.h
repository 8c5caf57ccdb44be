/* Merges the decisions of several models into the limits that they share, and the one performance
 * level of their NPU. It is pure, so the engine and the simulator share it. */
#ifndef DC_ENGINE_SHARED_LIMITS_H
#define DC_ENGINE_SHARED_LIMITS_H

#include "engine/admission.h"
#include "governor/decision.h"

typedef struct {
    double current_limit_a, application_w, thermal_w; /* the lowest of each; may be INFINITY */
    uint32_t min_level;

    /* The fastest that is requested by the models that run on the NPU, or DC_NONE without any; and
     * by all that have an NPU, which may profile it. */
    uint32_t serving_level, profiling_level;
} dc_shared_limits;

/* Starts with no limit, and the slowest level. */
dc_shared_limits dc_shared_limits_make(void);

/* Adds the decision for a model's current inputs. npu_config_mask is 0 if it has no NPU. */
void dc_shared_limits_add_decision(dc_shared_limits *limits, const dc_decision *decision,
                                   const dc_placement *active_placement, uint32_t npu_config_mask);

/* Keeps the level within what the peak of `decision` allows. dc_shared_limits_add_decision includes
 * this; it is for a model's other input shapes. */
void dc_shared_limits_bound_level(dc_shared_limits *limits, const dc_decision *decision);

/* The fastest level that a model on the NPU requests, unless another model's peak requires a slower
 * one. */
uint32_t dc_shared_limits_get_level(const dc_shared_limits *limits);

/* `power_limit_w` is the application's option, or 0. */
void dc_shared_limits_apply(const dc_shared_limits *limits, double power_limit_w,
                            dc_admission *admission, double now_s);

/* The dc_admission_client.is_serial of a model that runs `active_placement`. */
bool dc_decision_requires_serial_runs(const dc_decision *decision,
                                      const dc_placement *active_placement);

#endif
