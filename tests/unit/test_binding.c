/* Request bindings: outputs that are fed back as inputs, stale output shapes, values that are not
 * numeric tensors, and input samples. */
#include "model_fixture.h"

#include "model/input_sample.h"

/* present = Concat(past + 1, token), for a positive token. Its intermediate tensors have the size
 * of `past`, so ONNX Runtime would reuse that memory if it were freed. */
#define KV_CACHE_MODEL                                                                             \
    "input past float32[n]; input token float32[1]; Shape past -> length;"                         \
    "Expand token length -> tokens; Sign tokens -> ones; Add past ones -> aged;"                   \
    "Concat aged token -> present axis=0; output present"

enum { STEP_COUNT = 12 };

static const decrest_tensor empty_cache = {.rank = 1};

static void set_cache_inputs(test_request *request, decrest_tensor past, float token)
{
    request->request.inputs[0] = past;
    *(float *)request->request.inputs[1].data = token;
}

static void check_cache(const decrest_tensor *present, int step, float token)
{
    assert_int_equal(present->dims[0], step + 1);
    for (int i = 0; i <= step; i++)
        assert_near(((const float *)present->data)[i], token + (float)(step - i), 0);
}

static void test_dynamic_output_is_fed_back_without_a_copy(void **state)
{
    fixture *f = *state;
    model_harness *harness = open_model_harness(f, KV_CACHE_MODEL);
    test_request *request = create_test_request(harness);
    decrest_tensor cache = empty_cache;
    for (int step = 0; step < STEP_COUNT; step++) {
        if (step % 2)
            dc_binding_reset(request->binding);
        set_cache_inputs(request, cache, 100);
        run_test_request(harness, request);
        dc_ort_value input;
        assert_ok(f, dc_tensor_table_get_view(dc_binding_get_table(request->binding),
                                              harness->info.graph_io[0].tensor_index, &input,
                                              &f->err));
        assert_ptr_equal(input.data, cache.data);
        cache = request->request.outputs[0];
        check_cache(&cache, step, 100);
    }
}

static void test_fed_back_output_survives_a_restart(void **state)
{
    fixture *f = *state;
    model_harness *harness = open_model_harness(f, KV_CACHE_MODEL);
    test_request *request = create_test_request(harness);
    decrest_tensor cache = empty_cache;
    for (int step = 0; step < STEP_COUNT; step++) {
        set_cache_inputs(request, cache, 100);
        assert_ok(f, dc_binding_bind(request->binding, &f->err));
        assert_ok(f,
                  dc_runner_run(harness->runner, dc_binding_get_table(request->binding), &f->err));
        dc_binding_discard_intermediates(request->binding);
        complete_test_request(harness, request);
        cache = request->request.outputs[0];
        check_cache(&cache, step, 100);
    }
}

static void test_streams_may_change_requests_at_each_step(void **state)
{
    enum { STREAM_COUNT = 3 };
    model_harness *harness = open_model_harness(*state, KV_CACHE_MODEL);
    test_request *requests[STREAM_COUNT];
    decrest_tensor caches[STREAM_COUNT];
    for (int i = 0; i < STREAM_COUNT; i++) {
        requests[i] = create_test_request(harness);
        caches[i] = empty_cache;
    }
    for (int step = 0; step < STEP_COUNT; step++) {
        for (int i = 0; i < STREAM_COUNT; i++) {
            test_request *request = requests[(i + step) % STREAM_COUNT];
            dc_binding_reset(request->binding);
            set_cache_inputs(request, caches[i], (float)(100 * (i + 1)));
            run_test_request(harness, request);
            caches[i] = request->request.outputs[0];
            check_cache(&caches[i], step, (float)(100 * (i + 1)));
        }
    }
}

