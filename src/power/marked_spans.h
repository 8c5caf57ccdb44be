/* The spans that a capture's marker pin or marks (timestamps) enclose, and checks of them against
 * its waveform. */
#ifndef DC_POWER_MARKED_SPANS_H
#define DC_POWER_MARKED_SPANS_H

#include "power/pattern.h"

/* Lists the marker's pulses without their glitches, or else the pairs of marks that enclose
 * activity. Each repair gets a warning. */
decrest_status dc_list_marked_spans(dc_pool *pool, const dc_overview *overview,
                                    dc_warnings *warnings, dc_interval_list *spans,
                                    decrest_error *err);

/* The median time by which a marked span starts after an occurrence of the same duration. NAN if
 * too few of them overlap such an occurrence. */
double dc_measure_mark_offset_s(const dc_interval_list *marks, const dc_interval_list *occurrences);

/* Whether the waveform repeats in a pattern of marked spans. A periodic signal, such as a
 * display's, can do that by chance, so it must also start and end at steps or in idle time. */
bool dc_are_marks_credible(const dc_overview *overview, const dc_pattern *pattern);

#endif
