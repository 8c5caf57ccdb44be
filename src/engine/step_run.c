#include "engine/step_run.h"

#include "engine/state.h"

static const double LATENCY_SMOOTHING = 0.25;

/* While a device computes, uploads the inputs of the next request in its queue. If that fails, the
 * request's own run repeats the upload and reports the error. */
static void upload_next_request(dc_step_run *run)
{
    const decrest_runtime *runtime = run->request->runtime;
    dc_runtime_lock(runtime);
    dc_job *job = dc_unit_queue_pop_locked(run->queue);
    dc_runtime_unlock(runtime);
    if (!job)
        return;
    dc_request *next = dc_job_get_request(job);
    run->next_request = next;
    run->is_next_uploaded =
        dc_runner_upload_inputs(dc_request_get_granted_step(next)->session->runner,
                                dc_binding_get_table(next->binding), &next->error) == DECREST_OK;
}

static decrest_status run_step(dc_step_run *run, decrest_error *err)
{
    dc_request *request = run->request;
    const dc_runner *runner = run->step->session->runner;
    dc_tensor_table *table = dc_binding_get_table(request->binding);
    if (run->is_restart)
        dc_binding_discard_intermediates(request->binding);
    DC_TRY(dc_npu_votes_cast(runner, run->voted_level, err));
    if (!run->is_uploaded)
        DC_TRY(dc_runner_upload_inputs(runner, table, err));
    decrest_status status = dc_runner_launch(runner, table, err);
    if (status != DECREST_OK && run->is_fallback_run &&
        dc_binding_prepare_retry(request->binding)) {
        request->failed_unit_index = DC_NONE;
        status = dc_runner_launch(runner, table, err);
    }
    DC_TRY(status);
    if (run->queue && runner->device_buffers)
        upload_next_request(run);
    return dc_runner_download_outputs(runner, table, err);
}

static void begin_span_locked(const dc_step_run *run)
{
    dc_request *request = run->request;
    const dc_cached_session *session = run->step->session;
    const dc_session_key *key = &session->key;
    const dc_ticket *ticket = &request->job.ticket;
    request->spans[request->step_index] = (decrest_span){
        .unit = session->unit.name,
        .first_node = key->partition->first_nodes[key->segment.first_stage],
        .last_node = key->partition->last_nodes[key->segment.end_stage - 1],
        .peak_a = ticket->claims[ticket->claim_index].peak_a,
        .current_limit_a = ticket->current_limit_a,
    };
}

void dc_step_run_perform_locked(dc_step_run *run)
{
    dc_request *request = run->request;
    decrest_runtime *runtime = request->runtime;
    dc_cached_session *session = run->step->session;
    run->is_restart = request->has_started && request->step_index == 0;
    run->is_last = request->step_index + 1 == request->plan->step_count;
    run->is_fallback_run =
        request->plan->step_count == 1 &&
        session->key.segment.config_index == runtime->units.fallback_config_index;
    run->voted_level = dc_npu_votes_begin_run_locked(runtime, session, request->performance_level);
    request->has_started = true;
    /* The time that it has spent in the unit's queue used no energy. */
    request->job.ticket.started_s = dc_now_s();
    request->job.state = DC_JOB_RUNNING;
    run->start_s = request->job.ticket.started_s;
    dc_optimizer_thread *optimizer = &runtime->engine->optimizer;
    double earlier_busy_s = dc_optimizer_get_busy_s_locked(optimizer, run->start_s);
    begin_span_locked(run);
    dc_runtime_unlock(runtime);

    size_t copied_bytes = 0;
    decrest_status status = run_step(run, &request->error);
    if (status == DECREST_OK)
        copied_bytes =
            dc_runner_count_copied_bytes(session->runner, dc_binding_get_table(request->binding));
    if (status == DECREST_OK && run->is_last)
        status = dc_binding_deliver(request->binding, &request->error);
    run->end_s = dc_now_s();

    dc_runtime_lock(runtime);
    run->optimizer_busy_s = dc_optimizer_get_busy_s_locked(optimizer, run->end_s) - earlier_busy_s;
    request->error.status = status;
    request->spans[request->step_index].start_s = run->start_s;
    request->spans[request->step_index].end_s = run->end_s;
    runtime->executor.copied_bytes += copied_bytes;
    dc_npu_votes_end_run_locked(runtime, session, run->voted_level, run->end_s);
    dc_executor_record_activity_locked(runtime, session->unit.kind,
                                       (run->end_s - run->start_s) * run->step->load_fraction);
}

/* A few such latencies would look like a lasting slowdown, and move the model to a slower unit. An
 * NPU does not compete with the optimizer, and its throttling must show at once. */
static bool is_disturbed(const dc_step_run *run)
{
    return run->step->session->unit.kind != DECREST_NPU &&
           dc_is_measurement_disturbed(run->end_s - run->start_s, run->optimizer_busy_s);
}

void dc_step_run_record_locked(const dc_step_run *run)
{
    dc_request *request = run->request;
    decrest_runtime *runtime = request->runtime;
    dc_executor *executor = &runtime->executor;
    dc_plan_step *step = run->step;
    const dc_cached_session *session = step->session;
    uint32_t unit_index = dc_runtime_get_session_unit_index(runtime, session);
    double latency_s = run->end_s - run->start_s;
    executor->units[unit_index].run_count++;
    executor->units[unit_index].busy_s += latency_s;
    if (request->is_transfer_timed) {
        uint32_t previous_index = request->step_index - 1;
        uint32_t source_index = dc_runtime_get_session_unit_index(
            runtime, request->plan->steps[previous_index].session);
        dc_latency_window_add(&executor->transfer_latencies[source_index][unit_index],
                              run->start_s - request->spans[previous_index].end_s);
    }

    double weight = step->element_count > 0 ? LATENCY_SMOOTHING : 1;
    step->expected_s += weight * (latency_s - step->expected_s);
    step->element_count += weight * (request->element_count - step->element_count);
    for (uint32_t i = request->step_index - step->earlier_slice_count; i < request->step_index; i++)
        latency_s += request->spans[i].end_s - request->spans[i].start_s;
    dc_profile_entry *entry = request->plan == runtime->plans.fallback
                                  ? &request->bucket->profiles.fallback_entry
                                  : step->entry;
    if (!entry || (entry->record.latencies.added_count && is_disturbed(run)))
        return;
    const dc_performance_mode *mode =
        dc_get_performance_mode(session->unit.kind, request->performance_level);
    if (dc_profile_entry_add_latency(entry, latency_s / mode->latency_factor))
        dc_runtime_request_decision_locked(runtime);
}
