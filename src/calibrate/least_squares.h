/* Nonlinear least squares for a few parameters, by the Levenberg-Marquardt method. */
#ifndef DC_CALIBRATE_LEAST_SQUARES_H
#define DC_CALIBRATE_LEAST_SQUARES_H

#include "base/pool.h"

enum { DC_MAX_PARAMETERS = 32 };

typedef struct {
    size_t parameter_count, residual_count;
    decrest_status (*evaluate)(void *context, const double *parameters, double *residuals,
                               decrest_error *err);
    void *context;

    /* The step of the finite differences, so all parameters need the same scale. A large step
     * smooths small discontinuities of the gradient. */
    double difference_step;
    double tolerance; /* the relative decrease that ends the iteration; 0 selects 1e-10 */
} dc_least_squares_problem;

typedef struct {
    double parameters[DC_MAX_PARAMETERS];
    double sum_of_squares;
    bool is_converged; /* before the iteration limit */
} dc_least_squares_solution;

/* Iterates from the initial values in solution->parameters to a local minimum. */
decrest_status dc_least_squares_solve(dc_pool *pool, const dc_least_squares_problem *problem,
                                      dc_least_squares_solution *solution, decrest_error *err);

/* Sets the sum of squares at solution->parameters, and computes each parameter's variance for
 * residuals of unit variance. That of an unidentifiable parameter is very large. */
decrest_status dc_least_squares_compute_variances(dc_pool *pool,
                                                  const dc_least_squares_problem *problem,
                                                  dc_least_squares_solution *solution,
                                                  double *variances, decrest_error *err);

#endif
