/* Child processes with a timeout. No process outlives the call that starts it. */
#ifndef DC_HOST_SUBPROCESS_H
#define DC_HOST_SUBPROCESS_H

#include "base/pool.h"

typedef struct {
    /* Inputs. */
    const char *const *arguments; /* argv: the program's path first, and NULL last */
    const char *log_path;         /* receives stderr, and stdout if `stdout_path` is NULL */
    double timeout_s;
    const char *stdout_path;
    decrest_strings environment; /* NAME=VALUE entries that override the inherited environment */

    /* Outputs. `failure` is NULL if the exit code is 0. Otherwise it is the last line of the log,
     * or a description of the timeout, the signal or the exit code. */
    const char *failure;
    int exit_code; /* -1 after a signal or a timeout */
} dc_subprocess;

/* Runs all subprocesses, at most one per CPU core at a time. A subprocess that fails or times out
 * sets its own `failure`, allocated in `pool`, and the call still returns DECREST_OK. */
decrest_status dc_subprocesses_run(dc_pool *pool, dc_subprocess *subprocesses, size_t count,
                                   const decrest_observer *observer, decrest_error *err);

#endif
