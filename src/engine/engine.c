#include "engine/engine.h"

#include "base/fork.h"
#include "base/options.h"
#include "engine/state.h"

#include <math.h>

/* It protects default_engine and every engine's reference_count. */
static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static decrest_engine *default_engine;

static void reset_after_fork(void)
{
    registry_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    default_engine = NULL;
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
}

bool dc_engine_is_inherited(const decrest_engine *engine)
{
    return engine->fork_count != dc_get_fork_count();
}

decrest_status dc_runtime_check_process(const decrest_runtime *runtime, decrest_error *err)
{
    DC_REQUIRE(!dc_engine_is_inherited(runtime->engine),
               "%s: the runtime was opened before a fork, and its threads do not exist in the "
               "child process; open the model again",
               runtime->info.model->path);
    return DECREST_OK;
}

static void destroy_engine(decrest_engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    engine->governor.is_stopping = engine->governor.is_signaled = true;
    pthread_cond_signal(&engine->governor.signal);
    engine->optimizer.is_stopping = true;
    dc_optimizer_signal_locked(&engine->optimizer);
    engine->notifier.is_stopping = engine->notifier.is_signaled = true;
    pthread_cond_signal(&engine->notifier.signal);
    pthread_mutex_unlock(&engine->mutex);

    if (engine->governor.is_started)
        pthread_join(engine->governor.thread, NULL);
    if (engine->optimizer.is_started)
        pthread_join(engine->optimizer.thread, NULL);
    if (engine->notifier.is_started)
        pthread_join(engine->notifier.thread, NULL);
    dc_scheduler_stop(&engine->scheduler);
    pthread_cond_destroy(&engine->governor.signal);
    pthread_cond_destroy(&engine->optimizer.signal);
    pthread_cond_destroy(&engine->notifier.signal);
    pthread_cond_destroy(&engine->npu_votes.vote_ended);
    pthread_cond_destroy(&engine->runtime_changed);
    pthread_mutex_destroy(&engine->mutex);
    decrest_free(engine);
}

static decrest_status start_threads(dc_pool *pool, decrest_engine *engine, decrest_error *err)
{
    DC_TRY(dc_scheduler_start(&engine->scheduler, pool, &engine->mutex,
                              dc_executor_execute_job_locked, err));
    engine->governor.is_started =
        dc_thread_start(&engine->governor.thread, dc_governor_thread_run, engine);
    engine->optimizer.is_started =
        dc_thread_start(&engine->optimizer.thread, dc_optimizer_run, engine);
    if (!engine->governor.is_started || !engine->optimizer.is_started)
        return dc_fail_thread_start(err);
    return DECREST_OK;
}

decrest_status decrest_engine_open(const decrest_engine_options *options, decrest_engine **engine,
                                   decrest_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    double max_weight_bytes = options ? options->max_weight_bytes : 0;
    dc_pool *pool;
    decrest_engine *new_engine;
    *engine = NULL;
    DC_REQUIRE_RANGE(DC_OPTION(max_weight_bytes), max_weight_bytes, 0, INFINITY, "bytes");
    pthread_once(&once, register_fork_handler);
    DC_CHECK_ALLOC(new_engine = dc_result_new(sizeof *new_engine, &pool));
    new_engine->fork_count = dc_get_fork_count();
    new_engine->max_weight_bytes = max_weight_bytes > 0 ? max_weight_bytes : INFINITY;
    new_engine->reference_count = 1;
    new_engine->npu_votes.fastest_level = DC_IDLE_PERFORMANCE_LEVEL;
    new_engine->governor.overrides = new_engine->governor.conditions = decrest_conditions_unknown();
    pthread_mutex_init(&new_engine->mutex, NULL);
    dc_cond_init(&new_engine->runtime_changed);
    dc_cond_init(&new_engine->npu_votes.vote_ended);
    dc_cond_init(&new_engine->governor.signal);
    dc_cond_init(&new_engine->optimizer.signal);
    dc_cond_init(&new_engine->notifier.signal);

    decrest_status status = start_threads(pool, new_engine, err);
    if (status == DECREST_OK)
        *engine = new_engine;
    else
        destroy_engine(new_engine);
    return status;
}

void decrest_engine_close(decrest_engine *engine)
{
    if (!engine || dc_engine_is_inherited(engine))
        return;
    pthread_mutex_lock(&registry_mutex);
    bool is_last = --engine->reference_count == 0;
    if (is_last && engine == default_engine)
        default_engine = NULL;
    pthread_mutex_unlock(&registry_mutex);
    if (is_last)
        destroy_engine(engine);
}

