/* The runtime under options.max_weight_bytes, and with injected allocation and write failures. */
#include "runtime_fixture.h"

#include "base/directory.h"
#include "faults.h"

#include <stdlib.h>

/* Enough for one copy of STATIC_MODEL's weights, which take 12.3e3 bytes, but not for two. */
static const double LIMIT_BYTES = 15e3;

static void test_plan_over_memory_limit_is_rejected_without_settle(void **state)
{
    fixture *f = *state;
    runtime_harness *harness =
        open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS, .max_weight_bytes = LIMIT_BYTES));
    assert_ok(f, decrest_pin(harness->runtime, STRINGS("aux"), &f->err));
    double deadline_s = dc_now_s() + TIMEOUT_S;
    while (!*get_rejection_reason(harness, "aux") && dc_now_s() < deadline_s)
        sleep_s(1e-3);
    assert_contains(get_rejection_reason(harness, "aux"), "raise options.max_weight_bytes");
    run_frame(harness);
    assert_string_equal(harness->last_placement, "cpu");
    assert_at_most(get_report(harness)->weight_bytes, LIMIT_BYTES);
}

static void test_settle_changes_plan_within_memory_limit(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(
        f, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 3, .max_weight_bytes = LIMIT_BYTES));
    harness->delays_us[CPU_INDEX] = 10000;
    pin_and_settle(harness, STRINGS("cpu"));
    stream_frames(harness, DC_WINDOW_RECENT_COUNT); /* enough to update the measured latency */
    unpin_and_settle(harness);
    run_frame(harness);
    assert_string_equal(harness->last_placement, "aux");

    assert_ok(f, decrest_pin(harness->runtime, STRINGS("cpu", "aux"), &f->err));
    do {
        stream_frames(harness, 3);
        assert_at_most(get_report(harness)->weight_bytes, LIMIT_BYTES);
    } while (decrest_settle(harness->runtime, 0, &f->err) == DECREST_BUSY);
    run_frame(harness);
    assert_string_equal(harness->last_placement, "cpu aux cpu aux cpu");
}

static void test_fallback_session_is_evicted_and_recreated_on_failure(void **state)
{
    runtime_harness *harness =
        open_runtime(*state, STATIC_MODEL,
                     OPTIONS(.units = STRINGS("aux=cpu"), .max_weight_bytes = LIMIT_BYTES));
    run_frame(harness);
    assert_string_equal(harness->last_placement, "aux");
    assert_at_most(get_report(harness)->weight_bytes, LIMIT_BYTES);
    harness->should_fail[AUX_INDEX] = true;
    stream_frames(harness, FRAME_COUNT);
    assert_string_equal(harness->last_placement, "cpu");
    harness->should_fail[AUX_INDEX] = false;
    run_until_placement(harness, "aux");
    unpin_and_settle(harness);
    assert_at_most(get_report(harness)->weight_bytes, LIMIT_BYTES);
}

static void test_sessions_outside_active_plan_are_released(void **state)
{
    runtime_harness *harness = open_runtime(*state, STATIC_MODEL, OPTIONS(TWO_UNITS));
    pin_and_settle(harness, STRINGS("cpu"));
    double model_bytes = get_report(harness)->weight_bytes;
    pin_and_settle(harness, STRINGS("aux"));
    assert_near(get_report(harness)->weight_bytes, 2 * model_bytes, 0); /* with the fallback */
    pin_and_settle(harness, STRINGS("cpu"));
    assert_near(get_report(harness)->weight_bytes, model_bytes, 0);
}

/* An application that runs under fault injection. Its files are created before a fault is armed. */
typedef struct {
    runtime_harness *reference; /* provides the input and the expected output */
    decrest_runtime_options options;
    decrest_runtime *runtime;
    decrest_governor *governor;
} test_application;

/* Leaves its handles in `application`, for the caller to close. */
typedef decrest_status application_main(test_application *application, decrest_error *err);

static decrest_status process_frame(test_application *application, bool is_synchronous,
                                    decrest_request **request, decrest_error *err)
{
    decrest_runtime *runtime = application->runtime;
    DC_TRY(decrest_acquire(runtime, 0, request, err));
    (*request)->inputs[0] = (decrest_tensor){.rank = 2,
                                             .dims = {1, ROW_WIDTH},
                                             .data = application->reference->frames,
                                             .size = ROW_BYTES};
    if (is_synchronous) {
        DC_TRY(decrest_run(runtime, *request, err));
    } else {
        DC_TRY(decrest_submit(runtime, *request, err));
        DC_TRY(decrest_collect(runtime, TIMEOUT_S, request, err));
    }
    check_output(application->reference, *request, 0);
    decrest_release(runtime, *request);
    return DECREST_OK;
}

static decrest_status exercise_runtime_api(test_application *application, decrest_error *err)
{
    DC_TRY(decrest_open(&(decrest_source){.path = "model.onnx"}, &application->options,
                        &application->runtime, err));
    decrest_runtime *runtime = application->runtime;
    decrest_request *request;
    DC_TRY(decrest_pin(runtime, STRINGS("aux", "cpu"), err));
    DC_TRY(process_frame(application, true, &request, err));
    /* A background fault may leave the first call without the plan; the second must recover. */
    DC_TRY(decrest_settle(runtime, TIMEOUT_S, err));
    DC_TRY(decrest_settle(runtime, TIMEOUT_S, err));
    DC_TRY(process_frame(application, false, &request, err));
    assert_string_equal(application->reference->last_placement, "aux cpu");

    const decrest_samples outputs = {.tensors = request->outputs, .tensors_each = 1, .count = 1};
    decrest_samples *inputs;
    decrest_runtime_report *report;
    DC_TRY(decrest_save_outputs(runtime, "generated/outputs", &outputs, err));
    DC_TRY(decrest_sample_inputs(runtime, &inputs, err));
    decrest_free(inputs);
    DC_TRY(decrest_inspect(runtime, &report, err));
    assert_int_equal(report->served, 2);
    decrest_free(report);
    return DECREST_OK;
}

