/* decrest_calibrate: fits the device constants (the parameters of the NPU latency and current
 * estimate) to captures (a current meter's recordings), checks that the captures identify them, and
 * estimates the prediction error by cross-validation. A row is the result for one model and its
 * capture. A network is a model together with its split variants, which differ only in the barriers
 * that keep the NPU compiler from fusing layers. */
#include "abtest/result_file.h"
#include "base/options.h"
#include "base/warnings.h"
#include "calibrate/dataset.h"
#include "calibrate/timing_fit.h"
#include "htp/estimate.h"
#include "htp/soc.h"
#include "power/analyse.h"
#include "power/statistics.h"

#include <math.h>

/* Each cross-validation fold is a complete fit, so one fold per network would take quadratic time.
 */
enum { MAX_RECORDINGS = 64, MAX_FOLDS = 8 };

/* The regularization is weak: it only holds unidentifiable constants near their priors. */
static const double prior_weight = 0.003;

/* A lower bound on the model error, since a few captures can fit closely by chance. */
static const double min_residual_deviation = 0.01;

/* A constant is identified if its 95% interval lies within this factor. */
static const double max_interval_factor = 2;

/* Above this residual deviation, a poor fit can explain wide intervals. */
static const double max_residual_deviation = 0.1;

typedef struct {
    dc_pool *scratch_pool, *result_pool;
    decrest_calibration *result;
    dc_device prior;
    dc_calibration_dataset dataset;
    dc_device_fit_input fit_input;
    dc_device_fit fit;
    dc_timing_dataset timing_dataset;
    decrest_constant *constants; /* result->constants */
    dc_warnings sentences;       /* of the verdict */
} calibrator;

typedef DC_LIST(decrest_recording) recording_list;

static decrest_status sort_recordings(dc_pool *pool, const decrest_recording *recordings,
                                      size_t count, recording_list *captures,
                                      recording_list *ab_tests, decrest_error *err)
{
    for (size_t i = 0; i < count && count <= MAX_RECORDINGS; i++) {
        recording_list *list =
            dc_ab_is_result_file(recordings[i].capture_path) ? ab_tests : captures;
        DC_CHECK_ALLOC(DC_PUSH(pool, *list, recordings[i]));
    }
    DC_REQUIRE(captures->count >= 2 || (ab_tests->count && !captures->count),
               "the number of models is %zu; cross-validation requires 2 to %d, each with its "
               "capture, unless all have a result file of ab-test instead",
               count - ab_tests->count, MAX_RECORDINGS);
    return DECREST_OK;
}

static decrest_status parse_fixed_keys(calibrator *state, decrest_strings keys, decrest_error *err)
{
    const char *constant_keys[DC_CONSTANT_COUNT], *key_list;
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++)
        constant_keys[k] = dc_constants[k].key;
    DC_CHECK_ALLOC(key_list =
                       dc_join_strings(state->scratch_pool,
                                       (decrest_strings){constant_keys, DC_CONSTANT_COUNT}, ", "));
    for (size_t i = 0; i < keys.count; i++) {
        size_t k = 0;
        while (k < DC_CONSTANT_COUNT &&
               !dc_str_equal_ignore_case(dc_str_from_cstr(keys.items[i]), constant_keys[k]))
            k++;
        DC_REQUIRE(k < DC_CONSTANT_COUNT, "%s contains \"%s\"; expected one of %s", DC_OPTION(kept),
                   keys.items[i], key_list);
        state->fit_input.is_fixed[k] = true;
    }
    return DECREST_OK;
}

/* The 95% confidence interval runs from value / factor to value * factor. The factor is NAN with no
 * degree of freedom. */
static double compute_interval_factor(const dc_device_fit *fit, size_t constant_index)
{
    return exp(dc_compute_t_quantile(fit->degrees_of_freedom) *
               fmax(fit->residual_deviation, min_residual_deviation) *
               fit->unit_standard_errors[constant_index]);
}

static decrest_status estimate_row(calibrator *state, const dc_device_fit *fit, size_t row_index,
                                   decrest_outlook *metrics, decrest_error *err)
{
    dc_observation estimate = state->dataset.observations[row_index];
    DC_TRY(dc_observation_estimate(state->scratch_pool, &fit->device, fit->starts_from_idle,
                                   &estimate, err));
    *metrics = (decrest_outlook){.latency_s = estimate.metrics[DC_LATENCY_S],
                                 .peak_a = estimate.metrics[DC_PEAK_A],
                                 .papr = estimate.metrics[DC_PAPR]};
    return DECREST_OK;
}

