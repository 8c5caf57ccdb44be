/* The tuner selects threads, workers and units by trials in service: it runs each candidate policy
 * under the application's real load until its rate is steady, and keeps the best. It only computes;
 * the optimizer calls it, and builds the plans that its policy implies (plan_selection.h). */
#ifndef DC_ENGINE_TUNER_H
#define DC_ENGINE_TUNER_H

#include "engine/executor.h"

/* The kind of load, which determines the candidates and their score. */
typedef enum {
    DC_REGIME_NONE,       /* nothing to tune */
    DC_REGIME_LATENCY,    /* single requests, back to back */
    DC_REGIME_THROUGHPUT, /* concurrent requests */
    DC_REGIME_ENERGY,     /* on the CPU alone, in saver mode or with the energy goal */
    DC_REGIME_COUNT
} dc_regime;

/* A modification of the governor's placement. All zeros is none. */
typedef struct {
    dc_regime regime;
    bool overrides_placement; /* with the full model in config_index */
    uint32_t config_index;
    dc_replicas replicas;
    const dc_bucket *trial_bucket; /* that of the requests on which it was measured */
    uint32_t baseline_config_mask; /* of the governor's placement, which it has beaten */
} dc_policy;

/* Whether it uses a device and the CPU, between which admission control balances the load. */
static inline bool dc_policy_is_spread(const dc_policy *policy)
{
    return policy->config_index != DC_CPU_INDEX && policy->replicas.worker_count;
}

typedef struct {
    bool is_valid;
    dc_policy policy;
    double score;
    double min_concurrency, max_concurrency; /* the range in which it applies */
    uint32_t config_mask;                    /* those that could have a trial */
    bool has_pipelined_baseline;             /* the governor's placement had several segments */
} dc_tuning_result;

enum { DC_MAX_POLICY_CANDIDATES = 16 };

/* Zero-initialize it. */
typedef struct {
    dc_policy policy; /* in force */
    dc_tuning_result results[DC_REGIME_COUNT];
    double retune_after_s[DC_REGIME_COUNT]; /* on the clock of dc_load_meter.active_s */

    dc_load_meter window_start;
    double window_start_optimizer_s; /* from dc_optimizer_get_busy_s_locked */
    bool is_window_open, has_measured_load;

    /* The tuning that is in progress, if candidate_index < candidate_count. */
    dc_policy candidates[DC_MAX_POLICY_CANDIDATES];
    uint32_t candidate_index, candidate_count;
    uint32_t window_count,
        serial_window_count; /* the latter are consecutive, without concurrency */
    double previous_score, started_s;
    double baseline_element_count; /* per request */
    double cpu_only_rate_hz;       /* extrapolated from replicas beside a device; NAN if unknown */
    dc_tuning_result best;
} dc_tuner;

typedef enum {
    DC_TUNER_IDLE,
    DC_TUNER_MEASURING, /* requests are arriving, and a measurement is incomplete */
    DC_TUNER_CHANGED,   /* the policy has changed */
} dc_tuner_status;

/* Call it regularly, once the plans match the policy. */
dc_tuner_status dc_tuner_update_locked(decrest_runtime *runtime, double now_s);

/* Measures the load afresh, and lifts the limit on how often it is tuned for. */
void dc_tuner_reset_measurement_locked(dc_tuner *tuner);

/* Abandons the policy in force, whose plan cannot be built. */
void dc_tuner_reject_policy_locked(decrest_runtime *runtime);

/* Whether `decision` asks for the least energy rather than for speed. */
bool dc_should_minimize_energy(const decrest_runtime *runtime, const dc_decision *decision);

#endif
