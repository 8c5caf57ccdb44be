#include "support.h"

#include "base/directory.h"
#include "base/output.h"

#include <stdlib.h>

/* ONNX Runtime reads these settings only from the environment. This runs before main. */
__attribute__((constructor)) static void configure_onnx_runtime(void)
{
    set_environment_variable("ORT_DISABLE_TELEMETRY", "1");
    set_environment_variable("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1");
}

int set_up(void **state)
{
    dc_pool *pool;
    fixture *f = *state = dc_result_new(sizeof *f, &pool);
    if (!f)
        return -1;
    f->pool = f->test_pool = pool;
    bool is_created =
        !dc_directory_create_temporary(pool, NULL, "decrest-test-", &f->directory, &f->err);
    return is_created && change_directory(f->directory) ? 0 : -1;
}

int tear_down(void **state)
{
    fixture *f = *state;
    if (f->seed)
        print_error("failed with seed %u\n", f->seed);
    /* On Windows the directory can be removed only after the pool has closed its files. */
    dc_path_buffer directory;
    bool has_left_directory =
        dc_system_resolve_path(f->directory, &directory) && change_directory("/");
    decrest_free(f);
    return has_left_directory && !dc_path_exists(directory.text) ? 0 : -1;
}

bool next_seed(fixture *f, uint32_t count)
{
    if (f->seed)
        dc_pool_free(f->pool);
    f->seed = f->seed < count ? f->seed + 1 : 0;
    f->pool = f->seed ? dc_pool_new(f->test_pool) : f->test_pool;
    f->random = (dc_random){f->seed};
    return f->seed != 0;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void check_bytes(dc_str actual, dc_str expected, const char *file, int line)
{
    if (!dc_str_equal(actual, expected))
        fail_at(file, line, "expected %zu bytes \"%.*s\", got %zu bytes \"%.*s\"", expected.size,
                DC_STR_ARG(expected), actual.size, DC_STR_ARG(actual));
}

void check_near(double actual, double expected, double tolerance, const char *file, int line)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_at(file, line, "expected %.12g within %g, got %.12g", expected, tolerance, actual);
}

void check_relation(bool is_satisfied, const char *relation, double value, double limit,
                    const char *file, int line)
{
    if (!is_satisfied)
        fail_at(file, line, "expected %s %.12g, got %.12g", relation, limit, value);
}

void check_contains(const char *text, const char *substring, const char *file, int line)
{
    if (!text || !strstr(text, substring))
        fail_at(file, line, "expected \"%s\" in \"%s\"", substring, text ? text : "(null)");
}

const char *write_test_file(fixture *f, const char *path, dc_str bytes)
{
    assert_ok(f, dc_directory_create(f->pool, dc_path_get_dirname(f->pool, path), &f->err));
    assert_ok(f, dc_write_temporary_file(f->pool, path, bytes, &f->err));
    return path;
}

dc_str read_test_file(fixture *f, const char *path)
{
    const dc_file *file;
    dc_pool *scratch_pool = dc_pool_new(f->pool);
    assert_ok(f, dc_file_map(scratch_pool, path, &file, &f->err));
    dc_str bytes = {dc_str_copy(f->pool, file->bytes), file->bytes.size};
    dc_pool_free(scratch_pool);
    return bytes;
}

const char *list_directory(fixture *f, const char *path)
{
    dc_string_list names;
    assert_ok(f, dc_directory_list(f->pool, path, &names, &f->err));
    for (size_t i = 0; i < names.count; i++)
        names.items[i] = dc_path_get_basename(names.items[i]);
    return dc_join_strings(f->pool, DC_STRINGS(names), " ");
}
