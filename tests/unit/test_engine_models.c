/* Several models on one engine. Every unit is a CPU, whose peak current is assumed to be 2.5 A. */
#include "client_fixture.h"

enum { MODEL_COUNT = 3 };
static const double CPU_PEAK_A = 2.5, ONE_RUN_LIMIT_A = 3, TWO_RUN_LIMIT_A = 5.5;

static runtime_harness *open_cpu_model(fixture *f, decrest_runtime_options options)
{
    options.units = STRINGS("cpu");
    options.governor.sysfs = ".";
    return start_runtime(prepare_runtime(f, ONE_STAGE_MODEL), options);
}

static void set_current_limit(runtime_harness *harness, double limit_a)
{
    assert_ok(harness->f,
              decrest_govern(harness->runtime, DECREST_AUTO, limit_a, 0, &harness->f->err));
}

static double get_current_limit_a(runtime_harness *harness)
{
    return decrest_runtime_advice(harness->runtime, NULL).current_limit_a;
}

static double sum_peaks_a(test_client *const *clients, size_t client_count, double time_s)
{
    double total_a = 0;
    for (size_t i = 0; i < client_count; i++) {
        const decrest_span *spans = clients[i]->spans;
        for (size_t j = 0; j < clients[i]->span_count; j++)
            total_a += spans[j].start_s <= time_s && time_s < spans[j].end_s ? spans[j].peak_a : 0;
    }
    return total_a;
}

/* Runs the models at once, and returns the maximum sum of the peaks of simultaneous spans. */
static double measure_peak_a(runtime_harness *const *harnesses, size_t count, double limit_a)
{
    test_client *clients[MODEL_COUNT];
    double peak_a = 0;
    for (size_t i = 0; i < count; i++) {
        harnesses[i]->delays_us[CPU_INDEX] = 2000;
        clients[i] = start_client(harnesses[i], CLIENT_OPTIONS(.queue_depth = i % 2));
    }
    for (size_t i = 0; i < count; i++)
        WAIT_UNTIL(clients[i]->completed_count >= 30);
    for (size_t i = 0; i < count; i++)
        stop_client(clients[i]);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < clients[i]->span_count; j++) {
            ASSERT_RELATION(clients[i]->spans[j].current_limit_a, ==, limit_a);
            peak_a = fmax(peak_a, sum_peaks_a(clients, count, clients[i]->spans[j].start_s));
        }
    }
    return peak_a;
}

static void test_strictest_current_limit_applies_to_all_models(void **state)
{
    fixture *f = *state;
    runtime_harness *harnesses[] = {
        open_cpu_model(f, OPTIONS(.governor.current_limit_a = TWO_RUN_LIMIT_A)),
        open_cpu_model(f, OPTIONS(.priority = 0)),
        open_cpu_model(f, OPTIONS(.priority = 0)),
    };
    assert_near(measure_peak_a(harnesses, 3, TWO_RUN_LIMIT_A), 2 * CPU_PEAK_A, 0);

    set_current_limit(harnesses[2], ONE_RUN_LIMIT_A);
    settle_runtime(harnesses[2]);
    assert_near(measure_peak_a(harnesses, 3, ONE_RUN_LIMIT_A), CPU_PEAK_A, 0);

    close_runtime(harnesses[2]);
    WAIT_UNTIL(get_current_limit_a(harnesses[1]) == TWO_RUN_LIMIT_A);
    assert_near(measure_peak_a(harnesses, 2, TWO_RUN_LIMIT_A), 2 * CPU_PEAK_A, 0);

    start_runtime(harnesses[2], OPTIONS(CPU_ONLY, .governor.current_limit_a = ONE_RUN_LIMIT_A));
    assert_near(measure_peak_a(harnesses, 3, ONE_RUN_LIMIT_A), CPU_PEAK_A, 0);
}

