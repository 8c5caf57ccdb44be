/* Submitting one model's requests to its runtime, at a fixed rate or as fast as it serves them. A
 * sample is one set of input tensors. Each request that is offered (generated) is either served,
 * dropped or failed. */
#ifndef DC_LOADGEN_DRIVER_H
#define DC_LOADGEN_DRIVER_H

#include "loadgen/history.h"
#include "loadgen/span_queue.h"

#include <stdatomic.h>

typedef struct dc_request_slot dc_request_slot;

typedef struct {
    size_t offered, served, dropped, failed, delayed;
} dc_request_counts;

typedef struct {
    /* Set by the caller. */
    dc_pool *pool; /* only this driver's thread allocates from it */
    const char *model_path;
    uint32_t model_index;
    decrest_loadgen_options options; /* with the defaults applied */
    bool counts_failures;            /* a failed inference does not end the run */
    decrest_runtime *runtime;
    const decrest_samples *inputs; /* requests cycle through them */

    bool is_settled; /* decrest_settle has succeeded; the warm-up's calling thread owns it */

    /* Set by the caller before dc_load_driver_measure. */
    const decrest_runtime_report *initial_report; /* lists the units */
    dc_span_queue *span_queue;
    dc_history_recorder *recorder; /* may be NULL */

    /* Any thread may access these. */
    atomic_bool should_stop;    /* offer no more requests, and return */
    atomic_bool has_run_shapes; /* the warm-up has completed a request of each input shape */

    /* Set by dc_load_driver_measure. */
    dc_request_counts counts;
    DC_LIST(double) latencies_s; /* in order of completion */
    double elapsed_s;
    decrest_samples outputs;     /* copies, if options.output_directory is set */
    decrest_error first_failure; /* if counts.failed is not 0 */

    /* Private. */
    dc_request_slot *slots;
    size_t slot_count;
} dc_load_driver;

/* Runs a request of each input shape, and then applies the load, unmeasured, until `should_stop`.
 * Requests may still be in flight on return. */
decrest_status dc_load_driver_warm_up(dc_load_driver *driver, decrest_error *err);

/* Collects the requests that are in flight. Returns DECREST_BUSY if none completes for a while, so
 * that the caller can check for cancellation and call it again. */
decrest_status dc_load_driver_drain(dc_load_driver *driver, decrest_error *err);

/* Applies the load from `start_s`, for options.request_count requests or options.duration_s, and
 * waits until none is in flight. Returns early at `should_stop`. */
decrest_status dc_load_driver_measure(dc_load_driver *driver, double start_s, decrest_error *err);

#endif
