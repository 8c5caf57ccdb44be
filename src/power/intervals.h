/* Intervals of time, and lists of them. A list is sorted by start, and its intervals overlap little
 * or not at all. */
#ifndef DC_POWER_INTERVALS_H
#define DC_POWER_INTERVALS_H

#include "capture/capture.h"

#include <math.h>

static inline double dc_get_duration(dc_interval interval)
{
    return interval.end_s - interval.start_s;
}

static inline double dc_get_center(dc_interval interval)
{
    return (interval.start_s + interval.end_s) / 2;
}

/* The part of `interval` from `start_fraction` to `end_fraction` of its duration. */
static inline dc_interval dc_get_subinterval(dc_interval interval, double start_fraction,
                                             double end_fraction)
{
    return (dc_interval){interval.start_s + start_fraction * dc_get_duration(interval),
                         interval.start_s + end_fraction * dc_get_duration(interval)};
}

static inline bool dc_is_near(double value, double expected, double relative_tolerance)
{
    return fabs(value - expected) <= relative_tolerance * expected;
}

/* A subsample has up to `max_count` evenly spaced items of a list. */
static inline size_t dc_get_subsample_count(size_t count, size_t max_count)
{
    return count < max_count ? count : max_count;
}

/* The index in the list of the subsample's item `sample_index`. */
static inline size_t dc_get_subsample_index(size_t count, size_t max_count, size_t sample_index)
{
    return (2 * sample_index + 1) * count / (2 * dc_get_subsample_count(count, max_count));
}

/* For qsort, of intervals or of structs that begin with one. */
int dc_compare_interval_starts(const void *left, const void *right);

/* Adds `intervals` to *list, which need not be in order yet, and sorts it. */
decrest_status dc_intervals_append(dc_pool *pool, dc_interval_list *list,
                                   const dc_interval_list *intervals, decrest_error *err);

/* The index of the first interval whose center is at or after `time_s`, or list->count. */
size_t dc_intervals_find(const dc_interval_list *list, double time_s);

/* The time within `range` that the intervals cover. */
double dc_intervals_compute_overlap_s(const dc_interval_list *list, dc_interval range);

/* Both are medians over a subsample. They are NAN if the list is too short. */
double dc_intervals_compute_median_duration_s(const dc_interval_list *list);
double dc_intervals_compute_median_gap_s(const dc_interval_list *list);

/* The mean time between consecutive starts, without outliers. NAN for fewer than two intervals. */
decrest_status dc_intervals_compute_period(dc_pool *pool, const dc_interval_list *list,
                                           double *period_s, decrest_error *err);

/* Replaces *merged with `list`, in which intervals at most `max_gap_s` apart are joined. */
decrest_status dc_intervals_merge(dc_pool *pool, const dc_interval_list *list, double max_gap_s,
                                  dc_interval_list *merged, decrest_error *err);

#endif
