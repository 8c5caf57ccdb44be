/* Tests the least-squares solver, and the fit of the device constants: the throughputs ("rates")
 * and currents with which decrest simulates a schedule, the ops of a model on the NPU's matrix,
 * vector and DMA units. An observation holds the latency, the peak current, the peak-to-average
 * ratio and the waveform ("shape") of one inference. */
#include "support.h"

#include "calibrate/constants.h"
#include "calibrate/least_squares.h"

enum { POINT_COUNT = 20 };

static decrest_status compute_rosenbrock_residuals(void *context, const double *parameters,
                                                   double *residuals, decrest_error *err)
{
    (void)context, (void)err;
    residuals[0] = 10 * (parameters[1] - parameters[0] * parameters[0]);
    residuals[1] = 1 - parameters[0];
    return DECREST_OK;
}

static void test_solver_minimizes_the_rosenbrock_function(void **state)
{
    fixture *f = *state;
    dc_least_squares_solution solution = {.parameters = {-1.2, 1}};
    dc_least_squares_problem problem = {.parameter_count = 2,
                                        .residual_count = 2,
                                        .evaluate = compute_rosenbrock_residuals,
                                        .difference_step = 1e-6};
    assert_ok(f, dc_least_squares_solve(f->pool, &problem, &solution, &f->err));
    assert_true(solution.is_converged);
    assert_near(solution.parameters[0], 1, 1e-6);
    assert_near(solution.parameters[1], 1, 1e-6);
}

typedef struct {
    double x[POINT_COUNT], y[POINT_COUNT];
} line_points;

static decrest_status compute_line_residuals(void *context, const double *parameters,
                                             double *residuals, decrest_error *err)
{
    (void)err;
    const line_points *data = context;
    for (size_t i = 0; i < POINT_COUNT; i++)
        residuals[i] = parameters[0] + parameters[1] * data->x[i] - data->y[i];
    return DECREST_OK;
}

static decrest_status fit_line(fixture *f, line_points *data, dc_least_squares_solution *solution,
                               double *variances)
{
    dc_least_squares_problem problem = {.parameter_count = 2,
                                        .residual_count = POINT_COUNT,
                                        .evaluate = compute_line_residuals,
                                        .context = data,
                                        .difference_step = 0.1};
    *solution = (dc_least_squares_solution){0};
    DC_TRY(dc_least_squares_solve(f->pool, &problem, solution, &f->err));
    return dc_least_squares_compute_variances(f->pool, &problem, solution, variances, &f->err);
}

static void test_line_fit_matches_the_closed_form(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        line_points data;
        double mean_x = 0, mean_y = 0, xx = 0, xy = 0, yy = 0;
        for (size_t i = 0; i < POINT_COUNT; i++) {
            data.x[i] = 4 * dc_random_uniform(&f->random);
            data.y[i] = 3 + 0.15 * data.x[i] + dc_random_uniform(&f->random);
            mean_x += data.x[i] / (double)POINT_COUNT;
            mean_y += data.y[i] / (double)POINT_COUNT;
        }
        for (size_t i = 0; i < POINT_COUNT; i++) {
            xx += (data.x[i] - mean_x) * (data.x[i] - mean_x);
            xy += (data.x[i] - mean_x) * (data.y[i] - mean_y);
            yy += (data.y[i] - mean_y) * (data.y[i] - mean_y);
        }
        double slope = xy / xx, variances[2];

        dc_least_squares_solution solution;
        assert_ok(f, fit_line(f, &data, &solution, variances));
        assert_near(solution.parameters[0], mean_y - slope * mean_x, 1e-5);
        assert_near(solution.parameters[1], slope, 1e-5);
        assert_near(solution.sum_of_squares, yy - slope * xy, 1e-7);
        assert_near(variances[0], 1 / (double)POINT_COUNT + mean_x * mean_x / xx, 1e-7);
        assert_near(variances[1], 1 / xx, 1e-7);
    }
}

static void test_unidentifiable_parameters_have_large_variances(void **state)
{
    fixture *f = *state;
    line_points data;
    for (size_t i = 0; i < POINT_COUNT; i++) {
        data.x[i] = 2;
        data.y[i] = (double)(i % 2);
    }
    double variances[2];
    dc_least_squares_solution solution;
    assert_ok(f, fit_line(f, &data, &solution, variances));
    assert_near(solution.parameters[0] + 2 * solution.parameters[1], 0.5, 1e-6);
    assert_greater_than(variances[0], 1e6);
    assert_greater_than(variances[1], 1e6);
}

