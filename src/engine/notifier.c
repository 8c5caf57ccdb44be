#include "engine/notifier.h"

#include "engine/state.h"

/* It releases the mutex temporarily. */
static void notify_listener_locked(decrest_runtime *runtime)
{
    decrest_engine *engine = runtime->engine;
    dc_subscription *subscription = &runtime->subscription;
    const decrest_advice advice = subscription->posted_advice;
    subscription->is_pending = false;
    engine->notifier.current_runtime = runtime;
    /* The callback may wait for a thread that is unsubscribing another runtime. */
    pthread_cond_broadcast(&engine->runtime_changed);
    dc_runtime_unlock(runtime);
    dc_advice_listener_notify(&subscription->listener, &advice);
    dc_runtime_lock(runtime);
    engine->notifier.current_runtime = NULL;
    pthread_cond_broadcast(&engine->runtime_changed);
}

static void *run_notifier(void *argument)
{
    decrest_engine *engine = argument;
    dc_notifier_thread *notifier = &engine->notifier;
    pthread_mutex_lock(&engine->mutex);
    while (!notifier->is_stopping) {
        decrest_runtime *runtime = NULL;
        notifier->is_signaled = false;
        while ((runtime = dc_engine_get_next_runtime_locked(engine, runtime)))
            if (runtime->subscription.is_pending)
                notify_listener_locked(runtime);
        while (!notifier->is_signaled)
            pthread_cond_wait(&notifier->signal, &engine->mutex);
    }
    pthread_mutex_unlock(&engine->mutex);
    return NULL;
}

decrest_status dc_notifier_subscribe_locked(decrest_runtime *runtime, decrest_error *err)
{
    dc_notifier_thread *notifier = &runtime->engine->notifier;
    if (!runtime->subscription.listener.on_change || notifier->is_started)
        return DECREST_OK;
    notifier->is_started = dc_thread_start(&notifier->thread, run_notifier, runtime->engine);
    return notifier->is_started ? DECREST_OK : dc_fail_thread_start(err);
}

void dc_notifier_post_locked(decrest_runtime *runtime, const decrest_advice *advice)
{
    dc_notifier_thread *notifier = &runtime->engine->notifier;
    dc_subscription *subscription = &runtime->subscription;
    if (!subscription->listener.on_change || subscription->is_unsubscribed ||
        !dc_advice_has_changed(advice, &subscription->posted_advice))
        return;
    subscription->posted_advice = *advice;
    subscription->is_pending = notifier->is_signaled = true;
    pthread_cond_signal(&notifier->signal);
}

void dc_notifier_unsubscribe_locked(decrest_runtime *runtime)
{
    decrest_engine *engine = runtime->engine;
    const dc_notifier_thread *notifier = &engine->notifier;
    dc_subscription *subscription = &runtime->subscription;
    subscription->is_unsubscribed = true;
    while (notifier->current_runtime == runtime ||
           (!notifier->current_runtime && subscription->is_pending))
        pthread_cond_wait(&engine->runtime_changed, &engine->mutex);
    subscription->is_pending = false;
}
