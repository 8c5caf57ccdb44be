/* The runtime's API, on units that all use the CPU execution provider. */
#include "runtime_fixture.h"

#define ALTERNATING_UNITS STRINGS("cpu", "aux")

static void check_alternating_placement(runtime_harness *harness)
{
    pin_and_settle(harness, ALTERNATING_UNITS);
    stream_frames(harness, FRAME_COUNT);
    assert_string_equal(harness->last_placement, "cpu aux cpu aux cpu");
}

/* A float32[row_count, column_count] input in the caller's buffer. */
static decrest_tensor make_matrix(int64_t row_count, int64_t column_count, void *data, size_t size)
{
    return (decrest_tensor){
        .rank = 2, .dims = {row_count, column_count}, .data = data, .size = size};
}

static void test_open_accepts_memory_and_descriptor_sources(void **state)
{
    fixture *f = *state;
    dc_str model = build_test_model(f, STATIC_MODEL);
    write_test_file(f, "model.onnx", model);
    const decrest_source memory_source = {.bytes = model.data, .size = model.size};
    check_alternating_placement(open_runtime_from_source(f, &memory_source, OPTIONS(TWO_UNITS)));

    dc_buffer archive = {.pool = f->pool};
    dc_buffer_append(&archive, BYTES("odd"));
    dc_buffer_append(&archive, model);
    dc_buffer_append(&archive, BYTES("\xff\xff"));
    int descriptor = dc_system_open(write_test_file(f, "app.apk", dc_buffer_get_str(&archive)));
    const decrest_source descriptor_source = {
        .has_descriptor = true, .descriptor = descriptor, .offset = 3, .size = model.size};
    runtime_harness *harness = open_runtime_from_source(f, &descriptor_source, OPTIONS(TWO_UNITS));
    dc_system_close(descriptor);
    check_alternating_placement(harness);
}

static void test_model_file_may_be_replaced_after_open(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS));
    pin_and_settle(harness, STRINGS("cpu"));
    write_test_file(f, "model.onnx",
                    build_test_model(f, "weight padding float32[999];" STATIC_MODEL));
    check_alternating_placement(harness);
}

static void test_memory_source_resolves_external_data_relative_to_path(void **state)
{
    fixture *f = *state;
    float weights[ROW_WIDTH * ROW_WIDTH];
    for (size_t i = 0; i < DC_ARRAY_SIZE(weights); i++)
        weights[i] = (float)dc_random_uniform(&f->random);
    write_test_file(f, "w.bin", (dc_str){(const char *)weights, sizeof weights});
    dc_str model = build_test_model(f, "input in float32[1,32]; weight k float32[32,32]<w.bin;"
                                       "MatMul in k -> x;" FIVE_STAGES);
    write_test_file(f, "model.onnx", model);
    decrest_source source = {.path = "no-such-file.onnx", .bytes = model.data, .size = model.size};
    runtime_harness *harness = open_runtime_from_source(f, &source, OPTIONS(TWO_UNITS));
    pin_and_settle(harness, ALTERNATING_UNITS);
    run_frame(harness);
    assert_string_equal(harness->last_placement, "cpu aux cpu aux cpu aux");
}

static void test_caller_buffers_are_used_without_copying(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS));
    float outputs[FRAME_COUNT][ROW_WIDTH] = {0};
    decrest_request *request;
    pin_and_settle(harness, ALTERNATING_UNITS);
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    void *runtime_buffer = request->outputs->data;
    for (size_t i = 0; i < FRAME_COUNT; i++) {
        request->inputs->data = harness->frames[i];
        request->outputs->data = outputs[i];
        assert_ok(f, decrest_run(harness->runtime, request, &f->err));
        assert_ptr_equal(request->outputs->data, outputs[i]);
        check_output(harness, request, i);
    }
    decrest_release(harness->runtime, request);
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    assert_ptr_equal(request->outputs->data, runtime_buffer);
    assert_int_equal(get_report(harness)->copied_bytes, 0);
}

