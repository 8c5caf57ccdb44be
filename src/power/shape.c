#include "power/shape.h"

#include "power/statistics.h"

enum { MAX_MEDIAN_COUNT = 15, MAX_FIT_STEP_COUNT = 12 };

static double get_padding_fraction(const dc_shape *shape)
{
    return (double)shape->padding / (double)dc_shape_get_inner_count(shape);
}

static dc_moments standardize(float *points)
{
    dc_moments moments = dc_compute_moments(points, DC_SHAPE_POINT_COUNT);
    float mean = (float)moments.mean;
    float scale =
        moments.deviation > 1e-6 * fabs(moments.mean) ? (float)(1 / moments.deviation) : 0;
    for (size_t i = 0; i < DC_SHAPE_POINT_COUNT; i++)
        points[i] = (points[i] - mean) * scale;
    return moments;
}

size_t dc_shape_count_low_points(const dc_shape *shape, size_t first, int direction,
                                 double max_level)
{
    size_t size = dc_shape_get_inner_count(shape), count = 0;
    while (count < size &&
           dc_shape_get_level(shape, (first + (direction > 0 ? count : size - count)) % size) <=
               max_level)
        count++;
    return count;
}

float dc_shape_get_quantile(const dc_shape *shape, double fraction)
{
    dc_shape copy = *shape;
    return dc_select_quantile(copy.points, DC_SHAPE_POINT_COUNT, fraction);
}

double dc_shape_compute_inner_deviation(const dc_shape *shape)
{
    const size_t edge_count = (size_t)2 * DC_SHAPE_PADDING;
    return shape->deviation *
           dc_compute_moments(shape->points + edge_count, DC_SHAPE_POINT_COUNT - 2 * edge_count)
               .deviation;
}

dc_shape dc_shape_extract(const dc_prefix_sums *waveform, dc_interval interval, size_t padding)
{
    dc_shape shape = {.padding = padding};
    double padding_fraction = get_padding_fraction(&shape);
    dc_interval range = dc_get_subinterval(interval, -padding_fraction, 1 + padding_fraction);
    double window_s = 2 * dc_get_duration(range) / (double)DC_SHAPE_POINT_COUNT;
    dc_prefix_sums_resample(waveform, range, fmax(window_s, waveform->step_s), DC_SHAPE_POINT_COUNT,
                            shape.points);
    dc_moments moments = standardize(shape.points);
    shape.mean = moments.mean;
    shape.deviation = moments.deviation;
    return shape;
}

dc_shape dc_shape_combine(const dc_prefix_sums *waveform, const dc_interval_list *intervals,
                          size_t padding, double fraction)
{
    /* Each row has an interval's levels relative to a low quantile of them, which other loads
     * hardly move, and then that quantile. */
    enum { OFFSET_INDEX = DC_SHAPE_POINT_COUNT, COLUMN_COUNT };
    float rows[MAX_MEDIAN_COUNT][COLUMN_COUNT];
    size_t count = dc_get_subsample_count(intervals->count, MAX_MEDIAN_COUNT);
    for (size_t i = 0; i < count; i++) {
        size_t index = dc_get_subsample_index(intervals->count, MAX_MEDIAN_COUNT, i);
        dc_shape shape = dc_shape_extract(waveform, intervals->items[index], padding);
        float offset = dc_shape_get_quantile(&shape, 0.05);
        for (size_t j = 0; j < DC_SHAPE_POINT_COUNT; j++)
            rows[i][j] = (shape.points[j] - offset) * (float)shape.deviation;
        rows[i][OFFSET_INDEX] = (float)(shape.mean + offset * shape.deviation);
    }
    dc_sort_columns(&rows[0][0], count, COLUMN_COUNT);
    double rank = fraction * (double)(count - 1);
    const float *low_row = rows[(size_t)rank], *high_row = rows[(size_t)ceil(rank)];
    dc_shape template = {.padding = padding};
    for (size_t j = 0; j < DC_SHAPE_POINT_COUNT; j++)
        template.points[j] = (low_row[j] + high_row[j]) / 2;
    dc_moments moments = standardize(template.points);
    template.mean = moments.mean + (low_row[OFFSET_INDEX] + high_row[OFFSET_INDEX]) / 2;
    template.deviation = moments.deviation;
    return template;
}

double dc_shape_correlate(const dc_shape *a, const dc_shape *b)
{
    return dc_compute_dot_product(a->points, b->points, DC_SHAPE_POINT_COUNT) /
           (double)DC_SHAPE_POINT_COUNT;
}

double dc_shape_correlate_clipped(dc_shape shape, const dc_shape *template)
{
    float median = dc_shape_get_quantile(&shape, 0.5),
          gain = (float)(shape.deviation / template->deviation);
    float template_median = dc_shape_get_quantile(template, 0.5);
    float low = dc_shape_get_quantile(template, 0), high = dc_shape_get_quantile(template, 1);
    for (size_t i = 0; i < DC_SHAPE_POINT_COUNT; i++)
        shape.points[i] =
            dc_clamp_float(template_median + (shape.points[i] - median) * gain, low, high);
    return standardize(shape.points).deviation > 0.5 ? dc_shape_correlate(&shape, template) : 0;
}

dc_interval dc_step_interval_fit(dc_interval interval, const float *points, const float *reference,
                                 size_t count, double padding_fraction, float max_residual)
{
    /* The normal equations. a and b are the derivatives by the start and the end; r is the
     * residual. */
    double aa = 0, ab = 0, bb = 0, ar = 0, br = 0;
    double point_fraction = (1 + 2 * padding_fraction) / (double)count;
    for (size_t i = 1; i + 1 < count; i++) {
        double phase = ((double)i + 0.5) * point_fraction - padding_fraction;
        double slope = (reference[i + 1] - reference[i - 1]) / 2;
        double a = slope * (1 - phase), b = slope * phase;
        double r = dc_clamp_float(reference[i] - points[i], -max_residual, max_residual);
        aa += a * a;
        ab += a * b;
        bb += b * b;
        ar += a * r;
        br += b * r;
    }
    /* A waveform with one edge determines only a shift, so a change of duration is penalized. */
    double regularization = 0.01 * (aa + bb);
    aa += regularization;
    bb += regularization;
    ab -= regularization;
    double determinant = aa * bb - ab * ab;
    if (!(determinant > 0))
        return interval;
    return dc_get_subinterval(
        interval,
        point_fraction * dc_clamp_float((float)((ar * bb - br * ab) / determinant), -1, 1),
        1 + point_fraction * dc_clamp_float((float)((br * aa - ar * ab) / determinant), -1, 1));
}

dc_shape dc_shape_fit(const dc_prefix_sums *waveform, const dc_shape *template,
                      dc_interval *interval)
{
    dc_shape shape = dc_shape_extract(waveform, *interval, template->padding);
    double correlation = dc_shape_correlate(&shape, template);
    for (int i = 0; i < MAX_FIT_STEP_COUNT; i++) {
        dc_interval next_interval =
            dc_step_interval_fit(*interval, shape.points, template->points, DC_SHAPE_POINT_COUNT,
                                 get_padding_fraction(template), 1);
        dc_shape next_shape = dc_shape_extract(waveform, next_interval, template->padding);
        double gain = dc_shape_correlate(&next_shape, template) - correlation;
        if (!(gain > 0))
            break;
        *interval = next_interval;
        shape = next_shape;
        correlation += gain;
        if (gain < 0.02 * (1 - correlation) + 2e-3)
            break;
    }
    return shape;
}
