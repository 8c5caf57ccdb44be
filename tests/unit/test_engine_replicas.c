/* The tuner's selection of workers, threads and units. The injected delays sleep, so that the rates
 * do not depend on the machine's cores. */
#include "client_fixture.h"

static size_t count_requests(const run_log *log, uint32_t unit_index, int thread_count)
{
    size_t count = 0;
    for (const run_record *run = log->items; run < log->items + log->count; run++)
        count +=
            !run->is_probe && run->unit_index == unit_index && run->thread_count == thread_count;
    return count;
}

static uint32_t get_cpu_worker_count(runtime_harness *harness)
{
    return get_report(harness)->cpu_worker_count;
}

static void test_cpu_workers_follow_concurrency(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, STATIC_MODEL);
    harness->delays_us[CPU_INDEX] = 10000;
    start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS, .in_flight = 8,
                                   .unit_options = STRINGS("cpu.threads=4")));
    test_client *client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 8));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    assert_int_equal(get_cpu_worker_count(harness), 4);
    assert_int_equal(get_report(harness)->cpu_thread_count, 1);
    harness->should_block[CPU_INDEX] = true;
    WAIT_UNTIL(harness->blocked_count >= 2);
    harness->should_block[CPU_INDEX] = false;
    stop_client(client);

    client = start_client(harness, CLIENT_OPTIONS(0));
    WAIT_UNTIL(get_cpu_worker_count(harness) == 0);
    stop_client(client);

    client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 8));
    WAIT_UNTIL(get_cpu_worker_count(harness) == 4);
    stop_client(client);
}

/* The CPU has four cores, and both units are profiled. */
static runtime_harness *open_two_unit_runtime(fixture *f, int cpu_delay_us, int aux_delay_us)
{
    runtime_harness *harness = prepare_runtime(f, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = cpu_delay_us;
    harness->delays_us[AUX_INDEX] = aux_delay_us;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, .in_flight = 8,
                                   .unit_options = STRINGS("cpu.threads=4", "aux.threads=1")));
    settle_runtime(harness);
    return harness;
}

/* Returns once the tuner's result for eight requests in flight is active. */
static test_client *start_tuned_client(runtime_harness *harness)
{
    test_client *client =
        start_client(harness, CLIENT_OPTIONS(.queue_depth = 8, .collects_any = true));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    return client;
}

/* Requests per second: aux alone 125, four CPU workers 125, and aux with two CPU workers 187. */
static void test_requests_are_spread_over_second_unit_and_cpu_workers(void **state)
{
    runtime_harness *harness = open_two_unit_runtime(*state, 32000, 8000);
    test_client *client = start_tuned_client(harness);
    const decrest_runtime_report *report = get_report(harness);
    assert_string_equal(report->plan->unit, "aux");
    assert_at_least(report->cpu_worker_count, 1);

    take_run_log(harness);
    uint64_t end_count = client->completed_count + 30;
    WAIT_UNTIL(client->completed_count >= end_count);
    stop_client(client);
    const run_log *log = take_run_log(harness);
    assert_greater_than(count_requests(log, AUX_INDEX, 1), 0);
    assert_greater_than(count_requests(log, CPU_INDEX, (int)report->cpu_thread_count), 0);
}

/* Requests per second: aux with five CPU workers 167, aux with four 147, and six CPU workers 120.
 */
static void test_workers_beside_device_can_use_all_cores_but_one(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = 50000;
    harness->delays_us[AUX_INDEX] = 15000;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, .in_flight = 8,
                                   .unit_options = STRINGS("cpu.threads=6", "aux.threads=1")));
    test_client *client = start_tuned_client(harness);
    assert_string_equal(get_report(harness)->plan->unit, "aux");
    assert_int_equal(get_cpu_worker_count(harness), 5);
    stop_client(client);
}

/* The governor moves to aux after its trial. Requests per second: aux alone 67, aux with two CPU
 * workers 167, and four CPU workers 200. */
static void test_trial_runs_its_candidate_after_governor_changes_unit(void **state)
{
    runtime_harness *harness = open_two_unit_runtime(*state, 20000, 30000);
    harness->delays_us[AUX_INDEX] = 15000;
    test_client *client = start_tuned_client(harness);
    assert_string_equal(get_report(harness)->plan->unit, "cpu");
    assert_int_equal(get_cpu_worker_count(harness), 4);
    stop_client(client);
}

static bool is_cpu_available_for_profiling(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    bool is_available = runtime->buckets.latest->decision.profiling_config_mask >> CPU_INDEX & 1;
    dc_runtime_unlock(runtime);
    return is_available;
}

static void test_spread_plan_survives_external_load(void **state)
{
    runtime_harness *harness = open_two_unit_runtime(*state, 32000, 8000);
    stop_client(start_tuned_client(harness));

    decrest_conditions conditions = decrest_conditions_unknown();
    conditions.units[DECREST_CPU].load = 1;
    decrest_supply_conditions(harness->runtime, &conditions);
    WAIT_UNTIL(!is_cpu_available_for_profiling(harness->runtime));
    settle_runtime(harness);
    assert_string_equal(get_report(harness)->plan->unit, "aux");
    assert_at_least(get_cpu_worker_count(harness), 1);
}

/* Requests per second: aux with two CPU workers 127, and four CPU workers 53. Of the candidates,
 * only two workers without aux have a session of three threads. */
static void test_cpu_alone_has_no_trial_if_its_workers_are_too_slow(void **state)
{
    runtime_harness *harness = open_two_unit_runtime(*state, 75000, 10000);
    stop_client(start_tuned_client(harness));
    const run_log *log = take_run_log(harness);
    assert_greater_than(count_requests(log, CPU_INDEX, 1), 0);
    assert_int_equal(count_requests(log, CPU_INDEX, 3), 0);
}

