#include "power/statistics.h"

#include "base/error.h"
#include "base/quantile.h"
#include "base/simd.h"

#include <math.h>

/* Quickselect, with Hoare's partition. */
float dc_select_quantile(float *values, size_t count, double fraction)
{
    ptrdiff_t rank = (ptrdiff_t)dc_get_quantile_index(count, fraction, DC_QUANTILE_NEAREST);
    for (ptrdiff_t first = 0, last = (ptrdiff_t)count - 1; first < last;) {
        float pivot = values[rank];
        ptrdiff_t left = first, right = last;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (pivot < values[right])
                right--;
            if (left <= right) {
                float left_value = values[left];
                values[left++] = values[right];
                values[right--] = left_value;
            }
        }
        first = right < rank ? left : first;
        last = rank < left ? right : last;
    }
    return values[rank];
}

/* Puts the smaller of low[i] and high[i] in `low`, and the larger in `high`. */
static void order_rows(float *restrict low, float *restrict high, size_t count)
{
    typedef int32_t i32x4 __attribute__((vector_size(16)));
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        i32x4 a = (i32x4)dc_simd_load(low + i), b = (i32x4)dc_simd_load(high + i);
        i32x4 exchanged_bits = (a ^ b) & ((dc_f32x4)a > (dc_f32x4)b);
        a ^= exchanged_bits;
        b ^= exchanged_bits;
        memcpy(low + i, &a, sizeof a);
        memcpy(high + i, &b, sizeof b);
    }
    for (; i < count; i++) {
        float a = low[i], b = high[i];
        low[i] = a > b ? b : a;
        high[i] = a > b ? a : b;
    }
}

/* Batcher's odd-even merge sort. Its comparisons do not depend on the values, so one pass sorts all
 * columns at once. */
void dc_sort_columns(float *matrix, size_t row_count, size_t column_count)
{
    for (size_t run_length = 1; run_length < row_count; run_length *= 2)
        for (size_t distance = run_length; distance > 0; distance /= 2)
            for (size_t low = 0, high = distance; high < row_count; low++, high++) {
                bool is_compared = distance == run_length ? !(low & distance) : low & distance;
                if (is_compared && (low ^ high) < 2 * run_length)
                    order_rows(matrix + low * column_count, matrix + high * column_count,
                               column_count);
            }
}

void dc_compute_column_means(const float *matrix, size_t row_count, size_t column_count,
                             float *means)
{
    size_t trim_count = dc_get_trim_count(row_count);
    for (size_t column = 0; column < column_count; column++) {
        double sum = 0;
        for (size_t row = trim_count; row < row_count - trim_count; row++)
            sum += matrix[row * column_count + column];
        means[column] = (float)(sum / (double)(row_count - 2 * trim_count));
    }
}

double dc_compute_trimmed_mean(const float *values, size_t count)
{
    float sorted_values[DC_MAX_TRIMMED_COUNT], mean;
    memcpy(sorted_values, values, count * sizeof *values);
    dc_sort_columns(sorted_values, count, 1);
    dc_compute_column_means(sorted_values, count, 1, &mean);
    return mean;
}

/* The probability that Student's |t| is below sqrt(degrees_of_freedom) * tan(angle). */
static double compute_t_probability(double angle, size_t degrees_of_freedom)
{
    bool is_odd = degrees_of_freedom % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (size_t power = is_odd; power + 2 <= degrees_of_freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

/* Inverts compute_t_probability by bisection. */
double dc_compute_t_quantile(size_t degrees_of_freedom)
{
    enum { MAX_DEGREES_OF_FREEDOM = 1000 }; /* beyond this, the distribution is nearly normal */
    if (degrees_of_freedom > MAX_DEGREES_OF_FREEDOM)
        degrees_of_freedom = MAX_DEGREES_OF_FREEDOM;
    double angle = 0, step = M_PI_2;
    for (int i = 0; i < 40; i++) {
        step /= 2;
        angle += compute_t_probability(angle + step, degrees_of_freedom) < 0.95 ? step : 0;
    }
    return degrees_of_freedom ? tan(angle) * sqrt((double)degrees_of_freedom) : NAN;
}

/* The Tukey-McLaughlin interval, from the winsorized variance. Fewer than eight values are not
 * winsorized, because too few would remain to estimate the variance. */
double dc_compute_confidence_margin(const float *values, size_t count)
{
    size_t trim_count = count < 8 ? 0 : dc_get_trim_count(count);
    size_t retained_count = count - 2 * trim_count;
    float winsorized_values[DC_MAX_TRIMMED_COUNT];
    memcpy(winsorized_values, values, count * sizeof *values);
    dc_sort_columns(winsorized_values, count, 1);
    for (size_t i = 0; i < trim_count; i++) {
        winsorized_values[i] = winsorized_values[trim_count];
        winsorized_values[count - 1 - i] = winsorized_values[count - 1 - trim_count];
    }
    return dc_compute_t_quantile(retained_count - 1) *
           dc_compute_moments(winsorized_values, count).deviation *
           sqrt((double)count / (double)retained_count / ((double)retained_count - 1));
}

dc_moments dc_compute_moments(const float *values, size_t count)
{
    double sum = 0, sum_of_squares = 0;
    for (size_t i = 0; i < count; i++) {
        double offset = (double)values[i] - values[0]; /* avoids cancellation */
        sum += offset;
        sum_of_squares += offset * offset;
    }
    double mean = sum / (double)count;
    return (dc_moments){values[0] + mean,
                        sqrt(fmax(0, sum_of_squares / (double)count - mean * mean))};
}

double dc_compute_dot_product(const float *a, const float *b, size_t count)
{
    /* Two accumulators hide the latency of the additions. */
    dc_f32x4 sums = {0}, other_sums = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        sums += (dc_f32x4)dc_simd_load(a + i) * (dc_f32x4)dc_simd_load(b + i);
        other_sums += (dc_f32x4)dc_simd_load(a + i + 4) * (dc_f32x4)dc_simd_load(b + i + 4);
    }
    sums += other_sums;
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return (double)sums[0] + sums[1] + sums[2] + sums[3];
}
