#include "base/thread.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>

double dc_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void dc_cond_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool dc_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline_s)
{
    static const double MAX_DEADLINE_S = 1e12;
    if (!(dc_now_s() < deadline_s))
        return false;
    if (deadline_s > MAX_DEADLINE_S) {
        pthread_cond_wait(condition, mutex);
        return true;
    }
    struct timespec deadline = {(time_t)deadline_s, (long)(fmod(deadline_s, 1) * 1e9)};
    pthread_cond_timedwait(condition, mutex, &deadline);
    return true;
}

/* On Linux, the nice value belongs to the thread. This step leaves it 3.5% of a contended core. */
void dc_thread_lower_priority(void)
{
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 15);
}

bool dc_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t full_mask, previous_mask;
    sigfillset(&full_mask);
    pthread_sigmask(SIG_SETMASK, &full_mask, &previous_mask);
    bool is_started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
    return is_started;
}
