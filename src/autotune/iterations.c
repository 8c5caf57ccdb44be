#include "autotune/iterations.h"

#include "autotune/measure_command.h"
#include "base/options.h"
#include "power/analyse.h"
#include "split/measured_profile.h"

#include <math.h>

enum { MIN_INFERENCE_COUNT = 3 };

const char *const *decrest_round_outcome_names(void)
{
    static const char *const names[] = {"original", "better",        "no_better",
                                        "too_slow", "wrong_outputs", NULL};
    return names;
}

const char *const *decrest_stop_names(void)
{
    static const char *const names[] = {"nothing_left", "target", "rounds", NULL};
    return names;
}

bool dc_iterations_meets_target(const dc_iterations *iterations, size_t index)
{
    decrest_statistic peak = dc_iterations_get_inference(iterations, index)->peak;
    return peak.value + peak.margin <= iterations->options->measure.peak_a;
}

/* A confidence interval covers only the variation within one capture, and one of many candidates
 * can be low by chance. So a reduction from the baseline must also reach DC_MIN_PEAK_REDUCTION. */
bool dc_iterations_has_lower_peak(const dc_iterations *iterations, size_t index, size_t other_index)
{
    decrest_statistic peak = dc_iterations_get_inference(iterations, index)->peak;
    decrest_statistic other_peak = dc_iterations_get_inference(iterations, other_index)->peak;
    bool is_baseline = !iterations->rounds.items[other_index].barrier_count;
    double min_reduction = is_baseline ? DC_MIN_PEAK_REDUCTION * other_peak.value : 0;
    return other_peak.value - peak.value > fmax(peak.margin + other_peak.margin, min_reduction);
}

static decrest_status read_capture(dc_pool *pool, const dc_iterations *iterations,
                                   const dc_measurement_files *files, decrest_trace_result *trace,
                                   decrest_error *err)
{
    const dc_baseline *baseline = &iterations->context->baseline;
    decrest_trace_options options = iterations->options->trace;
    options.gamma = iterations->options->gamma;
    if (iterations->rounds.count) {
        DC_TRY(dc_trace_analyse(pool, iterations->result_pool, files->capture_path, &options, NULL,
                                baseline->devices, baseline->observer, trace, err));
    } else {
        options.layers_path = files->layers_path;
        DC_TRY(dc_baseline_analyse_capture(pool, iterations->result_pool, baseline,
                                           files->capture_path, &options, trace, err));
    }
    DC_CHECK_ALLOC(trace->path = dc_format(iterations->result_pool, "round %zu's capture",
                                           iterations->rounds.count));
    return DECREST_OK;
}

static decrest_status check_capture(const dc_iterations *iterations,
                                    const decrest_trace_result *trace, decrest_error *err)
{
    DC_TRY(dc_trace_require_inference(trace, err));
    if (trace->inference->folded < MIN_INFERENCE_COUNT)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "the capture has too few complete inferences (%zu) to distinguish a "
                       "reduction from noise; expected at least %d, and preferably 10",
                       trace->inference->folded, MIN_INFERENCE_COUNT);
    DC_TRY(
        dc_capture_check_target_unit(trace, trace->path, iterations->options->measure.peak_a, err));
    return iterations->rounds.count
               ? dc_traces_check_comparable(&iterations->rounds.items->trace, trace, err)
               : DECREST_OK;
}

static decrest_status run_round(dc_pool *pool, dc_iterations *iterations,
                                const dc_compilation *compiled, decrest_round *round,
                                decrest_error *err)
{
    dc_measurement_files files;
    DC_TRY(dc_measure_command_run(pool, iterations->context, iterations->options, compiled,
                                  iterations->rounds.count, &files, err));
    DC_TRY(read_capture(pool, iterations, &files, &round->trace, err));
    if (!iterations->rounds.count)
        iterations->baseline_outputs = files.outputs;
    if (memcmp(&iterations->baseline_outputs, &files.outputs, sizeof files.outputs) != 0)
        round->outcome = DECREST_WRONG_OUTPUTS;
    return check_capture(iterations, &round->trace, err);
}

static decrest_status append_round(dc_iterations *iterations, const dc_compilation *compiled,
                                   decrest_round round, decrest_error *err)
{
    const decrest_observer *observer = iterations->context->baseline.observer;
    size_t index = iterations->rounds.count;
    const char *model_name = round.barrier_count ? "a candidate" : "the original";
    dc_pool *file_pool;
    DC_CHECK_ALLOC(file_pool = dc_pool_new(iterations->scratch_pool));
    dc_report_progress(observer, "round %zu: measuring %s", index, model_name);
    decrest_status status = run_round(file_pool, iterations, compiled, &round, err);
    dc_pool_free(file_pool);
    if (status != DECREST_OK)
        return dc_fail(err, status, "%s, on %s in round %zu: %s", DC_OPTION(command), model_name,
                       index, err->message);

    const decrest_profile *profile = &round.trace.inference->profile;
    dc_report_progress(observer, "round %zu: a peak of %.3g %s in %.4g ms", index, profile->peak,
                       profile->unit, profile->latency_s * 1e3);
    DC_CHECK_ALLOC(DC_PUSH(iterations->result_pool, iterations->rounds, round));
    return DECREST_OK;
}

decrest_status dc_iterations_measure_baseline(dc_iterations *iterations, decrest_error *err)
{
    size_t index = iterations->rounds.count;
    DC_TRY(
        append_round(iterations, iterations->context->baseline.compiled, (decrest_round){0}, err));
    if (iterations->rounds.items[index].outcome != DECREST_WRONG_OUTPUTS)
        return DECREST_OK;
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the original model's outputs differ between rounds 0 and %zu, so "
                   "candidates cannot be checked; the command must run the model on "
                   "$DECREST_INPUTS, and write only its outputs to $DECREST_OUTPUTS",
                   DC_OPTION(command), index);
}

decrest_status dc_iterations_measure_candidate(dc_iterations *iterations,
                                               const dc_compilation *compiled,
                                               const decrest_barrier *barriers,
                                               size_t barrier_count, double max_latency_s,
                                               decrest_error *err)
{
    size_t index = iterations->rounds.count;
    DC_TRY(append_round(iterations, compiled,
                        (decrest_round){.barriers = barriers, .barrier_count = barrier_count},
                        err));
    decrest_round *round = &iterations->rounds.items[index];
    bool is_best = dc_iterations_meets_target(iterations, index) ||
                   dc_iterations_has_lower_peak(iterations, index, iterations->best_index);
    if (round->outcome == DECREST_WRONG_OUTPUTS)
        return DECREST_OK;
    if (round->trace.inference->latency_s.value > max_latency_s) {
        round->outcome = DECREST_TOO_SLOW;
    } else if (is_best && dc_iterations_has_lower_peak(iterations, index, 0)) {
        round->outcome = DECREST_BETTER;
        iterations->best_index = index;
    } else {
        round->outcome = DECREST_NO_BETTER;
    }
    return DECREST_OK;
}
