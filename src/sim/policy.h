/* The control policies that choose the input of the plant (the simulated device) at each step:
 * decrest's governor, and the simpler policies that it is compared with. A placement
 * assigns each segment, a run of consecutive model stages, to a compute unit. */
#ifndef DC_SIM_POLICY_H
#define DC_SIM_POLICY_H

#include "governor/decision.h"
#include "sim/clairvoyant.h"

enum { DC_SIM_MAX_SEGMENTS = DC_SIM_MAX_STAGES * DC_SIM_MAX_STAGES * DC_SIM_CONFIG_COUNT };

/* It points into itself, so it must not be moved or copied after dc_policy_init(). */
typedef struct {
    decrest_policy policy;
    dc_plant_input input;
    decrest_advice advice; /* advice.mode is DECREST_AUTO for a policy without modes */

    /* The latency measurements that a runtime would have, per segment and execution configuration.
     * Arrays are indexed as in dc_cost_table_get_entry(). */
    dc_cost_table costs;
    double latencies_s[DC_SIM_MAX_SEGMENTS], profiled_at_s[DC_SIM_MAX_SEGMENTS];
    bool is_profiled[DC_SIM_MAX_SEGMENTS];
    dc_activity activity; /* cumulative busy times and request count */
    double served_count;  /* fractional, since requests are a flow */

    dc_placement active_placement;

    /* DECREST_GOVERNED */
    dc_governor governor;
    dc_workload workload;
    dc_decision decision;
    dc_placement pending_placement; /* its sessions are being created */
    double pending_ready_s;

    /* DECREST_FIXED_RULES */
    bool is_battery_low, is_battery_critical, is_hot[DECREST_UNIT_KINDS];

    /* DECREST_CLAIRVOYANT */
    dc_clairvoyant clairvoyant;
} dc_policy_state;

/* `variant_index` applies to DECREST_CLAIRVOYANT only. Fails if the scenario's governor options are
 * invalid. */
decrest_status dc_policy_init(dc_policy_state *state, decrest_policy policy, uint32_t variant_index,
                              dc_plant *plant, decrest_error *err);

/* Sets state->input and state->advice for the next step. */
decrest_status dc_policy_decide(dc_pool *pool, dc_policy_state *state, dc_plant *plant,
                                decrest_error *err);

/* The part of DECREST_GOVERNED's decision that is specific to the model. `governor` has observed
 * this step, and may be shared with other models. */
decrest_status dc_policy_follow_governor(dc_pool *pool, dc_policy_state *state,
                                         const dc_governor *governor, const dc_plant *plant,
                                         decrest_error *err);

/* Updates the measurements from `output`. Call it before dc_plant_step(). */
void dc_policy_observe(dc_policy_state *state, dc_plant *plant, const dc_plant_output *output);

#endif
