/* The tasks among which the optimizer (optimizer.h) chooses in each pass over a runtime. */
#ifndef DC_ENGINE_OPTIMIZER_TASKS_H
#define DC_ENGINE_OPTIMIZER_TASKS_H

#include "engine/state.h"

/* One pass over a runtime, which performs at most one task. A task requests a decision, which
 * triggers the next pass. */
typedef struct {
    decrest_runtime *runtime;
    uint64_t generation; /* of the decision with which it began */
    size_t bucket_count;
    bool is_settling;
    bool is_waiting_for_sample; /* some bucket has sessions that are built but not checked */
    double wake_s;              /* the time of work that is only deferred */
} dc_optimizer_pass;

/* Whether a decision has been requested since the pass began. */
static inline bool dc_optimizer_pass_is_outdated_locked(const dc_optimizer_pass *pass)
{
    return pass->runtime->governor.requested_generation != pass->generation;
}

/* Performs the most urgent task. Returns false if there is none. */
bool dc_optimizer_perform_task(dc_optimizer_pass *pass);

#endif
