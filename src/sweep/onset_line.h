/* Linear regression of the onset (the supply voltage below which a device throttles) on the peak
 * current, with a 95% confidence band. Each pass (decrest_descent) of a voltage sweep measures one
 * onset, and the passes with similar peak currents are one data point, at their mean. A margin is
 * the half-width of a confidence interval. */
#ifndef DC_SWEEP_ONSET_LINE_H
#define DC_SWEEP_ONSET_LINE_H

#include <decrest/fit.h>

/* A line passes through any two points, so they cannot show how far models deviate from it. */
enum { DC_MIN_INTERVAL_POINTS = 3 };

typedef struct {
    size_t point_count; /* the slope is NAN below 2, and the margins below DC_MIN_INTERVAL_POINTS */
    double mean_peak_a, mean_onset_v;
    double peak_sum_of_squares; /* about mean_peak_a */
    decrest_statistic slope_v_per_a;
    double residual_margin_v; /* the residual standard deviation times the t quantile */
} dc_onset_line;

/* `passes` must be sorted by peak_a, and `count` at least 1. `step_v` is the voltage step. */
dc_onset_line dc_onset_line_fit(const decrest_descent *passes, size_t count, double step_v);

decrest_statistic dc_onset_line_evaluate(const dc_onset_line *line, double peak_a);

#endif
