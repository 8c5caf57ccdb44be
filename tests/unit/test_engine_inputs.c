/* Units are profiled and checked on the inputs of real requests. */
#include "runtime_fixture.h"

#include "base/directory.h"

enum { ALL_FRAMES_MASK = (2 << FRAME_COUNT) - 1 };

/* The planner prefers aux if it is allowed to serve. */
static runtime_harness *prepare_with_slow_cpu(fixture *f, const char *description)
{
    runtime_harness *harness = prepare_runtime(f, description);
    harness->delays_us[CPU_INDEX] = 5000;
    return harness;
}

/* Runs one request without checking its output. Returns whether aux served it. */
static bool run_row(runtime_harness *harness, float *row)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    bind_frame(request->inputs, row);
    assert_ok(f, decrest_run(harness->runtime, request, &f->err));
    bool has_used_aux = false;
    for (size_t i = 0; i < request->span_count; i++)
        has_used_aux |= strcmp(request->spans[i].unit, "aux") == 0;
    decrest_release(harness->runtime, request);
    return has_used_aux;
}

static void test_units_are_profiled_only_on_request_inputs(void **state)
{
    enum { FRAME_INDEX = 3 };
    const decrest_strings unit_lists[] = {STRINGS("cpu", "aux=cpu"), STRINGS("aux=cpu")};
    for (size_t i = 0; i < DC_ARRAY_SIZE(unit_lists); i++) {
        runtime_harness *harness = prepare_with_slow_cpu(*state, ONE_STAGE_MODEL);
        start_runtime(harness, OPTIONS(.units = unit_lists[i], NO_SAMPLE_FILES));
        settle_runtime(harness);
        assert_int_equal(take_run_log(harness)->count, 0);

        /* The application may reuse its buffer as soon as the request completes. */
        float row[ROW_WIDTH];
        memcpy(row, harness->frames[FRAME_INDEX], ROW_BYTES);
        run_row(harness, row);
        memset(row, 0, ROW_BYTES);
        settle_runtime(harness);
        const run_log *log = take_run_log(harness);
        size_t aux_probe_count = 0;
        for (const run_record *run = log->items; run < log->items + log->count; run++) {
            assert_int_equal(run->frame_index, FRAME_INDEX);
            aux_probe_count += run->is_probe && run->unit_index == AUX_INDEX;
        }
        assert_greater_than(aux_probe_count, 0);
        run_until_placement(harness, "aux");
    }
}

static double get_cpu_latency_s(decrest_runtime *runtime)
{
    dc_runtime_lock(runtime);
    double latency_s =
        dc_profile_entry_get_latency_s(&runtime->buckets.latest->profiles.fallback_entry);
    dc_runtime_unlock(runtime);
    return latency_s;
}

static void test_slowdown_during_session_creation_is_not_recorded(void **state)
{
    static const int DELAY_US = 50000;
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->delays_us[AUX_INDEX] = 2 * DELAY_US;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, NO_SAMPLE_FILES));
    harness->should_block_session_creation = true;
    run_frame(harness);
    WAIT_UNTIL(harness->blocked_count);
    harness->delays_us[CPU_INDEX] = DELAY_US;
    for (int i = 0; i < 2 * DC_WINDOW_RECENT_COUNT; i++)
        run_frame(harness);
    assert_less_than(get_cpu_latency_s(harness->runtime), DELAY_US * 1e-6);

    harness->should_block_session_creation = false;
    settle_runtime(harness);
    for (int i = 0; i < 2 * DC_WINDOW_RECENT_COUNT; i++)
        run_frame(harness);
    assert_at_least(get_cpu_latency_s(harness->runtime), DELAY_US * 1e-6);
}

static void test_unit_with_wrong_outputs_never_serves(void **state)
{
    runtime_harness *harness = prepare_with_slow_cpu(*state, STATIC_MODEL);
    harness->corrupted_frame_masks[AUX_INDEX] = ALL_FRAMES_MASK;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    run_frame(harness);
    settle_runtime(harness);
    stream_frames(harness, FRAME_COUNT);
    assert_contains(get_rejection_reason(harness, "aux"), "off the CPU's");
    assert_int_equal(get_report(harness)->units[AUX_INDEX].runs, 0);
}

