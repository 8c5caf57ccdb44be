/* The interval over which a trial measures its request rate. */
#ifndef BENCH_TIME_WINDOW_H
#define BENCH_TIME_WINDOW_H

#include <math.h>

typedef struct {
    double start_s, end_s;
} time_window;

/* The fraction of a run that is inside `window`. A sum of these counts requests without the
 * rounding error of whole ones, which is large if the window is only a few runs long. */
static inline double time_window_compute_overlap(time_window window, double start_s, double end_s)
{
    double overlap_s = fmin(end_s, window.end_s) - fmax(start_s, window.start_s);
    return overlap_s > 0 ? overlap_s / (end_s - start_s) : 0;
}

#endif
