/* Optimizing the pause durations of a compiled candidate model's barriers, without moving them. A
 * barrier is a group of inserted nodes that pauses the NPU, to lower its peak current. */
#ifndef DC_SPLIT_PAUSE_DURATIONS_H
#define DC_SPLIT_PAUSE_DURATIONS_H

#include "split/barrier_plan.h"

/* If the barriers' insertion points are unchanged, the compiler mostly keeps the order of its ops.
 * So each iteration simulates the compiled schedule of `parent` with new durations, instead of
 * compiling, and corrects them. options.parent and options.feedback must be those of `parent`, and
 * options.keeps_insertion_points must be set. best_plan->barrier_config is empty if no durations
 * fit the latency limit. */
decrest_status dc_barrier_plan_optimize_durations(const dc_validator *validator,
                                                  const dc_candidate_model *parent,
                                                  dc_barrier_plan_options options,
                                                  dc_barrier_plan *best_plan, decrest_error *err);

#endif
