/* Measures the idle level beside an inference. */
#ifndef DC_POWER_IDLE_H
#define DC_POWER_IDLE_H

#include "power/pattern.h"

typedef struct {
    double level;     /* NAN if the capture shows none */
    double noise;     /* its standard error */
    double spread;    /* half the difference between the levels before and after */
    bool is_adjacent; /* measured in a gap next to the inference, not around a sequence of them */
} dc_idle_estimate;

/* The mean of the steady levels before and after the occurrence `index` of `pattern`, or the lower
 * one if they differ by more than their noise. */
dc_idle_estimate dc_measure_idle(const dc_overview *overview, const dc_pattern *pattern,
                                 size_t index);

#endif