static decrest_status exercise_governor_api(test_application *application, decrest_error *err)
{
    const decrest_governor_options *options = &application->options.governor;
    decrest_conditions conditions;
    decrest_advice advice;
    DC_TRY(decrest_conditions_read(options->sysfs, &conditions, err));
    DC_TRY(decrest_advise("model.onnx", options, &conditions, &advice, err));
    assert_int_equal(advice.mode, DECREST_SAVER);
    DC_TRY(decrest_governor_open("model.onnx", options, &application->governor, err));
    assert_int_equal(decrest_governor_advice(application->governor).mode, DECREST_SAVER);
    conditions.on_mains = DECREST_YES;
    double deadline_s = dc_now_s() + TIMEOUT_S;
    while (decrest_governor_advice(application->governor).mode != DECREST_PERFORMANCE) {
        assert_less_than(dc_now_s(), deadline_s);
        decrest_governor_supply(application->governor, &conditions);
        sleep_s(1e-4);
    }
    return DECREST_OK;
}

static test_application set_up_application(fixture *f)
{
    static const char *const units[] = {"cpu", "aux=cpu"}, *const dims[] = {"n=1"};
    static const char *const unit_options[] = {"cpu.threads=1", "aux.threads=1"};
    write_test_file(f, "sys/class/power_supply/BAT0/type", BYTES("Battery"));
    write_test_file(f, "sys/class/power_supply/BAT0/capacity", BYTES("10"));
    write_test_file(f, "phone.device", BYTES("format = 1"));
    return (test_application){
        .reference = open_runtime(f,
                                  "input x float32[n,32]; weight w float32[32,32];"
                                  "MatMul x w -> a; Softmax a -> y; output y",
                                  OPTIONS(.units = STRINGS("cpu"))),
        .options = {.units = {units, DC_ARRAY_SIZE(units)},
                    .unit_options = {unit_options, DC_ARRAY_SIZE(unit_options)},
                    .dims = {dims, DC_ARRAY_SIZE(dims)},
                    .in_flight = 2,
                    .cache_folder = "generated/cache",
                    .governor = {.device_path = "phone.device", .sysfs = "sys"}},
    };
}

/* Runs the application with the fault at increasing call numbers, until a run does not reach it.
 * The stride is random with the mean `mean_stride`, or 1 if DECREST_FAIL_EACH is set. Returns the
 * number of runs that returned an error. */
static long sweep_faults(fixture *f, application_main *run_application, fault_kind kind,
                         uint32_t mean_stride)
{
    test_application application = set_up_application(f);
    close_runtime(application.reference); /* so that each run creates the engine too */
    int initial_file_count = count_open_files();
    uint32_t max_stride = getenv("DECREST_FAIL_EACH") ? 1 : 2 * mean_stride - 1;
    long failure_count = 0;
    for (long call_number = 1;; call_number += 1 + (long)dc_random_below(&f->random, max_stride)) {
        dc_directory_remove("generated");
        fault_arm(kind, call_number);
        decrest_status status = run_application(&application, &f->err);
        decrest_close(application.runtime);
        decrest_governor_close(application.governor);
        bool was_triggered = fault_disarm();
        application.runtime = NULL;
        application.governor = NULL;

        assert_int_equal(count_open_files(), initial_file_count);
        if (status && !(was_triggered &&
                        (strstr(f->err.message, "memory") || strstr(f->err.message, "space"))))
            fail_msg("unexpected error with a fault at call %ld: %s", call_number, f->err.message);
        const char *file_names =
            dc_path_exists("generated/outputs") ? list_directory(f, "generated/outputs") : "";
        if (*file_names)
            assert_string_equal(file_names, "y.npy");
        failure_count += status != DECREST_OK;
        if (!was_triggered)
            return failure_count;
    }
}

static void test_runtime_handles_allocation_failures(void **state)
{
    assert_greater_than(sweep_faults(*state, exercise_runtime_api, FAULT_ALLOCATION, 16), 10);
}

static void test_runtime_handles_write_failures(void **state)
{
    assert_greater_than(sweep_faults(*state, exercise_runtime_api, FAULT_WRITE, 1), 3);
}

static void test_standalone_governor_handles_allocation_failures(void **state)
{
    assert_greater_than(sweep_faults(*state, exercise_governor_api, FAULT_ALLOCATION, 1), 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_plan_over_memory_limit_is_rejected_without_settle),
        TEST(test_settle_changes_plan_within_memory_limit),
        TEST(test_fallback_session_is_evicted_and_recreated_on_failure),
        TEST(test_sessions_outside_active_plan_are_released),
        TEST(test_runtime_handles_allocation_failures),
        TEST(test_runtime_handles_write_failures),
        TEST(test_standalone_governor_handles_allocation_failures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
