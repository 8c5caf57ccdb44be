#include "power/intervals.h"

#include "base/number.h"
#include "power/statistics.h"

#include <stdlib.h>

enum { SUBSAMPLE_COUNT = 255 };

int dc_compare_interval_starts(const void *left, const void *right)
{
    const dc_interval *a = left, *b = right;
    int order = dc_compare_values(a->start_s, b->start_s);
    return order ? order : dc_compare_values(a->end_s, b->end_s);
}

decrest_status dc_intervals_append(dc_pool *pool, dc_interval_list *list,
                                   const dc_interval_list *intervals, decrest_error *err)
{
    for (size_t i = 0; i < intervals->count; i++)
        DC_CHECK_ALLOC(DC_PUSH(pool, *list, intervals->items[i]));
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, dc_compare_interval_starts);
    return DECREST_OK;
}

size_t dc_intervals_find(const dc_interval_list *list, double time_s)
{
    size_t first = 0;
    for (size_t end = list->count; first < end;) {
        size_t middle = (first + end) / 2;
        if (dc_get_center(list->items[middle]) < time_s)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

double dc_intervals_compute_overlap_s(const dc_interval_list *list, dc_interval range)
{
    size_t index = dc_intervals_find(list, range.start_s);
    double overlap_s = 0;
    for (index -= index > 0; index < list->count; index++) {
        dc_interval interval = list->items[index];
        if (interval.start_s >= range.end_s)
            break;
        overlap_s +=
            fmax(0, fmin(interval.end_s, range.end_s) - fmax(interval.start_s, range.start_s));
    }
    return overlap_s;
}

double dc_intervals_compute_median_duration_s(const dc_interval_list *list)
{
    float durations_s[SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(list->count, SUBSAMPLE_COUNT);
    for (size_t i = 0; i < count; i++)
        durations_s[i] = (float)dc_get_duration(
            list->items[dc_get_subsample_index(list->count, SUBSAMPLE_COUNT, i)]);
    return count ? dc_select_low_median(durations_s, count) : NAN;
}

double dc_intervals_compute_median_gap_s(const dc_interval_list *list)
{
    if (list->count < 2)
        return NAN;
    float gaps_s[SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(list->count - 1, SUBSAMPLE_COUNT);
    for (size_t i = 0; i < count; i++) {
        const dc_interval *pair =
            &list->items[dc_get_subsample_index(list->count - 1, SUBSAMPLE_COUNT, i)];
        gaps_s[i] = (float)(pair[1].start_s - pair[0].end_s);
    }
    return dc_select_low_median(gaps_s, count);
}

decrest_status dc_intervals_compute_period(dc_pool *pool, const dc_interval_list *list,
                                           double *period_s, decrest_error *err)
{
    *period_s = NAN;
    if (list->count < 2)
        return DECREST_OK;
    size_t count = list->count - 1;
    float *periods_s;
    DC_CHECK_ALLOC(periods_s = DC_NEW(pool, float, count));
    for (size_t i = 0; i < count; i++)
        periods_s[i] = (float)(list->items[i + 1].start_s - list->items[i].start_s);
    double median_s = dc_select_low_median(periods_s, count);
    double interquartile_range_s =
        dc_select_quantile(periods_s, count, 0.75) - dc_select_quantile(periods_s, count, 0.25);
    double tolerance = fmin(0.05 + 5 * interquartile_range_s / median_s, 0.9);
    double sum_s = 0, inlier_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_inlier = dc_is_near(periods_s[i], median_s, tolerance);
        sum_s += is_inlier ? periods_s[i] : 0;
        inlier_count += is_inlier;
    }
    *period_s = sum_s / inlier_count;
    return DECREST_OK;
}

decrest_status dc_intervals_merge(dc_pool *pool, const dc_interval_list *list, double max_gap_s,
                                  dc_interval_list *merged, decrest_error *err)
{
    merged->count = 0;
    DC_CHECK_ALLOC(DC_RESERVE(pool, *merged, list->count));
    for (size_t i = 0; i < list->count; i++) {
        dc_interval interval = list->items[i];
        if (merged->count && interval.start_s - merged->items[merged->count - 1].end_s <= max_gap_s)
            merged->items[merged->count - 1].end_s = interval.end_s;
        else
            merged->items[merged->count++] = interval;
    }
    return DECREST_OK;
}
