/* Fits the time model (the device constants that convert a compiled schedule into a latency) to a
 * table of measured latencies. The baseline is a regression on MACs and DRAM bytes. */
#ifndef BENCH_LATENCY_FIT_H
#define BENCH_LATENCY_FIT_H

#include "calibrate/least_squares.h"
#include "latency_table.h"

#include <math.h>

typedef struct {
    const char *key;
    size_t offset;
    double prior; /* a round value: the built-in constants depend on every row of the table */
} fitted_constant;

#define DEFINE_CONSTANT(field, value)                                                              \
    {.key = #field, .offset = offsetof(dc_device, field), .prior = (value)}

/* The first PER_SOC_CONSTANT_COUNT have a value for each SoC, and the others have one for all. */
static const fitted_constant fitted_constants[] = {
    DEFINE_CONSTANT(matrix_macs_per_s, 1e13),    DEFINE_CONSTANT(vector_bytes_per_s, 1e11),
    DEFINE_CONSTANT(dram_bytes_per_s, 5e10),     DEFINE_CONSTANT(graph_overhead_s, 1e-4),
    DEFINE_CONSTANT(matrix_overhead_macs, 1e6),  DEFINE_CONSTANT(activation_term_macs, 100),
    DEFINE_CONSTANT(int8_factor, 0.5),           DEFINE_CONSTANT(int16_factor, 1),
    DEFINE_CONSTANT(vector_overhead_bytes, 1e5), DEFINE_CONSTANT(layout_factor, 2),
};

enum {
    PER_SOC_CONSTANT_COUNT = 4,
    SHARED_CONSTANT_COUNT = DC_ARRAY_SIZE(fitted_constants) - PER_SOC_CONSTANT_COUNT,
    PARAMETER_COUNT = SOC_COUNT * PER_SOC_CONSTANT_COUNT + SHARED_CONSTANT_COUNT,
    REGRESSION_TERM_COUNT = 3,
};

/* The residual for a factor of e between a constant and its prior. */
static const double per_soc_prior_weight = 0.04, shared_prior_weight = 0.16;
static const double regression_prior_weight = 0.01;

/* Log errors far above this scale have little influence. */
static const double cauchy_scale = 0.12;

typedef struct {
    dc_device by_soc[SOC_COUNT];
} device_set;

typedef struct {
    const latency_table *table;
    dc_str excluded_family; /* empty to fit every row */
    const device_set *base; /* the source of the constants that are not fitted */
    bool is_robust;

    /* The last evaluation. Most parameters affect the rows of only one SoC. */
    device_set cached_devices;
    double *cached_log_errors;
} time_model_problem;

static double *get_constant(dc_device *device, size_t index)
{
    return (double *)((char *)device + fitted_constants[index].offset);
}

static double estimate_latency_s(const latency_row *row, const device_set *devices)
{
    return dc_estimate_simulate_schedule(&row->schedule, &devices->by_soc[row->soc_index],
                                         row->spans);
}

/* The square of the result is the Cauchy loss of `log_error`. */
static double apply_cauchy_loss(double log_error)
{
    double ratio = log_error / cauchy_scale;
    return copysign(cauchy_scale * sqrt(log1p(ratio * ratio)), log_error);
}

static void apply_rate_bounds(dc_device *device, size_t soc_index)
{
    double max_macs_per_s = socs[soc_index].max_int8_macs_per_s * fmin(device->int8_factor, 1);
    device->matrix_macs_per_s = fmin(device->matrix_macs_per_s, max_macs_per_s);
    device->vector_bytes_per_s = fmin(device->vector_bytes_per_s, max_vector_bytes_per_s);
    device->dram_bytes_per_s = fmin(device->dram_bytes_per_s, socs[soc_index].max_dram_bytes_per_s);
}

/* Each parameter is the logarithm of a constant over its prior. The shared ones come first. */
static device_set build_devices(const device_set *base, const double *parameters)
{
    device_set devices = *base;
    for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++) {
        const double *soc_parameters =
            parameters + SHARED_CONSTANT_COUNT + soc_index * PER_SOC_CONSTANT_COUNT;
        for (size_t i = 0; i < DC_ARRAY_SIZE(fitted_constants); i++)
            *get_constant(&devices.by_soc[soc_index], i) =
                fitted_constants[i].prior * exp(i < PER_SOC_CONSTANT_COUNT
                                                    ? soc_parameters[i]
                                                    : parameters[i - PER_SOC_CONSTANT_COUNT]);
        apply_rate_bounds(&devices.by_soc[soc_index], soc_index);
    }

    /* The table barely constrains sm8650's Softmax rate, so it stays as bench_table1 fitted it. */
    double vector_factor = devices.by_soc[SM8650_INDEX].vector_bytes_per_s /
                           base->by_soc[SM8650_INDEX].vector_bytes_per_s;
    for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++)
        devices.by_soc[soc_index].softmax_factor =
            base->by_soc[SM8650_INDEX].softmax_factor * vector_factor;
    return devices;
}

