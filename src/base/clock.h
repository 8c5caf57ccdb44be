/* The clock for timeouts and latencies. */
#ifndef DC_BASE_CLOCK_H
#define DC_BASE_CLOCK_H

#include <time.h>

/* Seconds on a monotonic clock with an arbitrary epoch. */
double dc_now_s(void);

#endif
