/* The engine's governor thread. Once a second, and after each change, it reads the sensors, decides
 * for each shape bucket (governor/decision.h), and publishes the limits to admission control. It
 * switches between plans that are already built, but never builds, profiles or calls the
 * application, so neither a compilation nor a callback can delay it. */
#ifndef DC_ENGINE_GOVERNOR_THREAD_H
#define DC_ENGINE_GOVERNOR_THREAD_H

#include "base/thread.h"
#include "governor/decision.h"
#include "governor/monitor.h"

#include <decrest/runtime.h>

/* The sensors and the device description that one runtime's options select. Free it with
 * decrest_free(). */
typedef struct {
    dc_monitor monitor;
    dc_digest sysfs_digest, device_digest; /* of options.sysfs and the description, if set */
    bool has_sysfs, has_device;
} dc_monitor_setup;

decrest_status dc_monitor_setup_open(const decrest_governor_options *options,
                                     dc_monitor_setup **setup, decrest_error *err);

typedef struct {
    pthread_t thread;
    pthread_cond_t signal;
    bool is_started, is_signaled, is_stopping;
    bool is_idle;    /* it ticks slowly until the next request signals it */
    bool needs_poll; /* options or overrides have changed */
    decrest_conditions overrides, conditions;
    dc_activity activity; /* of all runtimes, closed ones included */

    /* The thread's. */
    dc_monitor_setup *setup;
    double polled_at_s;
} dc_governor_thread;

typedef struct {
    decrest_governor_options options; /* resolved */
    dc_monitor_setup *pending_setup;  /* until the thread takes it */
    decrest_advice advice;

    /* A decision is current if it began after the latest request for one. */
    uint64_t requested_generation, deciding_generation, decided_generation;

    /* The thread's. */
    dc_workload workload;
} dc_runtime_governor_state;

/* The thread's main function. `argument` is its decrest_engine. */
void *dc_governor_thread_run(void *argument);

/* What admission control uses until a decision succeeds, for a runtime that is not yet attached. */
dc_decision dc_runtime_make_initial_decision(decrest_runtime *runtime);

#endif