static void test_output_outlives_its_request_while_another_reads_it(void **state)
{
    fixture *f = *state;
    model_harness *harness = open_model_harness(f, KV_CACHE_MODEL);
    test_request *producer = create_test_request(harness), *reader = create_test_request(harness);
    for (int step = 0; step < 3; step++) {
        set_cache_inputs(producer, step ? producer->request.outputs[0] : empty_cache, 100);
        run_test_request(harness, producer);
    }
    /* A sliding window drops the oldest element, so the input starts inside the output. */
    decrest_tensor window = producer->request.outputs[0];
    window.data = (float *)window.data + 1;
    window.dims[0]--;
    set_cache_inputs(reader, window, 100);
    for (int repetition = 0; repetition < 3; repetition++) {
        assert_ok(f, dc_binding_bind(reader->binding, &f->err));
        for (int step = 0; step < STEP_COUNT; step++) {
            set_cache_inputs(producer, step ? producer->request.outputs[0] : empty_cache, 500);
            run_test_request(harness, producer);
        }
        complete_test_request(harness, reader);
        check_cache(reader->request.outputs, 2, 100);
    }
}

static void test_unreferenced_outputs_are_freed(void **state)
{
    model_harness *harness = open_model_harness(*state, KV_CACHE_MODEL);
    test_request *request = create_test_request(harness);
    dc_output_store *store = harness->binding_options.output_store;
    const void *addresses[STEP_COUNT];
    for (int step = 0; step < STEP_COUNT; step++) {
        set_cache_inputs(request, step ? request->request.outputs[0] : empty_cache, 100);
        run_test_request(harness, request);
        addresses[step] = request->request.outputs[0].data;
    }
    for (int step = 0; step < STEP_COUNT; step++) {
        bool is_recent = addresses[step] == addresses[STEP_COUNT - 1] ||
                         addresses[step] == addresses[STEP_COUNT - 2];
        assert_int_equal(dc_output_store_retain(store, addresses[step]) != NULL, is_recent);
    }
}

static void test_static_output_may_be_its_own_input(void **state)
{
    fixture *f = *state;
    model_harness *harness =
        open_model_harness(f, "input x float32[2,3]; Transpose x -> y perm=1,0; output y");
    test_request *request = create_test_request(harness);
    float *buffer = request->request.outputs->data;
    memcpy(buffer, (float[]){0, 1, 2, 3, 4, 5}, 6 * sizeof(float));
    request->request.inputs->data = buffer;
    assert_ok(f, dc_binding_bind(request->binding, &f->err));
    assert_ok(f, dc_runner_run(harness->runner, dc_binding_get_table(request->binding), &f->err));
    dc_binding_discard_intermediates(request->binding);
    complete_test_request(harness, request);
    assert_ptr_equal(request->request.outputs->data, buffer);
    assert_memory_equal(buffer, ((float[]){0, 3, 1, 4, 2, 5}), 6 * sizeof(float));
}

static void test_stale_output_shape_is_replaced(void **state)
{
    fixture *f = *state;
    model_harness *harness =
        open_model_harness(f, "input x float32[n,2]; Neg x -> y; output y float32[1,2]");
    test_request *request = create_test_request(harness);
    decrest_tensor *output = request->request.outputs;
    float values[] = {1, 2, 3, 4};
    void *buffer = output->data;
    request->request.inputs[0] =
        (decrest_tensor){.rank = 2, .dims = {2, 2}, .data = values, .size = sizeof values};
    assert_ok(f, dc_binding_bind(request->binding, &f->err));
    assert_int_equal(
        dc_runner_run(harness->runner, dc_binding_get_table(request->binding), &f->err),
        DECREST_REFUSED);
    assert_true(dc_binding_prepare_retry(request->binding));
    assert_false(dc_binding_prepare_retry(request->binding));
    complete_test_request(harness, request);

    for (int64_t row_count = 2; row_count > 0; row_count--) {
        request->request.inputs->dims[0] = row_count;
        run_test_request(harness, request);
        assert_int_equal(output->dims[0], row_count);
        assert_memory_equal(output->data, ((float[]){-1, -2, -3, -4}), output->size);
    }
    assert_ptr_equal(output->data, buffer);
}

