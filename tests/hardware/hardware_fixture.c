#include "hardware_fixture.h"

#include "base/file.h"
#include "ort/locate.h"

#define LOG_PATH "interposer.log"

const dc_ort *open_interposer(fixture *f)
{
    const dc_ort *ort;
    const char *real_path;
    assert_ok(f, dc_locate_library(f->pool, DC_ORT_LIBRARY, &real_path, &f->err));
    set_environment_variable("INTERPOSER_ORT_LIB", real_path);
    set_environment_variable("INTERPOSER_LOG", LOG_PATH);
    interposer = (interposer_state){0};
    assert_ok(f, dc_ort_open(f->pool, INTERPOSER_PATH, &ort, &f->err));
    return ort;
}

const char *consume_interposer_log(fixture *f)
{
    if (!dc_path_exists(LOG_PATH))
        return "";
    const char *text = dc_str_copy(f->pool, read_test_file(f, LOG_PATH));
    dc_system_remove(LOG_PATH);
    return text;
}

dc_unit *open_unit(fixture *f, const dc_ort *ort, const char *spec, decrest_strings options)
{
    dc_unit *unit = DC_NEW(f->pool, dc_unit, 1);
    assert_ok(f, dc_unit_open(f->pool, ort, spec, options, true, unit, &f->err));
    return unit;
}

static decrest_status run_and_check(dc_pool *pool, const dc_runner *runner, OrtAllocator *allocator,
                                    int run_count, size_t *copied_bytes, decrest_error *err)
{
    enum { MAX_TENSOR_COUNT = 8 };
    const dc_ort *ort = runner->session->ort;
    size_t element_count = dc_type_count_elements(&runner->types[0]);
    dc_tensor_table *table;
    float *buffers[2];
    DC_CHECK_ALLOC(table = dc_tensor_table_new(pool, ort, MAX_TENSOR_COUNT));
    for (size_t i = 0; i < DC_ARRAY_SIZE(buffers); i++) {
        dc_ort_value *value;
        DC_CHECK_ALLOC(value = dc_ort_value_new(pool, ort));
        DC_TRY(dc_ort_value_allocate(value, allocator, &runner->types[0], err));
        table->values[runner->tensors[i]] = value->handle;
        buffers[i] = value->data;
    }
    for (int run_index = 0; run_index < run_count; run_index++) {
        for (size_t i = 0; i < element_count; i++) {
            buffers[0][i] = INPUT_VALUE;
            buffers[1][i] = 0;
        }
        DC_TRY(dc_runner_run(runner, table, err));
        for (size_t i = 0; i < element_count; i++)
            if (!(fabsf(buffers[1][i] - (float)OUTPUT_VALUE) <
                  0.01f)) /* the NPU computes in float16 */
                return dc_fail(err, DECREST_REFUSED, "y[%zu] is %g; expected %d", i, buffers[1][i],
                               OUTPUT_VALUE);
    }
    if (copied_bytes)
        *copied_bytes = dc_runner_count_copied_bytes(runner, table);
    return DECREST_OK;
}

decrest_status run_doubling_model(const dc_runner *runner, OrtAllocator *allocator, int run_count,
                                  size_t *copied_bytes, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = run_and_check(pool, runner, allocator, run_count, copied_bytes, err);
    dc_pool_free(pool);
    return status;
}
