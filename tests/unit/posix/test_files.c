/* File mapping, atomic output and paths on POSIX. */
#include "support.h"

#include "base/output.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void test_map_and_output_require_regular_files(void **state)
{
    fixture *f = *state;
    const dc_file *file;
    dc_outputs outputs = {.pool = f->pool};
    dc_output *output;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(f, dc_file_map(f->pool, "pipe", &file, &f->err), DECREST_BAD_INPUT, "a pipe");
    assert_fails(f, dc_file_map(f->pool, ".", &file, &f->err), DECREST_BAD_INPUT, "a directory");
    assert_fails(f, dc_file_map(f->pool, "no", &file, &f->err), DECREST_IO, "no: cannot read");
    assert_fails(f, dc_output_open(&outputs, "pipe", &output, &f->err), DECREST_IO, "regular");
    assert_fails(f, dc_output_open(&outputs, "no/a", &output, &f->err), DECREST_IO, "no/a: ");
}

static dc_outputs write_two_outputs(fixture *f)
{
    dc_outputs outputs = {.pool = dc_pool_new(f->pool)};
    dc_output *a, *b;
    assert_ok(f, dc_output_open(&outputs, "a", &a, &f->err));
    assert_ok(f, dc_output_open(&outputs, "b", &b, &f->err));
    assert_ok(f, dc_output_write(a, BYTES("new"), NULL, &f->err));
    assert_ok(f, dc_output_write(b, BYTES("was "), NULL, &f->err));
    assert_ok(f, dc_output_append_file(&outputs, b, "a", &f->err));
    assert_text(read_test_file(f, "a"), "old");
    assert_false(dc_path_exists("b"));
    return outputs;
}

static void test_outputs_commit_atomically(void **state)
{
    fixture *f = *state;
    assert_int_equal(chmod(write_test_file(f, "a", BYTES("old")), 0600), 0);
    dc_pool_free(write_two_outputs(f).pool);
    assert_string_equal(list_directory(f, "."), "a");

    dc_outputs outputs = write_two_outputs(f);
    assert_ok(f, dc_outputs_commit(&outputs, &f->err));
    dc_pool_free(outputs.pool);
    assert_string_equal(list_directory(f, "."), "a b");
    assert_text(read_test_file(f, "a"), "new");
    assert_text(read_test_file(f, "b"), "was old");
    struct stat info;
    assert_int_equal(stat("a", &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
}

static void test_write_failure_removes_temporary_file(void **state)
{
    fixture *f = *state;
    write_test_file(f, "in", BYTES("longer than the limit"));
    dc_outputs outputs = {.pool = dc_pool_new(f->pool)};
    dc_output *output;
    assert_ok(f, dc_output_open(&outputs, "out", &output, &f->err));

    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){8, limit.rlim_max});
    decrest_status status = dc_output_append_file(&outputs, output, "in", &f->err);
    setrlimit(RLIMIT_FSIZE, &limit);

    assert_fails(f, status, DECREST_IO, "free disk space");
    dc_pool_free(outputs.pool);
    assert_string_equal(list_directory(f, "."), "in");
}

static void test_path_dirname_and_identity(void **state)
{
    fixture *f = *state;
    assert_string_equal(dc_path_get_dirname(f->pool, "a"), ".");
    assert_string_equal(dc_path_get_dirname(f->pool, "/a"), "/");
    write_test_file(f, "sub/file", BYTES(""));
    assert_true(dc_path_is_same_file(f->pool, "new", "sub/../new"));
    assert_false(dc_path_is_same_file(f->pool, "new", "sub/new"));
    const char *module_directory;
    assert_ok(f, dc_path_get_module_directory(f->pool, &module_directory, &f->err));
    assert_true(dc_path_exists(dc_format(f->pool, "%s/test_files", module_directory)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_map_and_output_require_regular_files),
        TEST(test_outputs_commit_atomically),
        TEST(test_write_failure_removes_temporary_file),
        TEST(test_path_dirname_and_identity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
