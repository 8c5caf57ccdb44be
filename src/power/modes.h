/* Divides the occurrences of one pattern into modes: groups of distinct duration or gain, such as
 * the throttled and the unthrottled runs of a model. */
#ifndef DC_POWER_MODES_H
#define DC_POWER_MODES_H

#include "power/pattern.h"

/* Moves the slower of two modes from *intervals to *slow_intervals, which stays empty if the
 * intervals vary only continuously. */
decrest_status dc_split_modes(dc_pool *pool, const dc_prefix_sums *waveform,
                              dc_interval_list *intervals, dc_interval_list *slow_intervals,
                              decrest_error *err);

#endif
