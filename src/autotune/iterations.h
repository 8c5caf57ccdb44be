/* The rounds (iterations) of autotuning. Each captures one model's current on the device with a
 * power meter, and compares its peak with the lowest so far. The model is a candidate, which has
 * barriers (inserted nodes that pause the NPU), or the baseline, which has none. */
#ifndef DC_AUTOTUNE_ITERATIONS_H
#define DC_AUTOTUNE_ITERATIONS_H

#include "split/context.h"

/* The caller sets the fields up to `options`, and zeroes the others. Round 0 measures the
 * baseline. */
typedef struct {
    dc_pool *scratch_pool, *result_pool;
    const dc_split_context *context;
    const decrest_split_options *options;

    DC_LIST(decrest_round) rounds; /* in result_pool */
    size_t best_index;             /* 0 until a candidate is better than the baseline */
    dc_digest baseline_outputs;    /* the digest of round 0's output files */
} dc_iterations;

/* Appends a round that measures the baseline. Fails if its outputs differ from round 0's. */
decrest_status dc_iterations_measure_baseline(dc_iterations *iterations, decrest_error *err);

/* Appends a round that measures a candidate, and sets its outcome. */
decrest_status dc_iterations_measure_candidate(dc_iterations *iterations,
                                               const dc_compilation *compiled,
                                               const decrest_barrier *barriers,
                                               size_t barrier_count, double max_latency_s,
                                               decrest_error *err);

static inline const decrest_inference *dc_iterations_get_inference(const dc_iterations *iterations,
                                                                   size_t index)
{
    return iterations->rounds.items[index].trace.inference;
}

/* Whether the peak of round `index` is below that of round `other_index` by more than their
 * confidence margins. */
bool dc_iterations_has_lower_peak(const dc_iterations *iterations, size_t index,
                                  size_t other_index);

/* Whether the upper end of the peak's confidence interval is at most measure.peak_a. False if there
 * is no target. */
bool dc_iterations_meets_target(const dc_iterations *iterations, size_t index);

#endif