decrest_status dc_engine_acquire(decrest_engine *requested, decrest_engine **engine,
                                 decrest_error *err)
{
    DC_REQUIRE(!requested || !dc_engine_is_inherited(requested),
               "%s was opened before a fork; open another in the child process", DC_OPTION(engine));
    decrest_status status = DECREST_OK;
    pthread_mutex_lock(&registry_mutex);
    if (requested || default_engine)
        (requested ? requested : default_engine)->reference_count++;
    else
        status = decrest_engine_open(NULL, &default_engine, err);
    *engine = requested ? requested : default_engine;
    pthread_mutex_unlock(&registry_mutex);
    return status;
}

/* Each model needs one copy of its weights. */
static decrest_status check_memory_limit_locked(const decrest_runtime *runtime, decrest_error *err)
{
    const decrest_engine *engine = runtime->engine;
    double weight_bytes = runtime->weight_bytes;
    for (const decrest_runtime *other = engine->runtimes; other; other = other->next)
        weight_bytes += other->weight_bytes;
    DC_REQUIRE(weight_bytes <= engine->max_weight_bytes,
               "%s: the engine's %s is %.3g MB; expected at least the weights of all its models, "
               "%.3g MB",
               runtime->info.model->path, DC_OPTION(max_weight_bytes),
               engine->max_weight_bytes / 1e6, weight_bytes / 1e6);
    return DECREST_OK;
}

static decrest_status attach_runtime_locked(decrest_runtime *runtime, decrest_error *err)
{
    decrest_engine *engine = runtime->engine;
    dc_executor *executor = &runtime->executor;
    DC_TRY(check_memory_limit_locked(runtime, err));
    DC_TRY(dc_notifier_subscribe_locked(runtime, err));
    for (; executor->attached_unit_count < runtime->units.unit_count;
         executor->attached_unit_count++) {
        const dc_unit *unit = &runtime->units.units[executor->attached_unit_count];
        dc_unit_state *state = &executor->units[executor->attached_unit_count];
        DC_TRY(dc_scheduler_attach_unit_locked(&engine->scheduler, unit->name,
                                               unit->kind == DECREST_CPU, state->worker_count,
                                               &state->queue_index, err));
    }
    decrest_runtime **link = &engine->runtimes;
    while (*link)
        link = &(*link)->next;
    *link = runtime;
    runtime->is_attached = true;
    engine->governor.needs_poll = true;
    dc_runtime_request_decision_locked(runtime);
    return DECREST_OK;
}

decrest_status dc_engine_attach_runtime(decrest_runtime *runtime, decrest_error *err)
{
    dc_runtime_lock(runtime);
    decrest_status status = attach_runtime_locked(runtime, err);
    dc_runtime_unlock(runtime);
    return status;
}

static void unlink_runtime_locked(decrest_runtime *runtime)
{
    decrest_engine *engine = runtime->engine;
    const dc_executor *executor = &runtime->executor;
    while (runtime->use_count || executor->client.running_count)
        pthread_cond_wait(&engine->runtime_changed, &engine->mutex);
    decrest_runtime **link = &engine->runtimes;
    while (*link != runtime)
        link = &(*link)->next;
    *link = runtime->next;
    /* Its limits no longer apply to the others. */
    engine->governor.needs_poll = true;
    if (engine->runtimes)
        dc_runtime_request_decision_locked(engine->runtimes);
}

void dc_engine_detach_runtime(decrest_runtime *runtime)
{
    const dc_executor *executor = &runtime->executor;
    dc_runtime_lock(runtime);
    /* A callback may be waiting for a request, which a closing runtime would never complete. */
    dc_notifier_unsubscribe_locked(runtime);
    runtime->is_closing = true;
    dc_executor_cancel_locked(runtime);
    dc_runtime_unlock(runtime);
    if (runtime->ort)
        dc_ort_cancel(runtime->ort);

    dc_runtime_lock(runtime);
    if (runtime->is_attached)
        unlink_runtime_locked(runtime);
    if (executor->background_queue_index != DC_NONE)
        dc_scheduler_detach_unit_locked(&runtime->engine->scheduler,
                                        executor->background_queue_index, 1);
    for (uint32_t i = 0; i < executor->attached_unit_count; i++)
        dc_scheduler_detach_unit_locked(&runtime->engine->scheduler, executor->units[i].queue_index,
                                        executor->units[i].worker_count);
    dc_runtime_unlock(runtime);
}
