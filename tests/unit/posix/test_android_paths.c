/* The search for ONNX Runtime and the default cache directory, compiled as for Android. */
#include "support.h"

#include "base/file.h"
#include "base/system.h"

#include <unistd.h>

#undef DC_IS_ANDROID
#define DC_IS_ANDROID true
#define dc_path_get_module_directory(pool, directory, err) DECREST_IO /* as inside an APK */
#include "base/cache.c" // NOLINT(bugprone-suspicious-include)
#include "ort/locate.c" // NOLINT(bugprone-suspicious-include)

static void test_missing_plugin_names_the_maven_artifact(void **state)
{
    fixture *f = *state;
    const char *path;
    unsetenv("VIRTUAL_ENV");
    unsetenv("DECREST_QNN_PLUGIN");
    assert_fails(f, dc_locate_library(f->pool, DC_QNN_PLUGIN, &path, &f->err), DECREST_MISSING,
                 "com.qualcomm.qti:onnxruntime-android-qnn");
    assert_null(strstr(f->err.message, "pip"));
}

static void test_configured_path_may_name_a_member_of_an_apk(void **state)
{
    fixture *f = *state;
    const char *path, *member_path = dc_format(f->pool, "%s/base.apk!/libort.so", f->directory);
    setenv("DECREST_ORT_LIB", member_path, true);
    assert_fails(f, dc_locate_library(f->pool, DC_ORT_LIBRARY, &path, &f->err), DECREST_MISSING,
                 "does not exist");

    /* Once its file is removed, only the loader can open a loaded library, as inside an APK. */
    dc_path_buffer program_path;
    assert_true(dc_system_get_module_path(&program_path));
    const char *packages =
        dc_format(f->pool, "%s/packages", dc_path_get_dirname(f->pool, program_path.text));
    path = NULL;
    assert_ok(f, find_package(f->pool, DC_ORT_LIBRARY, packages, ".", &path, &f->err));
    if (!path)
        skip();
    assert_ok(f, dc_directory_create(f->pool, "base.apk!", &f->err));
    assert_int_equal(symlink(path, member_path), 0);
    assert_non_null(dc_library_open(member_path));
    assert_int_equal(unlink(member_path), 0);
    assert_ok(f, dc_locate_library(f->pool, DC_ORT_LIBRARY, &path, &f->err));
    assert_string_equal(path, member_path);
}

static void test_default_cache_is_persistent_in_tmpdir(void **state)
{
    fixture *f = *state;
    dc_cache cache;
    dc_pool *pool = dc_pool_new(f->pool);
    setenv("TMPDIR", f->directory, true);
    assert_ok(f, dc_cache_open(pool, NULL, false, &cache, &f->err));
    dc_pool_free(pool);
    unsetenv("TMPDIR");
    assert_string_equal(list_directory(f, "decrest"), "v1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_missing_plugin_names_the_maven_artifact),
        TEST(test_configured_path_may_name_a_member_of_an_apk),
        TEST(test_default_cache_is_persistent_in_tmpdir),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