static void test_separate_engines_have_separate_limits(void **state)
{
    fixture *f = *state;
    decrest_engine *engine;
    assert_ok(f, decrest_engine_open(NULL, &engine, &f->err));
    runtime_harness *harnesses[] = {
        open_cpu_model(f, OPTIONS(.governor.current_limit_a = ONE_RUN_LIMIT_A)),
        open_cpu_model(f, OPTIONS(.governor.current_limit_a = ONE_RUN_LIMIT_A, .engine = engine)),
    };
    decrest_engine_close(engine); /* its runtime keeps it open */
    assert_near(measure_peak_a(harnesses, 2, ONE_RUN_LIMIT_A), 2 * CPU_PEAK_A, 0);
}

static void submit_blocked_frame(runtime_harness *harness, uint32_t unit_index)
{
    harness->should_block[unit_index] = true;
    submit_frame(harness);
    WAIT_UNTIL(harness->blocked_count == 1);
}

static void test_requests_start_by_priority_and_then_deadline(void **state)
{
    fixture *f = *state;
    /* In order of submission, which is the reverse of the expected order. */
    runtime_harness *harnesses[] = {
        open_cpu_model(f, OPTIONS(.priority = -1, .deadline_s = 5)),
        open_cpu_model(f, OPTIONS(.deadline_s = 100)),
        open_cpu_model(f, OPTIONS(.deadline_s = 50)),
        open_cpu_model(f, OPTIONS(.priority = 1, .deadline_s = 200)),
    };
    runtime_harness *blocker =
        open_cpu_model(f, OPTIONS(.governor.current_limit_a = ONE_RUN_LIMIT_A));
    submit_blocked_frame(blocker, CPU_INDEX);
    for (size_t i = 0; i < DC_ARRAY_SIZE(harnesses); i++)
        submit_frame(harnesses[i]);
    blocker->should_block[CPU_INDEX] = false;

    double next_start_s = INFINITY;
    for (size_t i = 0; i < DC_ARRAY_SIZE(harnesses); i++) {
        collect_frame(harnesses[i]);
        const run_record *run = take_run_log(harnesses[i])->items;
        assert_at_most(run->end_s, next_start_s);
        next_start_s = run->start_s;
    }
}

static void test_low_priority_model_is_not_starved(void **state)
{
    fixture *f = *state;
    runtime_harness *background = open_cpu_model(f, OPTIONS(.priority = -1));
    runtime_harness *urgent = open_cpu_model(
        f, OPTIONS(.priority = 1, .in_flight = 32, .governor.current_limit_a = ONE_RUN_LIMIT_A));
    urgent->delays_us[CPU_INDEX] = 10000;
    test_client *client = start_client(urgent, CLIENT_OPTIONS(.queue_depth = 32));
    WAIT_UNTIL(client->completed_count >= 3);
    uint64_t initial_count = client->completed_count;
    submit_frame(background);
    collect_frame(background);
    /* At most 100 runs per worker fit in the timeout, and a loaded machine only makes it fewer. */
    assert_less_than(client->completed_count - initial_count, 1000);
    stop_client(client);
}

static void check_long_model_is_sliced(fixture *f, decrest_strings units)
{
    runtime_harness *urgent = open_cpu_model(f, OPTIONS(.priority = 1, .deadline_s = 0.03));
    runtime_harness *background = prepare_runtime(f, STATIC_MODEL);
    background->delays_us[CPU_INDEX] = 20000;
    start_runtime(background, OPTIONS(.units = units, .in_flight = 2, NO_SAMPLE_FILES, NO_SENSORS,
                                      .governor.current_limit_a = ONE_RUN_LIMIT_A));
    pin_and_settle(background, STRINGS("cpu"));
    stream_frames(background, 3);
    settle_runtime(background);
    run_frame(background);
    assert_string_equal(background->last_placement, "cpu");

    test_client *client = start_client(urgent, CLIENT_OPTIONS(.request_count = 1));
    join_client(client);
    run_until_placement(background, "cpu cpu cpu cpu cpu");
    background->delays_us[CPU_INDEX] = 0;
    stream_frames(background, FRAME_COUNT);

    /* The urgent request runs after the first slice, and not after the fifth. */
    take_run_log(background);
    take_run_log(urgent);
    submit_blocked_frame(background, CPU_INDEX);
    submit_frame(urgent);
    background->should_block[CPU_INDEX] = false;
    collect_frame(urgent);
    collect_frame(background);
    const run_log *slices = take_run_log(background);
    assert_at_least(slices->count, 5);
    assert_at_most(take_run_log(urgent)->items[0].end_s, slices->items[1].start_s);

    close_runtime(urgent);
    run_until_placement(background, "cpu");
}

