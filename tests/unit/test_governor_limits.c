/* The governor's peak current limit and power limit. A placement is written with one letter per
 * segment: C (CPU), G (GPU), N (NPU) or B (NPU with barriers). governor_fixture.h defines the
 * terms. */
#include "governor_fixture.h"

#include "onnx/metadata.h"

static void test_decreasing_limit_applies_mitigations_in_order(void **state)
{
    fixture *f = *state;
    const struct {
        double limit_a;
        const char *placement;
        bool is_pipelined;
        uint32_t performance_level;
    } steps[] = {{6, "NG", true, 0},    {4.2, "BG", true, 0}, {2.3, "BG", false, 0},
                 {1.7, "BG", false, 1}, {1.3, "B", false, 2}, {1, "B", false, 3}};
    governor_harness *harness = create_default_harness(f);
    const dc_decision *decision = &harness->decision;
    harness->objective.in_flight_count = 2;
    for (size_t i = 0; i < DC_ARRAY_SIZE(steps); i++) {
        assert_string_equal(
            decide_placement(harness, make_limited_conditions(steps[i].limit_a), 100),
            steps[i].placement);
        assert_near(decision->advice.current_limit_a, steps[i].limit_a, 1e-6);
        assert_int_equal(decision->advice.limit_source, DECREST_BY_BATTERY);
        assert_int_equal(decision->allows_overlap, steps[i].is_pipelined);
        assert_int_equal(decision->performance_level, steps[i].performance_level);
        assert_at_most(decision->advice.peak_a, steps[i].limit_a);
        assert_false(decision->advice.nothing_fits);
        if (i > 0)
            assert_non_null(decision->advice.restraint);
    }
    assert_string_equal(decide_placement(harness, make_limited_conditions(0.5), 100), "B");
    assert_true(decision->advice.nothing_fits);
    assert_int_equal(decision->performance_level, DC_PERFORMANCE_MODE_COUNT - 1);
    assert_string_equal(decide_placement(harness, make_mains_conditions(), 100), "NG");
}

static void test_pauses_are_inserted_when_lowest_level_exceeds_limit(void **state)
{
    governor_harness *harness = create_default_harness(*state);
    const dc_decision *decision = &harness->decision;
    decrest_conditions conditions = make_battery_conditions(90, 3.55);
    conditions.battery.resistance_ohm = 0.5;
    for (int time_s = 0; time_s < 10; time_s++) {
        harness->activity = (dc_activity){.busy_s[DECREST_NPU] = time_s,
                                          .served_count = 20 * (uint64_t)time_s,
                                          .performance_level = 3};
        step_governor(harness, conditions, 1);
    }
    assert_greater_than(decision->pause_s, 0);
    assert_greater_than(decision->advice.peak_a, decision->advice.current_limit_a);
    assert_int_equal(decision->pause_config_mask, 1 << NPU_BARRIER_CONFIG);
}

static void test_unprofiled_split_model_is_proposed_as_next_placement(void **state)
{
    fixture *f = *state;
    governor_harness *harness = create_default_harness(f);
    for (uint32_t i = NPU_BARRIER_CONFIG; i < DC_ARRAY_SIZE(harness->latencies_s);
         i += CONFIG_COUNT)
        harness->latencies_s[i] = INFINITY;
    assert_string_equal(decide_placement(harness, make_limited_conditions(6), 1), "NG");
    assert_string_equal(format_placement(f, &harness->decision.standby_placement), "BG");
    assert_true(harness->decision.profiling_config_mask >> NPU_BARRIER_CONFIG & 1);
}