static decrest_status fail_cancelled(void *context, const double *parameters, double *residuals,
                                     decrest_error *err)
{
    (void)context, (void)parameters, (void)residuals;
    return dc_fail(err, DECREST_CANCELLED, "stop");
}

static void test_solver_rejects_invalid_problems(void **state)
{
    fixture *f = *state;
    dc_least_squares_solution solution = {0};
    dc_least_squares_problem underdetermined_problem = {.parameter_count = 3,
                                                        .residual_count = 2,
                                                        .evaluate = compute_rosenbrock_residuals,
                                                        .difference_step = 1};
    dc_least_squares_problem cancelled_problem = {.parameter_count = 2,
                                                  .residual_count = 2,
                                                  .evaluate = fail_cancelled,
                                                  .difference_step = 1};
    assert_fails(f, dc_least_squares_solve(f->pool, &underdetermined_problem, &solution, &f->err),
                 DECREST_BAD_ARGUMENT, "3 parameters to 2 residuals");
    assert_fails(f, dc_least_squares_solve(f->pool, &cancelled_problem, &solution, &f->err),
                 DECREST_CANCELLED, "stop");
    assert_fails(f, fit_line(f, &(line_points){.y = {NAN}}, &solution, NULL), DECREST_BAD_INPUT,
                 "finite");
}

/* One op on each unit, each up to a few milliseconds long. */
static dc_schedule *create_random_schedule(fixture *f)
{
    double macs = 3e10 * dc_random_uniform(&f->random);
    dc_op ops[] = {
        {.unit = DC_HTP_MATRIX, .macs = macs, .useful_macs = macs * dc_random_uniform(&f->random)},
        {.unit = DC_HTP_VECTOR, .on_chip_bytes = 5e7 * dc_random_uniform(&f->random)},
        {.unit = DC_HTP_DMA, .dram_bytes = 2e8 * dc_random_uniform(&f->random)},
    };
    dc_schedule *schedule = DC_NEW(f->pool, dc_schedule, 1);
    for (size_t i = 0; i < DC_ARRAY_SIZE(ops); i++) {
        ops[i].is_async = dc_random_below(&f->random, 2);
        assert_true(DC_PUSH(f->pool, schedule->ops, ops[i]));
    }
    return schedule;
}

enum { TRAINING_COUNT = 30, TEST_COUNT = 5 };

/* Simulates observations of *true_device, and fits the first TRAINING_COUNT of them. */
static dc_device_fit fit_simulated_device(fixture *f, double prior_weight, dc_device *true_device,
                                          dc_observation *observations)
{
    dc_device prior;
    assert_ok(f, dc_device_read(f->pool, NULL, &prior, &f->err));
    prior.vector_bytes_per_s = 2e10;
    prior.smoothing_s = 5e-4; /* a shorter time constant needs more samples, and slows the test */
    *true_device = prior;
    true_device->matrix_macs_per_s *= 0.6;
    true_device->vector_bytes_per_s *= 1.5;
    true_device->dram_bytes_per_s *= 0.5;
    true_device->matrix_a *= 1.4; /* the matrix unit's current */
    true_device->base_a *= 2;     /* the constant part of the current */
    true_device->smoothing_s *= 0.7;
    prior.vector_a = 0;
    for (size_t i = 0; i < TRAINING_COUNT + TEST_COUNT; i++) {
        observations[i] = (dc_observation){
            .schedule = create_random_schedule(f), .window_s = 1e-4, .has_shape = i % 2};
        assert_ok(f,
                  dc_observation_estimate(f->pool, true_device, false, &observations[i], &f->err));
    }
    dc_device_fit fit;
    dc_device_fit_input input = {.observations = observations,
                                 .count = TRAINING_COUNT,
                                 .prior = &prior,
                                 .prior_weight = prior_weight};
    assert_ok(f, dc_constants_fit(f->pool, &input, &fit, &f->err));
    return fit;
}

