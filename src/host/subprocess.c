#include "host/subprocess.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_INTERVAL_NS = 4000000 };

typedef struct {
    pid_t pid; /* 0 if the process is not running */
    double deadline_s;
} process_handle;

static void kill_process_group(void *resource)
{
    process_handle *handle = resource;
    if (!handle->pid)
        return;
    kill(-handle->pid, SIGKILL);
    while (waitpid(handle->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    handle->pid = 0;
}

/* Whether `overrides` sets the variable of `entry`, a NAME=VALUE string. */
static bool is_overridden(const char *entry, decrest_strings overrides)
{
    size_t prefix_size = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < overrides.count; i++)
        if (strncmp(overrides.items[i], entry, prefix_size) == 0)
            return true;
    return false;
}

/* Returns a NULL-terminated array for posix_spawn, or NULL when out of memory. */
static const char **build_environment(dc_pool *pool, decrest_strings overrides)
{
    size_t inherited_count = 0, count = 0;
    while (environ && environ[inherited_count])
        inherited_count++;
    const char **environment = DC_NEW(pool, const char *, overrides.count + inherited_count + 1);
    if (!environment)
        return NULL;
    for (size_t i = 0; i < overrides.count; i++)
        environment[count++] = overrides.items[i];
    for (size_t i = 0; i < inherited_count; i++)
        if (!is_overridden(environ[i], overrides))
            environment[count++] = environ[i];
    return environment;
}

static int redirect_to_file(posix_spawn_file_actions_t *actions, int descriptor, const char *path)
{
    return posix_spawn_file_actions_addopen(actions, descriptor, path, O_WRONLY | O_CREAT | O_TRUNC,
                                            0600);
}

/* The child leads a new process group, so that the terminal's SIGINT reaches only the parent, and
 * the parent can kill the child's descendants. */
static decrest_status spawn_process(dc_pool *pool, const dc_subprocess *subprocess,
                                    process_handle *handle, decrest_error *err)
{
    const char **environment;
    DC_CHECK_ALLOC(environment = build_environment(pool, subprocess->environment));
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t pid = 0;
    int error_code =
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error_code)
        error_code = redirect_to_file(&actions, STDERR_FILENO, subprocess->log_path);
    if (!error_code)
        error_code = subprocess->stdout_path
                         ? redirect_to_file(&actions, STDOUT_FILENO, subprocess->stdout_path)
                         : posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!error_code)
        error_code = posix_spawn(&pid, subprocess->arguments[0], &actions, &attributes,
                                 (char *const *)subprocess->arguments, (char *const *)environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = error_code;
    if (error_code)
        return dc_fail_errno(err, "start", subprocess->arguments[0]);
    *handle = (process_handle){.pid = pid, .deadline_s = dc_now_s() + subprocess->timeout_s};
    return DECREST_OK;
}

/* Returns the last line of the log, or the exit code as text if the log is empty or unreadable.
 * Returns NULL when out of memory. */
static const char *describe_exit(dc_pool *pool, const dc_subprocess *subprocess)
{
    const dc_file *log;
    decrest_error ignored_error;
    dc_str last_line = {0};
    if (dc_file_map(pool, subprocess->log_path, &log, &ignored_error) == DECREST_OK)
        for (dc_str remaining = dc_str_trim(log->bytes); remaining.size;)
            last_line = dc_consume_line(&remaining);
    return last_line.size
               ? dc_str_copy(pool, last_line)
               : dc_format(pool, "the process exited with status %d", subprocess->exit_code);
}

/* If the process has terminated or timed out, sets the outputs of `subprocess` and clears
 * handle->pid. */
static decrest_status poll_process(dc_pool *pool, dc_subprocess *subprocess, process_handle *handle,
                                   decrest_error *err)
{
    int wait_status;
    pid_t reaped_pid = waitpid(handle->pid, &wait_status, WNOHANG);
    if (reaped_pid == 0 && dc_now_s() < handle->deadline_s)
        return DECREST_OK;
    subprocess->exit_code =
        reaped_pid > 0 && WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    if (reaped_pid < 0) {
        handle->pid = 0;
        return dc_fail_errno(err, "wait for", subprocess->arguments[0]);
    }
    kill_process_group(handle); /* a terminated process may have running descendants */
    if (reaped_pid == 0)
        DC_CHECK_ALLOC(subprocess->failure =
                           dc_format(pool, "the process ran past the time limit of %g s",
                                     subprocess->timeout_s));
    else if (WIFSIGNALED(wait_status))
        DC_CHECK_ALLOC(subprocess->failure = dc_format(pool, "the process crashed (%s)",
                                                       strsignal(WTERMSIG(wait_status))));
    else if (subprocess->exit_code)
        DC_CHECK_ALLOC(subprocess->failure = describe_exit(pool, subprocess));
    return DECREST_OK;
}

static decrest_status run_until_complete(dc_pool *pool, dc_subprocess *subprocesses,
                                         process_handle **handles, size_t count,
                                         const decrest_observer *observer, decrest_error *err)
{
    long core_count = sysconf(_SC_NPROCESSORS_ONLN), running_count = 0;
    size_t started_count = 0;
    while (started_count < count || running_count) {
        DC_TRY(dc_check_cancelled(observer, err));
        while (started_count < count && (!running_count || running_count < core_count)) {
            DC_TRY(spawn_process(pool, &subprocesses[started_count], handles[started_count], err));
            started_count++;
            running_count++;
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
        running_count = 0;
        for (size_t i = 0; i < started_count; i++) {
            if (handles[i]->pid)
                DC_TRY(poll_process(pool, &subprocesses[i], handles[i], err));
            running_count += handles[i]->pid != 0;
        }
    }
    return DECREST_OK;
}

decrest_status dc_subprocesses_run(dc_pool *pool, dc_subprocess *subprocesses, size_t count,
                                   const decrest_observer *observer, decrest_error *err)
{
    dc_pool *process_pool; /* freeing it kills the processes that are still running */
    process_handle **handles;
    DC_CHECK_ALLOC(process_pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(handles = DC_NEW(process_pool, process_handle *, count));
    for (size_t i = 0; i < count; i++)
        DC_CHECK_ALLOC(handles[i] = dc_pool_alloc_resource(process_pool, sizeof(process_handle),
                                                           kill_process_group));
    decrest_status status = run_until_complete(pool, subprocesses, handles, count, observer, err);
    dc_pool_free(process_pool);
    return status;
}
