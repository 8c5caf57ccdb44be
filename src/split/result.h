/* Filling in decrest_split_result, whose fields and terms decrest/split.h defines. The baseline is
 * the model without barriers, and a build is a compiled model with them. */
#ifndef DC_SPLIT_RESULT_H
#define DC_SPLIT_RESULT_H

#include "split/strategy.h"

typedef struct {
    dc_pool *scratch_pool;
    dc_pool *result_pool; /* owns everything that `result` points to */
    const dc_split_context *context;
    const decrest_split_options *options;
    decrest_split_result *result;
} dc_result_builder;

/* Sets the fields that depend only on the baseline: `before`, the tradeoffs and the diagnostics. */
decrest_status dc_result_set_baseline(const dc_result_builder *builder, const dc_goal *goal,
                                      decrest_error *err);

decrest_status dc_result_set_rejections(const dc_result_builder *builder,
                                        const dc_rejections *rejections, decrest_error *err);

/* Sets the barriers, `after`, the effect and the verdict, for a build that passed validation.
 * Barrier i is at barrier_config->items[i]. The effect is the measurement of the result's
 * chosen_round if that is not 0, and otherwise `prediction`, which is on goal->profile. */
decrest_status dc_result_set_split(const dc_result_builder *builder, const dc_goal *goal,
                                   const dc_split_build *build,
                                   const dc_barrier_config *barrier_config,
                                   const dc_prediction *prediction, decrest_error *err);

/* Measures and sets the accuracy of each model. models[0] is the baseline's. */
decrest_status dc_result_set_accuracy(const dc_result_builder *builder,
                                      const dc_model *const *models, size_t count,
                                      decrest_error *err);

/* Sets the warnings and the compile counts. Call it after the last compile. */
decrest_status dc_result_set_totals(const dc_result_builder *builder, decrest_error *err);

/* Sets the verdict, and returns DECREST_UNVERIFIED with a message that gives the first rejection
 * and `remedy`. The result must have a rejection. */
decrest_status dc_result_fail(const dc_result_builder *builder, const char *remedy,
                              decrest_error *err);

/* *barriers receives the public description of each barrier of `build`, in `result_pool`. */
decrest_status dc_barriers_describe(dc_pool *result_pool, const dc_split_context *context,
                                    const dc_goal *goal, const dc_split_build *build,
                                    const dc_barrier_config *barrier_config,
                                    const decrest_barrier **barriers, decrest_error *err);

#endif
