#include "engine/latency_window.h"

#include "base/quantile.h"

#include <math.h>
#include <stdbool.h>

static double get_median_of_latest(const dc_latency_window *window, size_t max_count)
{
    double sorted[DC_WINDOW_CAPACITY];
    size_t count = window->added_count < max_count ? (size_t)window->added_count : max_count;
    for (size_t i = 0; i < count; i++)
        sorted[i] = window->latencies_s[(window->added_count - 1 - i) % DC_WINDOW_CAPACITY];
    dc_sort_doubles(sorted, count);
    return count ? sorted[dc_get_quantile_index(count, 0.5, DC_QUANTILE_LOWER)] : NAN;
}

double dc_latency_window_get_median(const dc_latency_window *window)
{
    double median_s = get_median_of_latest(window, DC_WINDOW_CAPACITY);
    double recent_s = get_median_of_latest(window, DC_WINDOW_RECENT_COUNT);
    bool has_stepped = recent_s > median_s * DC_LATENCY_STEP_FACTOR ||
                       recent_s * DC_LATENCY_STEP_FACTOR < median_s;
    return has_stepped ? recent_s : median_s;
}
