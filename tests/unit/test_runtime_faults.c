/* The runtime's recovery from units that fail or slow down, and from requests that fail. */
#include "runtime_fixture.h"

enum { THIRD_INDEX = AUX_INDEX + 1 };

static void test_failing_unit_falls_back_to_cpu_and_recovers(void **state)
{
    runtime_harness *harness =
        open_runtime(*state, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 4));
    pin_and_settle(harness, STRINGS("cpu", "aux"));
    harness->should_fail[AUX_INDEX] = true;
    stream_frames(harness, 20);
    assert_string_equal(harness->last_placement, "cpu");
    assert_string_equal(get_report(harness)->units[AUX_INDEX].trouble, "injected device loss");
    harness->should_fail[AUX_INDEX] = false;
    run_until_placement(harness, "cpu aux cpu aux cpu");
}

static void test_slow_unit_is_replaced_until_it_recovers(void **state)
{
    runtime_harness *harness = open_runtime(*state, ONE_STAGE_MODEL, OPTIONS(TWO_UNITS));
    harness->delays_us[CPU_INDEX] = 1000;
    run_until_placement(harness, "aux");
    harness->delays_us[AUX_INDEX] = 20000;
    run_until_placement(harness, "cpu");
    harness->delays_us[AUX_INDEX] = 0;
    run_until_placement(harness, "aux");
}

static void test_idle_time_does_not_advance_reprofiling_timer(void **state)
{
    runtime_harness *harness = open_runtime(*state, ONE_STAGE_MODEL, OPTIONS(TWO_UNITS));
    run_frame(harness);
    sleep_s(1);
    run_frame(harness);
    dc_runtime_lock(harness->runtime);
    dc_load_meter load = harness->runtime->executor.load;
    dc_runtime_unlock(harness->runtime);
    /* Maintenance is scheduled on the clock of active_s. */
    assert_near(load.active_s - load.busy_s, DC_ACTIVE_LINGER_S, 1e-6);
}

static void test_cached_profile_is_not_remeasured_at_startup(void **state)
{
    const decrest_runtime_options options = {TWO_UNITS, .cache_folder = "cache"};
    runtime_harness *harness = open_runtime(*state, ONE_STAGE_MODEL, options);
    harness->delays_us[AUX_INDEX] = 20000;
    pin_and_settle(harness, STRINGS("aux"));
    stream_frames(harness, DC_WINDOW_RECENT_COUNT); /* enough to update the measured latency */
    unpin_and_settle(harness);
    close_runtime(harness);

    take_run_log(harness);
    settle_runtime(start_runtime(harness, options));
    run_frame(harness);
    sleep_s(0.1);
    const run_log *log = take_run_log(harness);
    assert_int_equal(log->count, 1);
    assert_false(log->items[0].is_probe);
}

static void test_unit_is_retried_after_failing_first_profiling_run(void **state)
{
    runtime_harness *harness =
        open_runtime(*state, STATIC_MODEL, OPTIONS(.units = STRINGS("aux=cpu", "third=cpu")));
    pin_and_settle(harness, STRINGS("aux"));
    harness->should_fail[THIRD_INDEX] = true;
    pin_and_settle(harness, STRINGS("third", "third", "aux", "third", "third"));
    run_until_placement(harness, "cpu aux cpu");
    harness->should_fail[THIRD_INDEX] = false;
    run_until_placement(harness, "third aux third");
}

static void test_invalid_input_fails_only_its_request(void **state)
{
    fixture *f = *state;
    runtime_harness *harness =
        open_runtime(f,
                     "input in float32[1,32]; weight table float32[3]; Cast in -> indices to=7;"
                     "Gather table indices -> gathered; Add gathered in -> x;" FIVE_STAGES,
                     OPTIONS(TWO_UNITS, .in_flight = 2));
    decrest_request *request;
    pin_and_settle(harness, STRINGS("aux"));
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    for (size_t i = 0; i < ROW_WIDTH; i++)
        ((float *)request->inputs->data)[i] = 99;
    assert_ok(f, decrest_submit(harness->runtime, request, &f->err));
    submit_frame(harness);
    assert_fails(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err),
                 DECREST_REFUSED, "out of data bounds");
    assert_int_equal(request->number, 0);
    collect_frame(harness);
    assert_string_equal(harness->last_placement, "aux");
    assert_int_equal(get_report(harness)->units[AUX_INDEX].failures, 0);
}

static void test_cold_start_serves_from_cpu_until_plan_is_ready(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, DYNAMIC_MODEL, OPTIONS(TWO_UNITS));
    harness->delays_us[AUX_INDEX] = 500000; /* simulates compilation */
    assert_ok(f, decrest_pin(harness->runtime, STRINGS("aux"), &f->err));
    for (int i = 0; i < 20; i++) {
        run_frame(harness);
        assert_string_equal(harness->last_placement, "cpu");
    }
    harness->delays_us[AUX_INDEX] = 0;
    run_until_placement(harness, "aux");
}

