/* Thread creation, and condition variables with deadlines on the dc_now_s clock. */
#ifndef DC_BASE_THREAD_H
#define DC_BASE_THREAD_H

#include "base/clock.h"
#include "base/error.h"

#ifdef _WIN32
#include "base/windows/pthread.h"
#else
#include <pthread.h>
#endif

void dc_cond_init(pthread_cond_t *condition);

/* Like pthread_cond_timedwait. Returns false, without waiting, if `deadline_s` has passed;
 * otherwise true, even after a timeout. `deadline_s` may be INFINITY. */
bool dc_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline_s);

/* Starts a thread with all signals blocked, or returns false. *thread must not move until it is
 * joined. */
bool dc_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The error for a dc_thread_start that has returned false. */
static inline decrest_status dc_fail_thread_start(decrest_error *err)
{
    return dc_fail(err, DECREST_NO_MEMORY,
                   "cannot start a thread; free memory, or raise the limit on threads");
}

/* Gives the calling thread a small share of a contended core. It cannot be undone. */
void dc_thread_lower_priority(void);

#endif
