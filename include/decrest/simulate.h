/* The simulator: it runs the real planner (which assigns subgraphs to compute units) and governor
 * (see governor.h) on a virtual clock, against a simulated device. A scenario is a JSON
 * description of the device and its workload. Every result is simulated. docs/simulator.md has the
 * details. */
#ifndef DECREST_SIMULATE_H
#define DECREST_SIMULATE_H

#include <decrest/governor.h>

/* The control policies that a simulation compares. */
typedef enum {
    DECREST_GOVERNED,         /* decrest's governor */
    DECREST_NPU_ONLY,         /* the original model on the NPU, in QNN's "burst" mode */
    DECREST_ALWAYS_SUSTAINED, /* DECREST_NPU_ONLY in QNN's slower "high_performance" mode */
    DECREST_FIXED_RULES,      /* decrest_mode follows fixed charge and temperature thresholds */
    DECREST_CLAIRVOYANT,      /* an oracle that knows the device's true state */
    DECREST_POLICIES,         /* the number of policies */
} decrest_policy;

/**
 * @brief Get the names of the policies.
 * @return A static NULL-terminated array, indexed by decrest_policy.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_policy_names(void);

/**
 * @brief Get the names of the built-in scenarios.
 * @return A static NULL-terminated array.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_scenario_names(void);

enum { DECREST_MAX_MOMENTS = 360, DECREST_MAX_CHANGES = 1000 };

/* One bin of a run's timeline. The values are the device's true ones, not sensor readings. */
typedef struct {
    double time_s;     /* the start of the bin */
    decrest_mode mode; /* at the end of the bin; DECREST_AUTO for a policy without modes */
    double percent;    /* the state of charge at the end of the bin */
    double voltage_v;  /* the minimum terminal voltage; NAN while the device is off */
    double hottest_c;  /* the maximum temperature of any unit */
    double board_c;    /* the maximum board temperature */
    double latency_s;  /* the maximum latency; NAN while the device is off */
    double rate_hz;    /* the mean throughput */
    double missed;     /* the fraction of frames that were dropped or late */
    double power_w;    /* the mean power of inference */
    double peak_a;     /* the maximum peak current of inference */
    double limit_a;    /* the governor's current limit at the end of the bin, or INFINITY */
    double shares[DECREST_UNIT_KINDS]; /* each unit's mean fraction of the total busy time */
    bool has_barriers;                 /* the model with barriers ran in the bin */
    bool is_throttled;                 /* by temperature or low supply voltage, during the bin */
} decrest_moment;

/* A change of advice that decrest_governor_options.on_change would have reported. */
typedef struct {
    double time_s;         /* since the start of the simulation */
    decrest_advice advice; /* the new advice */
} decrest_change;

/* The results of one policy. */
typedef struct {
    double missed;    /* the fraction of frames dropped or late; NAN without a rate or deadline */
    double rate_hz;   /* the mean throughput over the scenario's duration */
    double latency_s; /* the mean over all inferences; NAN if none ran */
    double jitter;    /* max / min - 1 of the per-second mean latency; NAN if no inference ran */
    double energy_j;  /* per inference, above idle; NAN if none ran */
    double hottest_c; /* the maximum temperature of any unit */
    double percent;   /* the final state of charge */
    double heat_throttled_s;    /* the time for which a unit in use was thermally throttled */
    double current_throttled_s; /* the time for which low voltage throttled over 1% of inferences */
    double onset_v;        /* the terminal voltage at the first low-voltage throttling, or NAN */
    double off_s;          /* the time of the shutdown, or NAN */
    uint32_t mode_changes; /* the number of changes of mode */
    uint32_t plan_changes; /* the number of changes of placement, NPU mode or pipelining */
    const decrest_moment *moments; /* the timeline: at most DECREST_MAX_MOMENTS bins */
    size_t moment_count;
} decrest_simulated_run;

/* The results of one of a scenario's "models". Latency includes the wait for admission. */
typedef struct {
    const char *name;
    uint64_t served_count;
    uint64_t dropped_count; /* frames that arrived with "in_flight" requests in flight, or after a
                               shutdown */
    uint64_t late_count;    /* served requests that missed the deadline */
    double missed_fraction; /* of frames, dropped or late; NAN without a rate or deadline */
    double rate_hz;         /* the mean throughput over the scenario's duration */
    double mean_latency_s, max_latency_s; /* NAN if no request was served */
} decrest_simulated_model;

/* One bin of a timeline. Its values are from the second with the least margin to the limit. */
typedef struct {
    double time_s;  /* the start of the bin */
    double peak_a;  /* the maximum summed peak */
    double limit_a; /* the governor's current limit, or INFINITY */
} decrest_current_bin;

/* The results of a scenario's "models" when they run together. The summed peak is that of all
 * running stages whenever one starts, from the peaks that the governor knows. */
typedef struct {
    const decrest_simulated_model *models; /* in the scenario's order */
    size_t model_count;
    double max_peak_a;          /* the maximum summed peak */
    double limit_at_max_peak_a; /* the governor's current limit at that time, or INFINITY */
    double min_margin_a;        /* the minimum of the limit minus the summed peak, or INFINITY */
    double over_limit_s;        /* the number of seconds in which that margin was negative */
    double current_throttled_s; /* the number of seconds in which low voltage throttled a stage */
    double off_s;               /* the time of the shutdown, or NAN */
    const decrest_current_bin *bins; /* at most DECREST_MAX_MOMENTS, up to a shutdown */
    size_t bin_count;
} decrest_multi_model_run;

/* The results of all policies on one scenario. If it has "models", `runs` and `changes` are those
 * of the first model alone. Otherwise the last two fields are zero. */
typedef struct {
    const char *name;                             /* the scenario's "name", or its file's name */
    double duration_s;                            /* the simulated duration */
    decrest_simulated_run runs[DECREST_POLICIES]; /* indexed by decrest_policy */
    const decrest_change *changes; /* of the DECREST_GOVERNED run; at most DECREST_MAX_CHANGES */
    size_t change_count;
    decrest_multi_model_run
        shared_engine; /* under one governor and the engine's admission control */
    decrest_multi_model_run
        independent_sessions; /* each model on its fastest unit, with no limit */
} decrest_simulation;

/**
 * @brief Simulate every policy on one scenario. The results are deterministic.
 * @param scenario The path of a scenario file or, if there is no such file, one of
 *     decrest_scenario_names().
 * @param observer Polled for cancellation before each policy's run. May be NULL.
 * @param result Receives the results, or NULL on failure. Free them with decrest_free().
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_IO if there is no such file or scenario; DECREST_BAD_INPUT if the
 *     scenario is invalid; DECREST_CANCELLED; or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_simulate(const char *scenario, const decrest_observer *observer,
                                            decrest_simulation **result, decrest_error *err);

#endif
