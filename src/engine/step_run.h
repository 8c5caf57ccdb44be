/* One execution of a plan's step for one request: the session's run, its span and its statistics.
 * The executor (executor.h) decides what precedes and follows it. */
#ifndef DC_ENGINE_STEP_RUN_H
#define DC_ENGINE_STEP_RUN_H

#include "engine/executor.h"

typedef struct {
    dc_request *request;
    dc_plan_step *step;
    dc_unit_queue *queue; /* NULL on the application's thread */
    bool is_uploaded;

    /* Set by dc_step_run_perform_locked. */
    uint32_t voted_level; /* or DC_NONE */
    bool is_restart, is_last;
    bool is_fallback_run; /* so there is nothing to fall back to */
    double start_s, end_s;
    double optimizer_busy_s;  /* between those two */
    dc_request *next_request; /* taken from `queue` during the run */
    bool is_next_uploaded;
} dc_step_run;

/* Runs a granted step, and stores the result in request->error. It releases the mutex temporarily.
 */
void dc_step_run_perform_locked(dc_step_run *run);

/* Adds a run that has succeeded to the statistics of its unit, its step and its profile. */
void dc_step_run_record_locked(const dc_step_run *run);

#endif
