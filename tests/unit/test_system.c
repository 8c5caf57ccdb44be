/* Behaviour that the POSIX and Windows implementations must share. */
#include "runtime_fixture.h"

#include "base/directory.h"
#include "base/output.h"
#include "base/text.h"

#define NON_ASCII "\xc3\xa9t\xc3\xa9 \xe6\xa8\xa1\xe5\x9e\x8b"

static void test_glob_matches_wildcards_and_sets(void **state)
{
    (void)state;
    static const char *const matching_cases[][2] = {
        {"", "*"}, {"CPU-0", "*cpu*"}, {"a b", "a?b"}, {"a_b", "a[-_]b"}, {"x19", "x[0-9]*9"}};
    static const char *const mismatching_cases[][2] = {
        {"", "?"}, {"ab", "a"}, {"a", "ab"}, {"a.b", "a[-_]b"}, {"xa9", "x[0-9]*"}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(matching_cases); i++) {
        assert_true(dc_str_matches_glob(dc_str_from_cstr(matching_cases[i][0]),
                                        dc_str_from_cstr(matching_cases[i][1])));
        assert_false(dc_str_matches_glob(dc_str_from_cstr(mismatching_cases[i][0]),
                                         dc_str_from_cstr(mismatching_cases[i][1])));
    }
}

static void test_utf16_decodes_surrogate_pairs(void **state)
{
    fixture *f = *state;
    dc_str text;
    write_test_file(f, "t", BYTES("\xfe\xff\x20\xac\xd8\x3d\xdd\x0b"));
    assert_ok(f, dc_text_read(f->pool, "t", 99, &text, &f->err));
    assert_text(text, "\xe2\x82\xac\xf0\x9f\x94\x8b");
    const dc_str invalid_texts[] = {BYTES("\xfe\xff\xd8\x3d"), BYTES("\xfe\xff\xdd\x0b\xdd\x0b"),
                                    BYTES("\xfe\xff\xd8\x3d\x20\xac")};
    for (size_t i = 0; i < DC_ARRAY_SIZE(invalid_texts); i++) {
        const char *path = write_test_file(f, dc_format(f->pool, "%zu", i), invalid_texts[i]);
        assert_fails(f, dc_text_read(f->pool, path, 99, &text, &f->err), DECREST_BAD_INPUT,
                     "byte 2");
    }
}

static void test_long_and_non_ascii_paths(void **state)
{
    fixture *f = *state;
    const char *directory = dc_format(f->pool, "%0200d/%0200d", 1, 2), *resolved_path;
    const char *path =
        write_test_file(f, dc_format(f->pool, "%s/" NON_ASCII, directory), BYTES("old"));
    assert_text(read_test_file(f, write_test_file(f, path, BYTES("new"))), "new");
    assert_string_equal(list_directory(f, directory), NON_ASCII);

    /* Use a short path, since Wine cannot resolve one over 260 characters. */
    path = write_test_file(f, NON_ASCII, BYTES(""));
    assert_ok(f, dc_path_resolve(f->pool, path, &resolved_path, &f->err));
    assert_string_equal(resolved_path, dc_format(f->pool, "%s/%s", f->directory, path));
}

static void test_uncommitted_output_is_removed(void **state)
{
    fixture *f = *state;
    dc_outputs outputs = {.pool = dc_pool_new(f->pool)};
    dc_output *output;
    assert_ok(f, dc_output_open(&outputs, "out", &output, &f->err));
    assert_ok(
        f, dc_output_append_file(&outputs, output, write_test_file(f, "in", BYTES("a")), &f->err));
    assert_fails(f, dc_output_open(&outputs, "no/a", &output, &f->err), DECREST_IO, "the path");
    dc_pool_free(outputs.pool);
    assert_string_equal(list_directory(f, "."), "in");
}

static void test_map_range_accepts_unaligned_offset(void **state)
{
    fixture *f = *state;
    const dc_file *file;
    int descriptor = dc_system_open(
        write_test_file(f, "a", dc_str_from_cstr(dc_format(f->pool, "%070001dxy", 0))));
    assert_ok(f, dc_file_map_range(f->pool, "a", descriptor, 70000, 2, &file, &f->err));
    assert_true(dc_system_close(descriptor));
    assert_text(file->bytes, "0x");
    assert_fails(f, dc_file_map_range(f->pool, "a", -1, 0, 0, &file, &f->err), DECREST_IO, "read");
    assert_fails(f, dc_file_map(f->pool, ".", &file, &f->err), DECREST_BAD_INPUT, "a directory");
}

static void test_directory_lock_is_shared_or_exclusive(void **state)
{
    write_test_file(*state, "a/file", BYTES(""));
    int first_lock = dc_system_lock_directory("a", false),
        second_lock = dc_system_lock_directory("a", false);
    assert_at_least(first_lock, 0);
    assert_at_least(second_lock, 0);
    assert_true(dc_system_rename("a", "b"));

    assert_true(dc_system_close(first_lock));
    assert_int_equal(dc_system_lock_directory("b", true), -1);
    assert_true(dc_system_close(second_lock));
    int exclusive_lock = dc_system_lock_directory("b", true);
    assert_at_least(exclusive_lock, 0);
    assert_int_equal(dc_system_lock_directory("b", true), -1);

    dc_directory_remove("b");
    assert_true(dc_system_close(exclusive_lock));
    assert_false(dc_path_exists("b"));
}

static void test_model_runs_from_non_ascii_path(void **state)
{
    fixture *f = *state;
    dc_str model = build_test_model(f, STATIC_MODEL);
    write_test_file(f, "model.onnx", model);
    decrest_source source = {.path = write_test_file(f, NON_ASCII "/" NON_ASCII ".onnx", model)};
    /* Runs FRAME_COUNT inferences, on a runtime with two compute units. */
    stream_frames(open_runtime_from_source(f, &source,
                                           OPTIONS(TWO_UNITS, .cache_folder = NON_ASCII "/cache")),
                  FRAME_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_glob_matches_wildcards_and_sets),
        TEST(test_utf16_decodes_surrogate_pairs),
        TEST(test_long_and_non_ascii_paths),
        TEST(test_uncommitted_output_is_removed),
        TEST(test_map_range_accepts_unaligned_offset),
        TEST(test_directory_lock_is_shared_or_exclusive),
        TEST(test_model_runs_from_non_ascii_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
