/* Finds the pattern that best explains the unclaimed activity in a capture. */
#ifndef DC_POWER_PATTERN_SEARCH_H
#define DC_POWER_PATTERN_SEARCH_H

#include "power/pattern.h"

typedef struct {
    double period_s;  /* from the options, or NAN; a pattern that contradicts it is rejected */
    double latency_s; /* from the layer timings, or NAN; a pattern of that duration is preferred */
    const dc_interval_list *marks; /* the spans of a marker pin or of marks, or NULL */
    double min_charge;             /* below which a pattern is not worth finding */
} dc_search_hints;

typedef struct {
    dc_pattern pattern; /* has no intervals if there is none */
    bool is_marked;     /* the marks enclose its occurrences, or batches of them */

    /* The period of a span in which no pattern was searched for, because a period has too few
     * samples, or 0. */
    double unresolved_period_s;
} dc_search_result;

decrest_status dc_search_pattern(const dc_pattern_context *context, dc_search_hints hints,
                                 dc_search_result *result, decrest_error *err);

#endif
