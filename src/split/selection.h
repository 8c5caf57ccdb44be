/* The algorithms that select barriers, the nodes inserted to pause the NPU and lower its peak
 * current; a fence is their lossless form. Each dc_select_ function compiles candidate models until
 * one passes validation, which with `checks_outputs` includes the comparison of outputs. */
#ifndef DC_SPLIT_SELECTION_H
#define DC_SPLIT_SELECTION_H

#include "split/barrier_plan.h"

/* Computes the search's first plan for `goal`, without compiling. Its barrier_config is empty
 * unless the predicted peaks pass dc_peaks_find_failing_parameter_set. Uses `pool` only for
 * temporary memory. */
decrest_status dc_goal_plan_barriers(dc_pool *pool, const dc_insertion_points *points,
                                     const dc_goal *goal, dc_barrier_plan *barrier_plan,
                                     decrest_error *err);

/* Chooses up to goal->max_barrier_count barriers of goal->pause_s each, by goal->strategy, without
 * compiling. `is_excluded` is by insertion point, and may be NULL. Uses `pool` only for temporary
 * memory. */
decrest_status dc_barrier_config_create(dc_pool *pool, const dc_insertion_points *points,
                                        const bool *is_excluded, const dc_goal *goal,
                                        dc_barrier_config *barrier_config, decrest_error *err);

/* Compiles configurations from dc_barrier_config_create in turn. It replaces the barriers that
 * fail, and retries with one barrier fewer while the latency is over the budget. */
decrest_status dc_select_with_retries(dc_validator *validator, const dc_goal *goal,
                                      bool checks_outputs, dc_selection *selection,
                                      decrest_error *err);

/* Runs the search of search.h. */
decrest_status dc_select_by_search(dc_validator *validator, const dc_goal *goal,
                                   bool checks_outputs, dc_selection *selection,
                                   decrest_error *err);

/* Compiles only goal->required, with pauses of goal->pause_s. */
decrest_status dc_select_required(dc_validator *validator, const dc_goal *goal, bool checks_outputs,
                                  dc_selection *selection, decrest_error *err);

#endif
