#include "calibrate/constants.h"

#include "calibrate/least_squares.h"
#include "htp/estimate.h"
#include "power/prefix_sums.h"
#include "power/statistics.h"

#include <math.h>

#define DESCRIBE_FIELD(name) .key = #name, .offset = offsetof(dc_device, name)

/* base_a is the current throughout an inference, and each other *_a is what one unit adds at full
 * utilization. smoothing_s is the time constant of the supply's first-order low-pass filter. */
const dc_constant dc_constants[DC_MAX_CONSTANT_COUNT] = {
    {DESCRIBE_FIELD(matrix_macs_per_s),
     .required_capture = "a model dominated by large convolutions"},
    {DESCRIBE_FIELD(vector_bytes_per_s),
     .required_capture = "a model dominated by vector ops, such as a transformer"},
    {DESCRIBE_FIELD(dram_bytes_per_s),
     .required_capture = "a DRAM-bound model, with large weights and a small input"},
    {DESCRIBE_FIELD(base_a), .required_capture = "models that load the units differently"},
    {DESCRIBE_FIELD(matrix_a), .required_capture = "a model that keeps the matrix unit busy"},
    {DESCRIBE_FIELD(vector_a), .required_capture = "a model that keeps all vector threads busy"},
    {DESCRIBE_FIELD(dram_a), .required_capture = "a model with heavy DRAM traffic"},
    [DC_SMOOTHING] = {DESCRIBE_FIELD(smoothing_s),
                      .required_capture = "a fast capture of a model with short bursts"},
    [DC_PAUSE_FACTOR] = {DESCRIBE_FIELD(pause_factor),
                         .required_capture = "a model split with pauses, and its original"},
    [DC_SOFTMAX_FACTOR] = {DESCRIBE_FIELD(softmax_factor),
                           .required_capture = "a model with attention over many tokens"},
};

/* The residuals of adjacent bins are correlated, so the bins of one shape count as only this many
 * independent values. */
enum { SHAPE_VALUE_COUNT = 4 };

/* The length of the decay after an inference, in time constants, and its limit in samples. */
static const double tail_time_constants = 6, max_tail_count = 4096;

/* The gradient is discontinuous wherever the critical path changes, so the step of the finite
 * differences spans many such changes. */
static const double log_difference_step = 0.01;

/* Prevents overflow after a large step of the solver. */
static const double max_log_factor = 12;

static decrest_status extract_metrics(dc_pool *pool, const decrest_profile *profile,
                                      dc_observation *observation, decrest_error *err)
{
    dc_prefix_sums waveform;
    dc_interval interval = {.end_s = profile->latency_s};
    DC_TRY(dc_prefix_sums_create(pool, profile->values, profile->count, interval, &waveform, err));
    dc_prefix_sums_resample(&waveform, interval, 0, DC_SHAPE_BIN_COUNT, observation->shape_a);
    observation->metrics[DC_LATENCY_S] = profile->latency_s;
    observation->metrics[DC_PEAK_A] = profile->peak;
    observation->metrics[DC_PAPR] = profile->papr;
    return DECREST_OK;
}

decrest_status dc_observation_create(dc_pool *pool, const dc_schedule *schedule,
                                     const decrest_inference *inference,
                                     dc_observation *observation, decrest_error *err)
{
    /* In a waveform with no idle gaps, the start of an inference is uncertain. */
    bool is_continuous = inference->segmentation_method == DECREST_SEGMENTED_BY_WAVEFORM &&
                         inference->period_s < 1.02 * inference->latency_s.value;
    const decrest_profile *profile = &inference->profile;
    *observation = (dc_observation){.schedule = schedule,
                                    .window_s = profile->window_s,
                                    .has_shape = !is_continuous,
                                    .first_a = profile->values[0],
                                    .last_a = profile->values[profile->count - 1]};
    return extract_metrics(pool, profile, observation, err);
}

/* Converts the periodic steady state in `values`, the output of the supply's low-pass filter, to an
 * isolated inference: subtracts the filter's initial state, and appends `tail_count` samples of
 * decay. Returns the interval between the crossings of observation->first_a and last_a. */
