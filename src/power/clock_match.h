/* Estimates the offset and the drift between a profiler's clock and that of a capture (a power
 * meter's recording). A "run" is an inference as the profiler timed it. */
#ifndef DC_POWER_CLOCK_MATCH_H
#define DC_POWER_CLOCK_MATCH_H

#include "capture/capture.h"

typedef struct {
    double offset_s; /* the start of the first run, on the capture's clock */
    double drift;    /* the fraction by which the capture's clock is faster */
    bool is_matched; /* the runs are these inferences; if false, the other fields are invalid */
} dc_clock_match;

/* Pairs the profiler's `runs` with the capture's `inferences` by the pattern of their start times,
 * and fits a line to the pairs. Neither list may be empty. Among offsets that match equally well,
 * the one nearest `expected_offset_s` is selected. */
dc_clock_match dc_match_clocks(const dc_interval_list *runs, const dc_interval_list *inferences,
                               double expected_offset_s);

#endif
