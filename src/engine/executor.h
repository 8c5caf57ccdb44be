/* The executor takes a submitted request through the steps of its plan, each with its own
 * admission, and recovers from units that fail. */
#ifndef DC_ENGINE_EXECUTOR_H
#define DC_ENGINE_EXECUTOR_H

#include "engine/bucket.h"
#include "engine/load_meter.h"
#include "engine/scheduler.h"

enum { DC_MAX_IN_FLIGHT = 256 };

/* It orders the runs that have no deadline. */
#define DC_DEFAULT_DEADLINE_S 1.0

typedef enum {
    DC_REQUEST_FREE,
    DC_REQUEST_OWNED,  /* by the application */
    DC_REQUEST_PARKED, /* it waits for the optimizer to provide a plan */
    DC_REQUEST_ACTIVE, /* its job is waiting, granted or running */
    DC_REQUEST_DONE,
} dc_request_state;

typedef struct dc_request {
    decrest_request request; /* first, so that the two pointers convert */
    decrest_runtime *runtime;
    dc_binding *binding;

    dc_request_state state;
    bool is_inline; /* the application's thread waits for it in decrest_run */
    struct dc_request *next_submitted;
    dc_bucket *bucket;
    double submitted_at_s, element_count;

    dc_job job;
    dc_plan *plan; /* referenced while it is active */
    uint32_t step_index;
    uint32_t performance_level; /* at which its claims were computed */
    bool has_started, requires_fallback;
    bool is_transfer_timed; /* its step was admitted as soon as the previous one had ended */
    decrest_span spans[DC_MAX_STAGES];
    decrest_error error;

    /* The unit that failed on this request, or DC_NONE. It is at fault if the CPU succeeds. */
    uint32_t failed_unit_index;
    decrest_error unit_error;
} dc_request;

static inline dc_request *dc_job_get_request(dc_job *job)
{
    return (dc_request *)((char *)job - offsetof(dc_request, job));
}

static inline dc_plan_step *dc_request_get_granted_step(const dc_request *request)
{
    dc_plan *plan = request->plan;
    return request->job.ticket.claim_index ? &plan->overflow_step
                                           : &plan->steps[request->step_index];
}

/* One unit, as one runtime sees it. */
typedef struct {
    uint32_t queue_index, worker_count; /* see dc_scheduler_attach_unit_locked */
    uint64_t run_count, failure_count;
    double busy_s;
    double failed_at_s, backoff_s;
    decrest_error last_error;
} dc_unit_state;

static inline bool dc_unit_state_is_in_backoff(const dc_unit_state *state, double now_s)
{
    return state->failure_count && now_s < state->failed_at_s + state->backoff_s;
}

typedef struct {
    dc_request *requests;
    size_t request_count;
    bool drops_stale;
    dc_request *first_submitted, *last_submitted; /* until they are collected */
    pthread_cond_t request_done; /* also when a request releases its plan, or the runtime closes */
    pthread_cond_t request_freed;

    dc_admission_client client;
    dc_admission_client reference_client; /* so that a reference run delays no request */
    dc_job probe_job;
    dc_unit_state units[DC_MAX_UNITS];
    uint32_t attached_unit_count;
    uint32_t background_queue_index; /* DC_NONE until a plan needs that queue */

    dc_latency_window transfer_latencies[DC_MAX_UNITS][DC_MAX_UNITS];
    dc_load_meter load;
    dc_activity activity;
    uint64_t submitted_count, dropped_count, copied_bytes;
} dc_executor;

/* The scheduler's dc_job_executor. */
void dc_executor_execute_job_locked(dc_job *job, dc_unit_queue *queue);

/* Starts a bound request whose `bucket` and `is_inline` are set. */
void dc_executor_submit_locked(dc_request *request);

/* Executes an inline request's steps, or waits for them. It releases the mutex temporarily. */
void dc_executor_wait_inline_locked(dc_request *request);

/* Executes the request's step on the calling thread, if it is admitted on a CPU and no worker has
 * woken for it yet. Returns whether it did. It releases the mutex temporarily. */
bool dc_executor_try_execute_locked(dc_request *request);

/* Withdraws a request if it has neither started nor been admitted. Returns whether it did. */
bool dc_executor_try_withdraw_locked(dc_request *request);

/* Applies changed plans and decisions to the requests that are parked or wait for admission. */
void dc_executor_update_routes_locked(decrest_runtime *runtime);

/* The same, followed by a dispatch. */
void dc_executor_refresh_locked(decrest_runtime *runtime);

/* Completes the parked requests with `error`. */
void dc_executor_fail_parked_locked(decrest_runtime *runtime, const decrest_error *error);

/* Whether a parked request waits for nothing but the fallback plan. */
bool dc_executor_needs_fallback_locked(const decrest_runtime *runtime);

/* Puts a unit into backoff, and retires its sessions. */
void dc_executor_fail_unit_locked(decrest_runtime *runtime, uint32_t unit_index,
                                  const decrest_error *cause);

/* A snapshot of the load until `now_s`. */
dc_load_meter dc_executor_get_load_locked(const decrest_runtime *runtime, double now_s);

/* A claim for one run that occupies the whole unit. */
dc_claim dc_executor_make_claim_locked(const decrest_runtime *runtime, const dc_decision *decision,
                                       uint32_t config_index, uint32_t performance_level);

/* Adds a run to the activity that the governor observes. */
void dc_executor_record_activity_locked(decrest_runtime *runtime, decrest_unit_kind kind,
                                        double busy_s);

/* For a runtime that is closing: cancels the jobs that wait for admission. */
void dc_executor_cancel_locked(decrest_runtime *runtime);

#endif
