/* The utilization of each kind of compute unit, derived from cumulative activity counters. */
#ifndef DC_GOVERNOR_USAGE_H
#define DC_GOVERNOR_USAGE_H

#include <decrest/conditions.h>

/* Cumulative counters of inference, profiling runs included. They never decrease. */
typedef struct {
    /* By decrest_unit_kind. A kind that is fully used gains 1 s per second, so a run on one of N
     * CPU workers counts for 1 / N of its duration. */
    double busy_s[DECREST_UNIT_KINDS];
    uint64_t served_count;
    uint32_t performance_level; /* the NPU's, since the previous observation */
} dc_activity;

/* The activity between two observations. Arrays are indexed by decrest_unit_kind. */
typedef struct {
    double elapsed_s, rate_hz;
    double utilization[DECREST_UNIT_KINDS];
    double power_utilization[DECREST_UNIT_KINDS]; /* times the performance level's power factor */
    double work_utilization[DECREST_UNIT_KINDS];  /* divided by its latency factor */
} dc_usage_sample;

/* A delayed sensor reading may reflect any of this many samples. */
enum { DC_USAGE_HISTORY_LENGTH = 3 };

/* Zero-initialize it. */
typedef struct {
    bool has_observation;
    double observed_at_s;
    dc_activity activity;                             /* at `observed_at_s` */
    dc_usage_sample history[DC_USAGE_HISTORY_LENGTH]; /* the newest first */
    dc_usage_sample mean;                             /* a moving average over a few seconds */
    double baseline_busy_s[DECREST_UNIT_KINDS];       /* per request, at performance level 0 */
    double latency_factor; /* relative to that baseline; above 1 under throttling */
} dc_usage;

/* The time constant of dc_usage.mean. Power readings use it too, so that the ratio of the two
 * averages is valid during a transient. */
extern const double dc_usage_time_constant_s;

/* Returns false, and changes nothing, if `now_s` is too close to the previous observation for the
 * counters' differences to be meaningful. */
bool dc_usage_observe(dc_usage *usage, double now_s, const dc_activity *activity);

/* The maximum utilization of `kind` in the history. */
double dc_usage_get_max_utilization(const dc_usage *usage, size_t kind);

#endif
