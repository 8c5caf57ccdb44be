#include "engine/executor.h"

#include "engine/shared_limits.h"
#include "engine/state.h"
#include "engine/step_run.h"

#include <math.h>

static const double INITIAL_BACKOFF_S = 0.5, MAX_BACKOFF_S = 60;

void dc_executor_record_activity_locked(decrest_runtime *runtime, decrest_unit_kind kind,
                                        double busy_s)
{
    runtime->executor.activity.busy_s[kind] += busy_s;
    runtime->engine->governor.activity.busy_s[kind] += busy_s;
}

dc_claim dc_executor_make_claim_locked(const decrest_runtime *runtime, const dc_decision *decision,
                                       uint32_t config_index, uint32_t performance_level)
{
    uint32_t unit_index = runtime->units.configs[config_index].unit_index;
    decrest_unit_kind kind = runtime->units.units[unit_index].kind;
    return (dc_claim){
        .unit_index = runtime->executor.units[unit_index].queue_index,
        .is_unit_shared = kind == DECREST_CPU,
        .max_concurrency = 1,
        .peak_a = decision->peaks_a[config_index][performance_level],
        .power_w = dc_power_budget_get_unit_power_w(&decision->budget, kind, performance_level),
        .pause_s = decision->pause_config_mask >> config_index & 1 ? decision->pause_s : 0,
    };
}

static void add_claim_locked(dc_request *request, const dc_plan_step *step)
{
    const dc_decision *decision = &request->bucket->decision;
    const dc_unit *unit = &step->session->unit;
    dc_job *job = &request->job;
    uint32_t claim_index = job->ticket.claim_count++;
    dc_claim *claim = &job->ticket.claims[claim_index];
    *claim = dc_executor_make_claim_locked(request->runtime, decision,
                                           step->session->key.segment.config_index,
                                           request->performance_level);
    claim->power_w *= step->load_fraction;
    claim->expected_s = step->expected_s;
    /* A small request must not be paced at the cost of the large ones before it. */
    if (step->element_count > 0)
        claim->expected_s *= request->element_count / step->element_count;
    /* A second run on a device is admitted early, to upload its inputs, so it would skip a pause.
     */
    if (!unit->has_command_queue || claim->pause_s == 0)
        claim->max_concurrency = step->max_concurrency;
    /* A session has one set of device buffers, so only the unit's worker may run it then. */
    const dc_executor *executor = &request->runtime->executor;
    bool uses_worker =
        !request->is_inline || (unit->has_command_queue && executor->request_count > 1);
    job->queue_indices[claim_index] = uses_worker ? claim->unit_index : DC_NONE;
    if (step->session->key.is_background)
        job->queue_indices[claim_index] = executor->background_queue_index;
}

static void update_claims_locked(dc_request *request)
{
    const dc_plan *plan = request->plan;
    request->performance_level =
        dc_npu_votes_get_level_locked(&request->runtime->engine->npu_votes);
    request->job.ticket.is_paced = request->step_index == 0;
    request->job.ticket.claim_count = 0;
    add_claim_locked(request, &plan->steps[request->step_index]);
    if (plan->overflow_step.session)
        add_claim_locked(request, &plan->overflow_step);
}

static bool should_use_fallback_locked(const dc_request *request)
{
    const dc_bucket *bucket = request->bucket;
    return request->requires_fallback ||
           (!bucket->should_park && !dc_plan_is_usable_locked(bucket->plan));
}

/* Moves a request whose job is idle or waiting to the first step of the plan that applies now. */
static void route_request_locked(dc_request *request, double now_s)
{
    decrest_runtime *runtime = request->runtime;
    dc_scheduler *scheduler = &runtime->engine->scheduler;
    dc_plan *plan = NULL;
    if (should_use_fallback_locked(request))
        plan = runtime->plans.fallback;
    else if (!request->bucket->should_park)
        plan = request->bucket->plan;
    dc_plan_assign_locked(&request->plan, plan);
    request->step_index = 0;
    request->is_transfer_timed = false;

    if (plan) {
        request->state = DC_REQUEST_ACTIVE;
        update_claims_locked(request);
        if (request->job.state == DC_JOB_IDLE)
            dc_scheduler_enqueue_locked(scheduler, &request->job, now_s);
    } else if (request->state != DC_REQUEST_PARKED) {
        request->state = DC_REQUEST_PARKED;
        dc_scheduler_cancel_locked(scheduler, &request->job);
        dc_runtime_request_decision_locked(runtime);
        pthread_cond_broadcast(&runtime->executor.request_done);
    }
}

