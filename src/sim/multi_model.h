/* Simulates a scenario's `models` request by request, through the engine's admission control. The
 * plant (see plant.h) and the governor still advance once a second. */
#ifndef DC_SIM_MULTI_MODEL_H
#define DC_SIM_MULTI_MODEL_H

#include "sim/scenario.h"

typedef enum {
    DC_SHARED_ENGINE,        /* one governor selects the placements, and sets admission's limits */
    DC_INDEPENDENT_SESSIONS, /* each model on its fastest unit, in arrival order, with no limit */
} dc_multi_model_policy;

/* scenario->model_count must be positive. The arrays of *run are allocated from `pool`, and its
 * names are borrowed from `scenario`. `observer` may be NULL. */
decrest_status dc_simulate_models(dc_pool *pool, const dc_scenario *scenario,
                                  dc_multi_model_policy policy, const decrest_observer *observer,
                                  decrest_multi_model_run *run, decrest_error *err);

#endif