/* The model needs n == m, which its declared shapes do not express. */
static void test_invalid_first_request_does_not_disable_its_shape_bucket(void **state)
{
    fixture *f = *state;
    static float rows[21][ROW_WIDTH] = {{1}};
    const decrest_tensor input = {
        .rank = 2, .dims = {20, ROW_WIDTH}, .data = rows, .size = sizeof rows};
    const decrest_strings unit_lists[] = {STRINGS("cpu", "aux=cpu"), STRINGS("aux=cpu")};
    write_test_file(f, "model.onnx",
                    build_test_model(
                        f, "input x float32[n,32]; input z float32[m,32]; Add x z -> y; output y"));
    for (size_t i = 0; i < DC_ARRAY_SIZE(unit_lists); i++) {
        runtime_harness harness = {.f = f};
        decrest_request *request;
        assert_ok(f, decrest_open(&(decrest_source){.path = "model.onnx"},
                                  &OPTIONS(.units = unit_lists[i], .no_cache = true),
                                  &harness.runtime, &f->err));
        assert_ok(f, decrest_acquire(harness.runtime, 0, &request, &f->err));
        request->inputs[0] = request->inputs[1] = input;
        request->inputs[1].dims[0] = 21;
        assert_fails(f, decrest_run(harness.runtime, request, &f->err), DECREST_REFUSED,
                     "broadcast");
        pin_and_settle(&harness, STRINGS("aux"));
        assert_contains(get_report(&harness)->units[AUX_INDEX].trouble, "cannot be checked");

        request->inputs[1].dims[0] = 20;
        assert_ok(f, decrest_run(harness.runtime, request, &f->err));
        pin_and_settle(&harness, STRINGS("aux"));
        assert_ok(f, decrest_run(harness.runtime, request, &f->err));
        assert_string_equal(request->spans->unit, "aux");
        assert_int_equal(harness.runtime->buckets.count, 2);
        close_runtime(&harness);
    }
}

/* The requests that are waiting when the pin arrives can no longer provide an input sample. */
static void test_pin_does_not_park_requests_in_flight(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = start_runtime(prepare_runtime(f, DYNAMIC_MODEL),
                                             OPTIONS(TWO_UNITS, NO_SAMPLE_FILES, .in_flight = 4));
    run_frame(harness);
    settle_runtime(harness);
    run_rows(harness, 100); /* the first bucket releases its sample */
    settle_runtime(harness);

    harness->should_block[CPU_INDEX] = harness->should_block[AUX_INDEX] = true;
    fill_pipeline(harness, UINT64_MAX);
    assert_ok(f, decrest_pin(harness->runtime, STRINGS("aux", "cpu"), &f->err));
    decrest_settle(harness->runtime, 0.2, &f->err);
    harness->should_block[CPU_INDEX] = harness->should_block[AUX_INDEX] = false;
    while (harness->collected_count < harness->submitted_count)
        collect_frame(harness);
    settle_runtime(harness);
}

static void test_cancel_aborts_runs_and_session_creation(void **state)
{
    fixture *f = *state;
    const dc_ort *ort;
    const dc_runner *runner;
    dc_unit cpu;
    const dc_model *model = open_model(f, STATIC_MODEL);
    const dc_runner_options options = {.subgraph = model, .full_model = model, .unit = &cpu};
    assert_ok(f, dc_ort_open(f->pool, NULL, &ort, &f->err));
    assert_ok(f, dc_unit_open(f->pool, ort, "cpu", (decrest_strings){0}, true, &cpu, &f->err));
    assert_ok(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err));
    dc_tensor_table *tensor_table = dc_tensor_table_new(f->pool, ort, model->tensors.count);
    dc_ort_value *input = dc_ort_value_new(f->pool, ort);
    assert_non_null(tensor_table);
    assert_non_null(input);
    assert_ok(f, dc_ort_value_allocate(input, NULL, runner->types, &f->err));
    tensor_table->values[runner->tensors[0]] = input->handle;
    dc_ort_cancel(ort);
    assert_fails(f, dc_runner_run(runner, tensor_table, &f->err), DECREST_REFUSED, "terminate");
    assert_fails(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err), DECREST_REFUSED,
                 "cancel");
}

static void test_latency_window_tracks_median_and_step_changes(void **state)
{
    (void)state;
    dc_latency_window window = {0};
    assert_true(isnan(dc_latency_window_get_median(&window)));
    /* The median of the last 100 values is 4. */
    for (int i = 0; i < 1000; i++)
        dc_latency_window_add(&window, i < 900 ? 5 : i < 960 ? 4 : 4.5);
    /* A step change takes effect once it is the median of the last 5 values. */
    for (int i = 0; i < 3; i++) {
        assert_near(dc_latency_window_get_median(&window), 4, 0);
        dc_latency_window_add(&window, 9);
    }
    assert_near(dc_latency_window_get_median(&window), 9, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_failing_unit_falls_back_to_cpu_and_recovers),
        TEST(test_slow_unit_is_replaced_until_it_recovers),
        TEST(test_idle_time_does_not_advance_reprofiling_timer),
        TEST(test_cached_profile_is_not_remeasured_at_startup),
        TEST(test_unit_is_retried_after_failing_first_profiling_run),
        TEST(test_invalid_input_fails_only_its_request),
        TEST(test_cold_start_serves_from_cpu_until_plan_is_ready),
        TEST(test_invalid_first_request_does_not_disable_its_shape_bucket),
        TEST(test_pin_does_not_park_requests_in_flight),
        TEST(test_cancel_aborts_runs_and_session_creation),
        TEST(test_latency_window_tracks_median_and_step_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
