/* The inputs of one decision, derived once from the governor and the workload. It is private to
 * src/governor. A configuration mask has bit i set for execution configuration i. */
#ifndef DC_GOVERNOR_CONTEXT_H
#define DC_GOVERNOR_CONTEXT_H

#include "governor/decision.h"

/* The horizons of the thermal forecasts. */
enum { DC_SHORT_HORIZON, DC_MEDIUM_HORIZON, DC_LONG_HORIZON, DC_HORIZON_COUNT };

typedef struct {
    const dc_governor *governor;
    const dc_workload *workload;
    const dc_mispredictions *mispredictions;
    dc_objective objective; /* with the mode's goal and the effective deadline */
    double now_s;
    uint32_t mode_level; /* the performance level that the mode prefers */

    /* Subsets of objective.config_mask. */
    uint32_t kind_masks[DECREST_UNIT_KINDS], barrier_mask;
    uint32_t forbidden_mask;   /* the NPU without barriers, while barriers are required */
    uint32_t discouraged_mask; /* the same, while they may be bypassed to meet the deadline */
    uint32_t unnecessary_mask; /* barriers, while no limit calls for them */
    bool should_idle_gpu;

    /* By performance level: the predicted costs, and those with the mode's bias. */
    dc_cost_table predicted_costs[DC_PERFORMANCE_MODE_COUNT];
    dc_cost_table biased_costs[DC_PERFORMANCE_MODE_COUNT];

    /* Each peak's point estimate, and the top of its interval. */
    double peaks_a[DC_MAX_CONFIGS][DC_PERFORMANCE_MODE_COUNT];
    double max_peaks_a[DC_MAX_CONFIGS][DC_PERFORMANCE_MODE_COUNT];

    /* Precautions cover what is unknown about the battery: barriers without an onset line, and the
     * top of a peak's interval. They yield to a deadline until there is a sign of throttling. */
    bool can_waive_precautions;

    dc_thermal_forecast forecasts[DC_HORIZON_COUNT][DC_ZONE_COUNT];

    double battery_limit_a, application_limit_a;
    double active_peak_a; /* of the previous operating point, or INFINITY */
    double demand_hz;     /* INFINITY if requests arrive back to back */

    /* Measured: this model's power and distribution over the units, and other models' load. */
    double active_power_w, active_fractions[DECREST_UNIT_KINDS];
    double other_utilization[DECREST_UNIT_KINDS], other_power_w[DECREST_UNIT_KINDS];
} dc_decision_context;

/* The parameters are those of dc_governor_decide(). */
void dc_decision_context_init(dc_decision_context *context, const dc_governor *governor,
                              const dc_workload *workload, const dc_cost_table *costs,
                              const dc_objective *objective, const dc_placement *active_placement,
                              const dc_decision *previous);

static inline double dc_decision_context_get_limit_a(const dc_decision_context *context)
{
    return fmin(context->battery_limit_a, context->application_limit_a);
}

static inline bool dc_governor_is_unit_hot(const dc_governor *governor, size_t kind)
{
    return governor->mode.hot[kind].is_set || governor->mode.tripped[kind].is_set;
}

#endif
