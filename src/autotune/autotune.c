#include "autotune/autotune.h"

#include "autotune/iterations.h"
#include "autotune/reweight.h"
#include "base/options.h"
#include "calibrate/constants.h"
#include "split/feedback.h"
#include "split/measured_profile.h"

/* The fraction of the latency budget that plans leave unused. The budget shrinks by it again after
 * each overrun. */
static const double BUDGET_MARGIN_FRACTION = 0.04;

/* Plans aim this fraction below the target, since the upper end of the peak's confidence interval
 * must meet it. */
static const double TARGET_MARGIN_FRACTION = 0.015;

/* One round changes the fences' assumed duration by at most this factor. */
static const double MAX_DURATION_FACTOR = 4;

typedef struct {
    dc_iterations iterations;
    dc_validator *validator;
    const dc_goal *goal;
    DC_LIST(dc_candidate_model *) candidates; /* candidate i was measured in round i + 1 */

    /* The goal of the next search, and its profile: both are corrected after each round. */
    dc_goal corrected_goal;
    dc_load_profile corrected_profile;
} autotuner;

/* Fits device parameters to the capture, which locates the layers far more accurately than scaling
 * the estimate's times. *fit is NULL if the capture has layer timings, or cannot be fitted. */
static decrest_status fit_capture(dc_pool *pool, const dc_baseline *baseline,
                                  const decrest_trace_result *trace, const dc_capture_fit **fit,
                                  decrest_error *err)
{
    *fit = NULL;
    if (trace->alignment || !baseline->compiled->schedule.tile_count ||
        !dc_is_current_unit(trace->capture.unit) || !(trace->inference->mean.value > 0))
        return DECREST_OK;
    dc_observation observation;
    dc_device_fit_input fit_input = {.observations = &observation,
                                     .count = 1,
                                     .prior = baseline->devices,
                                     .prior_weight = 0.03,
                                     .observer = baseline->observer};
    dc_device_fit device_fit;
    DC_TRY(dc_observation_create(pool, &baseline->compiled->schedule, trace->inference,
                                 &observation, err));
    DC_TRY(dc_constants_fit(pool, &fit_input, &device_fit, err));
    DC_TRY(dc_observation_estimate(pool, &device_fit.device, device_fit.starts_from_idle,
                                   &observation, err));
    dc_capture_fit capture_fit = {.device = device_fit.device, .lead_s = observation.lead_s};
    DC_CHECK_ALLOC(*fit = dc_pool_copy(pool, &capture_fit, 1, sizeof capture_fit));
    return DECREST_OK;
}

static bool was_measured(const autotuner *tuner, const dc_candidate_model *candidate)
{
    const dc_digest *key = &candidate->build.compiled->key;
    for (size_t i = 0; i < tuner->candidates.count; i++)
        if (memcmp(&tuner->candidates.items[i]->build.compiled->key, key, sizeof *key) == 0)
            return true;
    return false;
}

static bool has_passed_on_device(const autotuner *tuner, uint32_t insertion_point_index)
{
    for (size_t i = 0; i < tuner->candidates.count; i++) {
        const dc_barrier_config *barrier_config = &tuner->candidates.items[i]->barrier_config;
        for (size_t b = 0; b < barrier_config->count; b++)
            if (barrier_config->items[b].insertion_point_index == insertion_point_index &&
                tuner->iterations.rounds.items[i + 1].outcome != DECREST_WRONG_OUTPUTS)
                return true;
    }
    return false;
}

/* After an output mismatch, excludes every insertion point of `barrier_config` that has not passed
 * on the device, since each step of a bisection would cost a round. */
static decrest_status exclude_unverified_points(autotuner *tuner,
                                                const dc_barrier_config *barrier_config,
                                                decrest_error *err)
{
    const char *reason =
        barrier_config->count > 1
            ? "together with the other barriers, it changes the output on the device"
            : "it changes the output on the device";
    for (size_t i = 0; i < barrier_config->count; i++)
        if (!has_passed_on_device(tuner, barrier_config->items[i].insertion_point_index))
            DC_TRY(dc_validator_exclude_point(
                tuner->validator, barrier_config->items[i].insertion_point_index, reason, err));
    return DECREST_OK;
}

/* Corrects the fences' duration factor, the latency limit and the load profile with the capture of
 * `round`. */
