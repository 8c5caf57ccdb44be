/* The request-level simulation of a scenario's "models", through the engine's admission control. */
#include "support.h"

#include "sim/multi_model.h"

/* One model for the NPU and one for the GPU, with peaks of 2 A and 1.5 A. Both run back to back. */
#define TWO_UNIT_MODELS                                                                            \
    "'gpu': {'peak_a': 1.5}, 'described': {'gpu_peak_a': 1.5, 'peaks_are_measured': true},"        \
    "'models': [{'npu': {'stage_times_s': [0.01]}}, {'gpu': {'stage_times_s': [0.01]}}]"

/* `members` is JSON with single quotes. The device is on mains and stays cool. */
static dc_scenario read_scenario(fixture *f, const char *members)
{
    char *text = dc_format(f->pool,
                           "{'format': 1, 'duration_s': 30, 'battery': {'on_mains': 1}, "
                           "'sink': {'ambient_c': 0}, %s}",
                           members);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    dc_scenario scenario;
    const char *path =
        write_test_file(f, dc_format(f->pool, "%zu.json", strlen(text)), dc_str_from_cstr(text));
    assert_ok(f, dc_scenario_read(f->pool, path, &scenario, &f->err));
    return scenario;
}

static decrest_multi_model_run simulate_models(fixture *f, const dc_scenario *scenario,
                                               dc_multi_model_policy policy)
{
    decrest_multi_model_run run;
    assert_ok(f, dc_simulate_models(f->pool, scenario, policy, NULL, &run, &f->err));
    return run;
}

static void test_models_overlap_only_within_limit(void **state)
{
    fixture *f = *state;
    dc_scenario scenario = read_scenario(f, TWO_UNIT_MODELS);
    scenario.app.current_limit_a = 4;
    decrest_multi_model_run run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    assert_near(run.max_peak_a, 3.5, 1e-9);
    assert_near(run.models[0].rate_hz, 100, 1);
    assert_near(run.models[1].rate_hz, 100, 1);

    scenario.app.current_limit_a = 3;
    run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    assert_near(run.max_peak_a, 2, 1e-9);
    assert_near(run.min_margin_a, 1, 1e-9);
    assert_near(run.models[0].rate_hz, 50, 1);
    assert_near(run.models[1].rate_hz, 50, 1);

    run = simulate_models(f, &scenario, DC_INDEPENDENT_SESSIONS);
    assert_near(run.max_peak_a, 3.5, 1e-9);
    assert_near(run.limit_at_max_peak_a, 3, 0);
    assert_near(run.over_limit_s, scenario.duration_s, 0);
}

static void test_power_limit_applies_to_all_models_together(void **state)
{
    fixture *f = *state;
    /* The NPU is too slow to be selected, so no performance level changes the power. */
    dc_scenario scenario =
        read_scenario(f, "'app': {'power_limit_w': 3}, 'models': [{'npu': {'stage_times_s': [10]},"
                         "'cpu': {'stage_times_s': [0.01]}}, {'gpu': {'stage_times_s': [0.01]}}]");
    decrest_multi_model_run run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    /* On mains there is no power sensor, so the assumed powers count. */
    double power_w = 0.01 * (run.models[0].rate_hz * dc_assumed_power_w[DECREST_CPU] +
                             run.models[1].rate_hz * dc_assumed_power_w[DECREST_GPU]);
    assert_near(power_w, 3, 0.1);
}

static void test_priority_protects_frame_rate_without_starvation(void **state)
{
    fixture *f = *state;
    dc_scenario scenario = read_scenario(
        f, "'models': [{'priority': 1, 'rate_hz': 30, 'npu': {'stage_times_s': [0.004, 0.004]}},"
           "{'npu': {'stage_times_s': [0.02, 0.02, 0.02, 0.02]}, 'in_flight': 2}]");
    decrest_multi_model_run run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    assert_near(run.models[0].missed_fraction, 0, 0);
    assert_near(run.models[0].served_count, 900, 1);
    assert_near(run.models[1].rate_hz, (1 - 30 * 0.008) / 0.08, 0.2);
    assert_true(isnan(run.models[1].missed_fraction));
    assert_greater_than(
        simulate_models(f, &scenario, DC_INDEPENDENT_SESSIONS).models[0].missed_fraction, 0.5);

    /* A model of higher priority that saturates the unit leaves one stage per second. */
    scenario.models[0].rate_hz = 0;
    run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    assert_at_least(run.models[1].served_count, 6);
}

static void test_falling_battery_limit_is_held_for_any_seed(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 8)) {
        dc_scenario scenario;
        assert_ok(f, dc_scenario_read(f->pool, "three-models", &scenario, &f->err));
        scenario.seed = f->seed;
        decrest_multi_model_run run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
        assert_less_than(run.bins[run.bin_count - 1].limit_a, 0.6 * run.bins[0].limit_a);
        for (size_t i = 0; i < run.bin_count; i++)
            assert_at_most(run.bins[i].peak_a, run.bins[i].limit_a);
        for (size_t i = 0; i < run.model_count; i++)
            assert_less_than(run.models[i].missed_fraction, 0.01);
        assert_less_than(simulate_models(f, &scenario, DC_INDEPENDENT_SESSIONS).min_margin_a, -1);
    }
}

static void test_frames_after_shutdown_are_missed(void **state)
{
    fixture *f = *state;
    dc_scenario scenario =
        read_scenario(f, "'models': [{'rate_hz': 10, 'npu': {'stage_times_s': [0.01]}}]");
    scenario.battery.on_mains.point_count = 0;
    scenario.battery.bench_supply_v = (dc_curve){.point_count = 2, .points = {{15, 4}, {15, 3}}};
    decrest_multi_model_run run = simulate_models(f, &scenario, DC_SHARED_ENGINE);
    assert_near(run.off_s, 15, 0);
    assert_near(run.models[0].missed_fraction, 0.5, 0.04);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_models_overlap_only_within_limit),
        TEST(test_power_limit_applies_to_all_models_together),
        TEST(test_priority_protects_frame_rate_without_starvation),
        TEST(test_falling_battery_limit_is_held_for_any_seed),
        TEST(test_frames_after_shutdown_are_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
