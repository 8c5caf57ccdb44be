#include "caller_pool.h"

#include "time_window.h"

#include "base/thread.h"

#include <stdatomic.h>

typedef struct {
    atomic_size_t cold_caller_count; /* the callers that have not finished their first run */
    _Atomic double start_s;          /* of the measurement; INFINITY while any caller is cold */
    double earliest_start_s, duration_s;
} trial_state;

typedef struct {
    trial_state *trial;
    const baseline_session *session;
    pthread_t thread;
    double request_count;
    decrest_status status;
    decrest_error error;
} caller_state;

static void *run_caller(void *argument)
{
    caller_state *caller = argument;
    trial_state *trial = caller->trial;
    caller->status = baseline_run_and_discard(caller->session, &caller->error);
    double run_start_s = dc_now_s();
    if (atomic_fetch_sub(&trial->cold_caller_count, 1) == 1)
        trial->start_s = fmax(run_start_s, trial->earliest_start_s);
    while (caller->status == DECREST_OK && run_start_s < trial->start_s + trial->duration_s) {
        caller->status = baseline_run_and_discard(caller->session, &caller->error);
        double run_end_s = dc_now_s(), start_s = trial->start_s;
        time_window window = {.start_s = start_s, .end_s = start_s + trial->duration_s};
        caller->request_count += time_window_compute_overlap(window, run_start_s, run_end_s);
        run_start_s = run_end_s;
    }
    return NULL;
}

decrest_status caller_pool_measure_rate(dc_pool *pool, const caller_pool *callers, double warm_up_s,
                                        double duration_s, double *rate_per_s, decrest_error *err)
{
    trial_state trial = {.cold_caller_count = callers->count,
                         .start_s = INFINITY,
                         .earliest_start_s = dc_now_s() + warm_up_s,
                         .duration_s = duration_s};
    caller_state *states;
    DC_CHECK_ALLOC(states = DC_NEW(pool, caller_state, callers->count));
    decrest_status status = DECREST_OK;
    size_t started_count = 0;
    for (; started_count < callers->count; started_count++) {
        caller_state *caller = &states[started_count];
        *caller = (caller_state){.trial = &trial, .session = callers->items[started_count]};
        if (!dc_thread_start(&caller->thread, run_caller, caller)) {
            status = dc_fail(err, DECREST_NO_MEMORY, "cannot start caller %zu", started_count);
            trial.start_s = -INFINITY;
            break;
        }
    }
    *rate_per_s = 0;
    for (size_t i = 0; i < started_count; i++) {
        pthread_join(states[i].thread, NULL);
        *rate_per_s += states[i].request_count / duration_s;
        if (states[i].status != DECREST_OK) {
            status = states[i].status;
            *err = states[i].error;
        }
    }
    return status;
}