static void test_profiling_and_compilation_respect_application_limit(void **state)
{
    governor_harness *harness =
        create_harness(*state, (decrest_governor_options){.current_limit_a = 2.5},
                       &described_device, DECREST_MEASURED);
    const dc_decision *decision = step_governor(harness, make_mains_conditions(), 1);
    assert_int_equal(decision->advice.limit_source, DECREST_BY_APP);
    assert_int_equal(decision->profiling_config_mask, 1 << GPU_CONFIG | 1 << NPU_BARRIER_CONFIG);
    assert_true(decision->should_defer_compiles);

    decision = step_governor(create_default_harness(*state), make_mains_conditions(), 1);
    assert_int_equal(decision->profiling_config_mask, ALL_CONFIGS_MASK);
    assert_false(decision->should_defer_compiles);
}

static void test_one_config_may_be_profiled_when_all_exceed_limit(void **state)
{
    governor_harness *harness =
        create_harness(*state, (decrest_governor_options){.current_limit_a = 0.1},
                       &described_device, DECREST_MEASURED);
    for (size_t i = 0; i < DC_ARRAY_SIZE(harness->latencies_s); i++)
        harness->latencies_s[i] = INFINITY;
    assert_string_equal(decide_placement(harness, make_mains_conditions(), 1), "");
    assert_near(harness->decision.interval_s, 0, 0);
    assert_int_equal(harness->decision.profiling_config_mask, 1 << NPU_BARRIER_CONFIG);
}

static void test_min_performance_level_is_fastest_within_limit(void **state)
{
    const struct {
        double limit_a;
        uint32_t min_performance_level;
    } cases[] = {{4, 0}, {2.8, 1}, {2.35, 2}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        const decrest_governor_options options = {.mode = DECREST_SAVER,
                                                  .current_limit_a = cases[i].limit_a};
        governor_harness *harness =
            create_harness(*state, options, &undescribed_device, DECREST_MEASURED);
        harness->objective.config_mask = 1 << NPU_CONFIG;
        const dc_decision *decision = step_governor(harness, make_mains_conditions(), 1);
        assert_int_equal(decision->performance_level, 2);
        assert_int_equal(decision->min_performance_level, cases[i].min_performance_level);
    }
}

static void test_power_is_reduced_near_shutdown_voltage(void **state)
{
    fixture *f = *state;
    const decrest_governor_options defaults = {0};
    /* The NPU's assumed 4 W lowers the voltage by 0.18 V. */
    decrest_conditions conditions = make_battery_conditions(90, 3.4);
    conditions.battery.resistance_ohm = 0.15;
    decrest_advice advice = compute_advice(f, NULL, defaults, conditions);
    assert_string_not_equal(advice.npu_mode, "burst");
    assert_contains(advice.restraint, "shutdown");

    const decrest_governor_options described = {
        .device_path = write_test_file(f, "my.device", BYTES("format=1\nshutdown_v=3"))};
    assert_string_equal(compute_advice(f, NULL, described, conditions).npu_mode, "burst");
    conditions.battery.voltage_v = 3.5;
    assert_string_equal(compute_advice(f, NULL, defaults, conditions).npu_mode, "burst");
}

/* Its metadata gives peaks of 2.2 A without barriers ("fused") and 1.25 A with them ("split").
 * `origin` is "measured" or "estimated". Returns its path. */
static const char *write_split_model(fixture *f, const char *origin)
{
    const char *const entries[][2] = {{"format", "1"},          {"barriers", "y"},
                                      {"fused.peak_a", "2.2"},  {"fused.origin", origin},
                                      {"split.peak_a", "1.25"}, {"split.origin", origin}};
    dc_model_editor editor =
        dc_editor_create(f->pool, open_model(f, "input x float32[4]; Relu x -> y; output y"));
    for (size_t i = 0; i < DC_ARRAY_SIZE(entries); i++)
        dc_metadata_add(&editor, entries[i][0], dc_str_from_cstr(entries[i][1]));
    const dc_model *model;
    assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
    return write_test_file(f, dc_format(f->pool, "%s.onnx", origin), serialize_model(f, model));
}

