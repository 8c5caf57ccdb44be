/* The subset of POSIX threads that decrest uses, on Win32 primitives. Applications need no pthreads
 * library, and the rest of decrest does not include <windows.h>. */
#ifndef DC_BASE_WINDOWS_PTHREAD_H
#define DC_BASE_WINDOWS_PTHREAD_H

#include <stddef.h>

/* Layout-compatible with SRWLOCK, CONDITION_VARIABLE and INIT_ONCE: zero-initialized, with no
 * destructor. */
typedef struct {
    void *state;
} pthread_mutex_t, pthread_cond_t, pthread_once_t;

typedef struct {
    void *handle, *(*run)(void *), *argument;
} pthread_t;

#define PTHREAD_MUTEX_INITIALIZER {0}
#define PTHREAD_COND_INITIALIZER {0}
#define PTHREAD_ONCE_INIT {0}
#define pthread_mutex_init(mutex, attributes) ((void)((mutex)->state = NULL))
#define pthread_mutex_destroy(mutex) ((void)(mutex))
#define pthread_cond_destroy(condition) ((void)(condition))
#define pthread_atfork(prepare, parent, child) ((void)(child)) /* Windows has no fork */

/* The symbols have a prefix, since the application may link a real pthreads library. */
#define pthread_mutex_lock dc_mutex_lock
#define pthread_mutex_unlock dc_mutex_unlock
#define pthread_cond_wait dc_cond_wait
#define pthread_cond_signal dc_cond_signal
#define pthread_cond_broadcast dc_cond_broadcast
#define pthread_once dc_once
#define pthread_join(thread, result) dc_thread_join(&(thread))

void dc_mutex_lock(pthread_mutex_t *mutex);
void dc_mutex_unlock(pthread_mutex_t *mutex);
void dc_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex);
void dc_cond_signal(pthread_cond_t *condition);
void dc_cond_broadcast(pthread_cond_t *condition);
void dc_once(pthread_once_t *once, void (*run)(void));
void dc_thread_join(const pthread_t *thread);

#endif
