/* The calls that give a runtime the features of an ONNX Runtime session: its description, its
 * options, and outputs that the caller owns. */
#include "runtime_fixture.h"

static void test_description_lists_declared_and_inferred_types(void **state)
{
    runtime_harness *harness = open_runtime(*state, DYNAMIC_MODEL, OPTIONS(CPU_ONLY));
    const decrest_description *description = decrest_get_description(harness->runtime);
    assert_int_equal(description->input_count, 1);
    assert_int_equal(description->output_count, 1);
    assert_int_equal(description->initializer_count, 0);
    const decrest_value_info *output = &description->outputs[0];
    assert_string_equal(description->inputs[0].name, "x");
    assert_string_equal(output->name, "y");
    assert_string_equal(output->type, "tensor(float)");
    assert_int_equal(output->dimension_count, 2);
    assert_string_equal(output->dimensions[0].name, "n");
    assert_int_equal(output->dimensions[0].size, -1);
    assert_int_equal(output->dimensions[1].size, ROW_WIDTH);
    assert_string_equal(description->doc_string, "");
}

static void test_session_options_apply_to_every_unit(void **state)
{
    runtime_harness *harness =
        open_runtime(*state, DYNAMIC_MODEL,
                     OPTIONS(TWO_UNITS, .session_options = STRINGS("free_dimension_by_name.n=1",
                                                                   "enable_mem_pattern=0")));
    assert_int_equal(decrest_get_description(harness->runtime)->inputs[0].dimensions[0].size, 1);
    assert_int_equal(harness->runtime->units.units[AUX_INDEX].session_options.settings.count, 2);
    run_frame(harness);
}

static void test_open_rejects_invalid_session_options(void **state)
{
    static const char *const entries_and_messages[][2] = {
        {"enable_mem_pattern", "expected KEY=VALUE"},
        {"enable_mem_pattern=yes", "from 0 to 1"},
        {"free_dimension_by_name.=1", "unknown key"},
        {"session.disable_prepack=1", "session.disable_prepacking"},
        {"session.optimized_model_filepath=out.onnx", "not supported"},
    };
    fixture *f = *state;
    runtime_harness *harness = prepare_runtime(f, ONE_STAGE_MODEL);
    for (size_t i = 0; i < DC_ARRAY_SIZE(entries_and_messages); i++) {
        const char *const *pair = entries_and_messages[i];
        assert_fails(
            f, try_start_runtime(harness, OPTIONS(CPU_ONLY, .session_options = {pair, 1}), &f->err),
            DECREST_BAD_ARGUMENT, pair[1]);
    }
    assert_fails(f,
                 try_start_runtime(harness,
                                   OPTIONS(CPU_ONLY, .session_options =
                                                         STRINGS("custom_ops_library=./absent.so")),
                                   &f->err),
                 DECREST_REFUSED, "absent.so");
}

static decrest_request *run_first_frame(runtime_harness *harness)
{
    decrest_request *request;
    decrest_error *err = &harness->f->err;
    assert_int_equal(decrest_acquire(harness->runtime, 0, &request, err), DECREST_OK);
    bind_frame(&request->inputs[0], harness->frames[0]);
    assert_int_equal(decrest_run(harness->runtime, request, err), DECREST_OK);
    return request;
}

static void test_detached_output_outlives_runtime(void **state)
{
    runtime_harness *harness = open_runtime(*state, DYNAMIC_MODEL, OPTIONS(CPU_ONLY));
    decrest_request *request = run_first_frame(harness);
    const float *values = request->outputs[0].data;
    float expected_values[ROW_WIDTH];
    memcpy(expected_values, values, ROW_BYTES);
    void *owner = decrest_detach_output(request, 0);
    assert_non_null(owner);
    assert_null(decrest_detach_output(request, 0));
    assert_null(decrest_detach_output(request, 1));
    decrest_release(harness->runtime, request);
    for (size_t i = 0; i < FRAME_COUNT; i++)
        run_frame(harness);
    close_runtime(harness);
    assert_memory_equal(values, expected_values, ROW_BYTES);
    decrest_free(owner);
}

static void test_static_output_is_not_detached(void **state)
{
    runtime_harness *harness = open_runtime(*state, STATIC_MODEL, OPTIONS(CPU_ONLY));
    assert_null(decrest_detach_output(run_first_frame(harness), 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_description_lists_declared_and_inferred_types),
        TEST(test_session_options_apply_to_every_unit),
        TEST(test_open_rejects_invalid_session_options),
        TEST(test_detached_output_outlives_runtime),
        TEST(test_static_output_is_not_detached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
