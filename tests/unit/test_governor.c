/* The governor's choice of mode (performance, balanced or saver), and the placement of model stages
 * on units that each mode prefers. A placement is written with one letter per segment: C (CPU), G
 * (GPU), N (NPU) or B (NPU with barriers). advice.npu_mode is QNN's name of the NPU clock
 * setting. */
#include "governor_fixture.h"

#include "base/thread.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#endif

static void test_conditions_select_mode_and_reason(void **state)
{
    const decrest_conditions mains = make_mains_conditions();
    const decrest_conditions battery = make_battery_conditions(40, NAN);
    decrest_conditions power_saver = mains, hot_skin = mains;
    power_saver.saves_power = DECREST_YES;
    hot_skin.thermal_headroom = 1.05;
    /* Of the board's zone and the thermal headroom, the one with less margin decides. */
    decrest_conditions raised_trip = hot_skin, hot_board = mains, cool_board = mains;
    raised_trip.board = cool_board.board =
        (decrest_unit_conditions){.temperature_c = 51, .trip_c = 60};
    hot_board.board = (decrest_unit_conditions){.temperature_c = 51, .trip_c = 50};
    raised_trip.thermal_headroom = 1;
    hot_board.thermal_headroom = cool_board.thermal_headroom = 0.5;
    const struct {
        decrest_conditions conditions;
        decrest_mode mode;
        const char *reason, *npu_mode;
    } cases[] = {
        {mains, DECREST_PERFORMANCE, "mains", "burst"},
        {make_battery_conditions(61, NAN), DECREST_PERFORMANCE, "61%", "burst"},
        {make_battery_conditions(60, NAN), DECREST_BALANCED, "60%", "high_performance"},
        {make_battery_conditions(20, NAN), DECREST_SAVER, "20%", "power_saver"},
        {make_battery_conditions(NAN, NAN), DECREST_BALANCED, "unknown", "high_performance"},
        {decrest_conditions_unknown(), DECREST_PERFORMANCE, "no sensor", "burst"},
        {power_saver, DECREST_SAVER, "power saver", "power_saver"},
        {add_temperature(battery, DECREST_NPU, 69), DECREST_BALANCED, "40%", "high_performance"},
        {add_temperature(battery, DECREST_NPU, 70), DECREST_SAVER, "NPU", "power_saver"},
        {add_temperature(mains, DECREST_GPU, 80), DECREST_BALANCED, "80 C", "high_performance"},
        {add_temperature(mains, DECREST_CPU, 96), DECREST_SAVER, "limit", "power_saver"},
        {hot_skin, DECREST_SAVER, "limit", "power_saver"},
        {raised_trip, DECREST_SAVER, "limit", "power_saver"},
        {hot_board, DECREST_SAVER, "limit", "power_saver"},
        {cool_board, DECREST_PERFORMANCE, "mains", "burst"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        decrest_advice advice =
            compute_advice(*state, NULL, (decrest_governor_options){0}, cases[i].conditions);
        assert_int_equal(advice.mode, cases[i].mode);
        assert_contains(advice.reason, cases[i].reason);
        assert_string_equal(advice.npu_mode, cases[i].npu_mode);
        assert_true(isnan(advice.energy_j));
        assert_at_least(advice.current_limit_a, INFINITY);
        assert_near(advice.interval_s, 0, 0);
    }
}

static void test_options_pin_mode_or_change_thresholds(void **state)
{
    fixture *f = *state;
    const decrest_governor_options pinned_options = {.mode = DECREST_PERFORMANCE};
    const decrest_governor_options raised_threshold_options = {.saver_percent = 40};
    assert_int_equal(compute_advice(f, NULL, pinned_options, make_battery_conditions(3, NAN)).mode,
                     DECREST_PERFORMANCE);
    assert_int_equal(
        compute_advice(f, NULL, raised_threshold_options, make_battery_conditions(35, NAN)).mode,
        DECREST_SAVER);
}

static void test_advise_rejects_invalid_options(void **state)
{
    fixture *f = *state;
    const struct {
        decrest_governor_options options;
        const char *expected_message;
    } cases[] = {
        {{.rate_hz = INFINITY}, "rate_hz"},
        {{.hot_c = NAN}, "hot_c"},
        {{.power_limit_w = -1}, "power_limit_w"},
        {{.saver_percent = 70}, "saver_percent"},
    };
    const decrest_conditions conditions = make_mains_conditions();
    decrest_advice advice;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, decrest_advise(NULL, &cases[i].options, &conditions, &advice, &f->err),
                     DECREST_BAD_ARGUMENT, cases[i].expected_message);
}

