/* The notifier thread calls the runtimes' on_change callbacks, one at a time. No other thread of
 * the engine waits for it, so a callback may block, and may wait for a request or a plan. */
#ifndef DC_ENGINE_NOTIFIER_H
#define DC_ENGINE_NOTIFIER_H

#include "base/thread.h"
#include "governor/monitor.h"

#include <decrest/runtime.h>

typedef struct {
    pthread_t thread;
    pthread_cond_t signal;
    bool is_started, is_signaled, is_stopping;
    const decrest_runtime *current_runtime; /* whose callback is running, or NULL */
} dc_notifier_thread;

typedef struct {
    decrest_advice posted_advice; /* a later change replaces one that is still pending */
    bool is_pending, is_unsubscribed;
    dc_advice_listener listener; /* its reported_advice is the thread's; the rest is immutable */
} dc_subscription;

/* Starts the thread, if the runtime is the engine's first with a callback. */
decrest_status dc_notifier_subscribe_locked(decrest_runtime *runtime, decrest_error *err);

/* Schedules the runtime's callback if `advice` has changed. */
void dc_notifier_post_locked(decrest_runtime *runtime, const decrest_advice *advice);

/* Ends the runtime's callbacks. It waits for one that is running, and for a pending one unless that
 * is behind another runtime's. It releases the mutex temporarily. */
void dc_notifier_unsubscribe_locked(decrest_runtime *runtime);

#endif
