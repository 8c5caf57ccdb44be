#include "engine/probe.h"

#include "engine/state.h"

/* Assumed, and large because the first threads run on the fastest cores, at their highest clock. */
static const double FIXED_PEAK_FRACTION = 0.5;

double dc_probe_estimate_peak_fraction(const decrest_runtime *runtime, uint32_t thread_count)
{
    double core_fraction = (double)thread_count / dc_unit_set_get_core_count(&runtime->units);
    return thread_count ? FIXED_PEAK_FRACTION + (1 - FIXED_PEAK_FRACTION) * core_fraction : 1;
}

/* Fails if the runtime is closing. It releases the mutex temporarily. */
static decrest_status wait_for_probe_admission_locked(decrest_runtime *runtime,
                                                      const dc_probe *probe,
                                                      uint32_t performance_level,
                                                      decrest_error *err)
{
    dc_executor *executor = &runtime->executor;
    dc_scheduler *scheduler = &runtime->engine->scheduler;
    dc_job *job = &executor->probe_job;
    uint32_t config_index =
        probe->session ? probe->session->key.segment.config_index : DC_CPU_INDEX;
    double now_s = dc_now_s();
    job->ticket = (dc_ticket){
        .client = probe->session ? &executor->client : &executor->reference_client,
        .deadline_s = now_s + DC_DEFAULT_DEADLINE_S,
        .is_paced = true,
        .is_exclusive = true,
        .claims = {dc_executor_make_claim_locked(runtime, &probe->bucket->decision, config_index,
                                                 performance_level)},
        .claim_count = 1,
    };
    job->ticket.claims[0].peak_a *= dc_probe_estimate_peak_fraction(runtime, probe->thread_count);
    if (!runtime->is_closing)
        dc_scheduler_enqueue_locked(scheduler, job, now_s);
    dc_scheduler_dispatch_locked(scheduler, now_s);
    while (job->state == DC_JOB_WAITING)
        pthread_cond_wait(&job->changed, &runtime->engine->mutex);
    if (job->state != DC_JOB_GRANTED)
        return dc_fail(err, DECREST_CANCELLED, "the runtime is closing");
    return DECREST_OK;
}

static void finish_probe_locked(decrest_runtime *runtime)
{
    dc_scheduler *scheduler = &runtime->engine->scheduler;
    double now_s = dc_now_s();
    dc_scheduler_finish_locked(scheduler, &runtime->executor.probe_job, now_s);
    dc_scheduler_dispatch_locked(scheduler, now_s);
}

decrest_status dc_probe_open_runner(dc_pool *pool, decrest_runtime *runtime,
                                    const dc_runner_options *options, dc_probe *probe,
                                    decrest_error *err)
{
    dc_runtime_lock(runtime);
    decrest_status status = wait_for_probe_admission_locked(runtime, probe, 0, err);
    dc_runtime_unlock(runtime);
    DC_TRY(status);
    status = dc_runner_open(pool, runtime->ort, options, &probe->runner, err);
    dc_runtime_lock(runtime);
    finish_probe_locked(runtime);
    dc_runtime_unlock(runtime);
    return status;
}

decrest_status dc_probe_run(decrest_runtime *runtime, const dc_probe *probe, double *latency_s,
                            decrest_error *err)
{
    decrest_engine *engine = runtime->engine;
    decrest_unit_kind kind = probe->runner->unit->kind;
    dc_runtime_lock(runtime);
    uint32_t level = dc_npu_votes_get_level_locked(&engine->npu_votes), voted_level = DC_NONE;
    decrest_status status = wait_for_probe_admission_locked(runtime, probe, level, err);
    if (status == DECREST_OK && probe->session)
        voted_level = dc_npu_votes_begin_run_locked(runtime, probe->session, level);
    dc_runtime_unlock(runtime);
    DC_TRY(status);

    status = dc_npu_votes_cast(probe->runner, voted_level, err);
    double start_s = dc_now_s();
    if (status == DECREST_OK)
        status = dc_runner_run(probe->runner, probe->table, err);
    double end_s = dc_now_s();
    *latency_s = (end_s - start_s) / dc_get_performance_mode(kind, level)->latency_factor;

    dc_runtime_lock(runtime);
    if (probe->session)
        dc_npu_votes_end_run_locked(runtime, probe->session, voted_level, end_s);
    dc_executor_record_activity_locked(runtime, kind, end_s - start_s);
    finish_probe_locked(runtime);
    dc_runtime_unlock(runtime);
    return status;
}
