/* A child process inherits its parent's runtimes, but not their threads. */
#include "runtime_fixture.h"

#include <sys/wait.h>
#include <unistd.h>

static bool is_fork_error(decrest_status status, const decrest_error *err)
{
    return status == DECREST_BAD_ARGUMENT && strstr(err->message, "before a fork");
}

static bool does_inherited_runtime_fail(decrest_runtime *runtime, decrest_request *owned_request)
{
    decrest_request *request;
    decrest_runtime_report *report;
    decrest_error err;
    return is_fork_error(decrest_run(runtime, owned_request, &err), &err) &&
           is_fork_error(decrest_submit(runtime, owned_request, &err), &err) &&
           is_fork_error(decrest_acquire(runtime, INFINITY, &request, &err), &err) &&
           is_fork_error(decrest_collect(runtime, INFINITY, &request, &err), &err) &&
           is_fork_error(decrest_settle(runtime, INFINITY, &err), &err) &&
           is_fork_error(decrest_pin(runtime, STRINGS("aux"), &err), &err) &&
           is_fork_error(decrest_govern(runtime, DECREST_SAVER, 0, 0, &err), &err) &&
           is_fork_error(decrest_inspect(runtime, &report, &err), &err);
}

static bool can_run_new_runtime(runtime_harness *harness)
{
    decrest_request *request;
    decrest_error err;
    if (try_start_runtime(harness, OPTIONS(TWO_UNITS), &err) ||
        decrest_pin(harness->runtime, STRINGS("aux"), &err) ||
        decrest_settle(harness->runtime, TIMEOUT_S, &err) ||
        decrest_acquire(harness->runtime, 0, &request, &err))
        return false;
    bind_frame(request->inputs, harness->frames[0]);
    return !decrest_submit(harness->runtime, request, &err) &&
           !decrest_collect(harness->runtime, TIMEOUT_S, &request, &err) &&
           strcmp(request->spans->unit, "aux") == 0 &&
           fabsf(*(float *)request->outputs->data - harness->expected_outputs[0][0]) < 1e-5f;
}

/* Returns the exit status, which identifies the step that failed. */
static int run_child(runtime_harness *harness, decrest_request *request)
{
    decrest_error err;
    decrest_engine *engine = harness->runtime->engine;
    alarm((unsigned)TIMEOUT_S);
    if (!does_inherited_runtime_fail(harness->runtime, request))
        return 1;
    decrest_release(harness->runtime, request);
    close_runtime(harness);
    if (!is_fork_error(try_start_runtime(harness, OPTIONS(.engine = engine), &err), &err))
        return 2;
    if (!can_run_new_runtime(harness))
        return 3;
    close_runtime(harness);
    return 0;
}

static void test_child_cannot_use_inherited_runtime_but_opens_its_own(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS));
    decrest_request *request;
    pin_and_settle(harness, STRINGS("cpu", "aux"));
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));

    /* The child inherits the engine's mutex in the locked state. */
    dc_runtime_lock(harness->runtime);
    pid_t child_id = fork();
    if (child_id == 0)
        _exit(run_child(harness, request));
    dc_runtime_unlock(harness->runtime);
    int wait_status;
    assert_int_equal(waitpid(child_id, &wait_status, 0), child_id);
    assert_int_equal(wait_status, 0);
    decrest_release(harness->runtime, request);
    stream_frames(harness, FRAME_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_child_cannot_use_inherited_runtime_but_opens_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
