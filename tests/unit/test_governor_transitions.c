/* The governor's behaviour across changes of the operating point. governor_fixture.h defines the
 * terms. */
#include "governor_fixture.h"

static void test_interim_level_keeps_active_placement_within_limit(void **state)
{
    const decrest_conditions conditions = make_limited_conditions(2.6);
    governor_harness *harness = create_default_harness(*state);
    dc_decision *decision = &harness->decision;
    harness->objective.config_mask = 1 << NPU_CONFIG;
    assert_string_equal(decide_placement(harness, conditions, 100), "N");
    assert_int_equal(decision->performance_level, 1);

    harness->objective.config_mask |= 1 << NPU_BARRIER_CONFIG;
    assert_string_equal(decide_placement(harness, conditions, 100), "B");
    assert_int_equal(decision->performance_level, 0);
    dc_decision_defer_switch(decision);
    assert_at_most(decision->peaks_a[NPU_CONFIG][decision->performance_level], 2.6);
    assert_int_equal(decision->min_performance_level, 1);

    /* The barriers serve now. */
    step_governor(harness, conditions, 1);
    dc_decision_defer_switch(decision);
    assert_int_equal(decision->performance_level, 0);
}

static void test_interim_level_keeps_deadline_while_work_leaves_npu(void **state)
{
    const decrest_governor_options options = {.mode = DECREST_BALANCED, .rate_hz = 45};
    governor_harness *harness =
        create_harness(*state, options, &described_device, DECREST_MEASURED);
    dc_decision *decision = &harness->decision;
    harness->objective.config_mask = 1 << NPU_CONFIG;
    assert_string_equal(decide_placement(harness, make_mains_conditions(), 100), "N");
    assert_int_equal(decision->performance_level, 0);

    harness->objective.config_mask |= 1 << GPU_CONFIG;
    set_segment_latency(harness, 0, STAGE_COUNT, GPU_CONFIG, 0.002);
    assert_string_equal(decide_placement(harness, make_mains_conditions(), 100), "G");
    assert_int_equal(decision->performance_level, 1);
    dc_decision_defer_switch(decision);
    assert_int_equal(decision->performance_level, 0);
}

/* Saver mode prefers level 2, which would meet the deadline if it were as fast as assumed. */
static void test_mispredicted_level_is_retried_with_backoff(void **state)
{
    const decrest_governor_options options = {.mode = DECREST_SAVER, .deadline_s = 0.035};
    governor_harness *harness =
        create_harness(*state, options, &undescribed_device, DECREST_MEASURED);
    harness->objective.config_mask = 1 << NPU_CONFIG;
    int trial_count = 0;
    for (int time_s = 0; time_s < 600; time_s++) {
        bool is_trial = step_governor(harness, make_mains_conditions(), 1)->performance_level > 0;
        set_segment_latency(harness, 0, STAGE_COUNT, NPU_CONFIG, is_trial ? 0.032 : 0.020);
        trial_count += is_trial;
    }
    assert_int_in_range(trial_count, 5, 30);
}

static void test_throttling_is_detected_in_placement_that_returns_slower(void **state)
{
    const decrest_conditions conditions = make_battery_conditions(90, 3.7);
    governor_harness *harness = create_harness(*state, (decrest_governor_options){.rate_hz = 33},
                                               &undescribed_device, DECREST_MEASURED);
    const uint32_t config_indices[] = {NPU_BARRIER_CONFIG, GPU_CONFIG, NPU_BARRIER_CONFIG};
    for (size_t i = 0; i < DC_ARRAY_SIZE(config_indices); i++) {
        harness->objective.config_mask = 1u << config_indices[i];
        if (config_indices[i] == GPU_CONFIG)
            set_segment_latency(harness, 0, STAGE_COUNT, NPU_BARRIER_CONFIG, 0.0216 * 1.5);
        step_governor(harness, conditions, 1);
        step_governor(harness, conditions, 1);
        assert_int_equal(harness->decision.placement.segments[0].config_index, config_indices[i]);
    }
    assert_string_equal(harness->decision.advice.npu_mode, "high_performance");
}

static void test_inferred_limit_is_lowered_until_throttling_ends(void **state)
{
    const decrest_conditions conditions = make_battery_conditions(90, 3.7);
    governor_harness *harness = create_harness(*state, (decrest_governor_options){.rate_hz = 25},
                                               &undescribed_device, DECREST_MEASURED);
    harness->objective.config_mask = 1 << NPU_BARRIER_CONFIG;
    for (int time_s = 0; time_s < 40; time_s++) {
        bool is_throttled = step_governor(harness, conditions, 1)->performance_level < 2;
        set_segment_latency(harness, 0, STAGE_COUNT, NPU_BARRIER_CONFIG,
                            0.0216 * (is_throttled ? 1.9 : 1));
    }
    assert_int_equal(harness->decision.performance_level, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_interim_level_keeps_active_placement_within_limit),
        TEST(test_interim_level_keeps_deadline_while_work_leaves_npu),
        TEST(test_mispredicted_level_is_retried_with_backoff),
        TEST(test_throttling_is_detected_in_placement_that_returns_slower),
        TEST(test_inferred_limit_is_lowered_until_throttling_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