static dc_interval isolate_inference(const decrest_profile *profile,
                                     const dc_observation *observation, float *values,
                                     size_t tail_count)
{
    size_t count = profile->count, rise_index = 0;
    double time_constant_s = profile->window_s, decay = exp(-profile->step_s / time_constant_s);
    double initial_state_a = values[count - 1];
    for (size_t i = 0; i < count; i++) {
        initial_state_a *= decay;
        values[i] -= (float)initial_state_a;
    }
    for (size_t i = count; i < count + tail_count; i++)
        values[i] = (float)(values[i - 1] * decay);

    while (rise_index < count / 4 && values[rise_index] < observation->first_a)
        rise_index++;
    double rise_a = values[rise_index] - values[(ptrdiff_t)rise_index - 1];
    double overshoot_fraction =
        rise_a > 0 ? fmin(1, fmax(0, (values[rise_index] - observation->first_a) / rise_a)) : 0;
    double fall_s =
        time_constant_s * log(fmax(1, values[count - 1] / fmax(observation->last_a, 1e-9)));
    return (dc_interval){
        .start_s =
            fmin((double)rise_index + 1 - overshoot_fraction, (double)count / 2) * profile->step_s,
        .end_s = profile->latency_s + fmin(fall_s, (double)tail_count * profile->step_s)};
}

/* Pads `profile` with idle samples, and applies the meter's moving mean. */
static decrest_status simulate_meter(dc_pool *pool, dc_observation *observation,
                                     bool starts_from_idle, decrest_profile *profile,
                                     decrest_error *err)
{
    double step_s = profile->step_s;
    size_t tail_count =
        (size_t)fmin(tail_time_constants * profile->window_s / step_s, max_tail_count);
    size_t count = profile->count + tail_count + 2;
    dc_interval interval = {.end_s = profile->latency_s};
    dc_interval padded_range = {.start_s = -step_s, .end_s = (double)(count - 1) * step_s};
    dc_prefix_sums waveform;
    float *values;
    DC_CHECK_ALLOC(values = DC_NEW(pool, float, count));
    memcpy(values + 1, profile->values, profile->count * sizeof *values);
    if (starts_from_idle && observation->has_shape)
        interval = isolate_inference(profile, observation, values + 1, tail_count);
    observation->lead_s = interval.start_s;
    DC_TRY(dc_prefix_sums_create(pool, values, count, padded_range, &waveform, err));
    dc_prefix_sums_resample(&waveform, interval, observation->window_s, profile->count, values);
    profile->values = values;
    profile->step_s = dc_get_duration(interval) / (double)profile->count;
    dc_profile_compute_metrics(profile, NULL, 0);
    return DECREST_OK;
}

decrest_status dc_observation_estimate(dc_pool *pool, const dc_device *device,
                                       bool starts_from_idle, dc_observation *observation,
                                       decrest_error *err)
{
    dc_estimate estimate;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_estimate_compute(pool, observation->schedule, NULL, device, &estimate, err));
    if (observation->window_s > 0)
        DC_TRY(simulate_meter(pool, observation, starts_from_idle, &estimate.profile, err));
    DC_TRY(extract_metrics(pool, &estimate.profile, observation, err));
    dc_pool_free(pool);
    return DECREST_OK;
}

/* Each parameter is the logarithm of a constant over its prior, which keeps it positive. */
typedef struct {
    dc_pool *pool;
    const dc_device_fit_input *input;
    double prior_weight;
    bool starts_from_idle;
    size_t constant_indices[DC_MAX_CONSTANT_COUNT], parameter_count;
} device_fit_context;

static dc_device build_device(const device_fit_context *context, const double *parameters)
{
    const dc_device_fit_input *input = context->input;
    dc_device device = *input->prior;
    for (size_t i = 0; i < context->parameter_count; i++) {
        size_t index = context->constant_indices[i];
        double *constant = dc_device_get_constant(&device, index);
        double prior = *constant > 0 ? *constant : 1; /* a prior of 0 could not be scaled */
        *constant = prior * exp(fmax(-max_log_factor, fmin(parameters[i], max_log_factor)));
        if (index < DC_RATE_COUNT && input->max_rates[index] > 0)
            *constant = fmin(*constant, input->max_rates[index]);
    }
    return device;
}

static decrest_status compute_residuals(void *argument, const double *parameters, double *residuals,
                                        decrest_error *err)
{
    const device_fit_context *context = argument;
    dc_device device = build_device(context, parameters);
    DC_TRY(dc_check_cancelled(context->input->observer, err));
    for (size_t i = 0; i < context->input->count; i++) {
        const dc_observation *measured = &context->input->observations[i];
        dc_observation estimate = *measured;
        DC_TRY(dc_observation_estimate(context->pool, &device, context->starts_from_idle, &estimate,
                                       err));
        for (size_t k = 0; k < DC_METRIC_COUNT; k++)
            *residuals++ =
                isnan(measured->metrics[k]) ? 0 : log(estimate.metrics[k] / measured->metrics[k]);

        double mean_a = measured->metrics[DC_PEAK_A] / measured->metrics[DC_PAPR];
        double bin_weight = sqrt((double)SHAPE_VALUE_COUNT / (double)DC_SHAPE_BIN_COUNT);
        double weight = measured->has_shape ? bin_weight / mean_a : 0;
        for (size_t k = 0; k < DC_SHAPE_BIN_COUNT; k++)
            *residuals++ = weight * (estimate.shape_a[k] - measured->shape_a[k]);
    }
    for (size_t i = 0; i < context->parameter_count; i++)
        *residuals++ = context->prior_weight * parameters[i];
    return DECREST_OK;
}