static void test_submit_rejects_invalid_tensors(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, DYNAMIC_MODEL, OPTIONS(TWO_UNITS));
    char *data = (char *)harness->frames;
    decrest_request *request;
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    const struct {
        decrest_tensor tensor;
        const char *expected_message;
    } cases[] = {
        {*request->inputs, "axis 0 of \"x\" is dynamic"},
        {{.rank = 1, .dims = {32}, .data = data, .size = ROW_BYTES}, "has rank 1; expected 2"},
        {make_matrix(1, 31, data, ROW_BYTES), "axis 1 of \"x\" is 31; expected 32"},
        {make_matrix(2, 32, data, ROW_BYTES), "takes 256 bytes of float32"},
        {make_matrix(INT64_MAX, 32, data, ROW_BYTES), "bytes of float32"},
        {make_matrix(1, 32, data + 1, ROW_BYTES), "aligned"},
        {make_matrix(1, 32, NULL, ROW_BYTES), "set its `data`"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        *request->inputs = cases[i].tensor;
        assert_fails(f, decrest_submit(harness->runtime, request, &f->err), DECREST_BAD_ARGUMENT,
                     cases[i].expected_message);
    }
    decrest_release(harness->runtime, request);
    assert_fails(f, decrest_run(harness->runtime, request, &f->err), DECREST_BAD_ARGUMENT,
                 "released");
    run_frame(harness);
}

static void test_dynamic_model_accepts_many_distinct_shapes(void **state)
{
    fixture *f = *state;
    enum { MAX_ROWS = 300, MAX_ELEMENTS = MAX_ROWS * ROW_WIDTH };
    runtime_harness *harness = open_runtime(f, DYNAMIC_MODEL, OPTIONS(TWO_UNITS));
    float *rows = DC_NEW(f->pool, float, MAX_ELEMENTS);
    decrest_request *request;
    memcpy(rows, harness->frames, ROW_BYTES);
    pin_and_settle(harness, ALTERNATING_UNITS);
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    for (int64_t row_count = MAX_ROWS; row_count >= 0; row_count -= 1 + row_count / 8) {
        *request->inputs = make_matrix(row_count, ROW_WIDTH, rows, SIZE_MAX);
        assert_ok(f, decrest_run(harness->runtime, request, &f->err));
        assert_ok(f, decrest_settle(harness->runtime, TIMEOUT_S, &f->err));
        assert_ok(f, decrest_run(harness->runtime, request, &f->err));
        assert_int_equal(request->outputs->dims[0], row_count);
        assert_int_equal(request->outputs->size, row_count * ROW_BYTES);
        /* Empty outputs validate no unit. */
        assert_int_equal(request->span_count, row_count ? 5 : 1);
        if (row_count)
            check_output(harness, request, 0);
    }
}

static void test_acquire_times_out_when_all_requests_are_in_flight(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 3));
    decrest_request *request;
    assert_fails(f, decrest_collect(harness->runtime, 0.01, &request, &f->err), DECREST_BUSY, "");
    assert_null(request);
    for (int i = 0; i < 3; i++)
        submit_frame(harness);
    assert_fails(f, decrest_acquire(harness->runtime, 0.01, &request, &f->err), DECREST_BUSY,
                 "all 3");
    for (int i = 0; i < 3; i++)
        collect_frame(harness);
    assert_int_equal(get_report(harness)->dropped, 0);
}

static void test_acquire_drops_oldest_unstarted_request(void **state)
{
    fixture *f = *state;
    enum { SUBMIT_COUNT = 40, IN_FLIGHT = 3 };
    runtime_harness *harness =
        open_runtime(f, ONE_STAGE_MODEL,
                     OPTIONS(.units = STRINGS("cpu"), .in_flight = IN_FLIGHT, .drops_stale = true));
    harness->delays_us[CPU_INDEX] = 200000;
    for (int i = 0; i < SUBMIT_COUNT; i++)
        submit_frame(harness);
    harness->delays_us[CPU_INDEX] = 0;
    uint64_t sequence_numbers[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++) {
        decrest_request *request;
        assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err));
        check_output(harness, request, request->number);
        assert_int_equal(request->was_dropped, request->number >= IN_FLIGHT);
        sequence_numbers[i] = request->number;
    }
    assert_less_than(sequence_numbers[0], SUBMIT_COUNT - 2);
    assert_int_equal(sequence_numbers[1], SUBMIT_COUNT - 2);
    assert_int_equal(sequence_numbers[2], SUBMIT_COUNT - 1);
    assert_int_equal(get_report(harness)->dropped, SUBMIT_COUNT - IN_FLIGHT);
}

