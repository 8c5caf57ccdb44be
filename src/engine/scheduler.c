#include "engine/scheduler.h"

#include "base/options.h"

#include <math.h>

struct dc_scheduler_thread {
    struct dc_scheduler_thread *next;
    pthread_t handle;
};

void dc_scheduler_enqueue_locked(dc_scheduler *scheduler, dc_job *job, double now_s)
{
    job->state = DC_JOB_WAITING;
    dc_admission_enqueue(&scheduler->admission, &job->ticket, now_s);
}

void dc_scheduler_cancel_locked(dc_scheduler *scheduler, dc_job *job)
{
    if (job->state != DC_JOB_WAITING)
        return;
    dc_admission_cancel(&scheduler->admission, &job->ticket);
    job->state = DC_JOB_IDLE;
    pthread_cond_signal(&job->changed);
}

void dc_scheduler_finish_locked(dc_scheduler *scheduler, dc_job *job, double now_s)
{
    dc_admission_finish(&scheduler->admission, &job->ticket, now_s);
    job->state = DC_JOB_IDLE;
}

static void push_job_locked(dc_unit_queue *queue, dc_job *job)
{
    dc_job **link = &queue->jobs;
    while (*link)
        link = &(*link)->next;
    *link = job;
    job->next = NULL;
    job->state = DC_JOB_QUEUED;
    pthread_cond_signal(&queue->has_job);
}

dc_job *dc_unit_queue_pop_locked(dc_unit_queue *queue)
{
    dc_job *job = queue->jobs;
    if (job)
        queue->jobs = job->next;
    return job;
}

bool dc_scheduler_try_steal_locked(dc_scheduler *scheduler, dc_job *job)
{
    if (job->state != DC_JOB_QUEUED)
        return false;
    dc_unit_queue *queue = &scheduler->queues[job->queue_indices[job->ticket.claim_index]];
    if (!queue->is_shared || queue->is_background || queue->jobs != job)
        return false;
    dc_unit_queue_pop_locked(queue);
    return true;
}

void dc_scheduler_dispatch_locked(dc_scheduler *scheduler, double now_s)
{
    dc_admission_timer timer;
    dc_ticket *ticket;
    while ((ticket = dc_admission_grant(&scheduler->admission, now_s, &timer))) {
        dc_job *job = (dc_job *)ticket;
        uint32_t queue_index = job->queue_indices[ticket->claim_index];
        if (queue_index != DC_NONE) {
            push_job_locked(&scheduler->queues[queue_index], job);
        } else {
            job->state = DC_JOB_GRANTED;
            pthread_cond_signal(&job->changed);
        }
    }
    /* A later time needs no signal: the timer thread then wakes once in vain. */
    if (timer.time_s < scheduler->timer_s) {
        scheduler->timer_s = timer.time_s;
        pthread_cond_signal(&scheduler->timer_changed);
    }
}

static void *run_timer(void *argument)
{
    dc_scheduler *scheduler = argument;
    pthread_mutex_lock(scheduler->mutex);
    while (!scheduler->is_stopping) {
        if (dc_cond_wait_until(&scheduler->timer_changed, scheduler->mutex, scheduler->timer_s))
            continue;
        scheduler->timer_s = INFINITY;
        dc_scheduler_dispatch_locked(scheduler, dc_now_s());
    }
    pthread_mutex_unlock(scheduler->mutex);
    return NULL;
}

static void *run_worker(void *argument)
{
    dc_unit_queue *queue = argument;
    dc_scheduler *scheduler = queue->scheduler;
    if (queue->is_background)
        dc_thread_lower_priority();
    pthread_mutex_lock(scheduler->mutex);
    while (!scheduler->is_stopping) {
        dc_job *job = dc_unit_queue_pop_locked(queue);
        if (job)
            scheduler->execute_locked(job, queue);
        else
            pthread_cond_wait(&queue->has_job, scheduler->mutex);
    }
    pthread_mutex_unlock(scheduler->mutex);
    return NULL;
}

