/* The engine enforces the governor's decisions: pauses, pacing, and the limits on profiling runs.
 */
#include "client_fixture.h"

#include "engine/reference.h"
#include "faults.h"

static const double CPU_POWER_W = 6, ONE_RUN_LIMIT_A = 3; /* with no sensor or description */

/* If positive, these replace the values in each decision. */
static atomic_int forced_pause_ms, forced_thermal_budget_mw;

WRAP(decrest_status, dc_governor_decide, dc_pool *pool, const dc_governor *governor,
     const dc_workload *workload, const dc_cost_table *costs, const dc_objective *objective,
     const dc_placement *active_placement, dc_decision *decision, decrest_error *err)
{
    DC_TRY(real_dc_governor_decide(pool, governor, workload, costs, objective, active_placement,
                                   decision, err));
    if (forced_pause_ms) {
        decision->pause_s = forced_pause_ms * 1e-3;
        decision->pause_config_mask = 1 << AUX_INDEX;
    }
    if (forced_thermal_budget_mw)
        decision->budget.thermal_w = forced_thermal_budget_mw * 1e-3;
    return DECREST_OK;
}

static fixture *reset_decision_overrides(void **state)
{
    forced_pause_ms = forced_thermal_budget_mw = 0;
    return *state;
}

/* The time from the end of `run` to the next start in `log`, or INFINITY. */
static double get_idle_time_s(const run_record *run, const run_log *log)
{
    double idle_s = INFINITY;
    for (size_t i = 0; i < log->count; i++)
        if (log->items[i].start_s > run->start_s)
            idle_s = fmin(idle_s, log->items[i].start_s - run->end_s);
    return idle_s;
}

static void test_pause_delays_next_run_of_every_model(void **state)
{
    fixture *f = reset_decision_overrides(state);
    runtime_harness *other = open_runtime(f, ONE_STAGE_MODEL, OPTIONS(CPU_ONLY));
    runtime_harness *harness = start_runtime(prepare_runtime(f, STATIC_MODEL),
                                             OPTIONS(TWO_UNITS, NO_SENSORS, .in_flight = 2,
                                                     .governor.current_limit_a = ONE_RUN_LIMIT_A));
    pin_and_settle(harness, STRINGS("cpu", "aux"));
    forced_pause_ms = 30;
    pin_and_settle(harness, STRINGS("cpu", "aux"));
    take_run_log(harness);
    other->delays_us[CPU_INDEX] = 1000;
    test_client *client = start_client(other, CLIENT_OPTIONS(0));
    WAIT_UNTIL(client->completed_count);
    stream_frames(harness, 4);
    stop_client(client);

    const run_log *log = take_run_log(harness), *other_log = take_run_log(other);
    double min_idle_s[] = {[CPU_INDEX] = INFINITY, [AUX_INDEX] = INFINITY};
    for (const run_record *run = log->items; run < log->items + log->count; run++) {
        double idle_s = fmin(get_idle_time_s(run, log), get_idle_time_s(run, other_log));
        min_idle_s[run->unit_index] = fmin(min_idle_s[run->unit_index], idle_s);
    }
    assert_true(isfinite(min_idle_s[AUX_INDEX]));
    assert_at_least(min_idle_s[AUX_INDEX], 0.03);
    assert_less_than(min_idle_s[CPU_INDEX], 0.03);
}

static bool do_runs_overlap(const run_record *a, const run_record *b)
{
    return a->start_s < b->end_s && b->start_s < a->end_s;
}

/* Counts the pairs of a probe and a request that ran at once. */
static size_t count_probe_overlaps(const run_log *probes, const run_log *requests)
{
    size_t count = 0;
    for (size_t i = 0; i < probes->count; i++)
        for (size_t j = 0; probes->items[i].is_probe && j < requests->count; j++)
            count += !requests->items[j].is_probe &&
                     do_runs_overlap(&probes->items[i], &requests->items[j]);
    return count;
}

/* Profiles a model under load, beside another. Returns the number of probe overlaps. */
static size_t profile_under_load(fixture *f, double limit_a)
{
    runtime_harness *harnesses[] = {prepare_runtime(f, ONE_STAGE_MODEL),
                                    prepare_runtime(f, ONE_STAGE_MODEL)};
    test_client *clients[2];
    for (size_t i = 0; i < 2; i++) {
        harnesses[i]->delays_us[CPU_INDEX] = 2000;
        harnesses[i]->delays_us[AUX_INDEX] = 6000;
        start_runtime(harnesses[i], OPTIONS(TWO_UNITS, NO_SENSORS, NO_SAMPLE_FILES,
                                            .governor.current_limit_a = limit_a));
    }
    for (size_t i = 0; i < 2; i++)
        clients[i] = start_client(harnesses[i], CLIENT_OPTIONS(0));
    for (size_t i = 0; i < 2; i++)
        WAIT_UNTIL(get_report(harnesses[i])->tried_count == 2);
    for (size_t i = 0; i < 2; i++)
        stop_client(clients[i]);

    const run_log *logs[] = {take_run_log(harnesses[0]), take_run_log(harnesses[1])};
    size_t overlap_count = 0;
    for (size_t i = 0; i < 2; i++) {
        overlap_count += count_probe_overlaps(logs[i], logs[0]);
        overlap_count += count_probe_overlaps(logs[i], logs[1]);
        close_runtime(harnesses[i]);
    }
    return overlap_count;
}

