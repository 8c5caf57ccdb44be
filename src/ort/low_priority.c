#include "ort/low_priority.h"

#include "base/thread.h"

#include <stdlib.h>

typedef struct {
    pthread_t handle;
    OrtThreadWorkerFn run;
    void *argument;
} pool_thread;

static void *run_pool_thread(void *argument)
{
    const pool_thread *thread = argument;
    dc_thread_lower_priority();
    thread->run(thread->argument);
    return NULL;
}

/* NULL makes the session's creation fail. */
static OrtCustomThreadHandle create_pool_thread(void *options, OrtThreadWorkerFn run,
                                                void *argument)
{
    (void)options;
    pool_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (pool_thread){.run = run, .argument = argument};
    if (dc_thread_start(&thread->handle, run_pool_thread, thread))
        return (OrtCustomThreadHandle)thread;
    free(thread);
    return NULL;
}

static void join_pool_thread(OrtCustomThreadHandle handle)
{
    pool_thread *thread = (pool_thread *)handle;
    pthread_join(thread->handle, NULL);
    free(thread);
}

decrest_status dc_use_low_priority_threads(const dc_ort *ort, OrtSessionOptions *options,
                                           decrest_error *err)
{
    DC_ORT(ort, "", SessionOptionsSetCustomCreateThreadFn(options, create_pool_thread));
    DC_ORT(ort, "", SessionOptionsSetCustomJoinThreadFn(options, join_pool_thread));
    return DECREST_OK;
}