static void test_requests_are_pipelined_across_units(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 2));
    decrest_request *first_request, *second_request;
    pin_and_settle(harness, STRINGS("cpu", "cpu", "aux", "aux", "aux"));
    harness->delays_us[AUX_INDEX] = 300000;
    submit_frame(harness);
    submit_frame(harness);
    assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &first_request, &f->err));
    assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &second_request, &f->err));
    assert_int_equal(first_request->span_count, 2);
    assert_less_than(second_request->spans[0].end_s, first_request->spans[1].end_s);
    assert_at_most(first_request->spans[1].end_s, second_request->spans[1].start_s);
    assert_string_equal(first_request->spans[0].first_node, "first");
    assert_string_equal(first_request->spans[1].last_node, "last");
}

static void test_settle_completes_when_polled_with_zero_timeout(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS));
    for (int poll_count = 0; decrest_settle(harness->runtime, 0, &f->err) == DECREST_BUSY;
         poll_count++) {
        assert_less_than(poll_count, TIMEOUT_S * 100);
        sleep_s(0.01);
    }
    assert_at_least(get_report(harness)->tried_count, 2);
}

static void test_idle_runtime_uses_almost_no_cpu_time(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 4));
    check_alternating_placement(harness);
    for (bool is_engine_idle = false; !is_engine_idle; sleep_s(0.05)) {
        dc_runtime_lock(harness->runtime);
        is_engine_idle = harness->runtime->engine->governor.is_idle;
        dc_runtime_unlock(harness->runtime);
    }
    cpu_usage usage_before = get_cpu_usage();
    sleep_s(0.5);
    cpu_usage usage_after = get_cpu_usage();
    assert_less_than(usage_after.cpu_time_s - usage_before.cpu_time_s, 0.02);
    assert_less_than(usage_after.context_switch_count - usage_before.context_switch_count, 20);
    stream_frames(harness, FRAME_COUNT);
}

static void test_close_with_requests_in_flight(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 12)) {
        /* If "cpu" is not listed, requests with a new shape are pending until it has a plan. */
        decrest_strings units = f->seed % 2 ? STRINGS("cpu", "aux=cpu") : STRINGS("aux=cpu");
        runtime_harness *harness =
            open_runtime(f, DYNAMIC_MODEL, OPTIONS(.units = units, .in_flight = 4));
        harness->delays_us[CPU_INDEX] = harness->delays_us[AUX_INDEX] = 1000;
        for (int i = 0; i < 4; i++)
            submit_frame(harness);
        if (f->seed > 6)
            collect_frame(harness);
        close_runtime(harness);
    }
}

enum { CLIENT_COUNT = 6, REQUESTS_PER_CLIENT = 500 };

typedef struct {
    runtime_harness *harness;
    size_t frame_index;
    size_t correct_count;
} runtime_client;

/* It counts instead of asserting, because cmocka's assertions are not thread-safe. */
static void *run_client(void *argument)
{
    runtime_client *client = argument;
    runtime_harness *harness = client->harness;
    float expected = harness->expected_outputs[client->frame_index][0];
    decrest_error err;
    for (int i = 0; i < REQUESTS_PER_CLIENT; i++) {
        decrest_request *request;
        if (decrest_acquire(harness->runtime, INFINITY, &request, &err) != DECREST_OK)
            break;
        memcpy(request->inputs->data, harness->frames[client->frame_index], ROW_BYTES);
        if (decrest_run(harness->runtime, request, &err) == DECREST_OK &&
            fabsf(*(float *)request->outputs->data - expected) <= 1e-5f)
            client->correct_count++;
        decrest_release(harness->runtime, request);
    }
    return NULL;
}

