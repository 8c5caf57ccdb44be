/* Allocation failures while a model is read, edited and written. One edit removes barriers, the
 * nodes that decrest inserts, whose tensor names begin with "decrest/barrier". */
#include "support.h"

#include "faults.h"
#include "onnx/barriers.h"
#include "onnx/signature.h"
#include "onnx/weights.h"
#include "onnx/write.h"

static decrest_status rewrite_model(dc_pool *pool, decrest_error *err)
{
    const dc_model *model, *weightless_model;
    dc_outputs outputs = {.pool = pool, .is_temporary = true};
    DC_TRY(dc_model_open(pool, "in.onnx", &model, err));
    DC_TRY(dc_barriers_remove(pool, model, &model, err));
    DC_TRY(dc_model_bind_dims(pool, model, STRINGS("n=2"), &model, err));
    DC_TRY(dc_weights_externalize(pool, model, &weightless_model, err));
    DC_TRY(dc_model_write(&outputs, weightless_model, "weightless.onnx", err));
    DC_TRY(dc_model_save(&outputs, model, "out.onnx", err));
    return dc_outputs_commit(&outputs, err);
}

static void test_each_allocation_failure_is_reported(void **state)
{
    fixture *f = *state;
    write_test_file(f, "w", BYTES("ab"));
    write_test_file(
        f, "in.onnx",
        build_test_model(f, "input x float32[n]; weight v int8[9000]; Abs x -> decrest/barrier0/in;"
                            "Min decrest/barrier0/in -> y; output z;"
                            "If y -> z then={ weight w int8[2]<w; Add w v -> t; output t }"));
    for (long allocation_number = 1;; allocation_number++) {
        dc_pool *pool = dc_pool_new(f->pool);
        fault_arm(FAULT_ALLOCATION, allocation_number);
        decrest_status status = rewrite_model(pool, &f->err);
        bool is_fault_triggered = fault_disarm();
        dc_pool_free(pool);
        assert_fails(f, status, is_fault_triggered ? DECREST_NO_MEMORY : DECREST_OK,
                     "out of memory");
        if (!is_fault_triggered) {
            assert_greater_than(allocation_number, 100);
            break;
        }
        assert_string_equal(list_directory(f, "."), "in.onnx w");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(test_each_allocation_failure_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
