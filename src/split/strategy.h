/* Translating decrest_split_options into a goal (the objective and constraints), a validator of
 * candidate models, and an algorithm that selects barriers. decrest/split.h defines the options and
 * their terms. The baseline is the model without barriers. */
#ifndef DC_SPLIT_STRATEGY_H
#define DC_SPLIT_STRATEGY_H

#include "split/context.h"
#include "split/goal.h"

/* Whether the search chooses the pause durations. Otherwise the insertion points are explicit or
 * ranked, and all pauses have the same duration. */
bool dc_should_search(const decrest_split_options *options);

/* Creates the goal on `measured_profile`, or on context->profile if `measured_profile` is NULL.
 * That profile must outlive the goal. */
decrest_status dc_goal_create(dc_pool *pool, const dc_split_context *context,
                              const decrest_split_options *options,
                              const dc_load_profile *measured_profile, dc_goal *goal,
                              decrest_error *err);

/* Returns `goal` with a fixed pause_s, and with max_barrier_count limited to the number of such
 * pauses that fit the budget, which may be 0. */
dc_goal dc_goal_copy_with_fixed_pauses(const dc_split_context *context,
                                       const decrest_split_options *options, const dc_goal *goal);

decrest_status dc_validator_create(dc_pool *pool, const dc_split_context *context,
                                   const decrest_split_options *options, const dc_goal *goal,
                                   dc_validator *validator, decrest_error *err);

/* Sets reason->cause if the split can be skipped without compiling a candidate, and otherwise to
 * NULL. */
decrest_status dc_strategy_find_skip_reason(dc_pool *pool, const dc_split_context *context,
                                            const decrest_split_options *options,
                                            const dc_goal *goal, dc_skip_reason *reason,
                                            decrest_error *err);

/* Runs the algorithm of selection.h that `options` call for. */
decrest_status dc_strategy_run(dc_validator *validator, const dc_split_context *context,
                               const decrest_split_options *options, const dc_goal *goal,
                               bool checks_outputs, dc_selection *selection, decrest_error *err);

#endif