static void test_long_model_with_one_unit_yields_between_slices(void **state)
{
    check_long_model_is_sliced(*state, STRINGS("cpu"));
}

static void test_long_model_with_two_units_yields_between_slices(void **state)
{
    check_long_model_is_sliced(*state, STRINGS("cpu", "aux=cpu"));
}

static void test_long_model_runs_in_background_on_shared_cpu(void **state)
{
    fixture *f = *state;
    runtime_harness *urgent = open_cpu_model(f, OPTIONS(.priority = 1, .deadline_s = 0.03));
    runtime_harness *long_model = prepare_runtime(f, STATIC_MODEL);
    long_model->delays_us[CPU_INDEX] = 20000;
    start_runtime(long_model, OPTIONS(CPU_ONLY, NO_SENSORS));
    run_frame(long_model);
    settle_runtime(long_model);
    assert_false(take_run_log(long_model)->items[0].has_low_priority);

    run_frame(urgent);
    settle_runtime(long_model);
    run_frame(long_model);
    assert_string_equal(long_model->last_placement, "cpu");
    assert_true(take_run_log(long_model)->items[0].has_low_priority);
    assert_false(take_run_log(urgent)->items[0].has_low_priority);

    close_runtime(urgent);
    settle_runtime(long_model);
    run_frame(long_model);
    assert_false(take_run_log(long_model)->items[0].has_low_priority);
}

static double sum_weight_bytes(runtime_harness *a, runtime_harness *b)
{
    return get_report(a)->weight_bytes + get_report(b)->weight_bytes;
}

/* STATIC_MODEL's weights take 12.3e3 bytes, so two copies fit. */
static void test_engine_memory_limit_covers_all_models(void **state)
{
    fixture *f = *state;
    const decrest_engine_options engine_options = {.max_weight_bytes = 30e3};
    decrest_engine *engine;
    assert_ok(f, decrest_engine_open(&engine_options, &engine, &f->err));
    const decrest_runtime_options options = {TWO_UNITS, .engine = engine};
    runtime_harness *first = start_runtime(prepare_runtime(f, STATIC_MODEL), options);
    decrest_engine_close(engine);
    pin_and_settle(first, STRINGS("aux"));
    assert_greater_than(get_report(first)->weight_bytes, 24e3); /* with the fallback */

    runtime_harness *second = start_runtime(prepare_runtime(f, STATIC_MODEL), options);
    pin_and_settle(second, STRINGS("aux", "cpu"));
    settle_runtime(first);
    stream_frames(first, FRAME_COUNT);
    stream_frames(second, FRAME_COUNT);
    assert_string_equal(first->last_placement, "aux");
    assert_string_equal(second->last_placement, "aux cpu aux cpu aux");
    assert_at_most(sum_weight_bytes(first, second), engine_options.max_weight_bytes);

    runtime_harness *third = prepare_runtime(f, STATIC_MODEL);
    assert_fails(f, try_start_runtime(third, options, &f->err), DECREST_BAD_ARGUMENT,
                 "weights of all its models");
    close_runtime(second);
    run_frame(start_runtime(third, options));
}

static void test_new_limit_applies_during_session_creation(void **state)
{
    fixture *f = *state;
    runtime_harness *harnesses[] = {prepare_runtime(f, ONE_STAGE_MODEL),
                                    open_cpu_model(f, OPTIONS(.priority = 0))};
    harnesses[0]->should_block_session_creation = true;
    start_runtime(harnesses[0], OPTIONS(TWO_UNITS, NO_SENSORS));
    WAIT_UNTIL(harnesses[0]->blocked_count == 1);
    set_current_limit(harnesses[0], ONE_RUN_LIMIT_A);
    WAIT_UNTIL(get_current_limit_a(harnesses[0]) == ONE_RUN_LIMIT_A);
    assert_near(measure_peak_a(harnesses, 2, ONE_RUN_LIMIT_A), CPU_PEAK_A, 0);
    assert_int_equal(harnesses[0]->blocked_count, 1);
}

