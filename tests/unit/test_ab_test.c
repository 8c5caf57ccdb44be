/* The A/B test's experiment, result file and analysis, on a simulated device with its own clock.
 * A block runs the original or the split model, and a pair is one block of each. */
#include "abtest/analysis.h"
#include "abtest/experiment.h"
#include "normal_distribution.h"
#include "support.h"

enum { SEED_COUNT = 200 };

static const double LATENCY_S = 0.02, SPLIT_FACTOR = 1.04, THROTTLED_FACTOR = 1.4;

typedef struct {
    /* Each variant is throttled, in a fraction of its runs, at and below its onset charge. */
    double onsets_percent[2], throttled_probability;
    bool has_signals;  /* the cooling state and the BCL count are readable */
    bool is_disturbed; /* drift, autocorrelated noise and episodes that ignore the variant */
    bool has_no_gauge, is_on_mains;
    bool is_mains_unreadable; /* as in the adb shell */
    double split_factor;      /* default SPLIT_FACTOR */
    double initial_percent, percent_per_s, battery_c, system_threshold_percent;

    dc_random random;
    double time_s, log_noise, interrupt_count;
    bool is_in_episode, is_throttled;
} simulated_device;

static double get_charge_percent(const simulated_device *device)
{
    return ceil(device->initial_percent - device->percent_per_s * device->time_s);
}

static double get_time_s(void *context)
{
    return ((simulated_device *)context)->time_s;
}

static decrest_status wait_until(void *context, double time_s, decrest_error *err)
{
    simulated_device *device = context;
    (void)err;
    device->time_s = fmax(device->time_s, time_s);
    return DECREST_OK;
}

static bool draw_event(simulated_device *device, double probability)
{
    return dc_random_uniform(&device->random) < probability;
}

/* The latency drifts up by 20% in 200 s, across the threshold of a slow run. */
static double disturb_latency(simulated_device *device, double latency_s)
{
    device->log_noise = 0.95 * device->log_noise + 0.01 * draw_normal(&device->random);
    device->is_in_episode = draw_event(device, device->is_in_episode ? 0.95 : 0.005);
    latency_s *= exp(device->log_noise) * (1 + device->time_s / 1000);
    return latency_s + (draw_event(device, 0.1) ? 0.006 * dc_random_uniform(&device->random) : 0);
}

static decrest_status run_inference(void *context, bool is_split, double *latency_s,
                                    decrest_error *err)
{
    simulated_device *device = context;
    (void)err;
    *latency_s = LATENCY_S * (is_split ? device->split_factor : 1) *
                 (1 + 0.01 * dc_random_uniform(&device->random));
    if (device->is_disturbed)
        *latency_s = disturb_latency(device, *latency_s);
    device->is_throttled =
        device->is_in_episode || (get_charge_percent(device) <= device->onsets_percent[is_split] &&
                                  draw_event(device, device->throttled_probability));
    device->interrupt_count += device->is_throttled;
    *latency_s *= device->is_throttled ? THROTTLED_FACTOR : 1;
    device->time_s += *latency_s;
    return DECREST_OK;
}

static decrest_conditions read_sensors(void *context)
{
    const simulated_device *device = context;
    decrest_conditions conditions = decrest_conditions_unknown();
    conditions.on_mains =
        device->is_on_mains && !device->is_mains_unreadable ? DECREST_YES : DECREST_UNSURE;
    conditions.battery.percent = device->has_no_gauge ? NAN : get_charge_percent(device);
    conditions.battery.voltage_v = 3.3 + get_charge_percent(device) / 100;
    conditions.battery.temperature_c = device->battery_c;
    conditions.units[DECREST_NPU].temperature_c = 50;
    conditions.throttling.threshold_percent = device->system_threshold_percent;
    if (device->has_signals) {
        conditions.throttling.npu_cooling_state = device->is_throttled ? 2 : 0;
        conditions.throttling.bcl_interrupt_count = 1000 + device->interrupt_count;
    }
    return conditions;
}

static dc_ab_settings create_settings(uint32_t seed)
{
    return (dc_ab_settings){.model = "two\nlines.onnx",
                            .model_digest = "1",
                            .inputs_digest = "2",
                            .unit = "npu",
                            .unit_digest = "3",
                            .hardware = "npu",
                            .npu_mode = "burst",
                            .barrier_count = 4,
                            .rate_hz = 20,
                            .block_s = 1,
                            .seed = seed};
}

