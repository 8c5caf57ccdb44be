/* A mask of the samples of a waveform that are already explained, so that no sample is attributed
 * to two things. */
#ifndef DC_POWER_CLAIMS_H
#define DC_POWER_CLAIMS_H

#include "power/prefix_sums.h"

#include <string.h>

typedef struct {
    const dc_prefix_sums *waveform;
    bool *is_claimed; /* per sample */
} dc_claims;

static inline size_t dc_claims_get_index(dc_claims claims, double time_s)
{
    double position = (time_s - claims.waveform->start_s) / claims.waveform->step_s + 0.5;
    return (size_t)fmin(fmax(position, 0), (double)claims.waveform->count);
}

static inline void dc_claims_add(dc_claims claims, dc_interval interval)
{
    size_t first = dc_claims_get_index(claims, interval.start_s);
    memset(claims.is_claimed + first, true, dc_claims_get_index(claims, interval.end_s) - first);
}

/* The first unclaimed stretch that starts at or after `time_s`. It is empty at the waveform's end.
 */
static inline dc_interval dc_claims_find_free(dc_claims claims, double time_s)
{
    const bool *end = claims.is_claimed + claims.waveform->count;
    const bool *first = claims.is_claimed + dc_claims_get_index(claims, time_s);
    first = memchr(first, false, (size_t)(end - first));
    first = first ? first : end;
    const bool *last = memchr(first, true, (size_t)(end - first));
    const dc_prefix_sums *waveform = claims.waveform;
    return (dc_interval){waveform->start_s + (double)(first - claims.is_claimed) * waveform->step_s,
                         waveform->start_s +
                             (double)((last ? last : end) - claims.is_claimed) * waveform->step_s};
}

/* Whether `interval` is unclaimed, apart from a tenth at each end. */
static inline bool dc_claims_is_free(dc_claims claims, dc_interval interval)
{
    interval = dc_get_subinterval(interval, 0.1, 0.9);
    size_t first = dc_claims_get_index(claims, interval.start_s);
    return !memchr(claims.is_claimed + first, true,
                   dc_claims_get_index(claims, interval.end_s) - first);
}

#endif
