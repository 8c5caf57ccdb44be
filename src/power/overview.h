/* The overview of a capture (a power meter's recording): its signal, decimated to a bounded number
 * of samples and corrected for faults that only the waveform shows, and that signal's levels. */
#ifndef DC_POWER_OVERVIEW_H
#define DC_POWER_OVERVIEW_H

#include "base/warnings.h"
#include "power/signal.h"

typedef struct {
    dc_signal signal;
    dc_prefix_sums waveform;
    dc_interval_list gaps; /* the missing samples, which `waveform` bridges */

    double noise;     /* the standard deviation of one sample */
    double baseline;  /* the lowest sustained level */
    double amplitude; /* the typical level of the activity, above `baseline` */
} dc_overview;

/* A capture that is too long even after decimation is truncated, with a warning. */
decrest_status dc_overview_read(dc_pool *pool, const dc_capture *capture, dc_warnings *warnings,
                                dc_overview *overview, decrest_error *err);

/* The width in samples of a moving mean that reduces the noise to a fifth of `step`, within a
 * limit. */
size_t dc_overview_get_smoothing_width(const dc_overview *overview, double step);

/* The integral of the waveform above `level`. For a current, that is a charge. */
static inline double dc_overview_compute_charge(const dc_overview *overview, dc_interval interval,
                                                double level)
{
    return dc_get_duration(interval) *
           (dc_prefix_sums_get_mean(&overview->waveform, interval.start_s, interval.end_s) - level);
}

static inline double dc_overview_sum_charges(const dc_overview *overview,
                                             const dc_interval_list *intervals, double level)
{
    double charge = 0;
    for (size_t i = 0; i < intervals->count; i++)
        charge += dc_overview_compute_charge(overview, intervals->items[i], level);
    return charge;
}

/* Whether either end of `interval` is an end of the capture. */
static inline bool dc_overview_is_truncated(const dc_overview *overview, dc_interval interval)
{
    return dc_prefix_sums_is_boundary(&overview->waveform, interval.start_s) ||
           dc_prefix_sums_is_boundary(&overview->waveform, interval.end_s);
}

#endif
