/* Choosing the number, insertion points and durations of the NPU's pauses that minimize the peak of
 * its low-pass filtered current. Each pause becomes one barrier in the model, and the baseline is
 * the model with none. A profile has one waveform for each set of device parameters; the first is
 * nominal. The functions are pure. */
#ifndef DC_SPLIT_PAUSE_PLANNER_H
#define DC_SPLIT_PAUSE_PLANNER_H

#include "split/load_profile.h"

/* The objective function's parameters: the baseline's values, and the target. */
typedef struct {
    dc_peaks baseline_peaks;
    size_t waveform_count;
    double baseline_latency_s;
    double target_peak; /* a sufficient nominal peak; 0 to minimize the peak */
} dc_peak_objective;

/* The cost to minimize. It is close to the nominal peak as a fraction of the baseline's, plus a
 * penalty for each waveform whose peak does not fall. Once target_peak is met, a lower peak no
 * longer lowers the cost, which leaves latency and barrier count. */
double dc_peak_objective_compute_cost(const dc_peak_objective *objective, const dc_peaks *peaks,
                                      double latency_s, size_t barrier_count);

/* The allowed durations of a pause at one insertion point. */
typedef struct {
    double min_s;      /* INFINITY if no pause is allowed */
    double required_s; /* if above 0, the plan must have a pause at least this long */
} dc_pause_range;

typedef struct {
    const dc_load_profile *profile;
    const dc_peak_objective *objective;
    const dc_pause_range *ranges; /* by insertion point */
    size_t insertion_point_count;

    double max_latency_s; /* of the profile with its pauses; may be INFINITY */
    size_t max_barrier_count;
    bool requires_max_count;  /* add pauses up to max_barrier_count, even at a higher cost */
    double quantum_s;         /* a pause lasts its min_s plus a multiple of this */
    double min_pause_s;       /* the shortest duration to try for a pause that is not required */
    bool has_fixed_durations; /* each pause lasts exactly its min_s */
} dc_pause_problem;

typedef struct {
    dc_pauses pauses;
    dc_peaks peaks; /* predicted */
    double latency_s;
    double cost; /* INFINITY if the required pauses alone exceed the limits */
} dc_pause_plan;

/* Sets *plan to the plan of lowest cost that it finds. Uses `pool` only for temporary memory. */
decrest_status dc_pause_plan_create(dc_pool *pool, const dc_pause_problem *problem,
                                    dc_pause_plan *plan, decrest_error *err);

#endif