static void test_recheck_withdraws_unit_that_is_wrong_on_later_inputs(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    harness->corrupted_frame_masks[AUX_INDEX] = ALL_FRAMES_MASK & ~1u;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    pin_and_settle(harness, STRINGS("aux"));
    WAIT_UNTIL(run_row(harness, harness->frames[0]));
    WAIT_UNTIL(!run_row(harness, harness->frames[1]));
    assert_contains(get_rejection_reason(harness, "aux"), "off the CPU's");
    settle_runtime(harness);
    stream_frames(harness, FRAME_COUNT);
    assert_string_equal(harness->last_placement, "cpu");
}

static void test_zero_or_nonfinite_reference_validates_no_unit(void **state)
{
    const float values[] = {0, NAN, INFINITY};
    for (size_t i = 0; i < DC_ARRAY_SIZE(values); i++) {
        runtime_harness *harness = prepare_with_slow_cpu(*state, ONE_STAGE_MODEL);
        float row[ROW_WIDTH] = {values[i]};
        start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
        for (int j = 0; j < 3; j++) {
            assert_false(run_row(harness, row));
            settle_runtime(harness);
        }
        assert_contains(get_report(harness)->units[AUX_INDEX].trouble, "all zero or not finite");
        run_until_placement(harness, "aux");
        assert_null(get_report(harness)->units[AUX_INDEX].trouble);
    }
}

static void test_output_that_is_always_zero_does_not_prevent_validation(void **state)
{
    const char *description = ONE_STAGE_MODEL "; Shape y -> s; ConstantOfShape s -> z; output z";
    runtime_harness *harness = prepare_with_slow_cpu(*state, description);
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    run_frame(harness);
    settle_runtime(harness);
    run_frame(harness);
    assert_contains(harness->last_placement, "aux");
}

/* Like a detector's scores beside its boxes, "scores" is zero for a blank frame only. */
static void test_output_that_is_zero_so_far_prevents_validation(void **state)
{
    runtime_harness *harness =
        prepare_with_slow_cpu(*state, "input x float32[1,32]; weight w float32[32,32]; Exp x -> y;"
                                      "MatMul x w -> a; Relu a -> scores; output y; output scores");
    float blank_frame[ROW_WIDTH] = {0};
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    for (int i = 0; i < 5; i++) {
        assert_false(run_row(harness, blank_frame));
        settle_runtime(harness);
    }
    assert_contains(get_report(harness)->units[AUX_INDEX].trouble, "all zero or not finite");
    WAIT_UNTIL(run_row(harness, harness->frames[0]));
}

/* Leaves a cache whose profiles favor aux. The runtime is closed. */
static runtime_harness *fill_cache(fixture *f, decrest_runtime_options options)
{
    runtime_harness *harness = start_runtime(prepare_with_slow_cpu(f, ONE_STAGE_MODEL), options);
    run_until_placement(harness, "aux");
    stream_frames(harness, FRAME_COUNT);
    close_runtime(harness);
    return harness;
}

static void test_cached_profile_does_not_replace_check(void **state)
{
    const decrest_runtime_options options = {TWO_UNITS, NO_SAMPLE_FILES, .cache_folder = "cache"};
    runtime_harness *harness = fill_cache(*state, options);
    harness->corrupted_frame_masks[AUX_INDEX] = ALL_FRAMES_MASK;
    settle_runtime(start_runtime(harness, options));
    assert_int_equal(get_report(harness)->tried_count, 2);
    run_frame(harness);
    settle_runtime(harness);
    stream_frames(harness, FRAME_COUNT);
    assert_contains(get_rejection_reason(harness, "aux"), "off the CPU's");
    assert_int_equal(get_report(harness)->units[AUX_INDEX].runs, 0);

    /* Nor is a cached rejection final. */
    close_runtime(harness);
    harness->corrupted_frame_masks[AUX_INDEX] = 0;
    run_until_placement(start_runtime(harness, options), "aux");
}

/* The record of a profile cache file of release 0.1. The file has a checksum, and then these. */
typedef struct {
    uint32_t first_stage, end_stage, config_index;
    struct {
        float latencies_s[100];
        uint64_t added_count;
    } window;
    double error;
    uint64_t node_count, cpu_node_count;
} legacy_profile_record;

