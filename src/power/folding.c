#include "power/folding.h"

enum { LEVEL_POINT_COUNT = 256 };

/* Fractions of the inference's mean above idle at which an edge is detected. */
static const double low_edge_fraction = 0.05, high_edge_fraction = 0.15;

/* An idle level is about as low as the lowest tenth of an inference. */
static bool is_idle_level(const dc_folded_inference *inference, double level)
{
    float points[LEVEL_POINT_COUNT];
    dc_prefix_sums_resample(&inference->waveform, inference->bounds, 0, LEVEL_POINT_COUNT, points);
    double height = dc_compute_moments(points, LEVEL_POINT_COUNT).mean - level;
    return height > 0.005 * fabs(level) &&
           level <= dc_select_quantile(points, LEVEL_POINT_COUNT, 0.1) + 0.1 * height;
}

/* Scans the mean waveform from `start_s` in `direction` (1 or -1), and returns the 50% point of its
 * first rise above `threshold`. The first pass finds the rise, and measures its height above `idle`
 * for the second. */
static double find_rise(const dc_folded_inference *inference, double idle, double threshold,
                        double start_s, double direction)
{
    const dc_prefix_sums *waveform = &inference->waveform;
    double step_s = inference->ensemble.step_s / 4 * direction;
    double rise_s = 2 * inference->ensemble.window_s * direction, time_s = start_s;
    for (int pass = 0; pass < 2; pass++) {
        while (fabs(time_s - start_s) < inference->ensemble.duration_s &&
               dc_prefix_sums_get_mean(waveform, time_s - 2 * step_s, time_s + 2 * step_s) <
                   threshold)
            time_s += step_s;
        threshold =
            (idle + dc_prefix_sums_get_mean(waveform, time_s + rise_s, time_s + 1.5 * rise_s)) / 2;
    }
    return time_s - step_s / 2;
}

/* Returns the edge near `start_s`, as find_rise does. Between the two thresholds, a flat stretch is
 * a layer that draws little current. A sloping one is the supply's decay, and adds to
 * edge_margin_s. */
static double find_edge(dc_folded_inference *inference, double idle, double noise, double start_s,
                        double direction)
{
    const dc_prefix_sums *waveform = &inference->waveform;
    double height = dc_prefix_sums_get_mean(waveform, 0, inference->ensemble.duration_s) - idle;
    double high_threshold = idle + high_edge_fraction * height;
    double low_threshold = fmin(idle + fmax(low_edge_fraction * height, 4 * noise), high_threshold);

    /* Leaves the inference first, without reaching a neighbor. */
    double step_s = inference->ensemble.step_s,
           max_distance_s = inference->is_back_to_back ? 0 : inference->ensemble.duration_s / 8;
    for (size_t i = 0; (double)i * step_s < max_distance_s; i++) {
        double time_s = start_s - (double)i * step_s * direction;
        if (dc_prefix_sums_get_mean(waveform, time_s - step_s / 2, time_s + step_s / 2) <
            low_threshold) {
            start_s = time_s;
            break;
        }
    }
    dc_interval stretch = {find_rise(inference, idle, low_threshold, start_s, direction),
                           find_rise(inference, idle, high_threshold, start_s, direction)};
    dc_interval outer_part = dc_get_subinterval(stretch, 0.1, 0.4);
    dc_interval inner_part = dc_get_subinterval(stretch, 0.5, 0.8);
    double length_s = dc_get_duration(stretch) * direction;
    if (length_s > 3 * inference->ensemble.window_s &&
        dc_is_near(dc_prefix_sums_get_mean(waveform, outer_part.start_s, outer_part.end_s) - idle,
                   dc_prefix_sums_get_mean(waveform, inner_part.start_s, inner_part.end_s) - idle,
                   0.2))
        return stretch.start_s;
    inference->edge_margin_s += 1.5 * fmax(0, length_s);
    return stretch.end_s;
}

/* Moves the bounds to the edges of the mean waveform. A template locates an edge only roughly, and
 * a period may include idle time. */
static void refine_bounds(const dc_overview *overview, const dc_pattern *pattern, double idle,
                          dc_folded_inference *inference)
{
    const dc_ensemble *ensemble = &inference->ensemble;
    double duration_s = ensemble->duration_s, step_s = ensemble->step_s;
    double noise = overview->noise *
                   sqrt(overview->waveform.step_s / ensemble->window_s / (double)ensemble->count);
    dc_interval bounds = {find_edge(inference, idle, noise, 0, 1),
                          find_edge(inference, idle, noise, duration_s, -1)};
    double min_idle_s = pattern->is_back_to_back ? 0.02 * duration_s + step_s : -INFINITY;
    if (dc_get_duration(bounds) > 2 * step_s && duration_s - dc_get_duration(bounds) > min_idle_s) {
        inference->bounds = bounds;
        inference->is_back_to_back = false;
        inference->has_known_start = true;
    }
}