static void test_collect_any_returns_later_request_that_completed_first(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, ONE_STAGE_MODEL, OPTIONS(TWO_UNITS, .in_flight = 2));
    decrest_request *request;
    pin_and_settle(harness, STRINGS("aux"));
    submit_blocked_frame(harness, AUX_INDEX);
    assert_fails(f, decrest_collect_any(harness->runtime, 0, &request, &f->err), DECREST_BUSY, "");
    assert_ok(f, decrest_pin(harness->runtime, STRINGS("cpu"), &f->err));
    WAIT_UNTIL(strcmp(get_report(harness)->plan->unit, "cpu") == 0);
    submit_frame(harness);
    assert_ok(f, decrest_collect_any(harness->runtime, TIMEOUT_S, &request, &f->err));
    assert_int_equal(request->number, 1);
    check_output(harness, request, 1);
    decrest_release(harness->runtime, request);

    submit_frame(harness);
    assert_fails(f, decrest_collect(harness->runtime, 0.02, &request, &f->err), DECREST_BUSY, "");
    harness->should_block[AUX_INDEX] = false;
    for (uint64_t number = 0; number <= 2; number += 2) {
        assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err));
        assert_int_equal(request->number, number);
        check_output(harness, request, number);
    }
}

/* With memory for one copy of the weights, the optimizer waits for the requests in flight before it
 * replaces their plan. */
static void start_plan_replacement(runtime_harness *harness)
{
    fixture *f = harness->f;
    assert_fails(f, decrest_settle(harness->runtime, 0, &f->err), DECREST_BUSY, "");
    assert_ok(f, decrest_pin(harness->runtime, STRINGS("third"), &f->err));
    WAIT_UNTIL(strcmp(get_report(harness)->plan->unit, "aux") != 0);
}

static runtime_harness *open_with_memory_for_one_plan(fixture *f, decrest_strings placement)
{
    runtime_harness *harness = open_runtime(
        f, STATIC_MODEL,
        OPTIONS(.units = STRINGS("cpu", "aux=cpu", "third=cpu"), .max_weight_bytes = 15e3));
    pin_and_settle(harness, placement);
    run_frame(harness);
    settle_runtime(harness);
    return harness;
}

static void test_close_during_plan_replacement_returns(void **state)
{
    runtime_harness *other = open_cpu_model(*state, OPTIONS(.priority = 1));
    runtime_harness *harness = open_with_memory_for_one_plan(*state, STRINGS("aux", "cpu"));
    /* The request's second step waits for admission until the runtime closes. */
    submit_blocked_frame(other, CPU_INDEX);
    take_run_log(harness);
    submit_frame(harness);
    WAIT_UNTIL(take_run_log(harness)->count);
    start_plan_replacement(harness);
    close_runtime(harness);
    other->should_block[CPU_INDEX] = false;
    collect_frame(other);
}

static void test_request_that_fails_during_plan_replacement_completes(void **state)
{
    runtime_harness *harness = open_with_memory_for_one_plan(*state, STRINGS("aux"));
    submit_blocked_frame(harness, AUX_INDEX);
    start_plan_replacement(harness);
    harness->should_fail[AUX_INDEX] = true;
    harness->should_block[AUX_INDEX] = false;
    collect_frame(harness);
    assert_string_equal(harness->last_placement, "cpu");
    run_until_placement(harness, "third");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_strictest_current_limit_applies_to_all_models),
        TEST(test_separate_engines_have_separate_limits),
        TEST(test_requests_start_by_priority_and_then_deadline),
        TEST(test_low_priority_model_is_not_starved),
        TEST(test_long_model_with_one_unit_yields_between_slices),
        TEST(test_long_model_with_two_units_yields_between_slices),
        TEST(test_long_model_runs_in_background_on_shared_cpu),
        TEST(test_engine_memory_limit_covers_all_models),
        TEST(test_new_limit_applies_during_session_creation),
        TEST(test_collect_any_returns_later_request_that_completed_first),
        TEST(test_close_during_plan_replacement_returns),
        TEST(test_request_that_fails_during_plan_replacement_completes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