static void test_fitted_device_predicts_held_out_schedules(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 1)) {
        dc_device true_device;
        dc_observation observations[TRAINING_COUNT + TEST_COUNT];
        dc_device_fit fit = fit_simulated_device(f, 0.003, &true_device, observations);
        for (size_t k = 0; k < DC_CONSTANT_COUNT; k++)
            assert_near(*dc_device_get_constant(&fit.device, k) /
                            *dc_device_get_constant(&true_device, k),
                        1, 0.02);
        for (size_t i = TRAINING_COUNT; i < DC_ARRAY_SIZE(observations); i++) {
            dc_observation estimate = observations[i];
            assert_ok(f, dc_observation_estimate(f->pool, &fit.device, false, &estimate, &f->err));
            for (size_t k = 0; k < DC_METRIC_COUNT; k++)
                assert_near(estimate.metrics[k] / observations[i].metrics[k], 1, 0.02);
        }
    }
}

/* pause_factor scales the duration of a pause, the low-power ops that decrest may insert into a
 * model. No schedule here has one, so that constant is unidentifiable despite the strong prior. */
static void test_prior_does_not_reduce_standard_errors(void **state)
{
    fixture *f = *state;
    dc_device true_device;
    dc_observation observations[TRAINING_COUNT + TEST_COUNT];
    dc_device_fit fit = fit_simulated_device(f, 1, &true_device, observations);
    assert_greater_than(fit.unit_standard_errors[DC_PAUSE_FACTOR], 1e3);
    for (size_t k = 0; k < DC_PAUSE_FACTOR; k++)
        assert_less_than(fit.unit_standard_errors[k], 10);
}

static void test_fit_bounds_rates_and_ignores_nan_metrics(void **state)
{
    fixture *f = *state;
    dc_device prior;
    assert_ok(f, dc_device_read(f->pool, NULL, &prior, &f->err));
    dc_op transfer = {.unit = DC_HTP_DMA, .dram_bytes = 1e8};
    dc_schedule schedule = {.ops = {.items = &transfer, .count = 1}};
    dc_observation observation = {.schedule = &schedule, .metrics = {5e-4, NAN, NAN}};
    dc_device_fit_input input = {.observations = &observation, .count = 1, .prior = &prior};
    for (size_t k = 0; k < DC_CONSTANT_COUNT; k++)
        input.is_fixed[k] = k != DC_DRAM_RATE;

    dc_device_fit fit;
    assert_ok(f, dc_constants_fit(f->pool, &input, &fit, &f->err));
    assert_near(fit.device.dram_bytes_per_s / 200e9, 1, 1e-4);
    assert_int_equal(fit.degrees_of_freedom, 0);
    input.max_rates[DC_DRAM_RATE] = 100e9;
    assert_ok(f, dc_constants_fit(f->pool, &input, &fit, &f->err));
    assert_near(fit.device.dram_bytes_per_s, 100e9, 0);
}

static double draw_normal(fixture *f)
{
    double sum = 0;
    for (int i = 0; i < 12; i++)
        sum += dc_random_uniform(&f->random);
    return sum - 6;
}

static void test_error_factor_covers_95_percent_of_new_errors(void **state)
{
    enum { TRIAL_COUNT = 4000, ERROR_COUNT = 4 };
    fixture *f = *state;
    double covered_count = 0;
    while (next_seed(f, TRIAL_COUNT)) {
        double log_errors[ERROR_COUNT];
        for (size_t i = 0; i < ERROR_COUNT; i++)
            log_errors[i] = 0.2 * draw_normal(f);
        double factor = dc_compute_error_factor(log_errors, ERROR_COUNT);
        covered_count += fabs(0.2 * draw_normal(f)) <= log(factor);
    }
    assert_near(covered_count / (double)TRIAL_COUNT, 0.95, 0.012);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_solver_minimizes_the_rosenbrock_function),
        TEST(test_line_fit_matches_the_closed_form),
        TEST(test_unidentifiable_parameters_have_large_variances),
        TEST(test_solver_rejects_invalid_problems),
        TEST(test_fitted_device_predicts_held_out_schedules),
        TEST(test_fit_bounds_rates_and_ignores_nan_metrics),
        TEST(test_error_factor_covers_95_percent_of_new_errors),
        TEST(test_prior_does_not_reduce_standard_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