static void accumulate_mean_error(const calibrator *state, size_t row_index,
                                  decrest_outlook metrics, decrest_outlook *mean)
{
    const double *measured_metrics = state->dataset.observations[row_index].metrics;
    double count = (double)state->dataset.count;
    mean->latency_s += fabs(metrics.latency_s / measured_metrics[DC_LATENCY_S] - 1) / count;
    mean->peak_a += fabs(metrics.peak_a / measured_metrics[DC_PEAK_A] - 1) / count;
    mean->papr += fabs(metrics.papr / measured_metrics[DC_PAPR] - 1) / count;
}

static double sum_errors(decrest_outlook error)
{
    return error.latency_s + error.peak_a + error.papr;
}

static decrest_status fail_poor_fit(calibrator *state, const char *keys, decrest_error *err)
{
    const decrest_calibration_row *worst_row = state->dataset.rows;
    double max_error = 0;
    for (size_t i = 0; i < state->dataset.count; i++) {
        decrest_outlook metrics, error = {0};
        DC_TRY(estimate_row(state, &state->fit, i, &metrics, err));
        accumulate_mean_error(state, i, metrics, &error);
        if (sum_errors(error) > max_error) {
            max_error = sum_errors(error);
            worst_row = &state->dataset.rows[i];
        }
    }
    return dc_fail(
        err, DECREST_BAD_INPUT,
        "%s: the best fit has a residual error of %.0f%%, and this capture has the largest; check "
        "that it was recorded with %s, and that all captures are from one device and clock mode. "
        "If they are, add models, or keep the prior values of the undetermined constants with %s "
        "%s",
        worst_row->trace.path, 100 * state->fit.residual_deviation, worst_row->model_path,
        DC_OPTION(kept), keys);
}

static decrest_status check_identifiability(calibrator *state, decrest_error *err)
{
    dc_string_list keys = {0}, requirements = {0};
    if (!state->fit.degrees_of_freedom)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%zu captures of back-to-back inferences give too few values to fit the "
                       "constants; add models, or record with idle time between inferences",
                       state->dataset.count);
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++) {
        const dc_constant *constant = &dc_constants[k];
        if (compute_interval_factor(&state->fit, k) <= max_interval_factor)
            continue;
        const char *requirement =
            dc_format(state->scratch_pool, "for %s, %s", constant->key, constant->required_capture);
        DC_CHECK_ALLOC(requirement && DC_PUSH(state->scratch_pool, requirements, requirement) &&
                       DC_PUSH(state->scratch_pool, keys, constant->key));
    }
    if (!keys.count && !state->fit.is_converged)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "the fit did not converge; check that each capture is paired with the right model");
    if (!keys.count)
        return DECREST_OK;

    const char *key_list, *requirement_list;
    DC_CHECK_ALLOC(key_list = dc_join_strings(state->scratch_pool, DC_STRINGS(keys), ","));
    DC_CHECK_ALLOC(requirement_list =
                       dc_join_strings(state->scratch_pool, DC_STRINGS(requirements), "; "));
    if (state->fit.residual_deviation > max_residual_deviation)
        return fail_poor_fit(state, key_list, err);
    return dc_fail(err, DECREST_BAD_INPUT,
                   "the captures do not determine every constant to within a factor of %g. Add "
                   "captures: %s. Or keep the prior values with %s %s",
                   max_interval_factor, requirement_list, DC_OPTION(kept), key_list);
}

/* A split model is held out with its original, unless there is only one network. */
static size_t get_fold_index(const calibrator *state, size_t row_index)
{
    const size_t *network_ids = state->dataset.network_ids;
    size_t network_index = 0;
    for (size_t i = 0; i < network_ids[row_index]; i++)
        network_index += network_ids[i] == i;
    return (state->result->networks > 1 ? network_index : row_index) % MAX_FOLDS;
}

static decrest_status evaluate_fold(calibrator *state, size_t fold_index, decrest_error *err)
{
    const dc_calibration_dataset *dataset = &state->dataset;
    dc_device_fit_input training_set = state->fit_input;
    dc_observation *observations;
    dc_device_fit fit;
    DC_CHECK_ALLOC(observations = DC_NEW(state->scratch_pool, dc_observation, dataset->count));
    training_set.observations = observations;
    training_set.count = 0;
    for (size_t i = 0; i < dataset->count; i++)
        if (get_fold_index(state, i) != fold_index)
            observations[training_set.count++] = dataset->observations[i];
    if (training_set.count == dataset->count)
        return DECREST_OK;
    dc_report_progress(training_set.observer, "cross-validating, with %zu captures held out",
                       dataset->count - training_set.count);
    DC_TRY(dc_constants_fit(state->scratch_pool, &training_set, &fit, err));
    for (size_t i = 0; i < dataset->count; i++)
        if (get_fold_index(state, i) == fold_index)
            DC_TRY(estimate_row(state, &fit, i, &dataset->rows[i].held_out, err));
    return DECREST_OK;
}