static void test_profiling_runs_count_against_current_limit(void **state)
{
    fixture *f = reset_decision_overrides(state);
    assert_int_equal(profile_under_load(f, ONE_RUN_LIMIT_A), 0);
    assert_greater_than(profile_under_load(f, 0), 0);
}

/* Only replicas have the capacity for a request beside a profiling run. */
static void test_profiling_run_excludes_requests_from_its_unit(void **state)
{
    fixture *f = reset_decision_overrides(state);
    runtime_harness *harness = prepare_runtime(f, STATIC_MODEL);
    harness->delays_us[CPU_INDEX] = 2000;
    harness->should_fail[AUX_INDEX] = true;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, .in_flight = 4,
                                   .unit_options = STRINGS("cpu.threads=3")));
    test_client *client = start_client(harness, CLIENT_OPTIONS(.queue_depth = 4));
    wait_until_tuned(harness, DC_REGIME_THROUGHPUT);
    assert_at_least(get_report(harness)->cpu_worker_count, 2);
    harness->should_fail[AUX_INDEX] = false;
    take_run_log(harness);
    pin_and_settle(harness, STRINGS("cpu", "cpu", "cpu", "aux", "aux"));
    stop_client(client);

    const run_log *log = take_run_log(harness);
    size_t probe_count = 0;
    for (const run_record *probe = log->items; probe < log->items + log->count; probe++) {
        if (!probe->is_probe || probe->is_reference)
            continue;
        probe_count += probe->unit_index == CPU_INDEX;
        for (const run_record *run = log->items; run < log->items + log->count; run++)
            if (run != probe && run->unit_index == probe->unit_index)
                assert_at_most(fmin(run->end_s, probe->end_s), fmax(run->start_s, probe->start_s));
    }
    assert_greater_than(probe_count, 0);
}

/* The CPU's peak is assumed to be 2.5 A on its 4 threads, 1.875 A on 2, and 1.5625 A on 1. */
static runtime_harness *open_on_aux_with_limit(fixture *f, double limit_a, double deadline_s)
{
    runtime_harness *harness =
        start_runtime(prepare_runtime(f, ONE_STAGE_MODEL),
                      OPTIONS(TWO_UNITS, NO_SENSORS, .unit_options = STRINGS("cpu.threads=4"),
                              .deadline_s = deadline_s));
    pin_and_settle(harness, STRINGS("aux"));
    assert_ok(f, decrest_govern(harness->runtime, DECREST_AUTO, limit_a, 0, &f->err));
    settle_runtime(harness);
    return harness;
}

static double get_admitted_current_a(runtime_harness *harness)
{
    dc_runtime_lock(harness->runtime);
    double current_a = dc_admission_get_current_a(&harness->runtime->engine->scheduler.admission);
    dc_runtime_unlock(harness->runtime);
    return current_a;
}

/* Waits for the next check of aux. Returns the thread count of the reference run before it. */
static int wait_for_recheck(runtime_harness *harness)
{
    int thread_count = 0;
    for (double end_s = dc_now_s() + TIMEOUT_S; dc_now_s() < end_s; sleep_s(1e-3)) {
        const run_log *log = take_run_log(harness);
        for (const run_record *run = log->items; run < log->items + log->count; run++) {
            if (run->is_reference)
                thread_count = run->thread_count;
            else if (run->is_probe && run->unit_index == AUX_INDEX)
                return thread_count;
        }
    }
    fail_at(__FILE__, __LINE__, "%s", "timeout while waiting for a check of aux");
}

static void test_recheck_uses_fewer_threads_to_stay_within_current_limit(void **state)
{
    runtime_harness *harness = open_on_aux_with_limit(reset_decision_overrides(state), 2, 0);
    harness->delays_us[AUX_INDEX] = 2000;
    harness->should_block_session_creation = true;
    test_client *client = start_client(harness, CLIENT_OPTIONS(0));
    /* The creation of the reference's session is admitted too, and no request runs beside it. */
    WAIT_UNTIL(harness->blocked_count);
    assert_near(get_admitted_current_a(harness), 1.875, 0);
    take_run_log(harness);
    harness->should_block_session_creation = false;
    assert_int_equal(wait_for_recheck(harness), 2);
    stop_client(client);
}

