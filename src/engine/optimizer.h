/* The optimizer thread does all slow background work: it builds sessions and plans, profiles and
 * checks segments, evicts, and reads and writes the cache. It takes one task from each runtime in
 * turn, and only while the governor's decision for that runtime is current. */
#ifndef DC_ENGINE_OPTIMIZER_H
#define DC_ENGINE_OPTIMIZER_H

#include "base/thread.h"
#include "engine/load_meter.h"
#include "model/partition.h"

typedef struct {
    pthread_t thread;
    pthread_cond_t signal;
    bool is_started, is_signaled, is_stopping;
    dc_load_meter load; /* of its passes */
} dc_optimizer_thread;

typedef struct {
    bool is_settling;   /* decrest_settle has asked for all remaining work at full speed */
    bool has_settled;   /* and has not yet returned that it is complete */
    bool is_settle_new; /* the optimizer has not yet seen that request */
    bool has_been_idle; /* it has run out of work at least once */
    bool is_yielding_rejected;
    double wake_s; /* of its next pass; 0 after a decision */

    /* The optimizer's. */
    dc_partition slice_partition; /* for a runtime with one stage; zeroed until it is needed */
    double explore_after_s;
    double maintain_after_s; /* on the clock of dc_load_meter.active_s */
    bool is_recheck_next;
} dc_runtime_optimizer_state;

/* The thread's main function. `argument` is its decrest_engine. */
void *dc_optimizer_run(void *argument);

/* The total time that it has worked, and so has competed with requests for the CPU and GPU. */
static inline double dc_optimizer_get_busy_s_locked(dc_optimizer_thread *optimizer, double now_s)
{
    dc_load_meter_advance(&optimizer->load, now_s);
    return optimizer->load.busy_s;
}

/* Whether a measurement over `duration_s` is void because the optimizer has worked for `busy_s`. */
static inline bool dc_is_measurement_disturbed(double duration_s, double busy_s)
{
    static const double MAX_BUSY_FRACTION = 0.1;
    return busy_s > MAX_BUSY_FRACTION * duration_s;
}

static inline void dc_optimizer_signal_locked(dc_optimizer_thread *optimizer)
{
    optimizer->is_signaled = true;
    pthread_cond_signal(&optimizer->signal);
}

#endif
