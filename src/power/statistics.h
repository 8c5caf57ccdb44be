/* Statistics of float arrays, most of them robust to outliers. Each `count` must be at least 1. */
#ifndef DC_POWER_STATISTICS_H
#define DC_POWER_STATISTICS_H

#include <decrest/base.h>

enum { DC_MAX_TRIMMED_COUNT = 64 };

/* Returns the quantile `fraction` (0 to 1), at the nearest rank. Reorders `values`. */
float dc_select_quantile(float *values, size_t count, double fraction);

/* The 49th percentile, which for a small even `count` is the low median. Reorders `values`. */
static inline float dc_select_low_median(float *values, size_t count)
{
    return dc_select_quantile(values, count, 0.49);
}

/* Sorts each column of a matrix that is stored row by row. */
void dc_sort_columns(float *matrix, size_t row_count, size_t column_count);

/* The number of values that a trimmed mean discards at each end: a quarter, and at least one of
 * three. */
static inline size_t dc_get_trim_count(size_t count)
{
    return count == 3 ? 1 : count / 4;
}

/* Stores the trimmed mean of each column of a matrix in `means`. The columns must be sorted. */
void dc_compute_column_means(const float *matrix, size_t row_count, size_t column_count,
                             float *means);

/* The trimmed mean of up to DC_MAX_TRIMMED_COUNT values. */
double dc_compute_trimmed_mean(const float *values, size_t count);

/* The half-width of the trimmed mean's 95% confidence interval. NAN if `count` is 1. */
double dc_compute_confidence_margin(const float *values, size_t count);

/* The 97.5th percentile of Student's t distribution. NAN if `degrees_of_freedom` is 0. */
double dc_compute_t_quantile(size_t degrees_of_freedom);

typedef struct {
    double mean;
    double deviation; /* the population standard deviation */
} dc_moments;

dc_moments dc_compute_moments(const float *values, size_t count);
double dc_compute_dot_product(const float *a, const float *b, size_t count);

static inline float dc_clamp_float(float value, float low, float high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* Parabolic interpolation of a peak from three evenly spaced samples. Returns its offset from
 * `center`, from -1 to 1 samples, or 0 if the parabola has no maximum. */
static inline double dc_interpolate_peak(double left, double center, double right)
{
    double curvature = 2 * center - left - right;
    return curvature > 0 ? dc_clamp_float((float)((right - left) / (2 * curvature)), -1, 1) : 0;
}

#endif
