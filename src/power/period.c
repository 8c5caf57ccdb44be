#include "power/period.h"

#include "power/statistics.h"

#include <math.h>
#include <string.h>

/* Each window is resampled to POINT_COUNT points, which are the unit of a lag. */
enum { POINT_COUNT = 1024, MAX_LAG = POINT_COUNT * 2 / 5 };

static const double min_lag = 6;
static const double scale_factor = 4; /* between successive windows */
static const double min_autocorrelation = 0.4, min_hinted_autocorrelation = 0.3;

/* A smaller standard deviation, relative to the mean, is ripple or a beat frequency. */
static const double min_relative_deviation = 0.01;

typedef struct {
    double lag, height;
} autocorrelation_peak;

/* Winsorizes and standardizes `points`, and computes their normalized autocorrelation for lags 0 to
 * MAX_LAG. Returns the moments of the winsorized points. */
static dc_moments compute_autocorrelation(float *points, double *autocorrelation)
{
    float scratch[POINT_COUNT];
    memcpy(scratch, points, sizeof scratch);
    float low = dc_select_quantile(scratch, POINT_COUNT, 0.01);
    float high = dc_select_quantile(scratch, POINT_COUNT, 0.99);
    for (size_t i = 0; i < POINT_COUNT; i++)
        points[i] = dc_clamp_float(points[i], low, high);
    dc_moments moments = dc_compute_moments(points, POINT_COUNT);
    for (size_t i = 0; i < POINT_COUNT; i++)
        points[i] = (float)((points[i] - moments.mean) / moments.deviation);

    /* The normalization is the energy of the two segments that overlap at each lag. */
    double energy = 2 * dc_compute_dot_product(points, points, POINT_COUNT);
    for (size_t lag = 0; lag <= MAX_LAG; lag++) {
        float head = points[lag], tail = points[POINT_COUNT - 1 - lag];
        autocorrelation[lag] =
            2 * dc_compute_dot_product(points, points + lag, POINT_COUNT - lag) / energy;
        energy -= head * head + tail * tail;
    }
    return moments;
}

/* Returns the first peak from `first_lag` to `last_lag` that is nearly as high as the highest, or
 * zeros. A later peak is a multiple of the period, and a lower one is self-similarity within it.
 * Below `undersampled_lag` the sampling itself lowers a peak, so the tolerance is wider. */
static autocorrelation_peak find_fundamental_peak(const double *autocorrelation, double first_lag,
                                                  double last_lag, double undersampled_lag)
{
    autocorrelation_peak peaks[MAX_LAG];
    size_t count = 0;
    double max_height = 0, running_min = 1;
    for (size_t lag = 1; lag < MAX_LAG; lag++) {
        double left = autocorrelation[lag - 1], center = autocorrelation[lag];
        double right = autocorrelation[lag + 1];
        running_min = fmin(running_min, center);
        if (running_min > center / 2 || !(center > left && center >= right) ||
            (double)lag < first_lag || (double)lag > last_lag)
            continue;
        double offset = dc_interpolate_peak(left, center, right);
        double height = center + (right - left) * offset / 4;
        peaks[count++] = (autocorrelation_peak){(double)lag + offset, height};
        max_height = fmax(max_height, height);
    }
    for (size_t i = 0; i < count; i++) {
        bool is_undersampled = peaks[i].lag < undersampled_lag;
        if (1 - peaks[i].height <= 1.5 * (1 - max_height) + (is_undersampled ? 0.3 : 0.06))
            return (autocorrelation_peak){peaks[i].lag,
                                          is_undersampled ? max_height : peaks[i].height};
    }
    return (autocorrelation_peak){0};
}

/* Sets *candidate, and returns whether it is significant. */
static bool detect_period(const dc_prefix_sums *waveform, dc_interval window, bool is_widest_window,
                          double hint_s, dc_period_candidate *candidate)
{
    float points[POINT_COUNT];
    double autocorrelation[MAX_LAG + 1];
    double step_s = dc_get_duration(window) / (double)POINT_COUNT, hint_lag = hint_s / step_s;
    dc_prefix_sums_resample(waveform, window, fmax(2 * step_s, waveform->step_s), POINT_COUNT,
                            points);
    dc_moments moments = compute_autocorrelation(points, autocorrelation);
    autocorrelation_peak peak = find_fundamental_peak(
        autocorrelation, hint_lag * 0.75, hint_lag > 0 ? hint_lag * 1.25 : INFINITY,
        dc_min_inference_sample_count * waveform->step_s / step_s);
    *candidate = (dc_period_candidate){
        .period_s = peak.lag * step_s,
        .center_s = window.start_s + dc_get_duration(window) / 2,
        .autocorrelation = peak.height,
        .variance = peak.height * moments.deviation * moments.deviation,
    };
    if (hint_lag > 0)
        return peak.lag >= min_lag && peak.height >= min_hinted_autocorrelation;

    /* A lag whose multiples exceed MAX_LAG may be a fraction of the period, so it is left to a
     * wider window. */
    return peak.lag >= min_lag && (is_widest_window || peak.lag <= (double)MAX_LAG / 2.2) &&
           peak.height >= min_autocorrelation &&
           moments.deviation >= min_relative_deviation * fabs(moments.mean);
}

dc_period_candidates dc_find_periods(const dc_prefix_sums *waveform, dc_interval span,
                                     double center_s, double hint_s)
{
    dc_period_candidates candidates = {0};
    double window_s = dc_get_duration(span);
    for (size_t scale = 0; scale < DC_MAX_PERIOD_CANDIDATES; scale++) {
        double start_s = fmin(fmax(center_s - window_s / 2, span.start_s), span.end_s - window_s);
        dc_interval window = {start_s, start_s + window_s};
        dc_period_candidate candidate;
        if (detect_period(waveform, window, scale == 0, hint_s, &candidate))
            candidates.items[candidates.count++] = candidate;
        if (window_s / (double)POINT_COUNT < waveform->step_s / 3)
            break;
        window_s /= scale_factor;
    }
    return candidates;
}