static double compute_bounded_error_factor(const double *log_errors, size_t count)
{
    double factor = dc_compute_error_factor(log_errors, count);
    return fmin(fmax(factor, exp(dc_compute_t_quantile(count) * min_residual_deviation)),
                DC_MAX_ERROR_FACTOR);
}

/* Sets the fitted device's error factors from the held-out errors. The 95% prediction interval of
 * an estimate runs from value / factor to value * factor. */
static void set_error_factors(calibrator *state)
{
    double latency_errors[MAX_RECORDINGS], peak_errors[MAX_RECORDINGS];
    size_t count = state->dataset.count;
    bool has_quantized_model = false;
    for (size_t i = 0; i < count; i++) {
        has_quantized_model |=
            dc_schedule_has_quantized_tiles(state->dataset.observations[i].schedule);
        const double *measured_metrics = state->dataset.observations[i].metrics;
        decrest_outlook held_out = state->dataset.rows[i].held_out;
        latency_errors[i] = log(held_out.latency_s / measured_metrics[DC_LATENCY_S]);
        peak_errors[i] = log(held_out.peak_a / measured_metrics[DC_PEAK_A]);
    }
    double latency_factor = compute_bounded_error_factor(latency_errors, count);
    state->fit.device.latency_error_factor = latency_factor;
    /* Captures of float models are no evidence for a narrower interval on quantized ones. */
    state->fit.device.quantized_latency_error_factor =
        fmax(latency_factor, has_quantized_model ? 1 : state->prior.quantized_latency_error_factor);
    state->fit.device.peak_error_factor = compute_bounded_error_factor(peak_errors, count);
}

static decrest_status cross_validate(calibrator *state, decrest_error *err)
{
    decrest_calibration *result = state->result;
    dc_device_fit built_in_fit = {.starts_from_idle = state->fit.starts_from_idle};
    DC_TRY(
        dc_device_select(state->scratch_pool, NULL, state->prior.soc, &built_in_fit.device, err));
    for (size_t i = 0; i < state->dataset.count; i++)
        result->networks += state->dataset.network_ids[i] == i;
    for (size_t fold_index = 0; fold_index < MAX_FOLDS; fold_index++)
        DC_TRY(evaluate_fold(state, fold_index, err));
    for (size_t i = 0; i < state->dataset.count; i++) {
        decrest_calibration_row *row = &state->dataset.rows[i];
        DC_TRY(estimate_row(state, &built_in_fit, i, &row->built_in, err));
        accumulate_mean_error(state, i, row->held_out, &result->held_out_error);
        accumulate_mean_error(state, i, row->built_in, &result->built_in_error);
    }
    set_error_factors(state);
    return DECREST_OK;
}

/* Initially every constant is held fixed at its prior value. */
static decrest_status create_constants(calibrator *state, decrest_error *err)
{
    DC_CHECK_ALLOC(state->constants =
                       DC_NEW(state->result_pool, decrest_constant, DC_CONSTANT_COUNT));
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++) {
        double value = *dc_device_get_constant(&state->prior, k);
        state->constants[k] = (decrest_constant){
            .key = dc_constants[k].key, .value = value, .low = NAN, .high = NAN, .before = value};
    }
    state->result->constants = state->constants;
    state->result->constant_count = DC_CONSTANT_COUNT;
    return DECREST_OK;
}

static decrest_status add_compile_summary(const calibrator *state, const dc_toolchain *toolchain,
                                          decrest_error *err)
{
    decrest_calibration *result = state->result;
    decrest_strings warnings;
    dc_string_list all_warnings = {0};
    result->compiles += toolchain->compile_count;
    result->cache_hits += toolchain->cache_hit_count;
    DC_TRY(dc_toolchain_copy_warnings(state->result_pool, toolchain, &warnings, err));
    for (size_t i = 0; i < result->warnings.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(state->result_pool, all_warnings, result->warnings.items[i]));
    for (size_t i = 0; i < warnings.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(state->result_pool, all_warnings, warnings.items[i]));
    result->warnings = DC_STRINGS(all_warnings);
    return DECREST_OK;
}