/* The mean size of the steps that reverse the previous one, or 0 if too few do to be noise. */
static double estimate_noise(const dc_prefix_sums *signal, dc_interval interval, double tolerance)
{
    double sum = 0, count = 0, previous_step = 0;
    for (size_t i = 1; i < signal->count; i++) {
        double step =
            dc_prefix_sums_get_sample(signal, i) - dc_prefix_sums_get_sample(signal, i - 1);
        bool is_reversal = step * previous_step < 0 && fabs(step) > tolerance;
        sum += is_reversal ? fmin(fabs(step), fabs(previous_step)) : 0;
        count += is_reversal;
        previous_step = step;
    }
    return count > dc_get_duration(interval) / signal->step_s / 4 ? sum / count : 0;
}

/* Noise makes the highest value the rarest. If most members have more samples at that value than
 * just below it, the meter or the supply saturates. Returns that value, or NAN. */
static double find_clipping_level(const dc_ensemble *ensemble, double noise)
{
    double max_sample = -INFINITY;
    const dc_ensemble_member *end = ensemble->members + ensemble->count;
    for (const dc_ensemble_member *member = ensemble->members; member < end; member++)
        for (size_t i = 0; i < member->signal.count; i++) {
            double sample = dc_prefix_sums_get_sample(&member->signal, i);
            max_sample = sample > max_sample ? sample : max_sample;
        }
    size_t clipped_count = 0;
    double tolerance = 1e-6 * fabs(max_sample);
    if (noise <= 10 * tolerance) /* a quiet idle level can read as one value */
        noise = estimate_noise(&ensemble->members->signal, ensemble->members->interval, tolerance);
    for (const dc_ensemble_member *member = ensemble->members; member < end; member++) {
        double equal_s = 0, near_s = 0;
        for (size_t i = 0; i < member->signal.count; i++) {
            double distance = max_sample - dc_prefix_sums_get_sample(&member->signal, i);
            equal_s += distance <= tolerance ? member->signal.step_s : 0;
            near_s += distance <= 2 * noise ? member->signal.step_s : 0;
        }
        clipped_count += equal_s > 2.5 * ensemble->step_s && 3 * equal_s > 2 * near_s;
    }
    return noise > 10 * tolerance && 2 * clipped_count > ensemble->count ? max_sample : NAN;
}

decrest_status dc_fold_pattern(dc_pool *pool, const dc_overview *overview,
                               const dc_pattern *pattern, dc_folding_options options,
                               dc_folded_inference *inference, decrest_error *err)
{
    /* Layer alignment can shift a back-to-back inference by half its duration. */
    double padding_fraction = pattern->is_back_to_back && options.has_layers ? 0.6 : 0.2;
    dc_ensemble *ensemble = &inference->ensemble;
    DC_TRY(dc_ensemble_read(pool, overview, pattern, options.window_s, padding_fraction,
                            isnan(options.idle), ensemble, err));
    inference->bounds = (dc_interval){0, ensemble->duration_s};
    inference->edge_margin_s = hypot(ensemble->step_s, ensemble->window_s / 2);
    inference->is_back_to_back = pattern->is_back_to_back;
    inference->has_known_start = pattern->has_known_start;
    inference->clipping_level = find_clipping_level(ensemble, overview->noise);

    dc_ensemble_mean mean;
    dc_interval range = dc_get_subinterval(inference->bounds, -0.15, 1.15);
    DC_TRY(dc_ensemble_compute_mean(pool, ensemble, DC_CHANNEL_SIGNAL, range, &mean, err));
    DC_TRY(dc_prefix_sums_create(pool, mean.values, mean.count, range, &inference->waveform, err));
    inference->idle = is_idle_level(inference, ensemble->idle.value)
                          ? ensemble->idle
                          : (decrest_statistic){NAN, NAN};
    double idle =
        isnan(inference->idle.value) && options.idle > 0 ? options.idle : inference->idle.value;
    if (!pattern->has_exact_edges && !isnan(idle))
        refine_bounds(overview, pattern,
                      pattern->is_back_to_back ? idle : fmax(idle, pattern->gap_level), inference);
    return DECREST_OK;
}
