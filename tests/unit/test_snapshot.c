/* A snapshot is an open model that writes to its files cannot change. A session of it has the
 * original weights, or fails to open. */
#include "model_fixture.h"

#include "onnx/snapshot.h"
#include "onnx/subgraph.h"
#include "onnx/write.h"

#include <stdio.h>

enum { WIDTH = 64, WEIGHT_BYTES = sizeof(float) * WIDTH * WIDTH };

/* ONNX Runtime uses the operands of Add where they are, without converting their layout. */
static const char *const models[] = {
    "input x float32[64,64]; weight w float32[64,64]; Add x w -> y; output y",
    "input x float32[64,64]; input w float32[64,64]; weight w float32[64,64]; Add x w -> y; output "
    "y",
    "input x float32[64,64]; Constant -> w value=float32[64,64]; Add x w -> y; output y",
    "input x float32[64,64]; weight unused float32[64,64]; weight w float32[64,64];"
    "Add x w -> y; output y",
    "input x float32[64,64]; ReduceSum x -> sum keepdims=0; Cast sum -> flag to=9;"
    "If flag -> y then_branch={ weight w float32[64,64]; Add x w -> a; output a }"
    " else_branch={ Neg x -> b; output b }; output y",
    "input x float32[64,64]; weight w float32[64,64]<weights.bin; Add x w -> y; output y",
};

static model_harness *open_with_weights(fixture *f, const char *description)
{
    float *weights = DC_NEW(f->pool, float, WEIGHT_BYTES / sizeof(float));
    for (size_t i = 0; i < WEIGHT_BYTES / sizeof(float); i++)
        weights[i] = (float)dc_random_uniform(&f->random);
    write_test_file(f, "weights.bin", (dc_str){(const char *)weights, WEIGHT_BYTES});
    return open_model_harness(f, description);
}

static dc_digest compute_digest(model_harness *harness)
{
    fixture *f = harness->f;
    dc_digest digest = {0};
    assert_ok(f, dc_model_add_to_digest(f->pool, harness->info.model, &digest, &f->err));
    return digest;
}

#ifndef _WIN32 /* Windows does not truncate a mapped file */
static dc_str compute_output(model_harness *harness)
{
    test_request *request = create_test_request(harness);
    for (size_t i = 0; i < WEIGHT_BYTES / sizeof(float); i++)
        ((float *)request->request.inputs->data)[i] = 1;
    run_test_request(harness, request);
    return (dc_str){request->request.outputs->data, WEIGHT_BYTES};
}

/* Writes in place, unlike write_test_file. With a `fill_byte` of -1 it only truncates. */
static void overwrite_file(fixture *f, const char *path, int fill_byte)
{
    size_t size = fill_byte < 0 ? 0 : read_test_file(f, path).size;
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    for (size_t i = 0; i < size; i++)
        fputc(fill_byte, file);
    assert_int_equal(fclose(file), 0);
}

static decrest_status reopen_runner(model_harness *harness)
{
    return open_cpu_runner(harness, (dc_subgraph_spec){.end_stage = 1}, &harness->runner);
}

static void test_overwrite_keeps_outputs_and_fails_new_sessions(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 2 * DC_ARRAY_SIZE(models))) {
        bool is_truncation = f->seed % 2;
        model_harness *harness = open_with_weights(f, models[(f->seed - 1) / 2]);
        dc_str expected = compute_output(harness);
        dc_digest expected_digest = compute_digest(harness);
        overwrite_file(f, "model.onnx", is_truncation ? -1 : 0x41);
        overwrite_file(f, "weights.bin", is_truncation ? -1 : 0x41);
        assert_bytes(compute_output(harness), expected);
        assert_int_equal(compute_digest(harness).low, expected_digest.low);
        assert_fails(f, reopen_runner(harness), DECREST_IO,
                     is_truncation ? "was truncated" : "have changed");
    }
}

static void test_sessions_open_after_files_are_deleted(void **state)
{
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(models))) {
        model_harness *harness = open_with_weights(f, models[f->seed - 1]);
        dc_str expected = compute_output(harness);
        assert_int_equal(remove("model.onnx") | remove("weights.bin"), 0);
        assert_ok(f, reopen_runner(harness));
        assert_bytes(compute_output(harness), expected);
    }
}
#endif

static void test_weights_are_counted_and_hashed_but_not_held(void **state)
{
    fixture *f = *state;
    uint64_t previous_digest = 0;
    while (next_seed(f, DC_ARRAY_SIZE(models) + 1)) {
        /* The last two iterations differ only in the external data. */
        size_t index = f->seed > DC_ARRAY_SIZE(models) ? DC_ARRAY_SIZE(models) - 1 : f->seed - 1;
        model_harness *harness = open_with_weights(f, models[index]);
        assert_less_than(serialize_model(f, harness->info.model).size, 1000);
        assert_at_least(dc_model_estimate_weight_bytes(harness->info.model), WEIGHT_BYTES);
        assert_int_not_equal(compute_digest(harness).low, previous_digest);
        previous_digest = compute_digest(harness).low;
    }
}

static void test_truncated_file_has_the_error_of_a_mapped_one(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 100)) {
        dc_str bytes = build_test_model(f, models[f->seed % (DC_ARRAY_SIZE(models) - 1)]);
        const dc_file *file;
        const dc_model *model;
        decrest_error expected;
        bytes.size = dc_random_below(&f->random, (uint32_t)bytes.size - 20);
        assert_ok(f, dc_file_map(f->pool, write_test_file(f, "model.onnx", bytes), &file, &f->err));
        assert_int_equal(dc_model_read(f->pool, file, &model, &expected), DECREST_BAD_INPUT);
        assert_fails(f, dc_snapshot_open(f->pool, file, &model, &f->err), DECREST_BAD_INPUT,
                     expected.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        TEST(test_overwrite_keeps_outputs_and_fails_new_sessions),
        TEST(test_sessions_open_after_files_are_deleted),
#endif
        TEST(test_weights_are_counted_and_hashed_but_not_held),
        TEST(test_truncated_file_has_the_error_of_a_mapped_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
