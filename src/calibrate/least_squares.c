#include "calibrate/least_squares.h"

#include <math.h>
#include <string.h>

enum { MAX_ITERATIONS = 200 };

static const double initial_damping = 1e-3, max_damping = 1e12, damping_factor = 5;
static const double default_tolerance = 1e-10, min_pivot = 1e-12; /* both relative */

typedef struct {
    const dc_least_squares_problem *problem;
    dc_least_squares_solution *solution;                    /* the best point so far */
    double *residuals;                                      /* at the point evaluated last */
    double *jacobian;                                       /* J, in column-major order */
    double curvature[DC_MAX_PARAMETERS][DC_MAX_PARAMETERS]; /* J'J, the approximate Hessian */
    double gradient[DC_MAX_PARAMETERS]; /* J'r, where r is the vector of residuals */
    double damping;
} least_squares_solver;

static double compute_dot_product(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static decrest_status evaluate_residuals(least_squares_solver *state, const double *parameters,
                                         double *sum_of_squares, decrest_error *err)
{
    DC_TRY(state->problem->evaluate(state->problem->context, parameters, state->residuals, err));
    *sum_of_squares =
        compute_dot_product(state->residuals, state->residuals, state->problem->residual_count);
    return DECREST_OK;
}

/* Computes J by central differences at the best point, then J'J and J'r. */
static decrest_status linearize_residuals(least_squares_solver *state, decrest_error *err)
{
    const dc_least_squares_problem *problem = state->problem;
    size_t n = problem->parameter_count, m = problem->residual_count;
    double point[DC_MAX_PARAMETERS];
    memcpy(point, state->solution->parameters, sizeof point);
    for (size_t i = 0; i < n; i++) {
        double *column = state->jacobian + i * m;
        point[i] = state->solution->parameters[i] + problem->difference_step;
        DC_TRY(problem->evaluate(problem->context, point, column, err));
        point[i] = state->solution->parameters[i] - problem->difference_step;
        DC_TRY(problem->evaluate(problem->context, point, state->residuals, err));
        point[i] = state->solution->parameters[i];
        for (size_t k = 0; k < m; k++)
            column[k] = (column[k] - state->residuals[k]) / (2 * problem->difference_step);
    }
    DC_TRY(evaluate_residuals(state, point, &state->solution->sum_of_squares, err));
    for (size_t i = 0; i < n; i++) {
        state->gradient[i] = compute_dot_product(state->jacobian + i * m, state->residuals, m);
        for (size_t j = 0; j < n; j++)
            state->curvature[i][j] =
                compute_dot_product(state->jacobian + i * m, state->jacobian + j * m, m);
    }
    return DECREST_OK;
}

/* Solves (J'J + damping * I) x = b by Cholesky decomposition. Returns false if that matrix is
 * singular. */
static bool solve_normal_equations(const least_squares_solver *state, double damping,
                                   const double *b, double *x)
{
    size_t n = state->problem->parameter_count;
    double lower[DC_MAX_PARAMETERS][DC_MAX_PARAMETERS];
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++)
            lower[i][j] =
                (state->curvature[i][j] - compute_dot_product(lower[i], lower[j], j)) / lower[j][j];
        double pivot =
            state->curvature[i][i] + damping - compute_dot_product(lower[i], lower[i], i);
        if (!(pivot > min_pivot * state->curvature[i][i]))
            return false;
        lower[i][i] = sqrt(pivot);
        x[i] = (b[i] - compute_dot_product(lower[i], x, i)) / lower[i][i];
    }
    for (size_t i = n; i-- > 0;) {
        x[i] /= lower[i][i];
        for (size_t j = 0; j < i; j++)
            x[j] -= lower[i][j] * x[i];
    }
    return true;
}

static double get_max_curvature(const least_squares_solver *state)
{
    double max_curvature = 0;
    for (size_t i = 0; i < state->problem->parameter_count; i++)
        max_curvature = fmax(max_curvature, state->curvature[i][i]);
    return max_curvature;
}

/* Increases the damping until a step reduces the sum of squares, or up to max_damping. */
static decrest_status apply_damped_step(least_squares_solver *state, decrest_error *err)
{
    size_t n = state->problem->parameter_count;
    double scale = get_max_curvature(state);
    while (state->damping < max_damping) {
        double candidate[DC_MAX_PARAMETERS] = {0}, sum_of_squares = INFINITY;
        if (solve_normal_equations(state, state->damping * scale, state->gradient, candidate)) {
            for (size_t i = 0; i < n; i++)
                candidate[i] = state->solution->parameters[i] - candidate[i];
            DC_TRY(evaluate_residuals(state, candidate, &sum_of_squares, err));
        }
        if (sum_of_squares < state->solution->sum_of_squares) {
            memcpy(state->solution->parameters, candidate, sizeof candidate);
            state->solution->sum_of_squares = sum_of_squares;
            state->damping /= damping_factor;
            break;
        }
        state->damping *= damping_factor;
    }
    return DECREST_OK;
}

static decrest_status initialize_solver(dc_pool *pool, const dc_least_squares_problem *problem,
                                        dc_least_squares_solution *solution,
                                        least_squares_solver *state, decrest_error *err)
{
    size_t n = problem->parameter_count, m = problem->residual_count;
    if (n > DC_MAX_PARAMETERS || m < n)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "cannot fit %zu parameters to %zu residuals; expected at most %d "
                       "parameters, and at least as many residuals",
                       n, m, DC_MAX_PARAMETERS);
    *state = (least_squares_solver){.problem = problem,
                                    .solution = solution,
                                    .residuals = DC_NEW(pool, double, m),
                                    .jacobian = DC_NEW(pool, double, (n * m)),
                                    .damping = initial_damping};
    DC_CHECK_ALLOC(state->residuals && state->jacobian);
    DC_TRY(linearize_residuals(state, err));
    if (!isfinite(solution->sum_of_squares))
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "the residuals at the fit's initial parameters are not finite; check the data");
    return DECREST_OK;
}

decrest_status dc_least_squares_solve(dc_pool *pool, const dc_least_squares_problem *problem,
                                      dc_least_squares_solution *solution, decrest_error *err)
{
    least_squares_solver state;
    DC_TRY(initialize_solver(pool, problem, solution, &state, err));
    double tolerance = problem->tolerance > 0 ? problem->tolerance : default_tolerance;
    solution->is_converged = false;
    for (int i = 0; i < MAX_ITERATIONS; i++) {
        double previous_sum = solution->sum_of_squares;
        DC_TRY(apply_damped_step(&state, err));
        solution->is_converged =
            previous_sum - solution->sum_of_squares <= tolerance * previous_sum;
        if (solution->is_converged)
            break;
        DC_TRY(linearize_residuals(&state, err));
    }
    return DECREST_OK;
}

decrest_status dc_least_squares_compute_variances(dc_pool *pool,
                                                  const dc_least_squares_problem *problem,
                                                  dc_least_squares_solution *solution,
                                                  double *variances, decrest_error *err)
{
    least_squares_solver state;
    DC_TRY(initialize_solver(pool, problem, solution, &state, err));
    /* A small damping keeps the matrix invertible when a parameter is unidentifiable. */
    double damping = 100 * min_pivot * get_max_curvature(&state);
    for (size_t i = 0; i < problem->parameter_count; i++) {
        double unit_vector[DC_MAX_PARAMETERS] = {0}, column[DC_MAX_PARAMETERS] = {0};
        unit_vector[i] = 1;
        variances[i] =
            solve_normal_equations(&state, damping, unit_vector, column) ? column[i] : INFINITY;
    }
    return DECREST_OK;
}
