/* The shape of an interval of a waveform: its low-resolution outline, independent of its duration,
 * offset and gain. A template is the median shape of several intervals. */
#ifndef DC_POWER_SHAPE_H
#define DC_POWER_SHAPE_H

#include "power/prefix_sums.h"

enum {
    DC_SHAPE_POINT_COUNT = 64,
    DC_SHAPE_PADDING = 4, /* in points; it includes the edges of an interval between idle times */
};

typedef struct {
    float points[DC_SHAPE_POINT_COUNT]; /* standardized; all 0 if `deviation` is */
    double mean, deviation;             /* of the points before standardization */
    size_t padding;                     /* the number of points outside each end of the interval */
} dc_shape;

/* The number of points inside the interval. */
static inline size_t dc_shape_get_inner_count(const dc_shape *shape)
{
    return DC_SHAPE_POINT_COUNT - 2 * shape->padding;
}

/* The waveform's value at the point `inner_index` inside the interval. */
static inline double dc_shape_get_level(const dc_shape *shape, size_t inner_index)
{
    return shape->mean + shape->deviation * shape->points[shape->padding + inner_index];
}

/* The number of inner points from `first` on, in `direction` (1 or -1) and wrapping around, that
 * are at most `max_level`. */
size_t dc_shape_count_low_points(const dc_shape *shape, size_t first, int direction,
                                 double max_level);

/* A quantile of the standardized points, at the nearest rank. */
float dc_shape_get_quantile(const dc_shape *shape, double fraction);

/* The standard deviation of the levels, without the points near either end. */
double dc_shape_compute_inner_deviation(const dc_shape *shape);

dc_shape dc_shape_extract(const dc_prefix_sums *waveform, dc_interval interval, size_t padding);

/* The quantile `fraction` at each point, over a subsample of `intervals`, which must not be empty.
 */
dc_shape dc_shape_combine(const dc_prefix_sums *waveform, const dc_interval_list *intervals,
                          size_t padding, double fraction);

/* Pearson's correlation coefficient. */
double dc_shape_correlate(const dc_shape *a, const dc_shape *b);

/* The same, after clipping `shape` to the range of `template` around their medians. A large step at
 * one end then hardly matters. */
double dc_shape_correlate_clipped(dc_shape shape, const dc_shape *template);

/* Moves the ends of *interval to fit `template`, and returns the shape there. */
dc_shape dc_shape_fit(const dc_prefix_sums *waveform, const dc_shape *template,
                      dc_interval *interval);

/* One Gauss-Newton step, of at most one point, that moves the ends of `interval` so that its
 * `points` fit `reference`. Both have `count` points, which extend `padding_fraction` beyond each
 * end. Residuals are clipped to `max_residual`, which limits the influence of a glitch. */
dc_interval dc_step_interval_fit(dc_interval interval, const float *points, const float *reference,
                                 size_t count, double padding_fraction, float max_residual);

#endif