static void test_rise_in_concurrency_adds_cpu_workers(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = 10000;
    start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS, .in_flight = 8,
                                   .unit_options = STRINGS("cpu.threads=8")));
    test_client *client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 5));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    assert_at_most(get_cpu_worker_count(harness), 5);
    stop_client(client);

    client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 8));
    WAIT_UNTIL(get_cpu_worker_count(harness) > 5);
    stop_client(client);
}

static void test_unit_that_becomes_usable_replaces_cpu_workers(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = 3000;
    harness->should_fail[AUX_INDEX] = true;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, NO_SAMPLE_FILES, .in_flight = 4,
                                   .unit_options = STRINGS("cpu.threads=4", "aux.threads=1")));
    test_client *client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 4));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    assert_greater_than(get_cpu_worker_count(harness), 1);

    harness->should_fail[AUX_INDEX] = false;
    WAIT_UNTIL(strcmp(get_report(harness)->plan->unit, "aux") == 0);
    stop_client(client);
}

static void test_candidate_that_is_slower_in_service_is_rejected(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_by_thread_count_us[2] = 5000;
    harness->delays_by_thread_count_us[1] = 60000;
    start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS, .in_flight = 4,
                                   .unit_options = STRINGS("cpu.threads=2")));
    test_client *client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 4));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    assert_int_equal(get_cpu_worker_count(harness), 0);
    stop_client(client);
    assert_greater_than(count_requests(take_run_log(harness), CPU_INDEX, 1), 0);
}

/* Ten slow runs take a tenth of the tuner's shortest window, and a hundred take all of it. */
static void test_tuned_unit_is_left_only_after_lasting_slowdown(void **state)
{
    runtime_harness *harness = open_two_unit_runtime(*state, 1000, 2000);
    test_client *client = start_client(harness, CLIENT_OPTIONS(0));
    wait_until_tuned(harness, DC_REGIME_LATENCY);
    stop_client(client);
    assert_string_equal(get_report(harness)->plan->unit, "cpu");

    harness->delays_us[CPU_INDEX] = 3000;
    for (int i = 0; i < 10; i++)
        run_frame(harness);
    assert_ok(harness->f,
              decrest_govern(harness->runtime, DECREST_PERFORMANCE, 0, 0, &harness->f->err));
    settle_runtime(harness);
    assert_string_equal(get_report(harness)->plan->unit, "cpu");
    run_until_placement(harness, "aux");
}

/* The slowdown is too small to count as degradation, and the next tuning is 500 requests away. */
static void test_tuned_unit_is_left_when_it_misses_deadline(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = 40000;
    harness->delays_us[AUX_INDEX] = 44000;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, .deadline_s = 0.052));
    settle_runtime(harness);
    while (!has_tuning_result(harness, DC_REGIME_LATENCY))
        run_frame(harness);

    uint64_t start_count = harness->submitted_count;
    harness->delays_us[CPU_INDEX] = 54000;
    run_until_placement(harness, "aux");
    assert_less_than(harness->submitted_count - start_count, 200);
}

/* The latency is constant down to the expected count, and much higher with fewer threads. */
static void test_saver_mode_selects_thread_count_with_least_energy(void **state)
{
    for (int expected_count = 1; expected_count <= 2; expected_count++) {
        runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
        for (int count = 1; count <= 4; count++)
            harness->delays_by_thread_count_us[count] = count < expected_count ? 60000 : 20000;
        start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS, .governor.mode = DECREST_SAVER,
                                       .unit_options = STRINGS("cpu.threads=4")));
        test_client *client = start_client(harness, CLIENT_OPTIONS(0));
        wait_until_tuned(harness, DC_REGIME_ENERGY);
        assert_int_equal(get_report(harness)->cpu_thread_count, expected_count);

        assert_ok(harness->f,
                  decrest_govern(harness->runtime, DECREST_PERFORMANCE, 0, 0, &harness->f->err));
        WAIT_UNTIL(get_report(harness)->cpu_thread_count == 0);
        stop_client(client);
        close_runtime(harness);
    }
}

/* The time is that of the latest completion, so the load is still active. */
static dc_tuner_status update_tuner(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    dc_tuner_status status = dc_tuner_update_locked(runtime, runtime->executor.load.updated_s);
    dc_runtime_unlock(runtime);
    return status;
}

static void test_load_that_cannot_be_tuned_is_measured_on_few_requests(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, STATIC_MODEL);
    harness->delays_us[CPU_INDEX] = 1000;
    start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS));
    run_frame(harness);
    assert_int_equal(update_tuner(harness->runtime), DC_TUNER_MEASURING);
    for (int i = 0; i < 5; i++)
        run_frame(harness);
    assert_int_equal(update_tuner(harness->runtime), DC_TUNER_IDLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_cpu_workers_follow_concurrency),
        TEST(test_requests_are_spread_over_second_unit_and_cpu_workers),
        TEST(test_workers_beside_device_can_use_all_cores_but_one),
        TEST(test_trial_runs_its_candidate_after_governor_changes_unit),
        TEST(test_spread_plan_survives_external_load),
        TEST(test_cpu_alone_has_no_trial_if_its_workers_are_too_slow),
        TEST(test_rise_in_concurrency_adds_cpu_workers),
        TEST(test_unit_that_becomes_usable_replaces_cpu_workers),
        TEST(test_candidate_that_is_slower_in_service_is_rejected),
        TEST(test_tuned_unit_is_left_only_after_lasting_slowdown),
        TEST(test_tuned_unit_is_left_when_it_misses_deadline),
        TEST(test_saver_mode_selects_thread_count_with_least_energy),
        TEST(test_load_that_cannot_be_tuned_is_measured_on_few_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