static decrest_status summarize_captures(calibrator *state, decrest_error *err)
{
    decrest_calibration *result = state->result;
    size_t fitted_count = 0;
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++) {
        if (state->fit_input.is_fixed[k])
            continue;
        decrest_constant *constant = &state->constants[k];
        double factor = compute_interval_factor(&state->fit, k);
        constant->value = *dc_device_get_constant(&state->fit.device, k);
        constant->low = constant->value / factor;
        constant->high = constant->value * factor;
        fitted_count++;
    }
    result->rows = state->dataset.rows;
    result->row_count = state->dataset.count;
    DC_TRY(add_compile_summary(state, &state->dataset.toolchain, err));

    decrest_outlook held_out = result->held_out_error, built_in = result->built_in_error;
    DC_WARN(&state->sentences,
            "Fitted %zu constants to %zu captures. On a held-out %s, the mean error of the "
            "estimate is %.1f%% for latency, %.1f%% for the peak and %.1f%% for PAPR. With the "
            "built-in constants it is %.1f%%, %.1f%% and %.1f%%%s.%s",
            fitted_count, result->row_count, result->networks > 1 ? "network" : "capture",
            100 * held_out.latency_s, 100 * held_out.peak_a, 100 * held_out.papr,
            100 * built_in.latency_s, 100 * built_in.peak_a, 100 * built_in.papr,
            sum_errors(held_out) < sum_errors(built_in) ? ""
                                                        : ", which is no worse: add more networks",
            result->networks > 1
                ? ""
                : " All captures are from one network, so others may have larger errors.");
    return DECREST_OK;
}

static decrest_status write_device(calibrator *state, dc_output *output, decrest_error *err)
{
    dc_str text;
    decrest_status status =
        dc_device_serialize(state->scratch_pool, &state->fit.device, &text, err);
    if (status == DECREST_BAD_INPUT)
        return dc_fail(err, status,
                       "a fitted constant is out of range (%s); check the units of the captures",
                       err->message);
    DC_TRY(status);
    DC_TRY(dc_output_write(output, text, NULL, err));
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++) {
        const decrest_constant *constant = &state->result->constants[k];
        const char *line =
            isnan(constant->low)
                ? dc_format(state->scratch_pool, "# %s was not fitted.\n", constant->key)
                : dc_format(state->scratch_pool, "# %s was fitted: 95%% within %.3g to %.3g.\n",
                            constant->key, constant->low, constant->high);
        DC_CHECK_ALLOC(line);
        DC_TRY(dc_output_write(output, dc_str_from_cstr(line), NULL, err));
    }
    return DECREST_OK;
}

static decrest_status select_prior(calibrator *state, const decrest_target *target,
                                   decrest_error *err)
{
    uint32_t soc = DC_DEFAULT_SOC;
    if (target->socs.count)
        DC_TRY(dc_soc_parse(state->scratch_pool, target->socs.items[0], &soc, err));
    DC_TRY(dc_device_select(state->scratch_pool, target->device_path, soc, &state->prior, err));
    state->prior.soc = soc;
    return DECREST_OK;
}

static decrest_status fit_captures(calibrator *state, recording_list captures,
                                   const char *output_path,
                                   const decrest_calibrate_options *options, decrest_error *err)
{
    DC_TRY(dc_calibration_dataset_load(state->scratch_pool, state->result_pool, captures.items,
                                       captures.count, output_path, options, &state->prior,
                                       &state->dataset, err));
    state->fit_input.observations = state->dataset.observations;
    state->fit_input.count = captures.count;
    dc_report_progress(&options->target.observer, "fitting");
    DC_TRY(dc_constants_fit(state->scratch_pool, &state->fit_input, &state->fit, err));
    DC_TRY(check_identifiability(state, err));
    DC_TRY(cross_validate(state, err));
    return summarize_captures(state, err);
}

