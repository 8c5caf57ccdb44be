/* Pacing for temperature and power, and its budget for several models. The model runs back to back
 * on the CPU. governor_fixture.h defines the terms. */
#include "governor_fixture.h"

static const double LATENCY_S = 0.01, TRIP_C = 95;

static governor_harness *create_cpu_harness(fixture *f, decrest_governor_options options)
{
    governor_harness *harness = create_harness(f, options, &undescribed_device, DECREST_MEASURED);
    harness->objective.config_mask = 1 << CPU_CONFIG;
    set_segment_latency(harness, 0, 2, CPU_CONFIG, LATENCY_S);
    return harness;
}

/* Decides, and runs for one second under the budget. Returns the duty cycle. */
static double run_step(governor_harness *harness, decrest_conditions conditions)
{
    const dc_power_budget *budget = &step_governor(harness, conditions, 1)->budget;
    double duty_cycle = fmin(fmin(budget->thermal_w, budget->application_w) /
                                 dc_power_budget_get_unit_power_w(budget, DECREST_CPU, 0),
                             1);
    harness->activity.busy_s[DECREST_CPU] += duty_cycle;
    harness->activity.served_count = (uint64_t)(harness->activity.busy_s[DECREST_CPU] / LATENCY_S);
    return duty_cycle;
}

static decrest_conditions make_cpu_conditions(double temperature_c)
{
    return add_temperature(make_mains_conditions(), DECREST_CPU, temperature_c);
}

static void test_pacing_stops_if_temperature_does_not_respond(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 80)) {
        bool is_board = f->seed % 2;
        double excess_c = 12 * dc_random_uniform(&f->random) - 8;
        double noise_c = f->seed / 2 % 2 ? 0 : is_board ? 0.1 : 0.5, mean_duty_cycle = 0;
        governor_harness *harness = create_cpu_harness(f, (decrest_governor_options){0});
        for (int time_s = 0; time_s < 300; time_s++) {
            double offset_c = excess_c + noise_c * (2 * dc_random_uniform(&f->random) - 1);
            decrest_conditions conditions = make_cpu_conditions(is_board ? NAN : TRIP_C + offset_c);
            conditions.board.temperature_c = is_board ? 46 + offset_c : NAN;
            conditions.board.trip_c = 46;
            double duty_cycle = run_step(harness, conditions);
            mean_duty_cycle += time_s < 30 ? 0 : duty_cycle / 270;
        }
        assert_greater_than(mean_duty_cycle, 0.95);
    }
}

/* Runs a CPU that reaches 120 C without pacing. Returns its final temperature. */
static double run_responsive_cpu(governor_harness *harness, double temperature_c, int duration_s,
                                 double *max_c)
{
    *max_c = temperature_c;
    for (int time_s = 0; time_s < duration_s; time_s++) {
        double duty_cycle = run_step(harness, make_cpu_conditions(temperature_c));
        temperature_c = dc_update_average(temperature_c, 60 + 60 * duty_cycle, 1, 15);
        *max_c = fmax(*max_c, temperature_c);
    }
    return temperature_c;
}

static void test_pacing_continues_while_it_regulates_temperature(void **state)
{
    governor_harness *harness = create_cpu_harness(*state, (decrest_governor_options){0});
    double max_c;
    assert_near(run_responsive_cpu(harness, 60, 600, &max_c), TRIP_C - 2, 1);
    assert_less_than(max_c, TRIP_C);
    assert_int_equal(harness->decision.constraint, DC_CONSTRAINT_THERMAL_PACING);
}

