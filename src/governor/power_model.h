/* Online estimation of each unit kind's power, and of the load that other processes put on it. */
#ifndef DC_GOVERNOR_POWER_MODEL_H
#define DC_GOVERNOR_POWER_MODEL_H

#include "governor/kalman.h"
#include "governor/usage.h"

/* The state of a unit's own power or energy sensor. */
typedef struct {
    double counter_j, mean_w; /* NAN without that sensor */
    double idle_w;
    bool is_idle_measured; /* otherwise idle_w is a prior */
} dc_power_meter;

/* Arrays are indexed by decrest_unit_kind. */
typedef struct {
    dc_power_meter meters[DECREST_UNIT_KINDS];
    dc_kalman battery_draw; /* one coefficient per kind, and then the base power */
    double previous_regressors[DECREST_UNIT_KINDS];

    double external_load[DECREST_UNIT_KINDS]; /* the utilization by other processes */
    double active_w[DECREST_UNIT_KINDS];      /* above idle, at full utilization and level 0 */
    bool is_converged[DECREST_UNIT_KINDS];
    double base_power_w; /* of everything but inference; 0 if unknown */
} dc_power_model;

void dc_power_model_init(dc_power_model *model);

void dc_power_model_observe(dc_power_model *model, const dc_usage *usage,
                            const decrest_conditions *conditions);

/* The energy above idle of one request of `usage`, or NAN until the sensors provide it. */
double dc_power_model_compute_energy_j(const dc_power_model *model, const dc_usage *usage);

#endif
