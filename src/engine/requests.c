/* The calls by which an application passes requests in and out. */
#include "base/options.h"
#include "engine/engine.h"
#include "engine/state.h"

#include <math.h>

double decrest_now_s(void)
{
    return dc_now_s();
}

/* `previous` is NULL for the first one. */
static void unlink_submitted_locked(dc_executor *executor, dc_request *previous)
{
    dc_request **link = previous ? &previous->next_submitted : &executor->first_submitted;
    *link = (*link)->next_submitted;
    if (!*link)
        executor->last_submitted = previous;
}

static dc_request *take_free_request_locked(dc_executor *executor)
{
    for (size_t i = 0; i < executor->request_count; i++) {
        if (executor->requests[i].state == DC_REQUEST_FREE) {
            executor->requests[i].request.was_dropped = false;
            return &executor->requests[i];
        }
    }
    dc_request *previous = NULL;
    for (dc_request *request = executor->first_submitted; executor->drops_stale && request;
         request = request->next_submitted) {
        if (dc_executor_try_withdraw_locked(request)) {
            unlink_submitted_locked(executor, previous);
            executor->dropped_count++;
            request->request.was_dropped = true;
            return request;
        }
        previous = request;
    }
    return NULL;
}

decrest_status decrest_acquire(decrest_runtime *runtime, double timeout_s, decrest_request **result,
                               decrest_error *err)
{
    dc_executor *executor = &runtime->executor;
    double deadline_s = dc_now_s() + timeout_s;
    dc_request *request;
    *result = NULL;
    DC_TRY(dc_runtime_check_process(runtime, err));
    dc_runtime_lock(runtime);
    do
        request = take_free_request_locked(executor);
    while (!request &&
           dc_cond_wait_until(&executor->request_freed, &runtime->engine->mutex, deadline_s));
    if (request)
        request->state = DC_REQUEST_OWNED;
    dc_runtime_unlock(runtime);
    if (!request)
        return dc_fail(err, DECREST_BUSY,
                       "%s: all %zu requests are in use; collect and release one, or raise %s",
                       runtime->info.model->path, executor->request_count, DC_OPTION(in_flight));
    dc_binding_reset(request->binding);
    *result = &request->request;
    return DECREST_OK;
}

static decrest_status bind_request(decrest_runtime *runtime, dc_request *request,
                                   decrest_error *err)
{
    DC_TRY(dc_runtime_check_process(runtime, err));
    DC_REQUIRE(request->runtime == runtime,
               "%s: the request belongs to another runtime; acquire one from this runtime",
               runtime->info.model->path);
    dc_runtime_lock(runtime);
    bool is_owned = request->state == DC_REQUEST_OWNED;
    dc_runtime_unlock(runtime);
    DC_REQUIRE(is_owned, "%s: the request is in flight or was released; acquire another",
               runtime->info.model->path);
    return dc_binding_bind(request->binding, err);
}

/* Copies the request's inputs for the optimizer. It releases the mutex temporarily. */
static void capture_sample_locked(dc_request *request)
{
    decrest_runtime *runtime = request->runtime;
    dc_bucket *bucket = request->bucket;
    dc_input_sample *sample;
    decrest_error err;
    bucket->needs_sample = false;
    bucket->is_capturing = true;
    dc_runtime_unlock(runtime);
    dc_input_sample_copy_request(request->binding, &sample, &err);
    dc_runtime_lock(runtime);
    bucket->is_capturing = false;
    bucket->captured_sample = sample;
    if (!sample)
        bucket->sample_error = err;
    dc_runtime_request_decision_locked(runtime);
}

/* It releases the mutex temporarily. */
static void start_request_locked(dc_request *request, bool is_inline)
{
    decrest_runtime *runtime = request->runtime;
    dc_bucket *bucket = dc_bucket_set_select_locked(runtime, request->binding);
    request->is_inline = is_inline;
    request->bucket = bucket;
    runtime->buckets.latest = bucket;
    if (bucket->needs_sample && !bucket->is_capturing && !bucket->captured_sample &&
        (bucket->should_park || dc_now_s() >= bucket->sample_after_s) &&
        !dc_binding_requires_cpu(request->binding))
        capture_sample_locked(request);
    if (!bucket->has_had_request) {
        bucket->has_had_request = true;
        runtime->optimizer.has_settled = false;
        dc_runtime_request_decision_locked(runtime);
    }
    dc_executor_submit_locked(request);
}

