/* A thread pool that runs numbered jobs concurrently, and returns their results in index order. */
#ifndef DC_CAPTURE_ORDERED_THREAD_POOL_H
#define DC_CAPTURE_ORDERED_THREAD_POOL_H

#include "base/pool.h"

typedef struct {
    uint64_t job_count;
    size_t thread_count; /* includes the calling thread, which runs jobs while it waits */
    const void *context;
    /* Allocates one result buffer, which many jobs reuse. Returns NULL if memory runs out. */
    void *(*allocate_result)(dc_pool *pool, const void *context);
    /* Called on any thread. */
    decrest_status (*run_job)(const void *context, uint64_t job_index, void *result,
                              decrest_error *err);
} dc_ordered_jobs;

typedef struct dc_ordered_thread_pool dc_ordered_thread_pool;

/* The threads are joined when `pool` is freed, so jobs.context must outlive that: if it is in the
 * same pool, allocate it before this call. */
decrest_status dc_ordered_thread_pool_start(dc_pool *pool, dc_ordered_jobs jobs,
                                            dc_ordered_thread_pool **thread_pool,
                                            decrest_error *err);

/* Waits for the next job in index order, and returns its status. *result is valid until the next
 * call. Call this at most job_count times. */
decrest_status dc_ordered_thread_pool_wait_next(dc_ordered_thread_pool *thread_pool, void **result,
                                                decrest_error *err);

#endif
