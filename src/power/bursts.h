/* Detects bursts by thresholding a waveform. A burst is here any span of activity above the
 * baseline: an inference, a part of one, a sequence of them, or an unrelated load. */
#ifndef DC_POWER_BURSTS_H
#define DC_POWER_BURSTS_H

#include "power/claims.h"
#include "power/overview.h"

/* Lists the unclaimed spans that exceed `baseline` by `threshold_fraction` of the overview's
 * amplitude, or by four times the noise if that is more. */
decrest_status dc_find_bursts(dc_pool *pool, const dc_overview *overview, dc_claims claims,
                              double baseline, double threshold_fraction, dc_interval_list *bursts,
                              decrest_error *err);

#endif
