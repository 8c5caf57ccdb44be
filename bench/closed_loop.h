/* A closed-loop load on a runtime, through the public API: each completed request is replaced at
 * once, so that a constant number is in flight. The model must have static shapes. */
#ifndef BENCH_CLOSED_LOOP_H
#define BENCH_CLOSED_LOOP_H

#include "base/pool.h"

#include <decrest/runtime.h>

typedef struct {
    decrest_runtime *runtime;
    uint32_t in_flight;                   /* with 1, requests run inline */
    uint32_t pending_count;               /* submitted, and not yet collected */
    __typeof__(decrest_collect) *collect; /* decrest_collect initially */
    double open_s;                        /* the duration of decrest_open */

    /* Called for each completed request, unless it is NULL. */
    void (*on_completion)(void *context, const decrest_request *request);
    void *context;
} closed_loop;

/* Opens a runtime, which `pool` closes, and writes sample inputs to each of its requests. */
decrest_status closed_loop_open(dc_pool *pool, const char *path,
                                const decrest_runtime_options *options, closed_loop **loop,
                                decrest_error *err);

/* Submits all free requests, and completes one. */
decrest_status closed_loop_step(closed_loop *loop, decrest_error *err);

/* Completes one pending request. */
decrest_status closed_loop_collect(closed_loop *loop, decrest_error *err);

/* Completes all pending requests. */
decrest_status closed_loop_drain(closed_loop *loop, decrest_error *err);

/* Runs the load until the best plan is active, and drains it. *settle_s is the time that this took,
 * or INFINITY if `timeout_s` expired first. */
decrest_status closed_loop_settle(closed_loop *loop, double timeout_s, double *settle_s,
                                  decrest_error *err);

#endif
