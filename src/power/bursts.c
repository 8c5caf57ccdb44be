#include "power/bursts.h"

decrest_status dc_find_bursts(dc_pool *pool, const dc_overview *overview, dc_claims claims,
                              double baseline, double threshold_fraction, dc_interval_list *bursts,
                              decrest_error *err)
{
    const dc_prefix_sums *waveform = &overview->waveform;
    double height = threshold_fraction * overview->amplitude;
    size_t width = dc_overview_get_smoothing_width(overview, height);
    height = fmax(fmax(height, 4 * overview->noise / sqrt((double)width)), 0.005 * fabs(baseline));

    /* Window i is the `width` samples from i. Most bursts are far above the threshold, so a window
     * exceeds it as soon as it has one of their samples. */
    const double *sums = waveform->sums, threshold_sum = (baseline + height) * (double)width;
    const bool *is_claimed = claims.is_claimed + width / 2;
    size_t window_count = waveform->count - width + 1;
    *bursts = (dc_interval_list){0};
    for (size_t end = 0; end < window_count;) {
        size_t first = end;
        while (first < window_count &&
               (is_claimed[first] || !(sums[first + width] - sums[first] > threshold_sum)))
            first++;
        end = first;
        while (end < window_count && !is_claimed[end] &&
               sums[end + width] - sums[end] > threshold_sum)
            end++;
        size_t start_index = first ? first + width - 1 : 0;
        size_t end_index = end < window_count ? end : waveform->count;
        dc_interval burst = {waveform->start_s + (double)start_index * waveform->step_s,
                             waveform->start_s + (double)end_index * waveform->step_s};
        if (end - first > width + 1) /* a single outlier can cause a shorter span */
            DC_CHECK_ALLOC(DC_PUSH(pool, *bursts, burst));
    }
    return DECREST_OK;
}
