#include "host/sleep.h"

#include "base/thread.h"

#include <math.h>

static const double poll_interval_s = 0.05;

/* A timed wait on a private condition variable is the sleep that every platform has. */
static void sleep_until(double deadline_s)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition;
    dc_cond_init(&condition);
    pthread_mutex_lock(&mutex);
    dc_cond_wait_until(&condition, &mutex, deadline_s);
    pthread_mutex_unlock(&mutex);
    pthread_cond_destroy(&condition);
    pthread_mutex_destroy(&mutex);
}

decrest_status dc_sleep_cancellable(double duration_s, const decrest_observer *observer,
                                    decrest_error *err)
{
    for (double deadline_s = dc_now_s() + duration_s;;) {
        DC_TRY(dc_check_cancelled(observer, err));
        double now_s = dc_now_s();
        if (now_s >= deadline_s)
            return DECREST_OK;
        sleep_until(fmin(deadline_s, now_s + poll_interval_s));
    }
}
