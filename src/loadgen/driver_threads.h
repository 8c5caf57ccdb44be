/* Runs each model's load driver on a thread of its own, so that one model's waits and synchronous
 * runs do not delay another's requests. */
#ifndef DC_LOADGEN_DRIVER_THREADS_H
#define DC_LOADGEN_DRIVER_THREADS_H

#include "loadgen/driver.h"

typedef struct dc_driver_threads dc_driver_threads;

/* Each thread calls dc_load_driver_measure from `start_s` if its driver has a span queue, and
 * otherwise dc_load_driver_warm_up. An error in one sets `should_stop` in all. On success the
 * caller must call dc_driver_threads_join. */
decrest_status dc_driver_threads_start(dc_pool *pool, dc_load_driver *drivers, size_t driver_count,
                                       double start_s, dc_driver_threads **started_group,
                                       decrest_error *err);

/* Waits for `timeout_s`, or until a driver has failed. Returns whether one has. */
bool dc_driver_threads_wait_for_failure(dc_driver_threads *group, double timeout_s);

/* Stops the drivers, joins their threads, and clears `should_stop`. Returns the first error of a
 * driver, and then sets *failed_driver. */
decrest_status dc_driver_threads_join(dc_driver_threads *group,
                                      const dc_load_driver **failed_driver, decrest_error *err);

#endif
