/* Estimation from noisy readings: a first-order low-pass filter, and a Kalman filter for the
 * coefficients of a linear model. The last coefficient is an offset; the others are constrained to
 * be non-negative. */
#ifndef DC_GOVERNOR_KALMAN_H
#define DC_GOVERNOR_KALMAN_H

#include <math.h>
#include <stddef.h>

enum { DC_MAX_COEFFICIENTS = 6 };

typedef struct {
    size_t coefficient_count;
    double coefficients[DC_MAX_COEFFICIENTS];
    double covariance[DC_MAX_COEFFICIENTS][DC_MAX_COEFFICIENTS];
} dc_kalman;

/* Appends a coefficient whose prior has this mean and standard deviation. */
void dc_kalman_add_coefficient(dc_kalman *filter, double mean, double sigma);

/* Adds `elapsed_s` of a random walk whose standard deviation after one second is `sigma`. */
void dc_kalman_add_process_noise(dc_kalman *filter, size_t index, double sigma, double elapsed_s);

double dc_kalman_predict(const dc_kalman *filter, const double *regressors);

/* The last regressor must be 1. An innovation beyond 3 standard deviations is attributed to a step
 * of the offset. */
void dc_kalman_update(dc_kalman *filter, const double *regressors, double reading,
                      double noise_sigma);

/* Advances an exponential moving average by `elapsed_s`. A NAN `average` restarts at `value`. */
static inline double dc_update_average(double average, double value, double elapsed_s,
                                       double time_constant_s)
{
    return isnan(average) ? value : value + (average - value) * exp(-elapsed_s / time_constant_s);
}

#endif
