/* The on_change callback of a runtime, and the calls that it may make. */
#include "runtime_fixture.h"

#include <stdio.h>

typedef decrest_status callback_action(runtime_harness *harness, decrest_error *err);

typedef struct {
    atomic_int mode, call_count; /* updated when a call returns */

    /* If it is set, the first call for saver mode performs `action` on `harness`. */
    callback_action *action;
    runtime_harness *harness;
    decrest_error action_error;
    atomic_bool has_action_started;
} advice_observer;

static void observe_advice(void *context, const decrest_advice *advice)
{
    advice_observer *observer = context;
    if (advice->mode == DECREST_SAVER && observer->action && !observer->has_action_started) {
        observer->has_action_started = true;
        observer->action_error.status =
            observer->action(observer->harness, &observer->action_error);
    }
    observer->call_count++;
    observer->mode = advice->mode;
}

#define OBSERVED_BY(observer)                                                                      \
    .governor = {.sysfs = ".", .on_change = observe_advice, .context = (observer)}

static runtime_harness *open_observed_model(fixture *f, advice_observer *observer)
{
    return start_runtime(prepare_runtime(f, ONE_STAGE_MODEL),
                         OPTIONS(CPU_ONLY, OBSERVED_BY(observer)));
}

static void start_action(runtime_harness *observed, advice_observer *observer)
{
    assert_ok(observed->f,
              decrest_govern(observed->runtime, DECREST_SAVER, 0, 0, &observed->f->err));
    WAIT_UNTIL(observer->has_action_started);
}

static void wait_for_action(fixture *f, advice_observer *observer)
{
    WAIT_UNTIL(observer->mode == DECREST_SAVER);
    f->err = observer->action_error;
    assert_ok(f, f->err.status);
}

/* Sets last_placement. Unlike run_frame(), it does not assert, so any thread may call it. */
static decrest_status run_request(runtime_harness *harness, decrest_error *err)
{
    decrest_request *request;
    DC_TRY(decrest_acquire(harness->runtime, 0, &request, err));
    bind_frame(request->inputs, harness->frames[0]);
    DC_TRY(decrest_run(harness->runtime, request, err));
    snprintf(harness->last_placement, sizeof harness->last_placement, "%s", request->spans[0].unit);
    decrest_release(harness->runtime, request);
    return DECREST_OK;
}

static void test_callback_is_called_for_each_open_runtime(void **state)
{
    fixture *f = *state;
    static advice_observer observers[2];
    runtime_harness *first = open_observed_model(f, &observers[0]);
    runtime_harness *second = open_observed_model(f, &observers[1]);
    WAIT_UNTIL(observers[0].mode == DECREST_PERFORMANCE &&
               observers[1].mode == DECREST_PERFORMANCE);
    assert_ok(f, decrest_govern(second->runtime, DECREST_SAVER, 0, 0, &f->err));
    WAIT_UNTIL(observers[0].mode == DECREST_SAVER && observers[1].mode == DECREST_SAVER);
    close_runtime(second);
    WAIT_UNTIL(observers[0].mode == DECREST_PERFORMANCE);
    close_runtime(first);
    assert_int_equal(observers[0].call_count, 3);
    assert_int_equal(observers[1].call_count, 2);
}

static bool has_fallback_plan(runtime_harness *harness)
{
    dc_runtime_lock(harness->runtime);
    bool has_plan = harness->runtime->plans.fallback != NULL;
    dc_runtime_unlock(harness->runtime);
    return has_plan;
}

static void test_request_in_callback_recreates_evicted_fallback(void **state)
{
    fixture *f = *state;
    static advice_observer observer = {.action = run_request};
    runtime_harness *harness = observer.harness = prepare_runtime(f, STATIC_MODEL);
    start_runtime(harness, OPTIONS(TWO_UNITS, OBSERVED_BY(&observer), .max_weight_bytes = 15e3));
    pin_and_settle(harness, STRINGS("aux"));
    run_until_placement(harness, "aux");
    assert_false(has_fallback_plan(harness));
    harness->should_fail[AUX_INDEX] = true;
    start_action(harness, &observer);
    wait_for_action(f, &observer);
    assert_string_equal(harness->last_placement, "cpu");
}

/* Without "cpu", each of these calls waits for the governor and the optimizer. */
static decrest_status open_and_run_model(runtime_harness *harness, decrest_error *err)
{
    DC_TRY(try_start_runtime(harness, OPTIONS(.units = STRINGS("aux=cpu"), NO_SAMPLE_FILES), err));
    DC_TRY(run_request(harness, err));
    return decrest_settle(harness->runtime, TIMEOUT_S, err);
}

static void test_callback_can_open_run_and_settle_another_runtime(void **state)
{
    fixture *f = *state;
    static advice_observer observer = {.action = open_and_run_model};
    observer.harness = prepare_runtime(f, STATIC_MODEL);
    start_action(open_observed_model(f, &observer), &observer);
    wait_for_action(f, &observer);
    assert_string_equal(observer.harness->last_placement, "aux");
}

static void test_new_limit_applies_during_callback(void **state)
{
    fixture *f = *state;
    static advice_observer observer = {.action = run_request};
    runtime_harness *harness = observer.harness = open_observed_model(f, &observer);
    harness->should_block[CPU_INDEX] = true;
    start_action(harness, &observer);
    assert_ok(f, decrest_govern(harness->runtime, DECREST_BALANCED, 3, 0, &f->err));
    WAIT_UNTIL(decrest_runtime_advice(harness->runtime, NULL).current_limit_a == 3);

    /* The change is reported once the callback has returned. */
    harness->should_block[CPU_INDEX] = false;
    WAIT_UNTIL(observer.mode == DECREST_BALANCED);
}

static decrest_status run_request_after_delay(runtime_harness *harness, decrest_error *err)
{
    sleep_s(0.1);
    return run_request(harness, err);
}

static void test_close_waits_for_request_in_callback(void **state)
{
    fixture *f = *state;
    static advice_observer observer = {.action = run_request_after_delay};
    runtime_harness *harness = observer.harness = open_observed_model(f, &observer);
    start_action(harness, &observer);
    close_runtime(harness);
    assert_int_equal(observer.mode, DECREST_SAVER);
    wait_for_action(f, &observer);
    assert_string_equal(harness->last_placement, "cpu");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_callback_is_called_for_each_open_runtime),
        TEST(test_request_in_callback_recreates_evicted_fallback),
        TEST(test_callback_can_open_run_and_settle_another_runtime),
        TEST(test_new_limit_applies_during_callback),
        TEST(test_close_waits_for_request_in_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
