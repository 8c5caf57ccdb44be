/* The runtime on WebGPU and the emulator of Qualcomm's NPU (HTP). */
#include "runtime_fixture.h"

#include <stdlib.h>

enum { GPU_INDEX = 1, NPU_INDEX = 2 };

static runtime_harness *open_runtime_with_all_units(fixture *f, const char *description)
{
    if (!getenv("VK_DRIVER_FILES")) {
        print_message(
            "VK_DRIVER_FILES is not set; `make test` sets it to a software Vulkan driver\n");
        skip();
    }
    runtime_harness *harness = open_runtime(
        f, description, OPTIONS(.units = STRINGS("cpu", "gpu", "npu"), .in_flight = 4));
    /* The NPU computes in float16. The outputs of two different frames differ by about 1. */
    harness->tolerance = 0.02;
    return harness;
}

static void test_copied_bytes_counts_gpu_transfers(void **state)
{
    runtime_harness *harness = open_runtime_with_all_units(*state, STATIC_MODEL);
    pin_and_settle(harness, STRINGS("gpu"));
    stream_frames(harness, 10);
    assert_string_equal(harness->last_placement, "gpu");
    assert_int_equal(get_report(harness)->copied_bytes, 10 * 2 * ROW_BYTES);
}

/* WebGPU's graph capture omits the copy that implements a final Reshape, so every replay would
 * return the first output. */
static void test_incorrect_graph_capture_falls_back_to_plain_session(void **state)
{
    runtime_harness *harness =
        open_runtime_with_all_units(*state, "input x float32[1,32]; weight w float32[32,32];"
                                            "MatMul x w -> a; Flatten a -> y axis=2; output y");
    pin_and_settle(harness, STRINGS("gpu"));
    stream_frames(harness, FRAME_COUNT);
    assert_string_equal(harness->last_placement, "gpu");
}

/* Sessions are created, profiled and released on units that are serving requests. */
static void test_plan_changes_under_load(void **state)
{
    fixture *f = *state;
    static const char *const names[] = {"cpu", "gpu", "npu"};
    runtime_harness *harness = open_runtime_with_all_units(f, STATIC_MODEL);
    for (int iteration = 0; iteration < 12; iteration++) {
        const char *units[5];
        for (size_t i = 0; i < DC_ARRAY_SIZE(units); i++)
            units[i] = names[dc_random_below(&f->random, DC_ARRAY_SIZE(names))];
        const decrest_strings placement = {units, DC_ARRAY_SIZE(units)};
        assert_ok(f, decrest_pin(harness->runtime, placement, &f->err));
        do
            stream_frames(harness, 8);
        while (decrest_settle(harness->runtime, 0, &f->err) == DECREST_BUSY);
        stream_frames(harness, 8);
        assert_memory_equal(harness->last_placement, units[0], strlen(units[0]));
    }
    const decrest_runtime_report *report = get_report(harness);
    for (size_t unit_index = GPU_INDEX; unit_index <= NPU_INDEX; unit_index++) {
        assert_greater_than(report->units[unit_index].runs, 0);
        assert_int_equal(report->units[unit_index].failures, 0);
    }
}

static void test_sessions_are_recreated_after_device_loss(void **state)
{
    runtime_harness *harness = open_runtime_with_all_units(*state, STATIC_MODEL);
    pin_and_settle(harness, STRINGS("gpu", "gpu", "npu", "npu", "npu"));
    for (size_t unit_index = GPU_INDEX; unit_index <= NPU_INDEX; unit_index++) {
        harness->should_fail[unit_index] = true;
        stream_frames(harness, 12);
        assert_greater_than(get_report(harness)->units[unit_index].failures, 0);
        harness->should_fail[unit_index] = false;
        run_until_placement(harness, "gpu npu");
    }
    /* The teardown closes the runtime with these in flight. */
    for (int i = 0; i < 4; i++)
        submit_frame(harness);
}

static void test_two_runtimes_use_same_devices_concurrently(void **state)
{
    runtime_harness *harnesses[2];
    for (size_t i = 0; i < 2; i++)
        harnesses[i] = open_runtime_with_all_units(*state, STATIC_MODEL);
    pin_and_settle(harnesses[0], STRINGS("gpu", "npu"));
    pin_and_settle(harnesses[1], STRINGS("gpu"));
    for (int iteration = 0; iteration < 50; iteration++) {
        for (size_t i = 0; i < 4; i++)
            submit_frame(harnesses[i % 2]);
        for (size_t i = 0; i < 4; i++)
            collect_frame(harnesses[i % 2]);
    }
    close_runtime(harnesses[1]);
    stream_frames(harnesses[0], FRAME_COUNT);
    assert_string_equal(harnesses[0]->last_placement, "gpu npu gpu npu gpu");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_copied_bytes_counts_gpu_transfers),
        TEST(test_incorrect_graph_capture_falls_back_to_plain_session),
        TEST(test_plan_changes_under_load),
        TEST(test_sessions_are_recreated_after_device_loss),
        TEST(test_two_runtimes_use_same_devices_concurrently),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
