#include "split/tradeoffs.h"

#include "device/performance_modes.h"
#include "htp/superlayers.h"
#include "split/selection.h"

enum { STRATEGY_COUNT = DECREST_RANDOM + 1, SEED_COUNT = 3 /* as in arXiv 2607.16555 */ };

static const double LATENCY_BUDGETS[DC_TRADEOFF_BUDGET_COUNT] = {0, 0.02, 0.04, 0.1, 0.25};

double dc_split_context_compute_peak_lower_bound(const dc_split_context *context,
                                                 const dc_load_profile *profile, double added_s)
{
    const dc_device *device = context->baseline.devices;
    double idle_fraction = device->base_a / dc_device_compute_pause_current_a(device);
    return dc_load_profile_compute_bound(profile, added_s,
                                         idle_fraction * profile->waveforms->pause_current);
}

decrest_status dc_tradeoffs_create(dc_pool *pool, dc_pool *result_pool,
                                   const dc_split_context *context,
                                   const dc_load_profile *measured_profile,
                                   const decrest_tradeoff **tradeoffs, size_t *count,
                                   decrest_error *err)
{
    decrest_split_options options = decrest_split_defaults();
    decrest_tradeoff *rows;
    dc_goal goal;
    *count = (size_t)DC_PERFORMANCE_MODE_COUNT * DC_TRADEOFF_BUDGET_COUNT;
    DC_CHECK_ALLOC(*tradeoffs = rows = DC_NEW(result_pool, decrest_tradeoff, *count));
    DC_TRY(dc_goal_create(pool, context, &options, measured_profile, &goal, err));
    goal.required_barrier_config = NULL; /* ignores the insertion points of options.at */

    double baseline_latency_s = goal.objective.baseline_latency_s,
           baseline_peak_a = goal.objective.baseline_peaks.items[DC_NOMINAL_SET_INDEX];
    for (size_t i = 0; i < DC_TRADEOFF_BUDGET_COUNT; i++) {
        dc_barrier_plan barrier_plan = {0};
        double bound_a = baseline_peak_a, added_latency_s = LATENCY_BUDGETS[i] * baseline_latency_s;
        if (added_latency_s > 0) {
            goal.max_latency_s = baseline_latency_s + added_latency_s;
            DC_TRY(dc_goal_plan_barriers(pool, &context->points, &goal, &barrier_plan, err));
            bound_a =
                dc_split_context_compute_peak_lower_bound(context, goal.profile, added_latency_s);
        }
        bool has_barriers = barrier_plan.barrier_config.count > 0;
        for (size_t m = 0; m < DC_PERFORMANCE_MODE_COUNT; m++) {
            const dc_performance_mode *mode = &dc_performance_modes[m];
            rows[m * DC_TRADEOFF_BUDGET_COUNT + i] = (decrest_tradeoff){
                .mode = mode->name,
                .latency_budget = LATENCY_BUDGETS[i],
                .barrier_count = barrier_plan.barrier_config.count,
                .latency_s =
                    mode->latency_factor *
                    (has_barriers ? barrier_plan.pause_plan.latency_s : baseline_latency_s),
                .peak_a = mode->peak_factor *
                          (has_barriers ? barrier_plan.pause_plan.peaks.items[DC_NOMINAL_SET_INDEX]
                                        : baseline_peak_a),
                .bound_a = mode->peak_factor * bound_a,
            };
        }
    }
    return DECREST_OK;
}

/* The multiply-accumulates of the longest superlayer (a sequence of matrix-unit ops that no vector
 * op interrupts), assuming that each barrier of `barrier_config` starts a new one. */
static decrest_status compute_longest_superlayer_macs(dc_pool *pool,
                                                      const dc_split_context *context,
                                                      const dc_superlayer_list *superlayers,
                                                      const dc_barrier_config *barrier_config,
                                                      double *longest_macs, decrest_error *err)
{
    const dc_schedule *schedule = &context->baseline.compiled->schedule;
    bool *starts_superlayer;
    DC_CHECK_ALLOC(starts_superlayer = DC_NEW(pool, bool, schedule->ops.count));
    for (size_t i = 0; i < superlayers->count; i++)
        starts_superlayer[superlayers->items[i].first_op_index] = true;
    for (size_t i = 0; i < barrier_config->count; i++) {
        uint32_t tile_op_index = dc_insertion_point_find_tile(
            &context->points.list.items[barrier_config->items[i].insertion_point_index],
            &context->points.layer_index);
        if (tile_op_index != DC_NONE)
            starts_superlayer[tile_op_index] = true;
    }
    double macs = 0;
    *longest_macs = 0;
    for (size_t i = 0; i < schedule->ops.count; i++) {
        macs = (starts_superlayer[i] ? 0 : macs) + schedule->ops.items[i].macs;
        *longest_macs = fmax(*longest_macs, macs);
    }
    return DECREST_OK;
}

