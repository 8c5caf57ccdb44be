/* The simulator: its SoC throttling model, its scenarios (a device and a workload), and the results
 * of the governor (the power and thermal controller) under different noise. An onset is the supply
 * voltage below which the SoC throttles. A `moment` is one time bin of a run's timeline. */
#include "support.h"

#include "random_scenario.h"
#include "sim/simulate.h"

static const double LATENCY_S = 0.02;

static dc_soc_response compute_response(double voltage_v, double resistance_ohm,
                                        double charge_percent, double peak_a)
{
    const dc_soc_supply supply = {
        .voltage_v = voltage_v, .resistance_ohm = resistance_ohm, .charge_percent = charge_percent};
    return dc_soc_compute_response(&dc_default_soc_protection, supply, LATENCY_S, peak_a);
}

/* The peak currents and onset voltages are from arXiv 2607.16555. */
static void test_default_soc_matches_published_onsets(void **state)
{
    (void)state;
    assert_near(compute_response(3.451, 0, 50, 3.12).mean_latency_s, LATENCY_S, 0);
    assert_greater_than(compute_response(3.44, 0, 50, 3.12).mean_latency_s, 0.021);
    assert_near(compute_response(3.28, 0, 50, 1.94).mean_latency_s, LATENCY_S, 0);
    assert_greater_than(compute_response(3.27, 0, 50, 1.94).mean_latency_s, 0.021);
    assert_near(compute_response(3.7, 0.1, 50, 3.12).throttled_fraction, 1, 0);
    assert_true(compute_response(3.22, 0, 50, 1).is_off);
    assert_false(compute_response(3.23, 0, 50, 3).is_off);
    assert_near(compute_response(4, 0, 5, 1).mean_latency_s, 0.0344, 1e-9);
}

static void test_curve_interpolates_linearly_and_steps_at_repeated_x(void **state)
{
    (void)state;
    const dc_curve curve = {.point_count = 3, .points = {{10, 1}, {20, 3}, {20, 7}}};
    assert_near(dc_curve_interpolate(&curve, 0), 1, 0);
    assert_near(dc_curve_interpolate(&curve, 15), 2, 0);
    assert_near(dc_curve_interpolate(&curve, 20), 7, 0);
    assert_true(isnan(dc_curve_interpolate(&(dc_curve){0}, 1)));
}

static decrest_simulation run_simulation(fixture *f, const dc_scenario *scenario,
                                         uint32_t policy_mask)
{
    decrest_simulation result;
    assert_ok(f, dc_simulate(f->pool, scenario, policy_mask, NULL, &result, &f->err));
    return result;
}

static decrest_simulated_run run_governor(fixture *f, const dc_scenario *scenario)
{
    return run_simulation(f, scenario, 1 << DECREST_GOVERNED).runs[DECREST_GOVERNED];
}

/* Replaces the scenario's fixed noise seed with f->seed, so that no result depends on one seed. */
static decrest_simulated_run run_built_in_scenario(fixture *f, const char *name)
{
    dc_scenario scenario;
    assert_ok(f, dc_scenario_read(f->pool, name, &scenario, &f->err));
    scenario.seed = f->seed;
    return run_governor(f, &scenario);
}

static void test_mode_changes_once_per_threshold_for_any_seed(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 8))
        assert_int_equal(run_built_in_scenario(f, "discharge").mode_changes, 2);
}

static void test_governor_avoids_thermal_throttling_for_any_seed(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 8)) {
        decrest_simulated_run run = run_built_in_scenario(f, "heat");
        assert_near(run.heat_throttled_s, 0, 0);
        assert_less_than(run.jitter, 0.03);
    }
}

static void test_latency_is_stable_down_to_published_onset_for_any_seed(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 8)) {
        decrest_simulated_run run = run_built_in_scenario(f, "voltage-sweep");
        for (size_t i = 0; i < run.moment_count; i++)
            if (run.moments[i].voltage_v > 3.2795)
                assert_at_most(run.moments[i].latency_s, 0.02071);
    }
}

/* The results in docs/simulator.md are valid only for this test set. */
static void test_random_scenario_checksum_is_unchanged(void **state)
{
    (void)state;
    double checksum = 0;
    for (uint64_t seed = 1; seed <= TEST_SEED_COUNT; seed++) {
        dc_scenario scenario;
        generate_random_scenario(seed, &scenario);
        checksum += scenario.app.rate_hz + scenario.battery.initial_percent + scenario.npu.trip_c;
    }
    assert_near(checksum, 40961.696, 0.01);
}

static void test_run_is_deterministic_and_timeline_matches_totals(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 6)) {
        dc_scenario scenario;
        generate_random_scenario(1000 + f->seed, &scenario);
        scenario.duration_s = 2 * DECREST_MAX_MOMENTS;
        decrest_simulation result = run_simulation(f, &scenario, UINT32_MAX);
        assert_near(run_governor(f, &scenario).missed, result.runs[DECREST_GOVERNED].missed, 0);
        for (size_t policy = 0; policy < DECREST_POLICIES; policy++) {
            const decrest_simulated_run *run = &result.runs[policy];
            double missed_fraction = 0, hottest_c = 0;
            assert_int_equal(run->moment_count, DECREST_MAX_MOMENTS);
            for (size_t i = 0; i < run->moment_count; i++) {
                missed_fraction += run->moments[i].missed / (double)run->moment_count;
                hottest_c = fmax(hottest_c, run->moments[i].hottest_c);
            }
            assert_near(missed_fraction, run->missed, 1e-9);
            assert_near(hottest_c, run->hottest_c, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_default_soc_matches_published_onsets),
        TEST(test_curve_interpolates_linearly_and_steps_at_repeated_x),
        TEST(test_mode_changes_once_per_threshold_for_any_seed),
        TEST(test_governor_avoids_thermal_throttling_for_any_seed),
        TEST(test_latency_is_stable_down_to_published_onset_for_any_seed),
        TEST(test_random_scenario_checksum_is_unchanged),
        TEST(test_run_is_deterministic_and_timeline_matches_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