static decrest_conditions make_npu_conditions(double percent, double npu_temperature_c)
{
    return add_temperature(make_battery_conditions(percent, 4), DECREST_NPU, npu_temperature_c);
}

static void test_hysteresis_limits_oscillating_reading_to_one_mode_change(void **state)
{
    const struct {
        decrest_conditions before_threshold, past_threshold;
    } cases[] = {
        {make_battery_conditions(62, 4), make_battery_conditions(59, 4)},
        {make_npu_conditions(40, 68), make_npu_conditions(40, 71)},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        governor_harness *harness = create_default_harness(*state);
        int change_count = 0;
        for (int time_s = 0; time_s < 300; time_s++) {
            decrest_mode previous_mode = harness->decision.advice.mode;
            step_governor(harness, time_s % 2 ? cases[i].past_threshold : cases[i].before_threshold,
                          1);
            change_count += time_s && harness->decision.advice.mode != previous_mode;
        }
        assert_int_equal(change_count, 1);
        assert_int_equal(step_governor(harness, make_npu_conditions(64, 64), 1)->advice.mode,
                         DECREST_PERFORMANCE);
    }
}

static void test_recurring_overheating_extends_hold_time(void **state)
{
    governor_harness *harness = create_default_harness(*state);
    int change_count = 0;
    for (int time_s = 0; time_s < 1800; time_s++) {
        decrest_mode previous_mode = harness->decision.advice.mode;
        step_governor(harness, make_npu_conditions(40, previous_mode == DECREST_SAVER ? 60 : 75),
                      1);
        change_count += harness->decision.advice.mode != previous_mode;
    }
    assert_at_least(change_count, 4);
    assert_at_most(change_count, 12);
}

static void test_each_mode_applies_its_placement_rule(void **state)
{
    const decrest_conditions performance_conditions = make_battery_conditions(90, 4.2);
    const decrest_conditions balanced_conditions = make_battery_conditions(50, 4.2);
    const decrest_conditions saver_conditions = make_battery_conditions(10, 4.2);
    governor_harness *harness = create_default_harness(*state);
    assert_string_equal(decide_placement(harness, performance_conditions, 1), "NG");
    /* At performance level 1 the NPU takes 11.9 ms, less than 1.5 times the GPU's 8 ms. */
    assert_string_equal(decide_placement(harness, balanced_conditions, 1), "N");
    assert_true(harness->decision.profiling_config_mask >> GPU_CONFIG & 1);
    set_segment_latency(harness, 1, 2, GPU_CONFIG, 1e-3);
    assert_string_equal(decide_placement(harness, balanced_conditions, 1), "NG");
    assert_string_equal(decide_placement(harness, saver_conditions, 1), "N");
    assert_false(harness->decision.profiling_config_mask >> GPU_CONFIG & 1);

    harness->objective.config_mask = 1 << CPU_CONFIG | 1 << GPU_CONFIG;
    assert_string_equal(decide_placement(harness, saver_conditions, 1), "G");
}

static void test_deadline_overrides_performance_level_of_mode(void **state)
{
    governor_harness *harness = create_harness(*state, (decrest_governor_options){.rate_hz = 35},
                                               &described_device, DECREST_MEASURED);
    const dc_decision *decision = step_governor(harness, make_battery_conditions(10, 4.2), 1);
    assert_string_equal(decision->advice.npu_mode, "high_performance");
    assert_int_equal(decision->advice.mode, DECREST_SAVER);
}

static void test_saver_mode_does_not_move_work_to_hot_npu(void **state)
{
    const decrest_conditions battery = make_battery_conditions(40, 4.2);
    governor_harness *harness = create_default_harness(*state);
    set_segment_latency(harness, 0, 2, GPU_CONFIG, 0.009);
    assert_string_equal(decide_placement(harness, battery, 1), "G");
    set_segment_latency(harness, 0, 2, GPU_CONFIG, 0.014);
    harness->activity = (dc_activity){.busy_s[DECREST_GPU] = 0.5, .served_count = 35};
    assert_string_equal(decide_placement(harness, add_temperature(battery, DECREST_NPU, 75), 1),
                        "G");
    assert_int_equal(harness->decision.advice.mode, DECREST_SAVER);
}

static void test_unit_with_external_load_is_avoided(void **state)
{
    governor_harness *harness = create_default_harness(*state);
    decrest_conditions conditions = make_mains_conditions();
    conditions.units[DECREST_GPU].load = 0.8;
    assert_string_equal(decide_placement(harness, conditions, 1), "N");
    assert_false(harness->decision.profiling_config_mask >> GPU_CONFIG & 1);

    /* The same utilization, now caused by inference, is not an external load. */
    harness->activity.busy_s[DECREST_GPU] = 80;
    assert_string_equal(decide_placement(harness, conditions, 100), "NG");
}

