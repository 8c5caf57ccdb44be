/* The governor at the edge of the battery's limit, the shutdown voltage and a trip point.
 * governor_fixture.h defines the terms. At performance levels 0, 1 and 2, the latencies
 * are 20, 23.8 and 28.6 ms, and the peaks 3.12, 2.40 and 1.93 A. */
#include "governor_fixture.h"

/* Level 2 is the fastest within LIMIT_A, and misses DEADLINE_S. */
static const double LIMIT_A = 2.05, DEADLINE_S = 0.027, LATENCY_S = 0.02;

/* The voltage at LIMIT_A is 3.29 V. */
static const double LOW_SHUTDOWN_V = 3;

static governor_harness *create_npu_harness(fixture *f, decrest_governor_options options,
                                            const dc_device *device)
{
    governor_harness *harness = create_harness(f, options, device, DECREST_MEASURED);
    harness->objective.config_mask = 1 << NPU_CONFIG;
    return harness;
}

/* Serves 20 requests a second at the selected level. Returns the last decision. */
static const dc_decision *serve_requests(governor_harness *harness, decrest_conditions conditions,
                                         int duration_s)
{
    for (int time_s = 0; time_s < duration_s; time_s++) {
        harness->activity.performance_level =
            step_governor(harness, conditions, 1)->performance_level;
        harness->activity.served_count += 20;
        harness->activity.busy_s[DECREST_NPU] += 20 * LATENCY_S;
    }
    return &harness->decision;
}

static void test_battery_limit_takes_priority_over_deadline(void **state)
{
    dc_device device = described_device;
    device.shutdown_v = LOW_SHUTDOWN_V;
    governor_harness *harness =
        create_npu_harness(*state, (decrest_governor_options){.deadline_s = DEADLINE_S}, &device);
    for (int time_s = 0; time_s < 10; time_s++)
        assert_at_most(serve_requests(harness, make_limited_conditions(LIMIT_A), 1)->advice.peak_a,
                       LIMIT_A);
}

static void test_inferred_limit_is_removed_if_frames_are_missed(void **state)
{
    const decrest_conditions conditions = make_battery_conditions(90, 3.7);
    governor_harness *harness = create_npu_harness(
        *state, (decrest_governor_options){.deadline_s = 0.025}, &undescribed_device);
    serve_requests(harness, conditions, 5);
    set_segment_latency(harness, 0, 2, NPU_CONFIG, 1.5 * LATENCY_S);
    assert_int_equal(serve_requests(harness, conditions, 1)->performance_level, 1);
    /* This is no sign of throttling, but level 1 now misses the deadline. */
    set_segment_latency(harness, 0, 2, NPU_CONFIG, 1.08 * LATENCY_S);
    assert_int_equal(serve_requests(harness, conditions, 20)->performance_level, 0);
}

static void test_pauses_reduce_power_at_shutdown_voltage(void **state)
{
    decrest_conditions conditions = make_battery_conditions(90, 3.25);
    conditions.battery.resistance_ohm = 0.15;
    governor_harness *harness =
        create_npu_harness(*state, (decrest_governor_options){0}, &undescribed_device);
    assert_greater_than(step_governor(harness, conditions, 1)->pause_s, 0);
}

static void test_external_heat_does_not_raise_clock(void **state)
{
    decrest_conditions conditions = make_battery_conditions(50, 3.9);
    conditions.board.temperature_c = 45;
    conditions.board.trip_c = 45.2;
    governor_harness *harness =
        create_npu_harness(*state, (decrest_governor_options){.rate_hz = 20}, &undescribed_device);
    for (int time_s = 0; time_s < 5; time_s++)
        assert_at_least(step_governor(harness, conditions, 1)->performance_level, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_battery_limit_takes_priority_over_deadline),
        TEST(test_inferred_limit_is_removed_if_frames_are_missed),
        TEST(test_pauses_reduce_power_at_shutdown_voltage),
        TEST(test_external_heat_does_not_raise_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