/* The file's name depends on the machine, so the test replaces the contents of a new one. */
static void test_profiles_in_format_of_release_0_1_are_loaded(void **state)
{
    fixture *f = *state;
    static const legacy_profile_record records[] = {
        {.end_stage = 1, .window = {.latencies_s = {0.5f}, .added_count = 1}},
        {.end_stage = 1, .config_index = 1, .window = {.latencies_s = {0.25f}, .added_count = 1}},
    };
    const decrest_runtime_options options = {TWO_UNITS, NO_SAMPLE_FILES, .cache_folder = "cache"};
    runtime_harness *harness = fill_cache(f, options);
    dc_string_list paths;
    assert_ok(f, dc_directory_list(f->pool, "cache/v1", &paths, &f->err));
    assert_contains(paths.items[0], "times-v1-");
    /* Release 0.1 computed this value for `records`. */
    const dc_digest checksum = {.high = 0x560fc2fbb676f3b8, .low = 0x28bab763889bac88};
    dc_buffer contents = {.pool = f->pool};
    dc_buffer_append(&contents, (dc_str){(const char *)&checksum, sizeof checksum});
    dc_buffer_append(&contents, (dc_str){(const char *)records, sizeof records});
    write_test_file(f, paths.items[0], dc_buffer_get_str(&contents));

    settle_runtime(start_runtime(harness, options));
    const decrest_runtime_report *report = get_report(harness);
    assert_int_equal(report->tried_count, 2);
    assert_near(report->tried[CPU_INDEX].time_s, 0.5, 0);
    assert_near(report->tried[AUX_INDEX].time_s, 0.25, 0);
}

static bool contains_bytes(dc_str contents, const void *bytes, size_t size)
{
    for (size_t offset = 0; offset + size <= contents.size; offset++)
        if (memcmp(contents.data + offset, bytes, size) == 0)
            return true;
    return false;
}

static void test_cache_contains_no_inputs_or_outputs(void **state)
{
    fixture *f = *state;
    runtime_harness *harness =
        fill_cache(f, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES, .cache_folder = "cache"));
    dc_string_list paths;
    assert_string_equal(list_directory(f, "cache"), "v1");
    assert_ok(f, dc_directory_list(f->pool, "cache/v1", &paths, &f->err));
    assert_int_equal(paths.count, 1);
    dc_str contents = read_test_file(f, paths.items[0]);
    for (size_t i = 0; i < FRAME_COUNT; i++) {
        for (size_t j = 0; j + 1 < ROW_WIDTH; j++) {
            assert_false(contains_bytes(contents, &harness->frames[i][j], 2 * sizeof(float)));
            assert_false(
                contains_bytes(contents, &harness->expected_outputs[i][j], 2 * sizeof(float)));
        }
    }
}

static void test_model_with_only_random_outputs_stays_on_cpu(void **state)
{
    runtime_harness *harness =
        prepare_runtime(*state, "input x float32[1,32]; weight w float32[32,32]; MatMul x w -> a;"
                                "RandomNormalLike a -> noise; Add a noise -> y; output y");
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    run_row(harness, harness->frames[0]);
    settle_runtime(harness);
    assert_string_equal(get_rejection_reason(harness, "cpu"), "");
    pin_and_settle(harness, STRINGS("cpu"));
    assert_false(run_row(harness, harness->frames[1]));
    assert_string_equal(get_rejection_reason(harness, "cpu"), "");
    assert_int_equal(get_report(harness)->units[CPU_INDEX].failures, 0);
}