void dc_executor_submit_locked(dc_request *request)
{
    decrest_runtime *runtime = request->runtime;
    dc_executor *executor = &runtime->executor;
    double now_s = dc_now_s();
    request->request.number = executor->submitted_count++;
    request->submitted_at_s = now_s;
    request->element_count = 1 + dc_binding_count_input_elements(request->binding);
    request->has_started = false;
    request->requires_fallback = dc_binding_requires_cpu(request->binding);
    request->failed_unit_index = DC_NONE;
    request->job.ticket.deadline_s =
        now_s + (runtime->deadline_s > 0 ? runtime->deadline_s : DC_DEFAULT_DEADLINE_S);
    dc_load_meter_advance(&executor->load, now_s);
    executor->load.in_flight_count++;
    if (runtime->engine->governor.is_idle)
        dc_runtime_request_decision_locked(runtime);
    route_request_locked(request, now_s);
    dc_scheduler_dispatch_locked(&runtime->engine->scheduler, now_s);
}

void dc_executor_update_routes_locked(decrest_runtime *runtime)
{
    dc_executor *executor = &runtime->executor;
    const dc_bucket *bucket = runtime->buckets.latest;
    double now_s = dc_now_s();
    if (runtime->is_closing)
        return;
    executor->client.is_serial =
        bucket->plan &&
        dc_decision_requires_serial_runs(&bucket->decision, &bucket->plan->spec.placement);
    for (size_t i = 0; i < executor->request_count; i++) {
        dc_request *request = &executor->requests[i];
        bool is_waiting = request->job.state == DC_JOB_WAITING;
        if (request->state == DC_REQUEST_PARKED || (is_waiting && request->step_index == 0))
            route_request_locked(request, now_s);
        else if (is_waiting)
            update_claims_locked(request);
    }
}

void dc_executor_refresh_locked(decrest_runtime *runtime)
{
    dc_executor_update_routes_locked(runtime);
    dc_scheduler_dispatch_locked(&runtime->engine->scheduler, dc_now_s());
}

static void end_flight_locked(dc_request *request, double now_s)
{
    dc_executor *executor = &request->runtime->executor;
    dc_plan_assign_locked(&request->plan, NULL);
    dc_load_meter_advance(&executor->load, now_s);
    executor->load.in_flight_count--;
    request->state = DC_REQUEST_DONE;
    pthread_cond_broadcast(&executor->request_done);
}

bool dc_executor_try_withdraw_locked(dc_request *request)
{
    dc_scheduler *scheduler = &request->runtime->engine->scheduler;
    if (request->has_started ||
        (request->state != DC_REQUEST_PARKED && request->job.state != DC_JOB_WAITING))
        return false;
    double now_s = dc_now_s();
    dc_scheduler_cancel_locked(scheduler, &request->job);
    end_flight_locked(request, now_s);
    dc_scheduler_dispatch_locked(scheduler, now_s);
    return true;
}

void dc_executor_fail_unit_locked(decrest_runtime *runtime, uint32_t unit_index,
                                  const decrest_error *cause)
{
    dc_unit_state *state = &runtime->executor.units[unit_index];
    double now_s = dc_now_s();
    bool has_relapsed = state->failure_count && now_s < state->failed_at_s + 4 * state->backoff_s;
    if (!dc_unit_state_is_in_backoff(state, now_s))
        state->backoff_s =
            has_relapsed ? fmin(2 * state->backoff_s, MAX_BACKOFF_S) : INITIAL_BACKOFF_S;
    state->failed_at_s = now_s;
    state->failure_count++;
    state->last_error = *cause;
    for (dc_cached_session *session = runtime->sessions.sessions; session; session = session->next)
        if (dc_runtime_get_session_unit_index(runtime, session) == unit_index)
            dc_plan_set_retire_session_locked(&runtime->plans, session);
    dc_runtime_request_decision_locked(runtime);
}

static void complete_request_locked(dc_request *request, double now_s)
{
    decrest_runtime *runtime = request->runtime;
    dc_executor *executor = &runtime->executor;
    end_flight_locked(request, now_s);
    request->request.span_count = request->step_index;
    request->request.latency_s = now_s - request->submitted_at_s;
    executor->load.completed_count++;
    executor->load.element_count += request->element_count;
    if (request->error.status == DECREST_OK) {
        executor->activity.served_count++;
        runtime->engine->governor.activity.served_count++;
        if (request->failed_unit_index != DC_NONE)
            dc_executor_fail_unit_locked(runtime, request->failed_unit_index, &request->unit_error);
    }
    pthread_cond_signal(&request->job.changed);
}

bool dc_executor_needs_fallback_locked(const decrest_runtime *runtime)
{
    const dc_executor *executor = &runtime->executor;
    for (size_t i = 0; i < executor->request_count; i++)
        if (executor->requests[i].state == DC_REQUEST_PARKED &&
            should_use_fallback_locked(&executor->requests[i]))
            return true;
    return false;
}