static decrest_status correct_goal(autotuner *tuner, const dc_candidate_model *candidate,
                                   const decrest_round *round, decrest_error *err)
{
    dc_goal *goal = &tuner->corrected_goal;
    const decrest_profile *captured_profile = &round->trace.inference->profile;
    double baseline_s = goal->objective.baseline_latency_s;
    dc_feedback feedback;
    DC_TRY(dc_feedback_create(tuner->validator, goal, candidate, &feedback, err));
    double factor = (captured_profile->latency_s - baseline_s) / dc_pauses_sum_s(&feedback.pauses);
    goal->duration_factor *= fmin(fmax(factor, 1 / MAX_DURATION_FACTOR), MAX_DURATION_FACTOR);
    if (round->outcome == DECREST_TOO_SLOW)
        goal->max_latency_s -= BUDGET_MARGIN_FRACTION * (goal->max_latency_s - baseline_s);
    return dc_load_profile_reweight(tuner->validator->pool, &tuner->corrected_profile,
                                    feedback.pauses, captured_profile, err);
}

static decrest_status measure_candidate(autotuner *tuner, dc_candidate_model *candidate,
                                        decrest_error *err)
{
    dc_iterations *iterations = &tuner->iterations;
    const decrest_barrier *barriers;
    DC_TRY(dc_barriers_describe(iterations->result_pool, iterations->context, tuner->goal,
                                &candidate->build, &candidate->barrier_config, &barriers, err));
    DC_TRY(dc_iterations_measure_candidate(iterations, candidate->build.compiled, barriers,
                                           candidate->barrier_config.count,
                                           tuner->goal->max_latency_s, err));
    DC_CHECK_ALLOC(DC_PUSH(iterations->scratch_pool, tuner->candidates, candidate));
    const decrest_round *round = &iterations->rounds.items[tuner->candidates.count];
    if (round->outcome == DECREST_WRONG_OUTPUTS)
        return exclude_unverified_points(tuner, &candidate->barrier_config, err);
    return correct_goal(tuner, candidate, round, err);
}

/* *reason receives the skip reason of the last search. */
static decrest_status run_rounds(autotuner *tuner, decrest_stop *stopped_by, dc_skip_reason *reason,
                                 decrest_error *err)
{
    dc_iterations *iterations = &tuner->iterations;
    *stopped_by = DECREST_OUT_OF_ROUNDS;
    while (*stopped_by == DECREST_OUT_OF_ROUNDS &&
           tuner->candidates.count < iterations->options->measure.rounds) {
        dc_selection selection;
        DC_TRY(dc_strategy_run(tuner->validator, iterations->context, iterations->options,
                               &tuner->corrected_goal, false, &selection, err));
        *reason = selection.skip_reason;
        if (!selection.candidate || was_measured(tuner, selection.candidate))
            *stopped_by = DECREST_NOTHING_LEFT;
        else
            DC_TRY(measure_candidate(tuner, selection.candidate, err));
        if (iterations->best_index &&
            dc_iterations_meets_target(iterations, iterations->best_index))
            *stopped_by = DECREST_TARGET_MET;
    }
    return DECREST_OK;
}

/* Selects the best candidate after a control measurement of the baseline, since a device that heats
 * up or a meter that drifts would bias later rounds. The slow comparison of outputs runs only for
 * that candidate. */
static decrest_status select_best_candidate(autotuner *tuner, dc_selection *selection,
                                            decrest_error *err)
{
    dc_iterations *iterations = &tuner->iterations;
    size_t best_index = iterations->best_index, control_index = iterations->rounds.count,
           mismatch_count = 0;
    for (size_t i = 1; i < control_index; i++)
        mismatch_count += iterations->rounds.items[i].outcome == DECREST_WRONG_OUTPUTS;
    if (best_index || mismatch_count)
        DC_TRY(dc_iterations_measure_baseline(iterations, err));
    if (tuner->candidates.count)
        selection->skip_reason = (dc_skip_reason){0};
    if (!best_index) {
        if (mismatch_count < tuner->candidates.count)
            selection->skip_reason.cause =
                "no candidate within the latency budget measured a significantly lower peak";
        return DECREST_OK;
    }
    if (!dc_iterations_has_lower_peak(iterations, best_index, control_index)) {
        const decrest_profile *control_profile =
            &dc_iterations_get_inference(iterations, control_index)->profile;
        selection->skip_reason.remedy = "Let the device cool between rounds.";
        DC_CHECK_ALLOC(selection->skip_reason.cause = dc_format(
                           iterations->scratch_pool,
                           "the best candidate peaked at %.3g %s, but the original then measured "
                           "%.3g %s, so the measurements drift",
                           dc_iterations_get_inference(iterations, best_index)->peak.value,
                           control_profile->unit, control_profile->peak, control_profile->unit));
        return DECREST_OK;
    }
    dc_candidate_model *candidate = tuner->candidates.items[best_index - 1];
    DC_TRY(dc_validator_check_outputs(tuner->validator, candidate, err));
    selection->candidate = dc_candidate_model_has_passed(candidate) ? candidate : NULL;
    return dc_validator_exclude_failing_points(tuner->validator, candidate, 0, err);
}