/* For a request that the application owns again. */
static decrest_status get_request_status(const dc_request *request, decrest_error *err)
{
    if (request->error.status != DECREST_OK)
        *err = request->error;
    return request->error.status;
}

decrest_status decrest_run(decrest_runtime *runtime, decrest_request *public_request,
                           decrest_error *err)
{
    dc_request *request = (dc_request *)public_request;
    DC_TRY(bind_request(runtime, request, err));
    dc_runtime_lock(runtime);
    start_request_locked(request, true);
    dc_executor_wait_inline_locked(request);
    request->state = DC_REQUEST_OWNED;
    dc_runtime_unlock(runtime);
    return get_request_status(request, err);
}

decrest_status decrest_submit(decrest_runtime *runtime, decrest_request *public_request,
                              decrest_error *err)
{
    dc_executor *executor = &runtime->executor;
    dc_request *request = (dc_request *)public_request;
    DC_TRY(bind_request(runtime, request, err));
    dc_runtime_lock(runtime);
    start_request_locked(request, false);
    request->next_submitted = NULL;
    if (executor->first_submitted)
        executor->last_submitted->next_submitted = request;
    else
        executor->first_submitted = request;
    executor->last_submitted = request;
    if (executor->drops_stale)
        pthread_cond_broadcast(&executor->request_freed);
    dc_runtime_unlock(runtime);
    return DECREST_OK;
}

static dc_request *take_completed_request_locked(dc_executor *executor, bool is_ordered)
{
    dc_request *previous = NULL, *request = executor->first_submitted;
    while (request && request->state != DC_REQUEST_DONE && !is_ordered) {
        previous = request;
        request = request->next_submitted;
    }
    if (!request || request->state != DC_REQUEST_DONE)
        return NULL;
    unlink_submitted_locked(executor, previous);
    request->state = DC_REQUEST_OWNED;
    return request;
}

/* A caller that can only wait for the oldest request saves two thread wake-ups by executing it.
 * Returns false once `deadline_s` has passed. It releases the mutex temporarily. */
static bool wait_for_completion_locked(decrest_runtime *runtime, bool is_ordered, double deadline_s)
{
    dc_executor *executor = &runtime->executor;
    dc_request *oldest = executor->first_submitted;
    bool may_execute = oldest && isinf(deadline_s) && (is_ordered || executor->request_count == 1);
    return (may_execute && dc_executor_try_execute_locked(oldest)) ||
           dc_cond_wait_until(&executor->request_done, &runtime->engine->mutex, deadline_s);
}

static decrest_status collect_request(decrest_runtime *runtime, bool is_ordered, double timeout_s,
                                      decrest_request **result, decrest_error *err)
{
    dc_executor *executor = &runtime->executor;
    double deadline_s = dc_now_s() + timeout_s;
    dc_request *request;
    *result = NULL;
    DC_TRY(dc_runtime_check_process(runtime, err));
    dc_runtime_lock(runtime);
    do
        request = take_completed_request_locked(executor, is_ordered);
    while (!request && wait_for_completion_locked(runtime, is_ordered, deadline_s));
    dc_runtime_unlock(runtime);
    if (!request)
        return dc_fail(err, DECREST_BUSY, "%s: no request has completed yet; wait longer",
                       runtime->info.model->path);
    *result = &request->request;
    return get_request_status(request, err);
}

decrest_status decrest_collect(decrest_runtime *runtime, double timeout_s,
                               decrest_request **request, decrest_error *err)
{
    return collect_request(runtime, true, timeout_s, request, err);
}

decrest_status decrest_collect_any(decrest_runtime *runtime, double timeout_s,
                                   decrest_request **request, decrest_error *err)
{
    return collect_request(runtime, false, timeout_s, request, err);
}

void *decrest_detach_output(decrest_request *public_request, size_t output_index)
{
    const dc_request *request = (dc_request *)public_request;
    if (dc_engine_is_inherited(request->runtime->engine))
        return NULL;
    return dc_binding_detach_output(request->binding, output_index);
}

void decrest_release(decrest_runtime *runtime, decrest_request *public_request)
{
    dc_request *request = (dc_request *)public_request;
    if (!request || request->runtime != runtime || dc_engine_is_inherited(runtime->engine))
        return;
    dc_runtime_lock(runtime);
    if (request->state == DC_REQUEST_OWNED)
        request->state = DC_REQUEST_FREE;
    pthread_cond_broadcast(&runtime->executor.request_freed);
    dc_runtime_unlock(runtime);
}