/* Waveforms align only when the latencies are close, so all throughputs start scaled by the
 * geometric mean of the prior's estimated latency over the measured one. */
static decrest_status initialize_rates(const device_fit_context *context, double *parameters,
                                       decrest_error *err)
{
    const dc_device_fit_input *input = context->input;
    double log_factor_sum = 0;
    for (size_t i = 0; i < input->count; i++) {
        const dc_observation *measured = &input->observations[i];
        dc_observation estimate = *measured;
        DC_TRY(dc_observation_estimate(context->pool, input->prior, context->starts_from_idle,
                                       &estimate, err));
        if (!isnan(measured->metrics[DC_LATENCY_S]))
            log_factor_sum += log(estimate.metrics[DC_LATENCY_S] / measured->metrics[DC_LATENCY_S]);
    }
    for (size_t i = 0; i < context->parameter_count; i++)
        if (context->constant_indices[i] < DC_RATE_COUNT)
            parameters[i] = log_factor_sum / (double)input->count;
    return DECREST_OK;
}

/* The device determines whether an inference has step edges or filtered edges, so this fits with
 * both values of starts_from_idle, and selects the lower sum of squares. */
static decrest_status fit_shapes(device_fit_context *context,
                                 const dc_least_squares_problem *problem,
                                 dc_least_squares_solution *best_solution, decrest_error *err)
{
    dc_least_squares_solution solutions[2] = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(solutions); i++) {
        context->starts_from_idle = i;
        DC_TRY(initialize_rates(context, solutions[i].parameters, err));
        DC_TRY(dc_least_squares_solve(context->pool, problem, &solutions[i], err));
    }
    context->starts_from_idle = solutions[1].sum_of_squares < solutions[0].sum_of_squares;
    *best_solution = solutions[context->starts_from_idle];
    return DECREST_OK;
}

decrest_status dc_constants_fit(dc_pool *pool, const dc_device_fit_input *input, dc_device_fit *fit,
                                decrest_error *err)
{
    device_fit_context context = {
        .pool = pool, .input = input, .prior_weight = input->prior_weight};
    for (size_t i = 0; i < DC_MAX_CONSTANT_COUNT; i++)
        if (i == DC_SOFTMAX_FACTOR ? input->should_fit_softmax_factor : !input->is_fixed[i])
            context.constant_indices[context.parameter_count++] = i;
    size_t parameter_count = context.parameter_count, shape_count = 0, metric_count = 0;
    for (size_t i = 0; i < input->count; i++) {
        shape_count += input->observations[i].has_shape;
        for (size_t k = 0; k < DC_METRIC_COUNT; k++)
            metric_count += isnan(input->observations[i].metrics[k]) ? 0u : 1u;
    }
    dc_least_squares_problem problem = {
        .parameter_count = parameter_count,
        .residual_count = input->count * (DC_METRIC_COUNT + DC_SHAPE_BIN_COUNT) + parameter_count,
        .evaluate = compute_residuals,
        .context = &context,
        .difference_step = log_difference_step,
        .tolerance = 1e-6,
    };
    dc_least_squares_solution solution = {0};
    DC_TRY(shape_count ? fit_shapes(&context, &problem, &solution, err)
                       : dc_least_squares_solve(pool, &problem, &solution, err));
    *fit = (dc_device_fit){.device = build_device(&context, solution.parameters),
                           .starts_from_idle = context.starts_from_idle,
                           .is_converged = solution.is_converged};

    double variances[DC_MAX_PARAMETERS];
    context.prior_weight = 0;
    DC_TRY(dc_least_squares_compute_variances(pool, &problem, &solution, variances, err));
    for (size_t i = 0; i < parameter_count; i++)
        fit->unit_standard_errors[context.constant_indices[i]] = sqrt(variances[i]);

    size_t value_count = metric_count + shape_count * SHAPE_VALUE_COUNT;
    fit->degrees_of_freedom = value_count > parameter_count ? value_count - parameter_count : 0;
    fit->residual_deviation = fit->degrees_of_freedom
                                  ? sqrt(solution.sum_of_squares / (double)fit->degrees_of_freedom)
                                  : NAN;
    return DECREST_OK;
}

double dc_compute_error_factor(const double *log_errors, size_t count)
{
    double sum_of_squares = 0;
    for (size_t i = 0; i < count; i++)
        sum_of_squares += log_errors[i] * log_errors[i];
    return exp(dc_compute_t_quantile(count) * sqrt(sum_of_squares / (double)count));
}
