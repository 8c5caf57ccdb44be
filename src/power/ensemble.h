/* Ensemble averaging: aligns the inferences of a capture (a power meter's recording) in time, and
 * averages them sample by sample. */
#ifndef DC_POWER_ENSEMBLE_H
#define DC_POWER_ENSEMBLE_H

#include "power/idle.h"
#include "power/statistics.h"

#include <decrest/trace.h>

typedef struct {
    dc_interval interval; /* in capture time */
    dc_prefix_sums signal, voltage;
    dc_idle_estimate idle;
    double offset;           /* subtracted from `signal`, to cancel a drift of the idle level */
    const float *knot_times; /* see dc_ensemble */
} dc_ensemble_member;

/* The members are an evenly spaced subset of the inferences. Each is shifted and scaled to match
 * the others, onto a common axis ("ensemble time") on which it runs from 0 to duration_s. */
typedef struct {
    dc_ensemble_member members[DC_MAX_TRIMMED_COUNT];
    size_t count;
    bool has_voltage;  /* in every member */
    double duration_s; /* the trimmed mean of the members' durations */
    double step_s;     /* the sample period */
    double window_s;   /* of the moving mean */
    double shift_s;    /* by which the alignment moved the members' starts, on average */

    decrest_statistic idle; /* beside the members; NAN if most have none */

    /* If the layers' durations vary, each member is also warped: the ensemble time knot_times[i]
     * maps to the member's knot_times[i], with linear interpolation. Otherwise knot_count is 0. */
    const float *knot_times;
    size_t knot_count;
} dc_ensemble;

/* Reads each member, and `padding_fraction` of its duration on each side. `window_s` is that of the
 * moving mean. If `follows_idle`, the members' offsets are set. */
decrest_status dc_ensemble_read(dc_pool *pool, const dc_overview *overview,
                                const dc_pattern *pattern, double window_s, double padding_fraction,
                                bool follows_idle, dc_ensemble *ensemble, decrest_error *err);

typedef struct {
    size_t count;
    const float *values;        /* the trimmed mean across the members */
    const float *low, *high;    /* their 10th and 90th percentiles */
    const float *member_values; /* `count` samples of each member, one member after another */
} dc_ensemble_mean;

/* Computes each member's moving mean over `range`, in ensemble time, and their statistics. */
decrest_status dc_ensemble_compute_mean(dc_pool *pool, const dc_ensemble *ensemble,
                                        dc_channel channel, dc_interval range,
                                        dc_ensemble_mean *mean, decrest_error *err);

#endif