/* Like a KV cache, the output is the input with one more row. */
static void test_dynamic_output_is_next_input_across_plan_changes(void **state)
{
    fixture *f = *state;
    enum { STEP_COUNT = 60 };
    runtime_harness *harness = prepare_runtime(
        f, "input x float32[n,32]; weight w float32[32,32]; weight v float32[32,32];"
           "ReduceMean x -> mean axes=0,; MatMul mean w -> a; Softmax a -> b; MatMul b v -> c;"
           "Tanh c -> row; Concat row x -> y axis=0; output y");
    const decrest_strings placements[] = {STRINGS("aux"), STRINGS("cpu", "aux"), STRINGS("cpu")};
    float *expected_rows = DC_NEW(f->pool, float, (size_t)(STEP_COUNT + 1) * ROW_WIDTH);
    decrest_request *request;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES, .in_flight = 2));
    float *first_row = expected_rows + (size_t)STEP_COUNT * ROW_WIDTH;
    memcpy(first_row, harness->frames[0], ROW_BYTES);
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    bind_frame(request->inputs, harness->frames[0]);
    for (size_t step = 1; step <= STEP_COUNT; step++) {
        harness->should_fail[AUX_INDEX] = step > STEP_COUNT - 5;
        assert_ok(f, decrest_run(harness->runtime, request, &f->err));
        const decrest_tensor output = *request->outputs;
        assert_int_equal(output.dims[0], step + 1);
        assert_memory_equal((char *)output.data + ROW_BYTES, first_row, step * ROW_BYTES);
        first_row -= ROW_WIDTH;
        memcpy(first_row, output.data, ROW_BYTES);

        decrest_release(harness->runtime, request);
        if (step % 6 == 0)
            pin_and_settle(harness, placements[step / 6 % DC_ARRAY_SIZE(placements)]);
        assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
        request->inputs->data = output.data;
        request->inputs->size = output.size;
        request->inputs->dims[0] = output.dims[0];
    }
    const decrest_runtime_report *report = get_report(harness);
    assert_at_least(report->plan_changes, 5);
    assert_greater_than(report->units[AUX_INDEX].runs, 0);
    assert_int_equal(report->units[AUX_INDEX].failures, 1);
}

static void test_session_that_replaces_retired_one_is_checked(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, ONE_STAGE_MODEL);
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SAMPLE_FILES));
    pin_and_settle(harness, STRINGS("aux"));
    harness->should_block[AUX_INDEX] = true;
    submit_frame(harness);
    WAIT_UNTIL(harness->blocked_count == 1); /* in the check of the first session */
    decrest_runtime *runtime = harness->runtime;
    dc_runtime_lock(runtime);
    dc_plan_set_retire_session_locked(&runtime->plans, runtime->sessions.sessions);
    dc_runtime_request_decision_locked(runtime);
    dc_runtime_unlock(runtime);
    harness->should_block[AUX_INDEX] = false;
    collect_frame(harness);
    assert_string_equal(harness->last_placement, "aux");

    dc_runtime_lock(runtime);
    bool is_checked = runtime->buckets.latest->plan->steps[0].session->is_checked;
    dc_runtime_unlock(runtime);
    assert_true(is_checked);
}

/* The new size moves to the faster unit before the CPU has been profiled on it. */
static void test_growing_inputs_stay_on_their_unit(void **state)
{
    runtime_harness *harness = prepare_runtime(*state, DYNAMIC_MODEL);
    harness->delays_us[CPU_INDEX] = 50000;
    start_runtime(harness, OPTIONS(TWO_UNITS, NO_SENSORS, NO_SAMPLE_FILES));
    run_rows(harness, 8);
    settle_runtime(harness);
    assert_string_equal(run_rows(harness, 8).unit, "aux");

    take_run_log(harness);
    WAIT_UNTIL(strcmp(run_rows(harness, 11).unit, "aux") == 0);
    const run_log *log = take_run_log(harness);
    size_t cpu_probe_count = 0;
    for (const run_record *run = log->items; run < log->items + log->count; run++)
        cpu_probe_count += run->is_probe && !run->is_reference && run->unit_index == CPU_INDEX;
    assert_int_equal(harness->runtime->buckets.count, 3);
    assert_int_equal(cpu_probe_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_units_are_profiled_only_on_request_inputs),
        TEST(test_slowdown_during_session_creation_is_not_recorded),
        TEST(test_unit_with_wrong_outputs_never_serves),
        TEST(test_recheck_withdraws_unit_that_is_wrong_on_later_inputs),
        TEST(test_zero_or_nonfinite_reference_validates_no_unit),
        TEST(test_output_that_is_always_zero_does_not_prevent_validation),
        TEST(test_output_that_is_zero_so_far_prevents_validation),
        TEST(test_cached_profile_does_not_replace_check),
        TEST(test_profiles_in_format_of_release_0_1_are_loaded),
        TEST(test_session_that_replaces_retired_one_is_checked),
        TEST(test_growing_inputs_stay_on_their_unit),
        TEST(test_cache_contains_no_inputs_or_outputs),
        TEST(test_model_with_only_random_outputs_stays_on_cpu),
        TEST(test_dynamic_output_is_next_input_across_plan_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
