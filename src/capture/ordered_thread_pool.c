#include "capture/ordered_thread_pool.h"

#include "base/thread.h"

enum { SLOTS_PER_THREAD = 3 };

typedef struct {
    void *result;
    bool is_done;
    decrest_error err;
} job_slot;

struct dc_ordered_thread_pool {
    dc_ordered_jobs jobs;
    job_slot *slots; /* a ring buffer: job i uses slots[i % slot_count] */
    pthread_t *workers;
    size_t slot_count, worker_count;

    pthread_mutex_t mutex; /* guards the fields below, and each slot's is_done */
    pthread_cond_t job_done, slot_released;
    uint64_t started_count, returned_count, released_count; /* of jobs */
    bool is_stopping;
};

/* Runs the next job, with the mutex unlocked meanwhile. Returns false if no job remains or no slot
 * is free. */
static bool run_next_job_locked(dc_ordered_thread_pool *thread_pool)
{
    const dc_ordered_jobs *jobs = &thread_pool->jobs;
    uint64_t job_index = thread_pool->started_count;
    if (job_index == jobs->job_count ||
        job_index == thread_pool->released_count + thread_pool->slot_count)
        return false;
    thread_pool->started_count++;
    job_slot *slot = &thread_pool->slots[job_index % thread_pool->slot_count];
    pthread_mutex_unlock(&thread_pool->mutex);
    slot->err.status = jobs->run_job(jobs->context, job_index, slot->result, &slot->err);
    pthread_mutex_lock(&thread_pool->mutex);
    slot->is_done = true;
    pthread_cond_signal(&thread_pool->job_done);
    return true;
}

static void *run_worker(void *argument)
{
    dc_ordered_thread_pool *thread_pool = argument;
    pthread_mutex_lock(&thread_pool->mutex);
    while (!thread_pool->is_stopping)
        if (!run_next_job_locked(thread_pool))
            pthread_cond_wait(&thread_pool->slot_released, &thread_pool->mutex);
    pthread_mutex_unlock(&thread_pool->mutex);
    return NULL;
}

decrest_status dc_ordered_thread_pool_wait_next(dc_ordered_thread_pool *thread_pool, void **result,
                                                decrest_error *err)
{
    pthread_mutex_lock(&thread_pool->mutex);
    thread_pool->released_count = thread_pool->returned_count;
    pthread_cond_signal(&thread_pool->slot_released);
    job_slot *slot = &thread_pool->slots[thread_pool->returned_count % thread_pool->slot_count];
    thread_pool->returned_count++;
    while (!slot->is_done)
        if (!run_next_job_locked(thread_pool))
            pthread_cond_wait(&thread_pool->job_done, &thread_pool->mutex);
    slot->is_done = false;
    pthread_mutex_unlock(&thread_pool->mutex);

    *result = slot->result;
    if (slot->err.status != DECREST_OK)
        *err = slot->err;
    return slot->err.status;
}

static void join_workers(void *resource)
{
    dc_ordered_thread_pool *thread_pool = resource;
    pthread_mutex_lock(&thread_pool->mutex);
    thread_pool->is_stopping = true;
    pthread_cond_broadcast(&thread_pool->slot_released);
    pthread_mutex_unlock(&thread_pool->mutex);
    for (size_t i = 0; i < thread_pool->worker_count; i++)
        pthread_join(thread_pool->workers[i], NULL);
}

decrest_status dc_ordered_thread_pool_start(dc_pool *pool, dc_ordered_jobs jobs,
                                            dc_ordered_thread_pool **thread_pool,
                                            decrest_error *err)
{
    size_t thread_count = jobs.job_count > 1 && jobs.thread_count > 1 ? jobs.thread_count : 1;
    size_t slot_count = thread_count > 1 ? thread_count * SLOTS_PER_THREAD : 1;
    job_slot *slots;
    pthread_t *workers;
    DC_CHECK_ALLOC(slots = DC_NEW(pool, job_slot, slot_count));
    DC_CHECK_ALLOC(workers = DC_NEW(pool, pthread_t, thread_count));
    for (size_t i = 0; i < slot_count; i++)
        DC_CHECK_ALLOC(slots[i].result = jobs.allocate_result(pool, jobs.context));
    /* Allocated last, so that the workers are joined before their buffers are freed. */
    DC_CHECK_ALLOC(*thread_pool = dc_pool_alloc_resource(pool, sizeof **thread_pool, join_workers));
    **thread_pool = (dc_ordered_thread_pool){
        .jobs = jobs,
        .slots = slots,
        .workers = workers,
        .slot_count = slot_count,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .job_done = PTHREAD_COND_INITIALIZER,
        .slot_released = PTHREAD_COND_INITIALIZER,
    };
    /* If a worker cannot be started, the other threads run its jobs. */
    for (size_t i = 0; i < thread_count - 1; i++) {
        if (!dc_thread_start(&workers[i], run_worker, *thread_pool))
            break;
        (*thread_pool)->worker_count++;
    }
    return DECREST_OK;
}
