/* Grows a pattern from a few of its occurrences, or from one period, to a whole capture. */
#ifndef DC_POWER_PATTERN_MATCH_H
#define DC_POWER_PATTERN_MATCH_H

#include "power/pattern.h"

/* Finds the isolated occurrences of the template of `exemplars`, which must not be empty. `seeds`
 * are candidates of other durations. */
decrest_status dc_pattern_match_isolated(const dc_pattern_context *context,
                                         const dc_interval_list *exemplars,
                                         const dc_interval_list *seeds, dc_pattern *pattern,
                                         decrest_error *err);

/* Finds the occurrences of one period of `span`, taken near `center_s`. If `is_anchored`, the span
 * may start where an inference does. If a period includes idle time, the result is isolated. */
decrest_status dc_pattern_match_periodic(const dc_pattern_context *context, dc_interval span,
                                         bool is_anchored, double center_s, double period_s,
                                         dc_pattern *pattern, decrest_error *err);

#endif
