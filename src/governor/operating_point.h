/* An operating point is a placement at one performance level, with or without pipelining and
 * pauses. This is the cost function by which the governor compares them. It is private to
 * src/governor. */
#ifndef DC_GOVERNOR_OPERATING_POINT_H
#define DC_GOVERNOR_OPERATING_POINT_H

#include "governor/context.h"

typedef struct {
    const dc_placement *placement;
    uint32_t performance_level;
    bool is_pipelined;
    double pause_fraction; /* of the longest segment that a pause follows */

    /* The other fields are results of dc_operating_point_evaluate(). */
    uint32_t config_mask, pause_config_mask;
    double pause_s, latency_s, period_s, energy_j[DECREST_UNIT_KINDS];
    double peak_a, max_peak_a; /* the point estimate, and the top of its interval */
    double thermal_interval_s, power_interval_s; /* the pacing that it needs */
    bool exceeds_power_limit;
    double brownout_risk; /* 0 well above the shutdown voltage, and 1 at it */

    double excess_a;        /* above the current limit; it takes priority over `cost` */
    double missed_fraction; /* of frames, without throttling */
    double score;           /* the logarithm of the mode's objective */
    double cost;            /* the score plus all penalties; INFINITY if it cannot run */
} dc_operating_point;

void dc_operating_point_evaluate(dc_operating_point *point, const dc_decision_context *context);

/* Sets power_interval_s and exceeds_power_limit from energy_j. */
void dc_operating_point_update_power_interval(dc_operating_point *point,
                                              const dc_decision_context *context);

/* The engine's budget for this model at `point`, and the other models at their measured load. */
dc_power_budget dc_operating_point_compute_budget(const dc_operating_point *point,
                                                  const dc_decision_context *context);

#endif
