/* The scheduler applies admission control (admission.h) to threads. A job is one run that needs
 * admission. Once granted, it is executed either by the thread that waits for it, or by a worker of
 * its unit's queue. A timer thread grants the jobs that only wait for time to pass.
 *
 * The engine's mutex protects all of it. */
#ifndef DC_ENGINE_SCHEDULER_H
#define DC_ENGINE_SCHEDULER_H

#include "base/hash.h"
#include "base/thread.h"
#include "engine/admission.h"

typedef enum {
    DC_JOB_IDLE,
    DC_JOB_WAITING, /* for admission */
    DC_JOB_GRANTED, /* to the thread that waits on `changed` */
    DC_JOB_QUEUED,  /* granted, and in its unit's queue */
    DC_JOB_RUNNING,
} dc_job_state;

typedef struct dc_job {
    dc_ticket ticket;
    uint32_t queue_indices[DC_MAX_CLAIMS]; /* by claim; DC_NONE selects the waiting thread */
    dc_job_state state;
    pthread_cond_t changed;
    struct dc_job *next;
} dc_job;

typedef struct dc_scheduler dc_scheduler;

/* The granted jobs and the workers of one compute unit, for all runtimes that have that unit. */
typedef struct {
    dc_scheduler *scheduler;
    dc_digest name_digest;
    bool is_shared;     /* see dc_claim; otherwise it has one worker */
    bool is_background; /* its workers have a low priority */
    uint32_t worker_count, required_worker_count;
    dc_job *jobs; /* in order of admission */
    pthread_cond_t has_job;
} dc_unit_queue;

/* Executes a job on a worker. It is called, and returns, with the mutex locked. */
typedef void dc_job_executor(dc_job *job, dc_unit_queue *queue);

struct dc_scheduler {
    dc_pool *pool;
    pthread_mutex_t *mutex;
    dc_job_executor *execute_locked;
    dc_admission admission;
    dc_unit_queue queues[DC_MAX_ENGINE_UNITS];
    uint32_t queue_count;
    struct dc_scheduler_thread *threads;
    pthread_cond_t timer_changed;
    double timer_s; /* when the timer thread next dispatches */
    bool is_stopping;
};

/* The scheduler allocates from `pool` with `mutex` locked. Call dc_scheduler_stop even on failure.
 */
decrest_status dc_scheduler_start(dc_scheduler *scheduler, dc_pool *pool, pthread_mutex_t *mutex,
                                  dc_job_executor *execute_locked, decrest_error *err);

/* No job may remain. */
void dc_scheduler_stop(dc_scheduler *scheduler);

/* Finds or creates the queue of a unit, and adds `worker_count` to the workers that it requires.
 * *queue_index is a dc_claim.unit_index. A NULL `name` selects the background queue, which is no
 * unit of its own. A failure adds nothing. */
decrest_status dc_scheduler_attach_unit_locked(dc_scheduler *scheduler, const char *name,
                                               bool is_shared, uint32_t worker_count,
                                               uint32_t *queue_index, decrest_error *err);

/* The workers remain, for the next runtime. */
void dc_scheduler_detach_unit_locked(dc_scheduler *scheduler, uint32_t queue_index,
                                     uint32_t worker_count);

/* These three change the set of jobs. Call dc_scheduler_dispatch_locked afterwards. */
void dc_scheduler_enqueue_locked(dc_scheduler *scheduler, dc_job *job, double now_s);
void dc_scheduler_cancel_locked(dc_scheduler *scheduler, dc_job *job); /* if it is waiting */
void dc_scheduler_finish_locked(dc_scheduler *scheduler, dc_job *job, double now_s);

/* Grants every job that may start, and wakes its thread. */
void dc_scheduler_dispatch_locked(dc_scheduler *scheduler, double now_s);

/* Takes a job from the queue of a shared unit, for the calling thread to execute. Returns false if
 * it is not first in such a queue. */
bool dc_scheduler_try_steal_locked(dc_scheduler *scheduler, dc_job *job);

/* Removes the first job, or returns NULL. */
dc_job *dc_unit_queue_pop_locked(dc_unit_queue *queue);

#endif
