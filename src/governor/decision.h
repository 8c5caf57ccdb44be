/* The governor's decision for one model: its placement (see planner/planner.h), the NPU's
 * performance level (see unit_specs.h), and the limits that admission control enforces. It is pure.
 * Pacing delays the start of requests to bound the mean power. */
#ifndef DC_GOVERNOR_DECISION_H
#define DC_GOVERNOR_DECISION_H

#include "governor/governor.h"
#include "governor/unit_specs.h"
#include "planner/planner.h"

/* One model, as the governor sees it. It may be copied. */
typedef struct {
    dc_config_spec configs[DC_MAX_CONFIGS]; /* indexed like dc_cost_table.configs */
    uint32_t config_count;
    double rate_hz;    /* the frame rate to sustain, or 0 */
    double deadline_s; /* the maximum latency; 0 selects 1 / rate_hz, or none */

    /* This model's part of the governor's activity; the remainder is other models' load. Call
     * dc_usage_observe() on it with the same times as dc_governor_observe(). */
    dc_usage usage;
} dc_workload;

/* Pacing, as limits on the mean power of all models together. With several decisions, the minimum
 * of each limit applies. */
typedef struct {
    double application_w; /* from options.power_limit_w, less idle power; positive, or INFINITY */
    double thermal_w;     /* to stay below the trip points; positive, or INFINITY */
    double unit_power_w[DECREST_UNIT_KINDS]; /* read it with dc_power_budget_get_unit_power_w() */
} dc_power_budget;

/* The constraint that limits performance. advice.restraint is its description. */
typedef enum {
    DC_CONSTRAINT_NONE,
    DC_CONSTRAINT_INFEASIBLE, /* no operating point is within the limits */
    DC_CONSTRAINT_POWER_PACING,
    DC_CONSTRAINT_THERMAL_PACING,
    DC_CONSTRAINT_UNKNOWN_LIMIT, /* barriers are required, since the battery's limit is unknown */
    DC_CONSTRAINT_CURRENT_LIMIT,
    DC_CONSTRAINT_LOW_VOLTAGE, /* the power is reduced to avoid a shutdown */
} dc_constraint;

/* The minimum latency so far of a segment on the NPU. */
typedef struct {
    dc_segment segment;
    double latency_s;
} dc_latency_baseline;

enum { DC_MAX_LATENCY_BASELINES = 2 * DC_MAX_STAGES };

/* Infers a current limit from a slowdown that no onset line predicted. */
typedef struct {
    dc_latency_baseline baselines[DC_MAX_LATENCY_BASELINES]; /* a ring buffer */
    size_t added_count;
    double limit_a, detected_at_s, hold_s;

    double sign_until_s; /* until then, a slowdown counts as a sign of throttling */
} dc_throttle_detector;

/* An operating point that ran slower than predicted (see mispredictions.h). */
typedef struct {
    dc_placement placement;
    uint32_t performance_level;
    double latency_s, recorded_at_s, hold_s;
} dc_misprediction;

enum { DC_MAX_MISPREDICTIONS = 4 };

typedef struct {
    dc_misprediction entries[DC_MAX_MISPREDICTIONS]; /* a ring buffer */
    size_t added_count;
    double predicted_latency_s, trial_end_s; /* of the selected point */
} dc_mispredictions;

/* The state that one decision passes to the next. It is private to src/governor. */
typedef struct {
    uint32_t performance_level; /* of the selected operating point, like the next field */
    double pause_fraction;
    double hold_off_until_s;      /* after a change to a slower point, hysteresis is increased */
    double pacing_report_until_s; /* pacing is reported for a while after it last delayed work */
    dc_throttle_detector throttle_detector;
    dc_mispredictions mispredictions;
} dc_decision_history;

typedef struct {
    dc_placement placement;         /* empty if no segment has been profiled */
    dc_placement standby_placement; /* to build in advance; may be empty or not yet profiled */

    /* The NPU's level for this model. Divide each latency measured on an NPU by the latency_factor
     * of the level at which it ran, so that a dc_cost_table always holds latencies at level 0. */
    uint32_t performance_level;

    /* The fastest level at which `placement` is within the current limit, or the slowest level if
     * there is none; 0 if it does not use the NPU. It is at most performance_level. */
    uint32_t min_performance_level;

    /* The two levels while the active placement still serves: see dc_decision_defer_switch(). */
    uint32_t interim_level, min_interim_level;

    bool allows_overlap;        /* otherwise only one of this model's segments runs at a time */
    double pause_s;             /* all units idle for this long after a segment that... */
    uint32_t pause_config_mask; /* ...runs in one of these configurations */
    dc_power_budget budget;
    double interval_s; /* the budget as a minimum time between this model's requests, or 0 */

    uint32_t usable_config_mask;    /* the configurations that the limits and the mode permit */
    uint32_t profiling_config_mask; /* those of them that other processes leave available */
    bool should_defer_compiles;     /* except those that `placement` needs */

    /* By configuration and performance level: the peak current that admission counts against
     * advice.current_limit_a. */
    double peaks_a[DC_MAX_CONFIGS][DC_PERFORMANCE_MODE_COUNT];

    dc_constraint constraint;
    decrest_advice advice;
    dc_decision_history history;
} dc_decision;

/* The watts that a fully busy unit counts against the budget. */
static inline double dc_power_budget_get_unit_power_w(const dc_power_budget *budget,
                                                      decrest_unit_kind kind,
                                                      uint32_t performance_level)
{
    return budget->unit_power_w[kind] *
           dc_get_performance_mode(kind, performance_level)->power_factor;
}

/* Replaces *decision, which holds the previous decision for `costs`, or zeros. Call it at any time
 * after the first observation, with one decision per input shape. objective->config_mask has every
 * usable configuration, with and without barriers; objective->deadline_s, if positive, overrides
 * the workload's. The power_w and slowdown_fraction of costs->configs are ignored.
 * `active_placement` is the one that serves requests, and may be empty. Fails only if memory runs
 * out, and then leaves *decision unchanged. */
decrest_status dc_governor_decide(dc_pool *pool, const dc_governor *governor,
                                  const dc_workload *workload, const dc_cost_table *costs,
                                  const dc_objective *objective,
                                  const dc_placement *active_placement, dc_decision *decision,
                                  decrest_error *err);

/* Adapts a new decision to the active placement, for when its own placement cannot serve at once.
 * The level that was selected for the latter may put the former over the limit or the deadline. */
void dc_decision_defer_switch(dc_decision *decision);

/* Whether a change from `a` to `b` is reported to on_change. Zeroed advice differs from any other.
 */
bool dc_advice_has_changed(const decrest_advice *a, const decrest_advice *b);

#endif
