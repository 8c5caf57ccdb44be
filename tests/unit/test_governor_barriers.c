/* When the governor runs the split model (B) rather than the original (N), if the battery's limit
 * or the model's peak is uncertain. governor_fixture.h defines the terms. The latencies are 20 ms
 * without barriers and 21.6 ms with them, and the peaks 3.12 A and 1.94 A. */
#include "governor_fixture.h"

/* Only the original model meets this deadline. */
static const double TIGHT_DEADLINE_S = 0.021;

static governor_harness *create_npu_harness(fixture *f, decrest_governor_options options,
                                            const dc_device *device, decrest_origin peak_origin)
{
    governor_harness *harness = create_harness(f, options, device, peak_origin);
    harness->objective.config_mask = 1 << NPU_CONFIG | 1 << NPU_BARRIER_CONFIG;
    return harness;
}

static decrest_conditions make_cell_conditions(double percent, double temperature_c)
{
    decrest_conditions conditions = make_battery_conditions(percent, 3.9);
    conditions.battery.temperature_c = temperature_c;
    return conditions;
}

static void scale_latencies(governor_harness *harness, double factor)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(harness->latencies_s); i++)
        harness->latencies_s[i] *= factor;
}

static void test_without_onset_line_charge_and_temperature_decide(void **state)
{
    const struct {
        double percent, temperature_c, deadline_s;
        const char *placement;
    } cases[] = {
        {100, 25, 0, "N"},
        {61, NAN, 0, "N"},
        {60, 25, 0, "B"},
        {NAN, 25, 0, "B"},
        {100, 5, 0, "B"},
        {60, 25, 0.033, "B"},
        {15, 25, 0.1, "B"},
        {100, 5, 0.033, "B"},
        {60, 25, TIGHT_DEADLINE_S, "N"},
        {100, 5, TIGHT_DEADLINE_S, "N"},
        {60, 25, 0.01, "B"},            /* bypassing would not meet the deadline either */
        {5, 25, TIGHT_DEADLINE_S, "B"}, /* the system throttles */
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        governor_harness *harness = create_npu_harness(
            *state, (decrest_governor_options){.deadline_s = cases[i].deadline_s},
            &undescribed_device, DECREST_ESTIMATED);
        const decrest_conditions conditions =
            make_cell_conditions(cases[i].percent, cases[i].temperature_c);
        assert_string_equal(decide_placement(harness, conditions, 1), cases[i].placement);
        assert_int_equal(harness->decision.advice.keeps_barriers, *cases[i].placement == 'B');
        assert_string_equal(decide_placement(harness, make_mains_conditions(), 1), "N");
    }
}

static void test_new_battery_alarm_keeps_barriers_for_five_minutes(void **state)
{
    const struct {
        double elapsed_s, interrupt_count;
        const char *placement;
    } steps[] = {{1, 7, "N"}, {1, NAN, "N"}, {1, 7, "N"}, {1, 8, "B"}, {290, 8, "B"}, {60, 8, "N"}};
    const dc_device *devices[] = {&undescribed_device, &described_device};
    for (size_t device_index = 0; device_index < DC_ARRAY_SIZE(devices); device_index++) {
        governor_harness *harness =
            create_npu_harness(*state, (decrest_governor_options){.deadline_s = TIGHT_DEADLINE_S},
                               devices[device_index], DECREST_MEASURED);
        decrest_conditions conditions = make_battery_conditions(90, 4.3);
        for (size_t i = 0; i < DC_ARRAY_SIZE(steps); i++) {
            conditions.throttling.bcl_interrupt_count = steps[i].interrupt_count;
            assert_string_equal(decide_placement(harness, conditions, steps[i].elapsed_s),
                                steps[i].placement);
            assert_int_equal(harness->decision.advice.is_throttling_observed,
                             *steps[i].placement == 'B');
        }
    }
}

static void test_cooling_state_counts_only_for_a_cool_npu_on_battery(void **state)
{
    const decrest_governor_options options = {0};
    decrest_conditions conditions = make_cell_conditions(90, 25);
    conditions.throttling.npu_cooling_state = 0;
    assert_false(compute_advice(*state, NULL, options, conditions).keeps_barriers);
    conditions.throttling.npu_cooling_state = 2;
    assert_true(compute_advice(*state, NULL, options, conditions).keeps_barriers);
    assert_false(compute_advice(*state, NULL, options, add_temperature(conditions, DECREST_NPU, 96))
                     .is_throttling_observed);
    conditions.on_mains = DECREST_YES;
    assert_false(compute_advice(*state, NULL, options, conditions).keeps_barriers);
}

static void test_system_threshold_replaces_the_assumed_charge(void **state)
{
    const decrest_governor_options options = {0};
    decrest_conditions conditions = make_cell_conditions(10, 25);
    assert_false(compute_advice(*state, NULL, options, conditions).is_system_throttled);
    conditions.throttling.threshold_percent = 10;
    assert_true(compute_advice(*state, NULL, options, conditions).is_system_throttled);
}

