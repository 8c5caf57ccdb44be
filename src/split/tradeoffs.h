/* Predicting, without compiling, the peak current and latency under other latency budgets, NPU
 * performance modes and strategies for selecting barriers (inserted nodes that pause the NPU). */
#ifndef DC_SPLIT_TRADEOFFS_H
#define DC_SPLIT_TRADEOFFS_H

#include "split/strategy.h"

/* The tradeoffs have this many rows for each performance mode, one per budget. The first budget is
 * 0, and the first mode is the default. */
enum { DC_TRADEOFF_BUDGET_COUNT = 5 };

/* Predicts on the recorded current `measured_profile`, which must be in amperes, or on the estimate
 * if that is NULL. The rows assume the default options apart from the budget, and are in
 * `result_pool`. */
decrest_status dc_tradeoffs_create(dc_pool *pool, dc_pool *result_pool,
                                   const dc_split_context *context,
                                   const dc_load_profile *measured_profile,
                                   const decrest_tradeoff **tradeoffs, size_t *count,
                                   decrest_error *err);

/* A lower bound on the peak for `added_s` of added latency: dc_load_profile_compute_bound, with the
 * idle current of the context's first SoC scaled to `profile`. */
double dc_split_context_compute_peak_lower_bound(const dc_split_context *context,
                                                 const dc_load_profile *profile, double added_s);

/* A row for each strategy, in `result_pool`; none if the model has no insertion point. */
decrest_status dc_strategy_estimates_create(dc_pool *pool, dc_pool *result_pool,
                                            const dc_split_context *context,
                                            const decrest_split_options *options,
                                            const dc_goal *goal, const decrest_prospect **estimates,
                                            size_t *count, decrest_error *err);

#endif
