/* A sliding window of latencies. The profile cache stores this layout. */
#ifndef DC_ENGINE_LATENCY_WINDOW_H
#define DC_ENGINE_LATENCY_WINDOW_H

#include <stdint.h>

enum { DC_WINDOW_CAPACITY = 100, DC_WINDOW_RECENT_COUNT = 5 };

/* A change by this factor is a step change rather than noise. */
#define DC_LATENCY_STEP_FACTOR 1.5

/* All zeros is empty. */
typedef struct {
    float latencies_s[DC_WINDOW_CAPACITY];
    uint64_t added_count;
} dc_latency_window;

static inline void dc_latency_window_add(dc_latency_window *window, double latency_s)
{
    window->latencies_s[window->added_count++ % DC_WINDOW_CAPACITY] = (float)latency_s;
}

/* The median of the window, or of its recent values after a step change. NAN if it is empty. */
double dc_latency_window_get_median(const dc_latency_window *window);

#endif