static bool has_same_constants(dc_device *a, dc_device *b)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(fitted_constants); i++)
        if (*get_constant(a, i) != *get_constant(b, i))
            return false;
    return a->softmax_factor == b->softmax_factor;
}

static decrest_status compute_time_model_residuals(void *context, const double *parameters,
                                                   double *residuals, decrest_error *err)
{
    (void)err;
    time_model_problem *problem = context;
    device_set devices = build_devices(problem->base, parameters);
    for (size_t i = 0; i < problem->table->count; i++) {
        const latency_row *row = &problem->table->items[i];
        double *log_error = &problem->cached_log_errors[i];
        if (!dc_str_equal(row->family, problem->excluded_family) &&
            !has_same_constants(&devices.by_soc[row->soc_index],
                                &problem->cached_devices.by_soc[row->soc_index]))
            *log_error = log(estimate_latency_s(row, &devices) / row->measured_s);
        *residuals++ = problem->is_robust ? apply_cauchy_loss(*log_error) : *log_error;
    }
    problem->cached_devices = devices;
    for (size_t i = 0; i < PARAMETER_COUNT; i++)
        *residuals++ = parameters[i] *
                       (i < SHARED_CONSTANT_COUNT ? shared_prior_weight : per_soc_prior_weight);
    return DECREST_OK;
}

static decrest_status fit_time_model(dc_pool *pool, const latency_table *table,
                                     const device_set *base, dc_str excluded_family,
                                     device_set *devices, decrest_error *err)
{
    time_model_problem problem = {.table = table, .excluded_family = excluded_family, .base = base};
    dc_least_squares_problem least_squares = {.parameter_count = PARAMETER_COUNT,
                                              .residual_count = table->count + PARAMETER_COUNT,
                                              .evaluate = compute_time_model_residuals,
                                              .context = &problem,
                                              .difference_step = 0.02,
                                              .tolerance = 0.1};
    dc_least_squares_solution solution = {0};
    DC_CHECK_ALLOC(problem.cached_log_errors = DC_NEW(pool, double, table->count));

    /* The Cauchy loss is not convex, so it starts from a coarse least-squares solution. */
    DC_TRY(dc_least_squares_solve(pool, &least_squares, &solution, err));
    problem.is_robust = true;
    least_squares.tolerance = 1e-3;
    DC_TRY(dc_least_squares_solve(pool, &least_squares, &solution, err));
    *devices = build_devices(base, solution.parameters);
    return DECREST_OK;
}

typedef struct {
    const latency_table *table;
    const latency_row *test_row;
} regression_problem;

/* A constant, a time per MAC and a time per DRAM byte, parameterized as the time model is. */
static double evaluate_regression_s(const latency_row *row, const double *parameters)
{
    return 1e-4 * exp(parameters[0]) + row->schedule.macs / 1e13 * exp(parameters[1]) +
           row->schedule.dram_bytes / 5e10 * exp(parameters[2]);
}

static decrest_status compute_regression_residuals(void *context, const double *parameters,
                                                   double *residuals, decrest_error *err)
{
    (void)err;
    const regression_problem *problem = context;
    const latency_row *test_row = problem->test_row;
    for (size_t i = 0; i < problem->table->count; i++) {
        const latency_row *row = &problem->table->items[i];
        bool is_training_row = row->soc_index == test_row->soc_index &&
                               row->precision_index == test_row->precision_index &&
                               !dc_str_equal(row->family, test_row->family);
        double log_error = log(evaluate_regression_s(row, parameters) / row->measured_s);
        *residuals++ = is_training_row ? log_error : 0;
    }
    for (size_t i = 0; i < REGRESSION_TERM_COUNT; i++)
        *residuals++ = parameters[i] * regression_prior_weight;
    return DECREST_OK;
}

/* Predicts `row` from a fit to the other families' rows with the same SoC and precision. */
static decrest_status predict_by_regression(dc_pool *pool, const latency_table *table,
                                            const latency_row *row, double *latency_s,
                                            decrest_error *err)
{
    regression_problem problem = {.table = table, .test_row = row};
    dc_least_squares_problem least_squares = {.parameter_count = REGRESSION_TERM_COUNT,
                                              .residual_count =
                                                  table->count + REGRESSION_TERM_COUNT,
                                              .evaluate = compute_regression_residuals,
                                              .context = &problem,
                                              .difference_step = 1e-4};
    dc_least_squares_solution solution = {0};
    DC_TRY(dc_least_squares_solve(pool, &least_squares, &solution, err));
    *latency_s = evaluate_regression_s(row, solution.parameters);
    return DECREST_OK;
}

#endif