static decrest_status create_goals(autotuner *tuner, dc_goal *goal, decrest_error *err)
{
    dc_pool *pool = tuner->iterations.scratch_pool;
    const dc_split_context *context = tuner->iterations.context;
    const decrest_trace_result *trace = &tuner->iterations.rounds.items->trace;
    const dc_capture_fit *fit;
    dc_load_profile *profile;
    DC_CHECK_ALLOC(profile = DC_NEW(pool, dc_load_profile, 1));
    DC_TRY(fit_capture(pool, &context->baseline, trace, &fit, err));
    DC_TRY(dc_measured_profile_create(pool, context, trace, fit, profile, err));
    DC_TRY(dc_measured_profile_create(pool, context, trace, fit, &tuner->corrected_profile, err));
    DC_TRY(dc_goal_create(pool, context, tuner->iterations.options, profile, goal, err));

    dc_goal *corrected_goal = &tuner->corrected_goal;
    *corrected_goal = *goal;
    corrected_goal->profile = &tuner->corrected_profile;
    corrected_goal->objective.target_peak *= 1 - TARGET_MARGIN_FRACTION;
    if (isfinite(goal->max_latency_s))
        corrected_goal->max_latency_s -=
            BUDGET_MARGIN_FRACTION * (goal->max_latency_s - goal->objective.baseline_latency_s);
    return DECREST_OK;
}

decrest_status dc_autotune_run(const dc_result_builder *builder,
                               const decrest_split_options *options, dc_goal *goal,
                               dc_validator *validator, dc_selection *selection, decrest_error *err)
{
    autotuner tuner = {.iterations = {.scratch_pool = builder->scratch_pool,
                                      .result_pool = builder->result_pool,
                                      .context = builder->context,
                                      .options = options},
                       .validator = validator,
                       .goal = goal};
    dc_iterations *iterations = &tuner.iterations;
    decrest_split_result *result = builder->result;
    dc_toolchain *toolchain = builder->context->baseline.toolchain;
    if (!isnan(options->pause_s) && dc_should_search(options)) {
        const char *warning = dc_format(
            toolchain->pool, "%s is ignored, because each fence's duration is tuned with %s",
            DC_OPTION(pause_s), DC_OPTION(command));
        DC_CHECK_ALLOC(warning && DC_PUSH(toolchain->pool, toolchain->warnings, warning));
    }
    DC_TRY(dc_iterations_measure_baseline(iterations, err));
    DC_TRY(create_goals(&tuner, goal, err));
    DC_TRY(dc_validator_create(builder->scratch_pool, builder->context, options, goal, validator,
                               err));
    DC_TRY(dc_strategy_find_skip_reason(builder->scratch_pool, builder->context, options, goal,
                                        &selection->skip_reason, err));
    if (dc_iterations_meets_target(iterations, 0) && !options->force) {
        result->stopped_by = DECREST_TARGET_MET;
        selection->skip_reason.remedy = "";
        DC_CHECK_ALLOC(selection->skip_reason.cause = dc_format(
                           builder->scratch_pool, "the original is within %s already (measured)",
                           DC_OPTION(peak_a)));
    }
    if (!selection->skip_reason.cause) {
        DC_TRY(run_rounds(&tuner, &result->stopped_by, &selection->skip_reason, err));
        DC_TRY(select_best_candidate(&tuner, selection, err));
    }
    result->rounds = iterations->rounds.items;
    result->round_count = iterations->rounds.count;
    result->trace = &result->rounds->trace;
    result->chosen_round = selection->candidate ? iterations->best_index : 0;
    result->compares_on_device =
        iterations->baseline_outputs.high || iterations->baseline_outputs.low;
    return DECREST_OK;
}
