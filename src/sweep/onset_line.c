#include "sweep/onset_line.h"

#include "power/statistics.h"

#include <math.h>

/* The measured peak of one model varies between passes, so similar peaks form one data point: those
 * within the first fraction of the previous peak, over at most the second fraction of all peaks'
 * range. */
static const double max_gap_fraction = 0.02, max_range_fraction = 0.1;

/* The half-width of a 95% interval. */
static double compute_confidence_margin(double variance, size_t degrees_of_freedom)
{
    return dc_compute_t_quantile(degrees_of_freedom) * sqrt(variance);
}

/* An iterator over the groups of onsets with similar peak currents. */
typedef struct {
    const decrest_descent *next_pass, *end;
    double max_width_a;
    double peak_a, mean_onset_v;
    double sum_of_squares; /* about mean_onset_v */
    size_t count;
} onset_group;

/* Reads the next group, by Welford's algorithm. Returns false if there is none. */
static bool read_next_group(onset_group *group)
{
    *group = (onset_group){
        .next_pass = group->next_pass, .end = group->end, .max_width_a = group->max_width_a};
    double end_a = INFINITY, max_next_a = INFINITY;
    for (; group->next_pass < group->end; group->next_pass++) {
        const decrest_descent *pass = group->next_pass;
        if (pass->peak_a > max_next_a)
            break;
        if (pass->no_onset)
            continue;
        end_a = fmin(end_a, pass->peak_a + group->max_width_a);
        max_next_a = fmin(end_a, pass->peak_a * (1 + max_gap_fraction));
        double delta_v = pass->onset_v - group->mean_onset_v;
        group->count++;
        group->peak_a += (pass->peak_a - group->peak_a) / (double)group->count;
        group->mean_onset_v += delta_v / (double)group->count;
        group->sum_of_squares += delta_v * (pass->onset_v - group->mean_onset_v);
    }
    return group->count;
}

/* The repeats of a model share its bias and the voltage quantization, so they count as one point.
 * A few points can be collinear by chance, so the residual variance has a lower bound: the
 * variance of a group's mean plus the quantization noise. */
static double compute_residual_margin(const dc_onset_line *line, onset_group group, double step_v)
{
    double between_sum = 0, within_sum = 0, inverse_count_sum = 0;
    double point_count = (double)line->point_count;
    size_t between_degrees = line->point_count - 2, within_degrees = 0; /* of freedom */
    while (read_next_group(&group)) {
        between_sum +=
            pow(group.mean_onset_v - dc_onset_line_evaluate(line, group.peak_a).value, 2);
        within_sum += group.sum_of_squares;
        inverse_count_sum += 1 / (double)group.count;
        within_degrees += group.count - 1;
    }
    double min_variance = step_v * step_v / 12;
    if (within_degrees)
        min_variance += within_sum / (double)within_degrees * inverse_count_sum / point_count;
    return fmax(compute_confidence_margin(between_sum / (double)between_degrees, between_degrees),
                compute_confidence_margin(min_variance, within_degrees > between_degrees
                                                            ? within_degrees
                                                            : between_degrees));
}

dc_onset_line dc_onset_line_fit(const decrest_descent *passes, size_t count, double step_v)
{
    const onset_group first_group = {.next_pass = passes,
                                     .end = passes + count,
                                     .max_width_a = max_range_fraction *
                                                    (passes[count - 1].peak_a - passes[0].peak_a)};
    dc_onset_line line = {.slope_v_per_a = {NAN, NAN}, .residual_margin_v = NAN};
    double sum_of_products = 0;
    for (onset_group group = first_group; read_next_group(&group);) {
        line.point_count++;
        double delta_a = group.peak_a - line.mean_peak_a;
        line.mean_peak_a += delta_a / (double)line.point_count;
        line.mean_onset_v += (group.mean_onset_v - line.mean_onset_v) / (double)line.point_count;
        line.peak_sum_of_squares += delta_a * (group.peak_a - line.mean_peak_a);
        sum_of_products += delta_a * (group.mean_onset_v - line.mean_onset_v);
    }
    if (line.point_count < 2)
        return line;
    line.slope_v_per_a.value = sum_of_products / line.peak_sum_of_squares;
    if (line.point_count < DC_MIN_INTERVAL_POINTS)
        return line;
    line.residual_margin_v = compute_residual_margin(&line, first_group, step_v);
    line.slope_v_per_a.margin = line.residual_margin_v / sqrt(line.peak_sum_of_squares);
    return line;
}

decrest_statistic dc_onset_line_evaluate(const dc_onset_line *line, double peak_a)
{
    double offset_a = peak_a - line->mean_peak_a;
    double leverage =
        1 / (double)line->point_count + offset_a * offset_a / line->peak_sum_of_squares;
    return (decrest_statistic){line->mean_onset_v + line->slope_v_per_a.value * offset_a,
                               line->residual_margin_v * sqrt(leverage)};
}
