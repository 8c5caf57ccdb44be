/* A sleep that the caller can cancel, through the `cancelled` callback of a decrest_observer. */
#ifndef DC_HOST_SLEEP_H
#define DC_HOST_SLEEP_H

#include "base/error.h"

/* Sleeps for `duration_s`, checking for cancellation at least every 50 ms. If `observer` is NULL,
 * it cannot fail or return early. */
decrest_status dc_sleep_cancellable(double duration_s, const decrest_observer *observer,
                                    decrest_error *err);

#endif