/* The readings are an NVIDIA H200's, at intervals of 1 s. */
static void test_step_in_temperature_far_below_trip_point_is_not_paced(void **state)
{
    const double temperatures_c[] = {42, 42, 42, 44, 48, 52, 53, 53};
    const double powers_w[] = {80, 80, 80, 126, 254, 385, 368, 397};
    const double utilizations[] = {0, 0, 0, 0, 0.4, 0.98, 1, 1};
    governor_harness *harness = create_cpu_harness(*state, (decrest_governor_options){0});
    for (size_t i = 0; i < DC_ARRAY_SIZE(temperatures_c); i++) {
        decrest_conditions conditions = make_cpu_conditions(temperatures_c[i]);
        conditions.units[DECREST_CPU].trip_c = 89;
        conditions.units[DECREST_CPU].power_w = powers_w[i];
        harness->activity.busy_s[DECREST_CPU] += utilizations[i];
        assert_near(step_governor(harness, conditions, 1)->advice.interval_s, 0, 0);
    }
}

static void test_pacing_resumes_when_temperature_responds_again(void **state)
{
    governor_harness *harness = create_cpu_harness(*state, (decrest_governor_options){0});
    for (int time_s = 0; time_s < 60; time_s++)
        run_step(harness, make_cpu_conditions(TRIP_C));
    assert_at_least(harness->decision.budget.thermal_w, INFINITY);
    double max_c;
    assert_less_than(run_responsive_cpu(harness, TRIP_C, 600, &max_c), TRIP_C);
}

static void test_pinned_performance_mode_is_paced_only_for_power(void **state)
{
    governor_harness *harness =
        create_cpu_harness(*state, (decrest_governor_options){.mode = DECREST_PERFORMANCE});
    double max_c;
    assert_near(run_responsive_cpu(harness, 60, 200, &max_c), 120, 0.01);
    assert_near(harness->decision.advice.interval_s, 0, 0);

    decrest_governor_options options = harness->governor.options;
    options.power_limit_w = dc_assumed_power_w[DECREST_CPU] / 2;
    dc_governor_set_options(&harness->governor, &options);
    assert_near(run_step(harness, make_cpu_conditions(120)), 0.5, 1e-6);
    assert_true(dc_thermal_zone_is_converged(&harness->governor.thermal.zones[DECREST_CPU]));
}

static void test_thermal_interval_is_bounded_by_own_latency(void **state)
{
    const double latencies_s[] = {0.009, 0.5}, expected_intervals_s[] = {0.09, 1.5};
    for (size_t i = 0; i < DC_ARRAY_SIZE(latencies_s); i++) {
        governor_harness *harness = create_cpu_harness(*state, (decrest_governor_options){0});
        set_segment_latency(harness, 0, 2, CPU_CONFIG, latencies_s[i]);
        step_governor(harness, make_cpu_conditions(TRIP_C + 5), 1);
        assert_near(step_governor(harness, make_cpu_conditions(TRIP_C + 5), 1)->advice.interval_s,
                    expected_intervals_s[i], 1e-9);
    }
}

static void test_budget_is_shared_with_other_models(void **state)
{
    governor_harness *harness =
        create_cpu_harness(*state, (decrest_governor_options){.power_limit_w = 4});
    const dc_decision *decision = &harness->decision;
    for (int time_s = 0; time_s < 30; time_s++) {
        harness->other_activity.busy_s[DECREST_NPU] += 0.25; /* 1 W */
        step_governor(harness, make_mains_conditions(), 1);
    }
    assert_near(decision->budget.application_w, 4, 0);
    assert_near(decision->interval_s, LATENCY_S * dc_assumed_power_w[DECREST_CPU] / 3, 1e-6);
    assert_near(dc_power_budget_get_unit_power_w(&decision->budget, DECREST_NPU, 2), 4 * 0.56,
                1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_pacing_stops_if_temperature_does_not_respond),
        TEST(test_pacing_continues_while_it_regulates_temperature),
        TEST(test_step_in_temperature_far_below_trip_point_is_not_paced),
        TEST(test_pacing_resumes_when_temperature_responds_again),
        TEST(test_pinned_performance_mode_is_paced_only_for_power),
        TEST(test_thermal_interval_is_bounded_by_own_latency),
        TEST(test_budget_is_shared_with_other_models),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
