/* Three models on one engine, with concurrent clients, faults, pins, limits, loads and unloads. */
#include "client_fixture.h"

enum { MODEL_COUNT = 3, CLIENT_COUNT = 3, THIRD_INDEX = AUX_INDEX + 1 };

/* A batch is the requests of one model's clients between two reloads. */
enum { BATCH_REQUEST_COUNT = 2000 };

typedef struct {
    runtime_harness *harness;
    test_client *clients[CLIENT_COUNT];
    bool is_running;
} stress_model;

typedef struct {
    fixture *f;
    stress_model models[MODEL_COUNT]; /* the first stays open, so that its leaks accumulate */
    uint64_t served_count, plan_change_count, failure_count, load_count;
    uint64_t run_counts[DC_MAX_UNITS];
} stress_test;

static void clear_faults(runtime_harness *harness)
{
    for (size_t i = 0; i < DC_MAX_UNITS; i++) {
        harness->should_fail[i] = false;
        harness->delays_us[i] = 0;
    }
}

/* Pins a random placement, and occasionally sets a limit, or makes one unit fail or slow down. */
static void randomize_placement_and_faults(runtime_harness *harness)
{
    static const char *const names[] = {"cpu", "aux", "third"};
    fixture *f = harness->f;
    const char *units[5];
    for (size_t i = 0; i < DC_ARRAY_SIZE(units); i++)
        units[i] = names[dc_random_below(&f->random, DC_ARRAY_SIZE(names))];
    decrest_strings placement = {units, dc_random_below(&f->random, DC_ARRAY_SIZE(units) + 1)};
    assert_ok(f, decrest_pin(harness->runtime, placement, &f->err));
    uint32_t unit_index = AUX_INDEX + dc_random_below(&f->random, 2);
    uint32_t fault_selector = dc_random_below(&f->random, 8);
    clear_faults(harness);
    harness->should_fail[unit_index] = fault_selector < 2;
    harness->delays_us[unit_index] = fault_selector == 2 ? 100 : 0;
    assert_ok(f, decrest_govern(harness->runtime, DECREST_AUTO, fault_selector == 3 ? 5.5 : 0, 0,
                                &f->err));

    /* Reset the backoffs, in which the units would otherwise spend most of the test. */
    dc_runtime_lock(harness->runtime);
    harness->runtime->executor.units[AUX_INDEX].backoff_s = 0;
    harness->runtime->executor.units[THIRD_INDEX].backoff_s = 0;
    dc_runtime_unlock(harness->runtime);
}

static void start_batch(stress_test *test, stress_model *model)
{
    runtime_harness *harness = model->harness;
    if (!harness->runtime) {
        start_runtime(harness, OPTIONS(.units = STRINGS("cpu", "aux=cpu", "third=cpu"),
                                       .unit_options = STRINGS("cpu.threads=2", "aux.threads=1",
                                                               "third.threads=1"),
                                       .in_flight = 5, NO_SAMPLE_FILES, NO_SENSORS));
        test->load_count++;
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        const client_options options = {.queue_depth = i ? 0 : 3,
                                        .collects_any = model == &test->models[1],
                                        .request_count =
                                            i ? BATCH_REQUEST_COUNT / 4 : BATCH_REQUEST_COUNT / 2};
        if (model->clients[i])
            restart_client(model->clients[i]);
        else
            model->clients[i] = start_client(harness, options);
    }
    model->is_running = true;
}

/* Adds the runtime's counters to the test's, and closes it with requests in flight. */
static void unload_model(stress_test *test, runtime_harness *harness)
{
    decrest_runtime_report *report;
    assert_ok(test->f, decrest_inspect(harness->runtime, &report, &test->f->err));
    test->served_count += report->served;
    test->plan_change_count += report->plan_changes;
    for (size_t i = 0; i < report->unit_count; i++) {
        test->failure_count += report->units[i].failures;
        test->run_counts[i] += report->units[i].runs;
    }
    decrest_free(report);
    fill_pipeline(harness, UINT64_MAX);
    close_runtime(harness);
}

static void finish_batch_if_complete(stress_test *test, stress_model *model)
{
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        if (!model->clients[i]->has_finished)
            return;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        join_client(model->clients[i]);
        assert_int_equal(model->clients[i]->completed_count,
                         model->clients[i]->options.request_count);
    }
    model->is_running = false;
    if (model != test->models)
        unload_model(test, model->harness);
}

static void run_requests(stress_test *test, uint32_t request_count)
{
    uint32_t batch_count = request_count / BATCH_REQUEST_COUNT;
    for (bool is_running = true; is_running || batch_count; sleep_s(5e-3)) {
        is_running = false;
        for (stress_model *model = test->models; model < test->models + MODEL_COUNT; model++) {
            if (!model->is_running && batch_count) {
                start_batch(test, model);
                batch_count--;
            }
            if (!model->is_running)
                continue;
            if (dc_random_below(&test->f->random, 8) == 0)
                randomize_placement_and_faults(model->harness);
            finish_batch_if_complete(test, model);
            is_running |= model->is_running;
        }
    }
}

/* Activates a fixed plan first, so that two measurements are comparable. */
static double measure_idle_heap_bytes(runtime_harness *harness)
{
    clear_faults(harness);
    pin_and_settle(harness, STRINGS("cpu"));
    return (double)get_heap_bytes();
}

static void test_100000_requests_over_three_models_complete_under_faults(void **state)
{
    fixture *f = *state;
    stress_test test = {.f = f,
                        .models = {{.harness = prepare_runtime(f, STATIC_MODEL)},
                                   {.harness = prepare_runtime(f, DYNAMIC_MODEL)},
                                   {.harness = prepare_runtime(f, ONE_STAGE_MODEL)}}};
    runtime_harness *resident_harness = test.models[0].harness;
    run_requests(&test, 20000);
    double baseline_bytes = measure_idle_heap_bytes(resident_harness);
    run_requests(&test, 80000);
    /* Leaking one small allocation per request, or one session per ten plans, would exceed this. */
    assert_less_than(measure_idle_heap_bytes(resident_harness) - baseline_bytes, 400e3);

    unload_model(&test, resident_harness);
    print_message("%llu loads, %llu plan changes, %llu unit failures\n",
                  (unsigned long long)test.load_count, (unsigned long long)test.plan_change_count,
                  (unsigned long long)test.failure_count);
    assert_int_equal(test.served_count, 100000);
    assert_at_least(test.load_count, 5);
    assert_at_least(test.plan_change_count, 10);
    assert_at_least(test.failure_count, 1);
    assert_greater_than(test.run_counts[AUX_INDEX], 100);
    assert_greater_than(test.run_counts[THIRD_INDEX], 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_100000_requests_over_three_models_complete_under_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
