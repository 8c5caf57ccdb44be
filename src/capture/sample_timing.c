#include "capture/sample_timing.h"

#include "base/quantile.h"

#include <math.h>

/* Returns the mean time per sample, over the intervals of at most `max_interval_s`. Samples with
 * equal timestamps share the interval that follows them. */
static double compute_mean_period(const double *times_s, size_t count, double max_interval_s)
{
    double sum_s = 0, sample_count = 0, pending_count = 0;
    for (size_t i = 1; i < count; i++) {
        double interval_s = times_s[i] - times_s[i - 1];
        pending_count++;
        if (interval_s > 0 && interval_s <= max_interval_s) {
            sum_s += interval_s;
            sample_count += pending_count;
        }
        if (interval_s > 0)
            pending_count = 0;
    }
    return sample_count > 0 ? sum_s / sample_count : 0;
}

/* Whether the timestamps are multiples of `period_s`, apart from rounding, with few gaps. */
static bool is_uniform(const double *times_s, size_t count, double period_s)
{
    double phase_error = 0; /* in periods */
    size_t gap_count = 0;
    for (size_t i = 1; i < count; i++) {
        double periods = (times_s[i] - times_s[i - 1]) / period_s;
        gap_count += periods > 1.5;
        /* After a long gap, the recording may resume at any phase. */
        phase_error = periods > 10 ? 0 : phase_error + periods - round(periods);
        if (fabs(phase_error) > 0.2)
            return false;
    }
    return gap_count <= 1 + count / 10;
}

static double get_lower_quantile(const double *sorted_values, size_t count, double fraction)
{
    return sorted_values[dc_get_quantile_index(count, fraction, DC_QUANTILE_LOWER)];
}

decrest_status dc_estimate_sample_timing(dc_pool *pool, const double *times_s, size_t count,
                                         dc_sample_timing_estimate *estimate, decrest_error *err)
{
    double *intervals_s; /* the non-zero ones */
    size_t interval_count = 0;
    DC_CHECK_ALLOC(intervals_s = DC_NEW(pool, double, count));
    for (size_t i = 1; i < count; i++)
        if (times_s[i] > times_s[i - 1])
            intervals_s[interval_count++] = times_s[i] - times_s[i - 1];
    *estimate = (dc_sample_timing_estimate){0};
    if (interval_count == 0)
        return DECREST_OK;
    dc_sort_doubles(intervals_s, interval_count);

    double p40_s = get_lower_quantile(intervals_s, interval_count, 0.4);
    double median_s = get_lower_quantile(intervals_s, interval_count, 0.5);
    double p90_s = get_lower_quantile(intervals_s, interval_count, 0.9);
    estimate->has_duplicate_times = (count - 1 - interval_count) * 50 > count;
    estimate->is_clustered = estimate->has_duplicate_times || p40_s < p90_s / 4;
    estimate->timing = dc_make_uniform_timing(compute_mean_period(times_s, count, 1.5 * median_s));
    if (!estimate->has_duplicate_times && is_uniform(times_s, count, estimate->timing.period_s))
        return DECREST_OK;

    /* The first group of equal timestamps may be incomplete. */
    size_t first_index = 0;
    while (estimate->has_duplicate_times && interval_count > 2 &&
           times_s[first_index] == times_s[0])
        first_index++;
    double max_interval_s = 5 * p90_s;
    estimate->timing = (dc_sample_timing){
        .period_s = compute_mean_period(times_s + first_index, count - first_index, max_interval_s),
        .max_interval_s = max_interval_s,
        .is_nonuniform = !estimate->has_duplicate_times,
    };
    return DECREST_OK;
}