static void test_barriers_follow_charge_with_hysteresis(void **state)
{
    const struct {
        double percent;
        const char *placement;
    } steps[] = {{62, "N"}, {60, "B"}, {62, "B"}, {64, "N"}};
    governor_harness *harness =
        create_npu_harness(*state, (decrest_governor_options){.mode = DECREST_PERFORMANCE},
                           &undescribed_device, DECREST_ESTIMATED);
    for (size_t i = 0; i < DC_ARRAY_SIZE(steps); i++)
        assert_string_equal(
            decide_placement(harness, make_cell_conditions(steps[i].percent, 25), 100),
            steps[i].placement);
}

static void test_sign_of_throttling_requires_barriers_despite_deadline(void **state)
{
    const double deadlines_s[] = {0, TIGHT_DEADLINE_S};
    const decrest_conditions conditions = make_cell_conditions(90, 25);
    for (size_t i = 0; i < DC_ARRAY_SIZE(deadlines_s); i++) {
        governor_harness *harness =
            create_npu_harness(*state, (decrest_governor_options){.deadline_s = deadlines_s[i]},
                               &undescribed_device, DECREST_ESTIMATED);
        assert_string_equal(decide_placement(harness, conditions, 1), "N");
        scale_latencies(harness, 1.5);
        step_governor(harness, conditions, 1);
        scale_latencies(harness, 1 / 1.5);
        assert_string_equal(decide_placement(harness, conditions, 1), "B");
        assert_string_equal(decide_placement(harness, conditions, 200), "B");
        assert_false(harness->decision.profiling_config_mask >> NPU_CONFIG & 1);
        assert_string_equal(decide_placement(harness, conditions, 200), "N");
    }
}

static void test_slow_gpu_is_no_sign_of_throttling(void **state)
{
    const decrest_conditions conditions = make_cell_conditions(90, 25);
    governor_harness *harness = create_harness(*state, (decrest_governor_options){0},
                                               &undescribed_device, DECREST_ESTIMATED);
    assert_string_equal(decide_placement(harness, conditions, 1), "NG");
    set_segment_latency(harness, 1, 2, GPU_CONFIG, 0.016);
    for (int time_s = 0; time_s < 5; time_s++)
        assert_false(step_governor(harness, conditions, 1)->advice.keeps_barriers);
}

static void test_estimated_peak_counts_at_top_of_interval(void **state)
{
    /* The tops of the intervals are 4.68 A and 2.91 A. */
    const struct {
        double limit_a, deadline_s;
        const char *placement;
        uint32_t performance_level;
        double admitted_peak_a;
    } cases[] = {
        {5.5, 0, "N", 0, 4.68},
        {4.5, 0, "B", 0, 2.91},
        {4.5, 0.033, "B", 0, 2.91},
        {2.7, 0, "B", 1, 2.91 * 0.77},
        {4.5, TIGHT_DEADLINE_S, "N", 0, 3.12}, /* the interval yields to the deadline */
        {3, TIGHT_DEADLINE_S, "B", 0, 2.91},   /* the point estimate does not */
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        governor_harness *harness = create_npu_harness(
            *state, (decrest_governor_options){.deadline_s = cases[i].deadline_s},
            &described_device, DECREST_ESTIMATED);
        const dc_decision *decision = &harness->decision;
        assert_string_equal(decide_placement(harness, make_limited_conditions(cases[i].limit_a), 1),
                            cases[i].placement);
        assert_int_equal(decision->performance_level, cases[i].performance_level);
        assert_near(decision->peaks_a[decision->placement.segments[0].config_index]
                                     [decision->performance_level],
                    cases[i].admitted_peak_a, 1e-9);
    }
}

static void test_application_limit_counts_interval_despite_deadline(void **state)
{
    const decrest_governor_options options = {.current_limit_a = 4.5,
                                              .deadline_s = TIGHT_DEADLINE_S};
    governor_harness *harness =
        create_npu_harness(*state, options, &undescribed_device, DECREST_ESTIMATED);
    assert_string_equal(decide_placement(harness, make_mains_conditions(), 1), "B");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_without_onset_line_charge_and_temperature_decide),
        TEST(test_new_battery_alarm_keeps_barriers_for_five_minutes),
        TEST(test_cooling_state_counts_only_for_a_cool_npu_on_battery),
        TEST(test_system_threshold_replaces_the_assumed_charge),
        TEST(test_barriers_follow_charge_with_hysteresis),
        TEST(test_sign_of_throttling_requires_barriers_despite_deadline),
        TEST(test_slow_gpu_is_no_sign_of_throttling),
        TEST(test_estimated_peak_counts_at_top_of_interval),
        TEST(test_application_limit_counts_interval_despite_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
