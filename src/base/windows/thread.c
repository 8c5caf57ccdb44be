#include "base/thread.h"

#include <math.h>
#include <process.h>
#include <windows.h>

double dc_now_s(void)
{
    LARGE_INTEGER ticks, ticks_per_s;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_s);
    return (double)ticks.QuadPart / (double)ticks_per_s.QuadPart;
}

void dc_mutex_lock(pthread_mutex_t *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void dc_mutex_unlock(pthread_mutex_t *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void dc_cond_init(pthread_cond_t *condition)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

bool dc_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline_s)
{
    double remaining_ms = ceil((deadline_s - dc_now_s()) * 1e3);
    if (!(remaining_ms > 0))
        return false;
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                              remaining_ms < INFINITE ? (DWORD)remaining_ms : INFINITE, 0);
    return true;
}

void dc_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    dc_cond_wait_until(condition, mutex, INFINITY);
}

void dc_cond_signal(pthread_cond_t *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void dc_cond_broadcast(pthread_cond_t *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void dc_once(pthread_once_t *once, void (*run)(void))
{
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        run();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

static unsigned __stdcall run_thread(void *argument)
{
    const pthread_t *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool dc_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    *thread = (pthread_t){.run = run, .argument = argument};
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
    return thread->handle != NULL;
}

void dc_thread_lower_priority(void)
{
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL);
}

void dc_thread_join(const pthread_t *thread)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}
