/* Divides the activity in a capture (a power meter's recording) into populations, by matching
 * pursuit: it finds the pattern that explains the most, removes its occurrences, and repeats. */
#ifndef DC_POWER_SEGMENTATION_H
#define DC_POWER_SEGMENTATION_H

#include "power/populations.h"

/* An unknown value is NAN. */
typedef struct {
    double period_s, idle;        /* from the options */
    double latency_s;             /* from the layer timings, which may be wrong */
    const dc_interval_list *runs; /* the timings' inferences, if both files use one clock */
} dc_segmentation_hints;

typedef struct {
    dc_population_list populations;
    size_t main_index;                  /* of the most likely inference, or SIZE_MAX */
    decrest_segmentation_method method; /* by which that population was identified */

    /* If not 0, the capture has a period that is too short for its sample rate. */
    double unresolved_period_s;
} dc_segmentation;

/* Warns about a marker or marks that disagree with the waveform. */
decrest_status dc_segment_capture(dc_pool *pool, const dc_overview *overview,
                                  dc_segmentation_hints hints, dc_warnings *warnings,
                                  dc_segmentation *segmentation, decrest_error *err);

#endif