static void test_recheck_waits_if_one_thread_exceeds_limit_or_model_has_deadline(void **state)
{
    static const struct {
        double limit_a, deadline_s;
        bool can_recheck;
    } cases[] = {{1.6, 0, true}, {1.5, 0, false}, {2, 0.1, false}, {2.5, 0.1, true}};
    fixture *f = reset_decision_overrides(state);
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        runtime_harness *harness = open_on_aux_with_limit(f, cases[i].limit_a, cases[i].deadline_s);
        const decrest_runtime *runtime = harness->runtime;
        dc_runtime_lock(runtime);
        bool can_recheck = dc_reference_is_within_limit_locked(runtime, runtime->buckets.latest);
        dc_runtime_unlock(runtime);
        assert_int_equal(can_recheck, cases[i].can_recheck);
        close_runtime(harness);
    }
}

static void test_pacing_holds_power_limit_over_all_models(void **state)
{
    fixture *f = reset_decision_overrides(state);
    const double limit_w = 1.2, bucket_capacity_s = 0.05;
    runtime_harness *harnesses[] = {prepare_runtime(f, ONE_STAGE_MODEL),
                                    prepare_runtime(f, ONE_STAGE_MODEL)};
    test_client *clients[2];
    for (size_t i = 0; i < 2; i++) {
        harnesses[i]->delays_us[CPU_INDEX] = 4000;
        start_runtime(harnesses[i],
                      OPTIONS(CPU_ONLY, NO_SENSORS, .governor.power_limit_w = i ? limit_w : 0));
    }
    double start_s = dc_now_s(), energy_j = 0;
    for (size_t i = 0; i < 2; i++)
        clients[i] = start_client(harnesses[i],
                                  CLIENT_OPTIONS(.queue_depth = (uint32_t)i, .request_count = 25));
    for (size_t i = 0; i < 2; i++) {
        join_client(clients[i]);
        /* A run's energy is repaid after it, so the last one of each model does not count. */
        for (size_t j = 0; j + 1 < clients[i]->span_count; j++)
            energy_j += CPU_POWER_W * (clients[i]->spans[j].end_s - clients[i]->spans[j].start_s);
    }
    assert_at_most(energy_j / (dc_now_s() - start_s + bucket_capacity_s), limit_w);
}

/* The first request precedes any measurement of the model's energy. */
static void test_first_request_counts_against_power_limit(void **state)
{
    fixture *f = reset_decision_overrides(state);
    runtime_harness *harness = prepare_runtime(f, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = 100000;
    start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS, .in_flight = 2,
                                   .governor.power_limit_w = CPU_POWER_W / 3));
    stream_frames(harness, 2);
    const run_log *log = take_run_log(harness);
    assert_at_least(get_idle_time_s(log->items, log), 0.1);
}

/* The budget alone would delay each request by 30 s. */
static void test_thermal_wait_is_bounded_by_own_latency(void **state)
{
    fixture *f = reset_decision_overrides(state);
    const double latency_s = 0.005;
    forced_thermal_budget_mw = 1;
    runtime_harness *harness = prepare_runtime(f, ONE_STAGE_MODEL);
    harness->delays_us[CPU_INDEX] = (int)(latency_s * 1e6);
    stream_frames(start_runtime(harness, OPTIONS(CPU_ONLY, NO_SENSORS)), 10);

    const run_log *log = take_run_log(harness);
    double min_wait_s = INFINITY;
    for (size_t i = 0; i < log->count; i++)
        min_wait_s = fmin(min_wait_s, get_idle_time_s(&log->items[i], log));
    assert_at_least(min_wait_s, 8 * latency_s);
    assert_less_than(min_wait_s, 0.9);
}

/* At the large request's cost, the small one would wait for 1 s. */
static void test_thermal_wait_of_small_request_excludes_cost_of_large_one(void **state)
{
    fixture *f = reset_decision_overrides(state);
    forced_thermal_budget_mw = 1;
    runtime_harness *harness =
        start_runtime(prepare_runtime(f, DYNAMIC_MODEL), OPTIONS(CPU_ONLY, NO_SENSORS));
    harness->delays_us[CPU_INDEX] = 200000;
    run_rows(harness, 1000);
    harness->delays_us[CPU_INDEX] = 0;
    double submitted_s = dc_now_s();
    assert_less_than(run_rows(harness, 1).start_s - submitted_s, 0.9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_pause_delays_next_run_of_every_model),
        TEST(test_profiling_runs_count_against_current_limit),
        TEST(test_profiling_run_excludes_requests_from_its_unit),
        TEST(test_recheck_uses_fewer_threads_to_stay_within_current_limit),
        TEST(test_recheck_waits_if_one_thread_exceeds_limit_or_model_has_deadline),
        TEST(test_pacing_holds_power_limit_over_all_models),
        TEST(test_first_request_counts_against_power_limit),
        TEST(test_thermal_wait_is_bounded_by_own_latency),
        TEST(test_thermal_wait_of_small_request_excludes_cost_of_large_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