/* Updates state->prior, so that a fit to captures starts from the result, with its pause_factor. */
static decrest_status fit_ab_tests(calibrator *state, recording_list ab_tests,
                                   const char *output_path, const decrest_target *target,
                                   decrest_error *err)
{
    dc_pool *pool = state->scratch_pool;
    dc_timing_dataset *dataset = &state->timing_dataset;
    bool *is_fixed = state->fit_input.is_fixed;
    DC_TRY(dc_timing_dataset_load(pool, state->result_pool, ab_tests.items, ab_tests.count,
                                  output_path, target, dataset, err));
    for (size_t i = 0; i < dataset->count; i++)
        DC_TRY(dc_timing_estimate_latency(pool, dataset, i, &state->prior,
                                          &dataset->rows[i].prior_latency_s, err));
    if (!is_fixed[DC_MATRIX_RATE] && !is_fixed[DC_VECTOR_RATE] && !is_fixed[DC_DRAM_RATE])
        DC_TRY(dc_timing_fit_rates(pool, dataset, &state->prior, state->constants, err));
    if (!is_fixed[DC_PAUSE_FACTOR])
        DC_TRY(dc_timing_fit_pause(pool, dataset, &state->prior, state->constants, err));
    is_fixed[DC_PAUSE_FACTOR] = true;
    state->fit.device = state->prior;
    state->result->ab_tests = dataset->rows;
    state->result->ab_test_count = dataset->count;
    return add_compile_summary(state, &dataset->toolchain, err);
}

/* A pause's duration depends on the vector rate, so a fit to captures requires a new pause_factor.
 */
static decrest_status finish_ab_tests(calibrator *state, decrest_error *err)
{
    dc_pool *pool = state->scratch_pool;
    const dc_timing_dataset *dataset = &state->timing_dataset;
    dc_device *device = &state->fit.device;
    const decrest_constant *pause = &state->constants[DC_PAUSE_FACTOR];
    if (state->dataset.count && !isnan(pause->low))
        DC_TRY(dc_timing_fit_pause(pool, dataset, device, state->constants, err));
    for (size_t i = 0; i < dataset->count; i++)
        DC_TRY(dc_timing_estimate_latency(pool, dataset, i, device,
                                          &dataset->rows[i].fitted_latency_s, err));
    if (!isnan(pause->low))
        DC_WARN(&state->sentences,
                "The latency that barriers added in ab-test gives a pause_factor of %.3g.",
                pause->value);
    if (state->dataset.count)
        return DECREST_OK;
    const decrest_constant *rate = &state->constants[DC_MATRIX_RATE];
    DC_WARN(&state->sentences,
            "The rates are %.3g times the prior's. Without captures, the currents and the error "
            "factors are unchanged, and nothing is held out.",
            rate->value / rate->before);
    state->result->held_out_error = state->result->built_in_error =
        (decrest_outlook){.latency_s = NAN, .peak_a = NAN, .papr = NAN};
    return DECREST_OK;
}

static decrest_status run_calibration(calibrator *state, const decrest_recording *recordings,
                                      size_t count, const char *output_path,
                                      const decrest_calibrate_options *options, decrest_error *err)
{
    const decrest_observer *observer = &options->target.observer;
    dc_outputs outputs = {.pool = state->scratch_pool};
    dc_output *output;
    recording_list captures = {0}, ab_tests = {0};
    DC_TRY(sort_recordings(state->scratch_pool, recordings, count, &captures, &ab_tests, err));
    DC_TRY(dc_trace_options_check_shareable(&options->trace, "a calibration", err));
    DC_TRY(parse_fixed_keys(state, options->kept, err));
    DC_TRY(select_prior(state, &options->target, err));
    state->prior.name = options->name ? options->name : dc_path_get_basename(output_path);
    /* Serializing the prior validates the name before the slow steps. */
    DC_TRY(dc_device_serialize(state->scratch_pool, &state->prior, &(dc_str){0}, err));
    DC_TRY(dc_output_open(&outputs, output_path, &output, err));
    DC_TRY(create_constants(state, err));
    if (ab_tests.count)
        DC_TRY(fit_ab_tests(state, ab_tests, output_path, &options->target, err));
    if (captures.count)
        DC_TRY(fit_captures(state, captures, output_path, options, err));
    if (ab_tests.count)
        DC_TRY(finish_ab_tests(state, err));
    DC_CHECK_ALLOC(state->result->verdict = dc_join_strings(
                       state->result_pool, DC_STRINGS(state->sentences.messages), " "));
    DC_TRY(write_device(state, output, err));
    DC_TRY(dc_check_cancelled(observer, err));
    return dc_outputs_commit(&outputs, err);
}

decrest_status decrest_calibrate(const decrest_recording *recordings, size_t count,
                                 const char *output_path, const decrest_calibrate_options *options,
                                 decrest_calibration **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    calibrator state = {.scratch_pool = call.scratch_pool,
                        .result_pool = call.result_pool,
                        .result = call.result,
                        .sentences = {.pool = call.scratch_pool}};
    state.fit_input = (dc_device_fit_input){
        .prior = &state.prior, .prior_weight = prior_weight, .observer = &options->target.observer};
    decrest_status status = run_calibration(&state, recordings, count, output_path, options, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