static void test_strings_and_sequences_are_delivered(void **state)
{
    model_harness *harness = open_model_harness(
        *state, "input x int64[2]; Cast x -> text to=8; SplitToSequence x -> parts;"
                "output text; output parts");
    test_request *request = create_test_request(harness);
    memcpy(request->request.inputs->data, (int64_t[]){7, -42}, 2 * sizeof(int64_t));
    run_test_request(harness, request);
    const decrest_tensor *text = &request->request.outputs[0], *parts = &text[1];
    assert_string_equal(text->type, "string");
    assert_int_equal(text->size, 2 * sizeof(char *));
    assert_string_equal(((const char **)text->data)[1], "-42");
    assert_string_equal(parts->type, "sequence");
    assert_int_equal(parts->dims[0], 2);
    const decrest_tensor *second_part = (const decrest_tensor *)parts->data + 1;
    assert_string_equal(second_part->type, "int64");
    assert_int_equal(*(const int64_t *)second_part->data, -42);
}

static void test_initializer_override_lasts_until_reset(void **state)
{
    model_harness *harness = open_model_harness(
        *state, "input x float32[1]; input w float32[1]; weight w float32[1]; Mul x w -> y;"
                "output y");
    test_request *request = create_test_request(harness);
    const float *output = request->request.outputs->data;
    float factor = 3;
    assert_int_equal(request->request.input_count, 1);
    assert_int_equal(request->request.initializer_count, 1);
    *(float *)request->request.inputs->data = 2;
    run_test_request(harness, request);
    float default_output = *output;
    assert_false(dc_binding_requires_cpu(request->binding));

    request->request.initializers->data = &factor;
    request->request.initializers->size = sizeof factor;
    run_test_request(harness, request);
    assert_true(dc_binding_requires_cpu(request->binding));
    assert_near(*output, 6, 0);

    dc_binding_reset(request->binding);
    run_test_request(harness, request);
    assert_false(dc_binding_requires_cpu(request->binding));
    assert_near(*output, default_output, 0);
}

static void test_input_sample_is_a_private_copy(void **state)
{
    fixture *f = *state;
    model_harness *harness = open_model_harness(f, KV_CACHE_MODEL);
    test_request *request = create_test_request(harness);
    float past[] = {101, 100};
    set_cache_inputs(
        request, (decrest_tensor){.rank = 1, .dims = {2}, .data = past, .size = sizeof past}, 100);
    dc_input_sample *sample;
    assert_ok(f, dc_binding_bind(request->binding, &f->err));
    assert_ok(f, dc_input_sample_copy_request(request->binding, &sample, &f->err));
    past[0] = *(float *)request->request.inputs[1].data = -1;
    assert_near(dc_input_sample_count_elements(sample), 3, 0);

    dc_tensor_table *table = dc_tensor_table_new(f->pool, harness->binding_options.ort,
                                                 harness->info.model->tensors.count);
    dc_ort_value output;
    dc_input_sample_fill_table(sample, table);
    assert_ok(f, dc_runner_run(harness->runner, table, &f->err));
    dc_input_sample_free(sample);
    assert_ok(f, dc_tensor_table_get_view(table, harness->info.graph_io[2].tensor_index, &output,
                                          &f->err));
    assert_memory_equal(output.data, ((float[]){102, 101, 100}), 3 * sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_dynamic_output_is_fed_back_without_a_copy),
        TEST(test_fed_back_output_survives_a_restart),
        TEST(test_streams_may_change_requests_at_each_step),
        TEST(test_output_outlives_its_request_while_another_reads_it),
        TEST(test_unreferenced_outputs_are_freed),
        TEST(test_static_output_may_be_its_own_input),
        TEST(test_stale_output_shape_is_replaced),
        TEST(test_strings_and_sequences_are_delivered),
        TEST(test_initializer_override_lasts_until_reset),
        TEST(test_input_sample_is_a_private_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