static void test_two_runtimes_serve_concurrent_threads(void **state)
{
    fixture *f = *state;
    runtime_harness *harnesses[] = {
        open_runtime(f, STATIC_MODEL, OPTIONS(TWO_UNITS, .in_flight = 2)),
        open_runtime(f, ONE_STAGE_MODEL, OPTIONS(TWO_UNITS)),
    };
    runtime_client clients[CLIENT_COUNT];
    pthread_t threads[CLIENT_COUNT];
    pin_and_settle(harnesses[0], ALTERNATING_UNITS);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        clients[i] = (runtime_client){.harness = harnesses[i % 2], .frame_index = i};
        assert_true(dc_thread_start(&threads[i], run_client, &clients[i]));
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < CLIENT_COUNT; i++)
        assert_int_equal(clients[i].correct_count, REQUESTS_PER_CLIENT);
    assert_int_equal(get_report(harnesses[0])->served, CLIENT_COUNT / 2 * REQUESTS_PER_CLIENT);
    close_runtime(harnesses[0]);
    run_frame(harnesses[1]);
}

static void test_open_rejects_invalid_options_and_models(void **state)
{
    fixture *f = *state;
    const struct {
        decrest_runtime_options options;
        const char *expected_message;
    } cases[] = {
        {{.units = STRINGS("tpu")}, "unknown unit"},
        {{.units = STRINGS("=cpu")}, "non-empty unit name"},
        {{.units = STRINGS("a=cpu", "a=cpu")}, "twice"},
        {{.units = STRINGS("a=cpu", "b=cpu", "c=cpu", "d=cpu", "e=cpu", "f=cpu")}, "at most 6"},
        {{TWO_UNITS, .unit_options = STRINGS("gpu.a=b")}, "one of the units"},
        {{TWO_UNITS, .unit_options = STRINGS("aux.threads=many")}, "number of threads"},
        {{.dims = STRINGS("n=1")}, "no dynamic dimension"},
        {{.goal = DECREST_ENERGY, .in_flight = 257}, "expected 0 to 256"},
        {{.deadline_s = NAN}, "deadline_s is nan s; expected at least 0 s"},
        {{.max_weight_bytes = 100}, "size of the weights"},
    };
    decrest_runtime *runtime;
    const decrest_source source = {
        .path = write_test_file(f, "model.onnx", build_test_model(f, STATIC_MODEL))};
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        assert_fails(f, decrest_open(&source, &cases[i].options, &runtime, &f->err),
                     DECREST_BAD_ARGUMENT, cases[i].expected_message);
        assert_null(runtime);
    }
    assert_fails(f, decrest_open(&(decrest_source){0}, NULL, &runtime, &f->err),
                 DECREST_BAD_ARGUMENT, "no model");
    write_test_file(f, "model.onnx",
                    build_test_model(f, "input x float32[1]; UnknownOp x -> y; output y"));
    assert_fails(f, decrest_open(&source, &OPTIONS(TWO_UNITS), &runtime, &f->err), DECREST_REFUSED,
                 "UnknownOp");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_open_accepts_memory_and_descriptor_sources),
        TEST(test_model_file_may_be_replaced_after_open),
        TEST(test_memory_source_resolves_external_data_relative_to_path),
        TEST(test_caller_buffers_are_used_without_copying),
        TEST(test_submit_rejects_invalid_tensors),
        TEST(test_dynamic_model_accepts_many_distinct_shapes),
        TEST(test_acquire_times_out_when_all_requests_are_in_flight),
        TEST(test_acquire_drops_oldest_unstarted_request),
        TEST(test_requests_are_pipelined_across_units),
        TEST(test_settle_completes_when_polled_with_zero_timeout),
        TEST(test_idle_runtime_uses_almost_no_cpu_time),
        TEST(test_close_with_requests_in_flight),
        TEST(test_two_runtimes_serve_concurrent_threads),
        TEST(test_open_rejects_invalid_options_and_models),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