static void test_limit_is_computed_from_battery_and_device_description(void **state)
{
    fixture *f = *state;
    const decrest_governor_options options = {
        .device_path = write_test_file(
            f, "my.device", BYTES("format=1\nonset_v=3\nonset_v_per_a=0.15\nbattery_ohm=0.1"))};
    decrest_conditions conditions = make_battery_conditions(90, 3.8);
    conditions.battery.resistance_ohm = NAN;
    conditions.battery.draw_w = 1.9;
    const char *model_path = write_split_model(f, "measured");

    /* (3.8 + 0.1 * 0.5 - 3) / (0.15 + 0.1), minus the base load of 0.5 A. */
    decrest_advice advice = compute_advice(f, model_path, options, conditions);
    assert_near(advice.current_limit_a, 2.9, 0.01);
    assert_false(advice.keeps_barriers);
    assert_near(advice.peak_a, 2.2, 0);
    assert_int_equal(advice.peak_origin, DECREST_MEASURED);

    /* The top of the estimate's interval is 2.2 A times the built-in 1.48. */
    const char *estimated_path = write_split_model(f, "estimated");
    assert_true(compute_advice(f, estimated_path, options, conditions).keeps_barriers);
    decrest_conditions full_battery = conditions;
    full_battery.battery.voltage_v = 4.2;
    assert_false(compute_advice(f, estimated_path, options, full_battery).keeps_barriers);

    conditions.battery.temperature_c = 0;
    advice = compute_advice(f, model_path, options, conditions);
    assert_near(advice.current_limit_a, 1.91, 0.02);
    assert_true(advice.keeps_barriers);
    assert_near(advice.peak_a, 1.25, 0);
    assert_false(advice.is_system_throttled);

    /* Without device_path, the built-in description's throttling threshold is not used. */
    conditions.battery.percent = 5;
    advice = compute_advice(f, model_path, (decrest_governor_options){0}, conditions);
    assert_at_least(advice.current_limit_a, INFINITY);
    assert_true(advice.keeps_barriers);
    assert_true(advice.is_system_throttled);
}

/* A discrete GPU that draws 120 W idle and 300 W at full load. Its sensors update at 10 Hz. */
typedef struct {
    bool has_energy_counter;
    double initial_power_w; /* its reading before the first request; NAN if there is none */
    double duty_exponent;   /* below 1 if its clocks stay high between requests */
} simulated_gpu;

static void assert_power_limit_is_tracked(fixture *f, simulated_gpu gpu)
{
    const double limit_w = 240, latency_s = 0.004;
    governor_harness *harness =
        create_harness(f, (decrest_governor_options){.power_limit_w = limit_w}, &undescribed_device,
                       DECREST_ESTIMATED);
    harness->objective.config_mask = 1 << CPU_CONFIG | 1 << GPU_CONFIG;
    /* The profile holds a median, which is below the mean. */
    set_segment_latency(harness, 0, 2, GPU_CONFIG, 0.9 * latency_s);
    decrest_conditions conditions = add_temperature(make_mains_conditions(), DECREST_GPU, 35);
    decrest_unit_conditions *reading = &conditions.units[DECREST_GPU];
    double energy_j = 1e6, served_count = 0, duty_cycle = 0;
    double power_w = gpu.initial_power_w, previous_power_w = power_w;
    for (int time_s = 0; time_s < 60; time_s++) {
        double delay_fraction = dc_random_uniform(&f->random);
        reading->power_w = delay_fraction * previous_power_w + (1 - delay_fraction) * power_w;
        reading->energy_j =
            gpu.has_energy_counter ? energy_j - 0.1 * delay_fraction * power_w : NAN;
        reading->load = 0.9 * duty_cycle;
        harness->activity.served_count = (uint64_t)served_count;
        const dc_decision *decision = step_governor(harness, conditions, 1);
        bool uses_gpu = decision->placement.segments[0].config_index == GPU_CONFIG;
        duty_cycle = uses_gpu ? latency_s / fmax(decision->interval_s, latency_s) : 0;
        previous_power_w = power_w;
        power_w = 120 + 180 * pow(duty_cycle, gpu.duty_exponent);
        energy_j += power_w;
        served_count += duty_cycle / latency_s;
        harness->activity.busy_s[DECREST_GPU] += duty_cycle;
        reading->temperature_c += (power_w / 10 + 23 - reading->temperature_c) / 10;
        if (time_s >= 10)
            assert_near(power_w, limit_w, 0.05 * limit_w);
    }
    assert_contains(harness->decision.advice.restraint, "power");
    if (gpu.initial_power_w == 120) {
        double expected_j = (limit_w - 120) * latency_s / duty_cycle;
        assert_near(harness->decision.advice.energy_j, expected_j, 0.1 * expected_j);
    }
}

