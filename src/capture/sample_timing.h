/* The spacing of a recording's samples, and its estimation from their timestamps. */
#ifndef DC_CAPTURE_SAMPLE_TIMING_H
#define DC_CAPTURE_SAMPLE_TIMING_H

#include "base/pool.h"

typedef struct {
    double period_s;       /* the nominal interval between samples */
    double max_interval_s; /* a longer interval is a gap */
    bool is_nonuniform;
} dc_sample_timing;

static inline dc_sample_timing dc_make_uniform_timing(double period_s)
{
    return (dc_sample_timing){.period_s = period_s, .max_interval_s = 1.5 * period_s};
}

typedef struct {
    dc_sample_timing timing;  /* period_s is 0 if all timestamps are equal */
    bool has_duplicate_times; /* over 2% of the timestamps equal the previous one */
    bool is_clustered;        /* many intervals are zero, or much shorter than the others */
} dc_sample_timing_estimate;

/* Estimates the timing from `count` non-decreasing timestamps. */
decrest_status dc_estimate_sample_timing(dc_pool *pool, const double *times_s, size_t count,
                                         dc_sample_timing_estimate *estimate, decrest_error *err);

#endif