static void test_unit_that_another_model_fills_is_avoided(void **state)
{
    governor_harness *harness = create_default_harness(*state);
    decrest_conditions conditions = make_mains_conditions();
    assert_string_equal(decide_placement(harness, conditions, 1), "NG");
    harness->other_activity.busy_s[DECREST_GPU] = 80;
    conditions.units[DECREST_GPU].load = 0.8;
    assert_string_equal(decide_placement(harness, conditions, 100), "N");
    /* Unlike another process's load, it does not prevent profiling. */
    assert_true(harness->decision.profiling_config_mask >> GPU_CONFIG & 1);
}

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    decrest_advice latest_advice;
} advice_listener;

static void store_advice(void *context, const decrest_advice *advice)
{
    advice_listener *listener = context;
    pthread_mutex_lock(&listener->mutex);
    listener->latest_advice = *advice;
    pthread_cond_signal(&listener->changed);
    pthread_mutex_unlock(&listener->mutex);
}

static void wait_for_advice(advice_listener *listener, decrest_mode mode, bool has_constraint)
{
    double deadline_s = dc_now_s() + 30;
    decrest_advice advice;
    pthread_mutex_lock(&listener->mutex);
    do
        advice = listener->latest_advice;
    while ((advice.mode != mode || (advice.restraint != NULL) != has_constraint) &&
           dc_cond_wait_until(&listener->changed, &listener->mutex, deadline_s));
    pthread_mutex_unlock(&listener->mutex);
    assert_int_equal(advice.mode, mode);
    assert_int_equal(advice.restraint != NULL, has_constraint);
}

static void test_standalone_governor_tracks_sensors_and_overrides(void **state)
{
    fixture *f = *state;
    advice_listener listener = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    dc_cond_init(&listener.changed);
    write_test_file(f, "sys/class/power_supply/AC/type", BYTES("Mains\n"));
    write_test_file(f, "sys/class/power_supply/AC/online", BYTES("1\n"));
    const decrest_governor_options options = {
        .sysfs = "sys", .on_change = store_advice, .context = &listener};
    decrest_governor *governor;
    assert_fails(f, decrest_governor_open("absent.onnx", &options, &governor, &f->err), DECREST_IO,
                 "absent");
    assert_null(governor);
    assert_ok(f, decrest_governor_open(NULL, &options, &governor, &f->err));
    assert_string_equal(decrest_governor_advice(governor).reason, "on mains");
    wait_for_advice(&listener, DECREST_PERFORMANCE, false);

    decrest_governor_note(governor, DECREST_NPU, 0.01);
    const decrest_conditions low_battery = make_battery_conditions(12, NAN);
    decrest_governor_supply(governor, &low_battery);
    wait_for_advice(&listener, DECREST_SAVER, true);
    assert_true(decrest_governor_advice(governor).keeps_barriers);
    decrest_governor_close(governor);
    decrest_governor_close(NULL);
}

#ifndef _WIN32
static void test_forked_child_can_close_standalone_governor(void **state)
{
    fixture *f = *state;
    write_test_file(f, "sys/empty", BYTES(""));
    decrest_governor *governor;
    assert_ok(f, decrest_governor_open(NULL, &(decrest_governor_options){.sysfs = "sys"}, &governor,
                                       &f->err));
    /* The polling thread is then waiting on its condition variable. */
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    pid_t child_pid = fork();
    if (child_pid == 0) {
        alarm(20);
        decrest_governor_close(governor);
        _exit(0);
    }
    int wait_status;
    assert_int_equal(waitpid(child_pid, &wait_status, 0), child_pid);
    decrest_governor_close(governor);
    assert_int_equal(wait_status, 0);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_conditions_select_mode_and_reason),
        TEST(test_options_pin_mode_or_change_thresholds),
        TEST(test_advise_rejects_invalid_options),
        TEST(test_hysteresis_limits_oscillating_reading_to_one_mode_change),
        TEST(test_recurring_overheating_extends_hold_time),
        TEST(test_each_mode_applies_its_placement_rule),
        TEST(test_deadline_overrides_performance_level_of_mode),
        TEST(test_saver_mode_does_not_move_work_to_hot_npu),
        TEST(test_unit_with_external_load_is_avoided),
        TEST(test_unit_that_another_model_fills_is_avoided),
        TEST(test_standalone_governor_tracks_sensors_and_overrides),
#ifndef _WIN32
        TEST(test_forked_child_can_close_standalone_governor),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
