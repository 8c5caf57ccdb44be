#include "split/result.h"

#include "split/accuracy.h"
#include "split/diagnostics.h"
#include "split/summary.h"
#include "split/tradeoffs.h"
#include "split/verdict.h"

decrest_status dc_result_set_baseline(const dc_result_builder *builder, const dc_goal *goal,
                                      decrest_error *err)
{
    const dc_baseline *baseline = &builder->context->baseline;
    decrest_split_result *result = builder->result;
    result->identical_on = DECREST_NOWHERE;
    result->schedule_count = baseline->soc_count;
    DC_TRY(dc_schedules_summarize(builder->result_pool, baseline, baseline->compiled,
                                  &result->before, err));
    result->device = result->before->device;
    bool has_measured_current =
        goal->is_measured && dc_is_current_unit(result->trace->capture.unit);
    DC_TRY(dc_tradeoffs_create(builder->scratch_pool, builder->result_pool, builder->context,
                               has_measured_current ? goal->profile : NULL, &result->tradeoffs,
                               &result->tradeoff_count, err));
    return dc_diagnostics_create(builder->result_pool, builder->context, &result->diagnostics, err);
}

decrest_status dc_result_set_rejections(const dc_result_builder *builder,
                                        const dc_rejections *rejections, decrest_error *err)
{
    dc_pool *pool = builder->result_pool;
    decrest_rejection *items;
    DC_CHECK_ALLOC(builder->result->rejections = items =
                       DC_NEW(pool, decrest_rejection, rejections->count));
    for (size_t i = 0; i < rejections->count; i++) {
        DC_TRY(dc_tensor_describe(pool, builder->context->baseline.model,
                                  rejections->items[i].tensor_index, &items[i].place, err));
        DC_CHECK_ALLOC(items[i].reason = dc_format(pool, "%s", rejections->items[i].reason));
    }
    builder->result->rejection_count = rejections->count;
    return DECREST_OK;
}

decrest_status dc_barriers_describe(dc_pool *result_pool, const dc_split_context *context,
                                    const dc_goal *goal, const dc_split_build *build,
                                    const dc_barrier_config *barrier_config,
                                    const decrest_barrier **barriers, decrest_error *err)
{
    decrest_barrier *items;
    DC_CHECK_ALLOC(*barriers = items = DC_NEW(result_pool, decrest_barrier, barrier_config->count));
    for (size_t i = 0; i < barrier_config->count; i++) {
        uint32_t insertion_point_index = barrier_config->items[i].insertion_point_index;
        const dc_barrier_spec *fence = &context->points.list.items[insertion_point_index].fence;
        items[i] = (decrest_barrier){
            .pause_s = build->positions[i].idle_s,
            .at_s = build->positions[i].start_s,
            .original_s = context->profile.insertion_point_times_s[insertion_point_index],
            .captured_s = goal->is_measured
                              ? goal->profile->insertion_point_times_s[insertion_point_index]
                              : NAN,
            .first_row = fence->first_row,
            .first_channel = fence->first_channel,
        };
        DC_TRY(dc_tensor_describe(result_pool, context->baseline.model, fence->tensor,
                                  &items[i].place, err));
    }
    return DECREST_OK;
}

