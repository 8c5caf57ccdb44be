#include "split/pause_durations.h"

enum { ITERATION_COUNT = 5 };

/* Reorders the barriers of `barrier_config` to match `parent`. Returns false, and leaves
 * `barrier_config` unmodified, if it lacks one of the parent's insertion points. */
static bool align_barriers(const dc_barrier_config *parent, dc_barrier_config *barrier_config)
{
    dc_barrier_config aligned_config = *parent;
    size_t match_count = 0;
    for (size_t i = 0; i < parent->count; i++) {
        for (size_t k = 0; k < barrier_config->count; k++) {
            if (barrier_config->items[k].insertion_point_index ==
                parent->items[i].insertion_point_index) {
                aligned_config.items[i] = barrier_config->items[k];
                match_count++;
            }
        }
    }
    if (match_count == parent->count)
        *barrier_config = aligned_config;
    return match_count == parent->count;
}

decrest_status dc_barrier_plan_optimize_durations(const dc_validator *validator,
                                                  const dc_candidate_model *parent,
                                                  dc_barrier_plan_options options,
                                                  dc_barrier_plan *best_plan, decrest_error *err)
{
    dc_pool *pool;
    dc_barrier_plan barrier_plan;
    dc_barrier_config updated_config;
    dc_feedback feedback;
    double max_latency_s = options.max_latency_s;
    DC_CHECK_ALLOC(pool = dc_pool_new(validator->pool));
    best_plan->pause_plan.cost = INFINITY;
    best_plan->barrier_config.count = 0;
    for (int i = 0; i < ITERATION_COUNT; i++) {
        DC_TRY(dc_barrier_plan_create(pool, &options, &barrier_plan, err));
        if (!align_barriers(&parent->barrier_config, &barrier_plan.barrier_config)) {
            if (i == 0)
                *best_plan = barrier_plan;
            break;
        }
        updated_config = barrier_plan.barrier_config;
        DC_TRY(dc_feedback_create_for_durations(pool, validator, options.goal, parent,
                                                &updated_config, &feedback, err));
        dc_pause_plan *pause_plan = &barrier_plan.pause_plan;
        double latency_error_s = feedback.prediction.latency_s - pause_plan->latency_s;
        pause_plan->peaks = feedback.prediction.peaks;
        pause_plan->latency_s = feedback.prediction.latency_s;
        pause_plan->cost =
            dc_peak_objective_compute_cost(&options.goal->objective, &pause_plan->peaks,
                                           pause_plan->latency_s, updated_config.count);
        if (pause_plan->latency_s <= max_latency_s && pause_plan->cost < best_plan->pause_plan.cost)
            *best_plan = barrier_plan;
        options.parent = &updated_config;
        options.feedback = &feedback;
        options.max_latency_s = max_latency_s - fmax(0, latency_error_s);
    }
    dc_pool_free(pool);
    return DECREST_OK;
}
