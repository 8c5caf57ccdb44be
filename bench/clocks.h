/* POSIX clock helpers for the benchmarks. */
#ifndef BENCH_CLOCKS_H
#define BENCH_CLOCKS_H

#include <math.h>
#include <time.h>

static inline double read_clock_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double get_cpu_time_s(void)
{
    return read_clock_s(CLOCK_PROCESS_CPUTIME_ID);
}

/* `until_s` is an absolute time on the decrest_now_s clock. */
static inline void sleep_until(double until_s)
{
    struct timespec until = {.tv_sec = (time_t)until_s, .tv_nsec = (long)(fmod(until_s, 1) * 1e9)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

#endif