static void test_power_limit_is_tracked_with_delayed_readings(void **state)
{
    fixture *f = *state;
    const double initial_powers_w[] = {120, 70, 280, NAN};
    while (next_seed(f, 48))
        assert_power_limit_is_tracked(
            f, (simulated_gpu){.has_energy_counter = f->seed % 2,
                               .initial_power_w = initial_powers_w[f->seed / 2 % 4],
                               .duty_exponent = f->seed / 8 % 2 ? 0.6 : 1});
}

static void test_energy_is_estimated_from_battery_power_only(void **state)
{
    fixture *f = *state;
    governor_harness *harness = create_default_harness(f);
    decrest_conditions conditions = make_battery_conditions(90, 4.2);
    for (int time_s = 0; time_s < 60; time_s++) {
        double base_power_w = time_s < 30 ? 0.7 : 2.2, inference_power_w = time_s > 1 ? 2.75 : 0;
        conditions.battery.draw_w =
            (base_power_w + inference_power_w) * (0.97 + 0.06 * dc_random_uniform(&f->random));
        harness->activity = (dc_activity){.busy_s[DECREST_NPU] = 0.5 * time_s,
                                          .served_count = 25 * (uint64_t)time_s};
        step_governor(harness, conditions, 1);
    }
    assert_near(harness->decision.advice.energy_j, 0.11, 0.01);
    double estimated_base_power_w = harness->governor.power.base_power_w;
    assert_near(estimated_base_power_w, 2.2, 0.2);
}

static void test_suspected_throttling_selects_lower_peak_temporarily(void **state)
{
    const decrest_conditions conditions = make_battery_conditions(90, 3.7);
    governor_harness *harness = create_harness(*state, (decrest_governor_options){.rate_hz = 33},
                                               &undescribed_device, DECREST_MEASURED);
    harness->objective.config_mask = 1 << NPU_BARRIER_CONFIG;
    assert_string_equal(step_governor(harness, conditions, 1)->advice.npu_mode, "burst");
    *dc_cost_table_get_entry(&harness->costs, dc_segment_make(0, 2, NPU_BARRIER_CONFIG)) *= 1.5;
    assert_string_equal(step_governor(harness, conditions, 1)->advice.npu_mode, "high_performance");
    /* The latency does not recover at the lower peak, so throttling was not the cause. */
    for (int time_s = 0; time_s < 30; time_s++)
        step_governor(harness, conditions, 1);
    assert_string_equal(harness->decision.advice.npu_mode, "burst");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_decreasing_limit_applies_mitigations_in_order),
        TEST(test_pauses_are_inserted_when_lowest_level_exceeds_limit),
        TEST(test_unprofiled_split_model_is_proposed_as_next_placement),
        TEST(test_profiling_and_compilation_respect_application_limit),
        TEST(test_one_config_may_be_profiled_when_all_exceed_limit),
        TEST(test_min_performance_level_is_fastest_within_limit),
        TEST(test_power_is_reduced_near_shutdown_voltage),
        TEST(test_limit_is_computed_from_battery_and_device_description),
        TEST(test_power_limit_is_tracked_with_delayed_readings),
        TEST(test_energy_is_estimated_from_battery_power_only),
        TEST(test_suspected_throttling_selects_lower_peak_temporarily),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