static decrest_status start_thread(dc_scheduler *scheduler, void *(*run)(void *), void *argument,
                                   decrest_error *err)
{
    struct dc_scheduler_thread *thread;
    DC_CHECK_ALLOC(thread = DC_NEW(scheduler->pool, struct dc_scheduler_thread, 1));
    if (!dc_thread_start(&thread->handle, run, argument))
        return dc_fail_thread_start(err);
    thread->next = scheduler->threads;
    scheduler->threads = thread;
    return DECREST_OK;
}

decrest_status dc_scheduler_start(dc_scheduler *scheduler, dc_pool *pool, pthread_mutex_t *mutex,
                                  dc_job_executor *execute_locked, decrest_error *err)
{
    *scheduler = (dc_scheduler){
        .pool = pool, .mutex = mutex, .execute_locked = execute_locked, .timer_s = INFINITY};
    dc_admission_init(&scheduler->admission);
    dc_cond_init(&scheduler->timer_changed);
    return start_thread(scheduler, run_timer, scheduler, err);
}

void dc_scheduler_stop(dc_scheduler *scheduler)
{
    pthread_mutex_lock(scheduler->mutex);
    scheduler->is_stopping = true;
    pthread_cond_signal(&scheduler->timer_changed);
    for (uint32_t i = 0; i < scheduler->queue_count; i++)
        pthread_cond_broadcast(&scheduler->queues[i].has_job);
    pthread_mutex_unlock(scheduler->mutex);

    for (struct dc_scheduler_thread *thread = scheduler->threads; thread; thread = thread->next)
        pthread_join(thread->handle, NULL);
    for (uint32_t i = 0; i < scheduler->queue_count; i++)
        pthread_cond_destroy(&scheduler->queues[i].has_job);
    pthread_cond_destroy(&scheduler->timer_changed);
}

static decrest_status get_queue_locked(dc_scheduler *scheduler, const char *name, bool is_shared,
                                       dc_unit_queue **queue, decrest_error *err)
{
    dc_digest digest = {0};
    if (name)
        dc_digest_add(&digest, dc_str_from_cstr(name));
    for (uint32_t i = 0; i < scheduler->queue_count; i++) {
        *queue = &scheduler->queues[i];
        if ((*queue)->is_shared == is_shared && dc_digest_is_equal((*queue)->name_digest, digest))
            return DECREST_OK;
    }
    DC_REQUIRE(scheduler->queue_count < DC_MAX_ENGINE_UNITS,
               "%s: the engine already has %d unit names; reuse those", DC_OPTION(units),
               DC_MAX_ENGINE_UNITS);
    *queue = &scheduler->queues[scheduler->queue_count++];
    **queue = (dc_unit_queue){.scheduler = scheduler,
                              .name_digest = digest,
                              .is_shared = is_shared,
                              .is_background = !name};
    dc_cond_init(&(*queue)->has_job);
    return DECREST_OK;
}

decrest_status dc_scheduler_attach_unit_locked(dc_scheduler *scheduler, const char *name,
                                               bool is_shared, uint32_t worker_count,
                                               uint32_t *queue_index, decrest_error *err)
{
    dc_unit_queue *queue;
    DC_TRY(get_queue_locked(scheduler, name, is_shared, &queue, err));
    uint32_t total_count = is_shared ? queue->required_worker_count + worker_count : 1;
    for (; queue->worker_count < total_count; queue->worker_count++)
        DC_TRY(start_thread(scheduler, run_worker, queue, err));
    queue->required_worker_count += worker_count;
    *queue_index = (uint32_t)(queue - scheduler->queues);
    return DECREST_OK;
}

void dc_scheduler_detach_unit_locked(dc_scheduler *scheduler, uint32_t queue_index,
                                     uint32_t worker_count)
{
    scheduler->queues[queue_index].required_worker_count -= worker_count;
}