void dc_executor_fail_parked_locked(decrest_runtime *runtime, const decrest_error *error)
{
    for (size_t i = 0; i < runtime->executor.request_count; i++) {
        dc_request *request = &runtime->executor.requests[i];
        if (request->state == DC_REQUEST_PARKED) {
            request->error = *error;
            complete_request_locked(request, dc_now_s());
        }
    }
}

/* The inputs are never written, so a request can always restart. */
static void continue_request_locked(const dc_step_run *run, double now_s)
{
    dc_request *request = run->request;
    decrest_runtime *runtime = request->runtime;
    bool has_succeeded = request->error.status == DECREST_OK;
    if (has_succeeded) {
        dc_step_run_record_locked(run);
        request->step_index++;
    }
    /* A device that is its own fallback may only need new sessions. */
    if (!has_succeeded && run->is_fallback_run && !runtime->info.has_source)
        dc_executor_fail_unit_locked(runtime, runtime->units.context_unit_index, &request->error);
    if (runtime->is_closing || (has_succeeded ? run->is_last : run->is_fallback_run)) {
        complete_request_locked(request, now_s);
    } else if (has_succeeded) {
        update_claims_locked(request);
        dc_scheduler_enqueue_locked(&runtime->engine->scheduler, &request->job, now_s);
    } else {
        uint32_t unit_index = dc_runtime_get_session_unit_index(runtime, run->step->session);
        request->failed_unit_index = unit_index == DC_CPU_INDEX ? DC_NONE : unit_index;
        request->unit_error = request->error;
        request->requires_fallback = true;
        route_request_locked(request, now_s);
    }
}

/* Executes a granted step, and moves the request on. It releases the mutex temporarily. */
static void execute_step_locked(dc_step_run *run)
{
    dc_request *request = run->request;
    decrest_runtime *runtime = request->runtime;
    dc_scheduler *scheduler = &runtime->engine->scheduler;
    run->step = dc_request_get_granted_step(request);
    bool can_run = !runtime->is_closing && !run->step->session->is_retired;
    if (can_run)
        dc_step_run_perform_locked(run);

    double now_s = dc_now_s();
    dc_scheduler_finish_locked(scheduler, &request->job, now_s);
    if (can_run)
        continue_request_locked(run, now_s);
    else if (!runtime->is_closing)
        route_request_locked(request, now_s);
    dc_scheduler_dispatch_locked(scheduler, now_s);
    request->is_transfer_timed = request->state == DC_REQUEST_ACTIVE && request->step_index > 0 &&
                                 request->job.state != DC_JOB_WAITING &&
                                 runtime->executor.load.in_flight_count == 1;
    if (runtime->is_closing)
        pthread_cond_broadcast(&runtime->engine->runtime_changed);
}

void dc_executor_execute_job_locked(dc_job *job, dc_unit_queue *queue)
{
    dc_step_run run = {.next_request = dc_job_get_request(job)};
    while (run.next_request) {
        run = (dc_step_run){
            .request = run.next_request, .queue = queue, .is_uploaded = run.is_next_uploaded};
        execute_step_locked(&run);
    }
}

void dc_executor_wait_inline_locked(dc_request *request)
{
    while (request->state != DC_REQUEST_DONE) {
        if (request->job.state == DC_JOB_GRANTED)
            execute_step_locked(&(dc_step_run){.request = request});
        else
            pthread_cond_wait(&request->job.changed, &request->runtime->engine->mutex);
    }
}

bool dc_executor_try_execute_locked(dc_request *request)
{
    if (!dc_scheduler_try_steal_locked(&request->runtime->engine->scheduler, &request->job))
        return false;
    execute_step_locked(&(dc_step_run){.request = request});
    return true;
}

dc_load_meter dc_executor_get_load_locked(const decrest_runtime *runtime, double now_s)
{
    const dc_executor *executor = &runtime->executor;
    dc_load_meter load = executor->load;
    dc_load_meter_advance(&load, now_s);
    for (size_t i = 0; i < executor->request_count; i++) {
        const dc_request *request = &executor->requests[i];
        if (request->state != DC_REQUEST_ACTIVE)
            continue;
        double finished_steps = request->step_index;
        if (request->job.state == DC_JOB_RUNNING)
            finished_steps += fmin((now_s - request->job.ticket.started_s) /
                                       dc_request_get_granted_step(request)->expected_s,
                                   1);
        load.partial_count += finished_steps / request->plan->step_count;
    }
    return load;
}

void dc_executor_cancel_locked(decrest_runtime *runtime)
{
    dc_executor *executor = &runtime->executor;
    dc_scheduler *scheduler = &runtime->engine->scheduler;
    dc_scheduler_cancel_locked(scheduler, &executor->probe_job);
    for (size_t i = 0; i < executor->request_count; i++)
        dc_scheduler_cancel_locked(scheduler, &executor->requests[i].job);
    pthread_cond_broadcast(&executor->request_done);
    dc_scheduler_dispatch_locked(scheduler, dc_now_s());
}