static decrest_split_effect compute_effect(const dc_result_builder *builder, const dc_goal *goal,
                                           const dc_prediction *prediction)
{
    const decrest_split_result *result = builder->result;
    const dc_peak_objective *objective = &goal->objective;
    const decrest_profile *before = dc_result_get_baseline_profile(result);
    decrest_split_effect effect = {
        .unit = before->unit,
        .before_origin = before->origin,
        .after_origin = DECREST_ESTIMATED,
        .before_peak = before->peak,
        .after_peak = before->peak * prediction->peaks.items[DC_NOMINAL_SET_INDEX] /
                      objective->baseline_peaks.items[DC_NOMINAL_SET_INDEX],
        .before_latency_s = before->latency_s,
        .after_latency_s = prediction->latency_s,
        .min_peak_fraction = INFINITY,
    };
    for (size_t i = 0; i < objective->waveform_count; i++) {
        double fraction = prediction->peaks.items[i] / objective->baseline_peaks.items[i];
        effect.min_peak_fraction = fmin(effect.min_peak_fraction, fraction);
        effect.max_peak_fraction = fmax(effect.max_peak_fraction, fraction);
    }
    if (result->chosen_round) {
        const decrest_profile *after =
            &result->rounds[result->chosen_round].trace.inference->profile;
        effect.after_origin = DECREST_MEASURED;
        effect.after_peak = after->peak;
        effect.after_latency_s = after->latency_s;
        effect.min_peak_fraction = effect.max_peak_fraction = after->peak / before->peak;
    }
    /* A smaller reduction would not show in the printed peaks. */
    const double min_reduction_fraction = 0.005;
    effect.has_gain = effect.max_peak_fraction < 1 &&
                      effect.after_peak < (1 - min_reduction_fraction) * before->peak;

    double max_latency_s = isinf(goal->max_latency_s) || goal->required_barrier_config
                               ? effect.after_latency_s
                               : goal->max_latency_s;
    effect.bound = dc_split_context_compute_peak_lower_bound(builder->context, goal->profile,
                                                             max_latency_s - before->latency_s);
    const dc_device *device = builder->context->baseline.devices;
    bool is_current = dc_is_current_unit(effect.unit);
    effect.before_onset_v =
        is_current ? dc_device_compute_onset_v(device, effect.before_peak) : NAN;
    effect.after_onset_v = is_current ? dc_device_compute_onset_v(device, effect.after_peak) : NAN;
    return effect;
}

decrest_status dc_result_set_split(const dc_result_builder *builder, const dc_goal *goal,
                                   const dc_split_build *build,
                                   const dc_barrier_config *barrier_config,
                                   const dc_prediction *prediction, decrest_error *err)
{
    const dc_split_context *context = builder->context;
    decrest_split_result *result = builder->result;
    decrest_split_effect effect = compute_effect(builder, goal, prediction);
    DC_TRY(dc_barriers_describe(builder->result_pool, context, goal, build, barrier_config,
                                &result->barriers, err));
    DC_TRY(dc_schedules_summarize(builder->result_pool, &context->baseline, build->compiled,
                                  &result->after, err));
    result->barrier_count = barrier_config->count;
    result->samples = build->sample_count;
    result->identical_on = build->sample_count ? context->test_data.output_check : DECREST_NOWHERE;
    DC_CHECK_ALLOC(result->effect = dc_pool_copy(builder->result_pool, &effect, 1, sizeof effect));
    DC_CHECK_ALLOC(result->verdict =
                       dc_verdict_describe_split(builder->result_pool, result, builder->options));
    return DECREST_OK;
}

decrest_status dc_result_set_accuracy(const dc_result_builder *builder,
                                      const dc_model *const *models, size_t count,
                                      decrest_error *err)
{
    const dc_split_context *context = builder->context;
    decrest_accuracy *rows;
    DC_CHECK_ALLOC(builder->result->accuracy = rows =
                       DC_NEW(builder->result_pool, decrest_accuracy, count));
    for (size_t i = 0; i < count; i++) {
        dc_barriers barriers;
        DC_TRY(dc_barriers_find(builder->scratch_pool, models[i], &barriers, err));
        rows[i].barriers = barriers.count;
    }
    builder->result->accuracy_count = count;
    return dc_accuracy_measure(builder->scratch_pool, &context->baseline,
                               &context->test_data.samples, &context->test_data.labels, models,
                               rows, count, err);
}

decrest_status dc_result_set_totals(const dc_result_builder *builder, decrest_error *err)
{
    const dc_toolchain *toolchain = builder->context->baseline.toolchain;
    builder->result->compiles = toolchain->compile_count;
    builder->result->cache_hits = toolchain->cache_hit_count;
    return dc_toolchain_copy_warnings(builder->result_pool, toolchain, &builder->result->warnings,
                                      err);
}

decrest_status dc_result_fail(const dc_result_builder *builder, const char *remedy,
                              decrest_error *err)
{
    decrest_split_result *result = builder->result;
    const decrest_rejection *first_rejection = result->rejections;
    DC_CHECK_ALLOC(result->verdict =
                       dc_format(builder->result_pool,
                                 "Not verified: %zu barrier%s failed. Nothing was written.",
                                 result->rejection_count, result->rejection_count == 1 ? "" : "s"));
    return dc_fail(err, DECREST_UNVERIFIED, "%s: the barrier at \"%s\" failed: %s; %s",
                   builder->context->baseline.model->path, first_rejection->place.tensor,
                   first_rejection->reason, remedy);
}