/* By default the charge falls from 30% to 10% in about 90 pairs. */
static dc_ab_experiment create_experiment(fixture *f, simulated_device parameters)
{
    simulated_device *device = dc_pool_copy(f->pool, &parameters, 1, sizeof parameters);
    dc_ab_record *record = DC_NEW(f->pool, dc_ab_record, 1);
    device->random.state = dc_random_next(&f->random);
    device->initial_percent = device->initial_percent > 0 ? device->initial_percent : 30;
    device->percent_per_s = device->is_on_mains ? 0 : 0.1;
    device->split_factor = device->split_factor > 0 ? device->split_factor : SPLIT_FACTOR;
    record->settings = create_settings(f->seed);
    return (dc_ab_experiment){.pool = f->pool,
                              .record = record,
                              .device = {.context = device,
                                         .get_time_s = get_time_s,
                                         .wait_until = wait_until,
                                         .run_inference = run_inference,
                                         .read_sensors = read_sensors}};
}

static decrest_ab_test_result run_experiment(fixture *f, dc_ab_experiment *experiment)
{
    decrest_ab_test_result result = {0};
    assert_ok(f, dc_ab_experiment_run(experiment, &f->err));
    assert_ok(f, dc_ab_record_analyse(f->pool, f->pool, experiment->record, &result, &f->err));
    result.stop_reason = experiment->stop_reason;
    return result;
}

static decrest_ab_test_result simulate_test(fixture *f, simulated_device device)
{
    dc_ab_experiment experiment = create_experiment(f, device);
    return run_experiment(f, &experiment);
}

static bool claims_effect(const decrest_ab_test_result *result)
{
    bool has_claim = result->outcome >= DECREST_AB_SPLIT_BETTER;
    for (size_t i = 0; i < result->band_count; i++)
        has_claim |= result->bands[i].outcome >= DECREST_AB_SPLIT_BETTER;
    return has_claim;
}

/* In turn, the devices have signals, throttle both variants alike, and have costly barriers. */
static void test_false_claims_are_at_most_5_percent(void **state)
{
    fixture *f = *state;
    unsigned claim_count = 0;
    while (next_seed(f, SEED_COUNT)) {
        decrest_ab_test_result result =
            simulate_test(f, (simulated_device){.is_disturbed = true,
                                                .has_signals = f->seed & 1,
                                                .onsets_percent = {18, 18},
                                                .throttled_probability = f->seed & 2 ? 0.3 : 0,
                                                .split_factor = f->seed & 4 ? 1.25 : 0});
        assert_int_equal(result.band_count, 4);
        claim_count += claims_effect(&result);
    }
    print_message("%u of %d null runs claim an effect\n", claim_count, SEED_COUNT);
    assert_at_most(claim_count, 0.05 * (double)SEED_COUNT);
}

/* No signal shows it. It slows a fraction of the original's runs at 25% charge and below. */
static unsigned count_detections(fixture *f, double probability)
{
    unsigned count = 0;
    while (next_seed(f, 50)) {
        decrest_ab_test_result result =
            simulate_test(f, (simulated_device){.is_disturbed = true,
                                                .onsets_percent = {25},
                                                .throttled_probability = probability});
        count += result.outcome == DECREST_AB_SPLIT_BETTER;
    }
    print_message("%u of 50 runs find throttling in %.0f%% of inferences\n", count,
                  100 * probability);
    return count;
}

static void test_hidden_throttling_is_found_under_noise(void **state)
{
    assert_at_least(count_detections(*state, 0.5), 48);
    assert_at_least(count_detections(*state, 0.3), 40);
}

static void test_effect_is_located_by_charge(void **state)
{
    fixture *f = *state;
    decrest_ab_test_result result = simulate_test(
        f, (simulated_device){
               .has_signals = true, .onsets_percent = {15}, .throttled_probability = 0.5});
    assert_int_equal(result.outcome, DECREST_AB_SPLIT_BETTER);
    assert_contains(result.verdict, "throttled less than the original");
    assert_contains(result.verdict, "at 15% to 11% charge");
    assert_int_equal(result.bands[0].outcome, DECREST_AB_NO_THROTTLING);
    const decrest_ab_band *band = &result.bands[3];
    assert_near(band->difference.slow_fraction, -0.5, 2 * band->margin.slow_fraction);
    assert_near(band->margin.slow_fraction, 2.08 * sqrt(0.25 / 20 / 22), 0.02);
    assert_near(band->original.bcl_interrupt_count, 10, 1.5);
    assert_near(band->original.throttled_fraction, 0.5, 0.15);
    assert_near(band->original.p99_latency_s, LATENCY_S * THROTTLED_FACTOR, 5e-4);
    assert_near(band->split.min_voltage_v, 3.43, 0.01);
    assert_near(band->split.max_temperature_c, 50, 0);
    assert_near(result.original_latency_s, 1.005 * LATENCY_S, 1e-4);
    assert_near(result.added_latency_s, (SPLIT_FACTOR - 1) * LATENCY_S, 4e-5);
}