static decrest_status select_barriers_without_compiling(
    dc_pool *pool, const dc_split_context *context, const decrest_split_options *options,
    const dc_goal *goal, dc_barrier_config *barrier_config, dc_pauses *pauses, decrest_error *err)
{
    if (goal->strategy == DECREST_SPREAD && isfinite(goal->max_latency_s)) {
        dc_barrier_plan barrier_plan;
        DC_TRY(dc_goal_plan_barriers(pool, &context->points, goal, &barrier_plan, err));
        *barrier_config = barrier_plan.barrier_config;
        *pauses = barrier_plan.pause_plan.pauses;
        return DECREST_OK;
    }
    dc_goal fixed_pause_goal = dc_goal_copy_with_fixed_pauses(context, options, goal);
    DC_TRY(dc_barrier_config_create(pool, &context->points, NULL, &fixed_pause_goal, barrier_config,
                                    err));
    pauses->count = 0;
    for (size_t i = 0; i < barrier_config->count; i++)
        dc_pauses_insert(
            pauses, goal->profile,
            (dc_pause){.insertion_point_index = barrier_config->items[i].insertion_point_index,
                       .duration_s = fixed_pause_goal.pause_s});
    return DECREST_OK;
}

/* Fills *estimate with means over the seeds. `burst_share` is the length of the longest superlayer
 * as a fraction of the baseline's, and `least` and `most` are its minimum and maximum. */
static decrest_status estimate_strategy(dc_pool *pool, const dc_split_context *context,
                                        const decrest_split_options *options, dc_goal goal,
                                        const dc_superlayer_list *superlayers,
                                        decrest_prospect *estimate, decrest_error *err)
{
    double seed_count = goal.strategy == DECREST_RANDOM ? SEED_COUNT : 1, baseline_macs;
    DC_TRY(compute_longest_superlayer_macs(pool, context, superlayers, &(dc_barrier_config){0},
                                           &baseline_macs, err));
    *estimate = (decrest_prospect){.strategy = goal.strategy, .least = INFINITY};
    for (int i = 0; i < seed_count; i++, goal.seed++) {
        dc_barrier_config barrier_config;
        dc_pauses pauses;
        double macs;
        DC_TRY(select_barriers_without_compiling(pool, context, options, &goal, &barrier_config,
                                                 &pauses, err));
        DC_TRY(compute_longest_superlayer_macs(pool, context, superlayers, &barrier_config, &macs,
                                               err));
        estimate->barriers = barrier_config.count;
        estimate->burst_share += macs / baseline_macs / seed_count;
        estimate->least = fmin(estimate->least, macs / baseline_macs);
        estimate->most = fmax(estimate->most, macs / baseline_macs);
        estimate->peak_fraction +=
            dc_load_profile_simulate_peak(goal.profile, DC_NOMINAL_SET_INDEX, &pauses, NULL) /
            goal.objective.baseline_peaks.items[DC_NOMINAL_SET_INDEX] / seed_count;
        estimate->latency_fraction +=
            (1 + dc_pauses_sum_s(&pauses) / goal.objective.baseline_latency_s) / seed_count;
    }
    return DECREST_OK;
}

decrest_status dc_strategy_estimates_create(dc_pool *pool, dc_pool *result_pool,
                                            const dc_split_context *context,
                                            const decrest_split_options *options,
                                            const dc_goal *goal, const decrest_prospect **estimates,
                                            size_t *count, decrest_error *err)
{
    decrest_prospect *rows;
    dc_superlayer_list superlayers;
    dc_goal strategy_goal = *goal;
    strategy_goal.required_barrier_config = NULL;
    /* The strategies select among the automatic insertion points, which precede the explicit ones.
     */
    bool has_automatic_points = context->first_explicit_index > 0;
    *count = has_automatic_points ? STRATEGY_COUNT : 0;
    DC_CHECK_ALLOC(*estimates = rows = DC_NEW(result_pool, decrest_prospect, *count));
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_superlayers_find(pool, &context->baseline.compiled->schedule, &superlayers, err));
    for (size_t i = 0; i < *count; i++) {
        strategy_goal.strategy = (decrest_strategy)i;
        DC_TRY(
            estimate_strategy(pool, context, options, strategy_goal, &superlayers, &rows[i], err));
    }
    dc_pool_free(pool);
    return DECREST_OK;
}
