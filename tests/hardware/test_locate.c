/* Selection of Qualcomm's libraries in the wheel for Windows on x86-64, which has two sets. */
#include "support.h"

#include "base/library.h"
#include "ort/locate.h"

#define PLUGIN_FILE DC_LIBRARY_FILE("onnxruntime_providers_qnn")

static bool is_x64_on_arm64;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for --wrap */
bool __wrap_dc_system_is_x64_on_arm64(void);
bool __wrap_dc_system_get_module_path(dc_path_buffer *resolved);

bool __wrap_dc_system_is_x64_on_arm64(void)
{
    return is_x64_on_arm64;
}

bool __wrap_dc_system_get_module_path(dc_path_buffer *resolved)
{
    return dc_system_resolve_path("app/program", resolved);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void test_plugin_directory_matches_native_processor(void **state)
{
    fixture *f = *state;
    const char *path;
    write_test_file(f, "app/program", BYTES("x"));
    write_test_file(f, "app/packages/onnxruntime_qnn/libs/amd64/" PLUGIN_FILE, BYTES("x"));
    write_test_file(f, "app/packages/onnxruntime_qnn/libs/arm64ec/" PLUGIN_FILE, BYTES("x"));
    assert_ok(f, dc_locate_library(f->pool, DC_QNN_PLUGIN, &path, &f->err));
    assert_contains(path, "/libs/amd64/");
    is_x64_on_arm64 = true;
    assert_ok(f, dc_locate_library(f->pool, DC_QNN_PLUGIN, &path, &f->err));
    assert_contains(path, "/libs/arm64ec/");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(test_plugin_directory_matches_native_processor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
