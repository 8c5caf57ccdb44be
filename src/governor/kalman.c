#include "governor/kalman.h"

static const double STEP_THRESHOLD_SIGMAS = 3;

void dc_kalman_add_coefficient(dc_kalman *filter, double mean, double sigma)
{
    size_t index = filter->coefficient_count++;
    filter->coefficients[index] = mean;
    filter->covariance[index][index] = sigma * sigma;
}

void dc_kalman_add_process_noise(dc_kalman *filter, size_t index, double sigma, double elapsed_s)
{
    filter->covariance[index][index] += sigma * sigma * elapsed_s;
}

static double compute_dot_product(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

double dc_kalman_predict(const dc_kalman *filter, const double *regressors)
{
    return compute_dot_product(filter->coefficients, regressors, filter->coefficient_count);
}

/* Projects each negative coefficient to 0, and shifts the others by their covariance with it. */
static void project_to_non_negative(dc_kalman *filter)
{
    size_t count = filter->coefficient_count;
    for (size_t i = 0; i + 1 < count; i++) {
        double shift = fmin(filter->coefficients[i], 0) / filter->covariance[i][i];
        for (size_t j = 0; shift < 0 && j < count; j++)
            filter->coefficients[j] -= shift * filter->covariance[j][i];
    }
    for (size_t i = 0; i + 1 < count; i++)
        filter->coefficients[i] = fmax(filter->coefficients[i], 0);
}

void dc_kalman_update(dc_kalman *filter, const double *regressors, double reading,
                      double noise_sigma)
{
    size_t count = filter->coefficient_count;
    double cross_covariance[DC_MAX_COEFFICIENTS];
    for (size_t i = 0; i < count; i++)
        cross_covariance[i] = compute_dot_product(filter->covariance[i], regressors, count);
    double variance =
        compute_dot_product(cross_covariance, regressors, count) + noise_sigma * noise_sigma;
    double innovation = reading - dc_kalman_predict(filter, regressors);
    double squared_innovation = innovation * innovation;
    if (squared_innovation > STEP_THRESHOLD_SIGMAS * STEP_THRESHOLD_SIGMAS * variance) {
        filter->covariance[count - 1][count - 1] += squared_innovation;
        cross_covariance[count - 1] += squared_innovation;
        variance += squared_innovation;
    }
    for (size_t i = 0; i < count; i++) {
        filter->coefficients[i] += cross_covariance[i] * innovation / variance;
        for (size_t j = 0; j < count; j++)
            filter->covariance[i][j] -= cross_covariance[i] * cross_covariance[j] / variance;
    }
    project_to_non_negative(filter);
}