static void test_outcomes(void **state)
{
    fixture *f = *state;
    const struct {
        simulated_device device;
        decrest_ab_outcome outcome;
        const char *verdict;
    } cases[] = {
        {{.has_signals = true}, DECREST_AB_NO_THROTTLING, "No throttling seen"},
        {{.split_factor = 1.3}, DECREST_AB_NO_THROTTLING, "No throttling seen"},
        {{.split_factor = 0.872}, DECREST_AB_NO_THROTTLING, "No throttling seen"},
        {{.onsets_percent = {12, 12}, .throttled_probability = 0.2},
         DECREST_AB_NO_DIFFERENCE,
         "do not differ"},
        {{.onsets_percent = {0, 20}, .throttled_probability = 0.3},
         DECREST_AB_SPLIT_WORSE,
         "throttled more"},
        {{.onsets_percent = {100}, .throttled_probability = 1},
         DECREST_AB_SPLIT_BETTER,
         "100.0% without"},
        {{.onsets_percent = {100}, .throttled_probability = 0.2, .has_no_gauge = true},
         DECREST_AB_SPLIT_BETTER,
         "in 30 pairs (p"},
        {{.initial_percent = 11},
         DECREST_AB_TOO_FEW_PAIRS,
         "No verdict from 4 pairs at 11% charge"},
        {{.initial_percent = 9}, DECREST_AB_TOO_FEW_PAIRS, "No verdict from 0 pairs"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        decrest_ab_test_result result = simulate_test(f, cases[i].device);
        assert_contains(result.verdict, cases[i].verdict);
        assert_int_equal(result.outcome, cases[i].outcome);
    }
}

static void test_order_is_random_and_rate_is_fixed(void **state)
{
    fixture *f = *state;
    decrest_ab_test_result result = simulate_test(f, (simulated_device){0});
    size_t split_first_count = 0;
    for (size_t i = 0; i + 1 < result.block_count; i += 2) {
        assert_int_not_equal(result.blocks[i].is_split, result.blocks[i + 1].is_split);
        assert_near(result.blocks[i].run_count, 20, 1);
        split_first_count += result.blocks[i].is_split;
    }
    assert_near((double)split_first_count / (double)result.overall.pair_count, 0.5, 0.15);
}

static void test_stop_conditions(void **state)
{
    fixture *f = *state;
    decrest_ab_test_result result = simulate_test(f, (simulated_device){0});
    assert_contains(result.stop_reason, "minimum charge");
    assert_near(result.blocks[result.block_count - 1].charge_percent, 11, 0);
    result = simulate_test(f, (simulated_device){.system_threshold_percent = 20});
    assert_near(result.blocks[result.block_count - 1].charge_percent, 22, 0);
    result = simulate_test(f, (simulated_device){.battery_c = 46});
    assert_contains(result.stop_reason, "45 C");
    assert_int_equal(result.block_count, 0);
    result = simulate_test(f, (simulated_device){.is_on_mains = true});
    assert_int_equal(result.overall.pair_count, 30);
    assert_contains(result.notes.items[0], "60 of 60 blocks ran on external power");

    dc_ab_experiment experiment =
        create_experiment(f, (simulated_device){.is_on_mains = true, .is_mains_unreadable = true});
    experiment.record->settings.block_s = 30;
    result = run_experiment(f, &experiment);
    assert_contains(result.stop_reason, "has not fallen for 30 minutes");
    assert_near(get_time_s(experiment.device.context), 1830, 40);
}

/* Runs until the file "test" has `pair_count` pairs, and closes it. */
static size_t extend_file(fixture *f, uint32_t pair_count)
{
    dc_ab_experiment experiment = create_experiment(f, (simulated_device){.has_signals = true});
    dc_ab_settings settings = create_settings(0);
    dc_pool *file_pool = dc_pool_new(f->pool);
    experiment.max_pair_count = pair_count;
    assert_ok(f, dc_ab_writer_open(file_pool, "test", &settings, experiment.record,
                                   &experiment.writer, &f->err));
    decrest_ab_test_result result = run_experiment(f, &experiment);
    dc_pool_free(file_pool);

    dc_ab_record saved;
    decrest_ab_test_result saved_result = {0};
    assert_ok(f, dc_ab_record_read(f->pool, "test", &saved, &f->err));
    assert_ok(f, dc_ab_record_analyse(f->pool, f->pool, &saved, &saved_result, &f->err));
    assert_int_equal(saved_result.overall.pair_count, pair_count);
    assert_string_equal(saved_result.verdict, result.verdict);
    return saved_result.block_count;
}

static dc_str copy_file_text(fixture *f)
{
    return dc_str_from_cstr(dc_str_copy(f->pool, read_test_file(f, "test")));
}

static void test_resumes_after_truncation_at_any_size(void **state)
{
    fixture *f = *state;
    extend_file(f, 2);
    dc_str text = copy_file_text(f);
    size_t max_block_count = 0;
    for (size_t size = 0; size <= text.size; size += 37) {
        write_test_file(f, "test", (dc_str){text.data, size});
        size_t block_count = extend_file(f, 3);
        max_block_count = block_count > max_block_count ? block_count : max_block_count;
    }
    assert_int_equal(max_block_count, 7); /* an interrupted pair keeps its one block */
}

static void test_other_files_are_rejected_and_unchanged(void **state)
{
    fixture *f = *state;
    extend_file(f, 1);
    dc_str text = copy_file_text(f);
    const char *keys[] = {"model_digest is 1", "rate_hz is 20", "npu_mode is burst", "seed is 0"};
    dc_ab_settings settings[] = {create_settings(0), create_settings(0), create_settings(0),
                                 create_settings(1)};
    settings[0].model_digest = "9";
    settings[1].rate_hz = 30;
    settings[2].npu_mode = "power_saver";
    dc_ab_record record;
    const dc_ab_writer *writer;
    for (size_t i = 0; i < DC_ARRAY_SIZE(keys); i++) {
        dc_pool *pool = dc_pool_new(f->pool);
        assert_fails(f, dc_ab_writer_open(pool, "test", &settings[i], &record, &writer, &f->err),
                     DECREST_BAD_INPUT, keys[i]);
        dc_pool_free(pool);
        assert_bytes(copy_file_text(f), text);
    }
    write_test_file(f, "other", BYTES("data"));
    assert_fails(f, dc_ab_writer_open(f->pool, "other", settings, &record, &writer, &f->err),
                 DECREST_BAD_INPUT, "not a result file");
    assert_ok(f, dc_ab_writer_open(f->pool, "new", settings, &record, &writer, &f->err));
    assert_fails(f, dc_ab_writer_open(f->pool, "new", settings, &record, &writer, &f->err),
                 DECREST_BUSY, "another process");
}

static void test_corrupt_rows_name_their_line(void **state)
{
    fixture *f = *state;
    const char *cases[][2] = {
        {"0,1,,20,,,,,5", "test:17: the row is"},
        {"1,2,,20,,,,,5", "test:17: is_split is \"2\""},
        {"1,0,,101,,,,,5", "charge_percent is \"101\""},
        {"1,0,,20,,,,,5 0", "latencies_ns is \"0\""},
        {"1,0,,20,3,5,,,,5", "integers separated by spaces"},
        {"1,0", "latencies_ns is \"\""},
    };
    extend_file(f, 1);
    dc_str text = copy_file_text(f);
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        dc_ab_record record;
        write_test_file(f, "test",
                        dc_str_from_cstr(dc_format(f->pool, "%s%s\n", text.data, cases[i][0])));
        assert_fails(f, dc_ab_record_read(f->pool, "test", &record, &f->err), DECREST_BAD_INPUT,
                     cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_false_claims_are_at_most_5_percent),
        TEST(test_hidden_throttling_is_found_under_noise),
        TEST(test_effect_is_located_by_charge),
        TEST(test_outcomes),
        TEST(test_order_is_random_and_rate_is_fixed),
        TEST(test_stop_conditions),
        TEST(test_resumes_after_truncation_at_any_size),
        TEST(test_other_files_are_rejected_and_unchanged),
        TEST(test_corrupt_rows_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
