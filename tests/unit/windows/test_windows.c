/* Windows's paths and sensors. */
#include "support.h"

#include <decrest/conditions.h>

#include <windows.h>

static void test_paths_split_at_drives_and_backslashes(void **state)
{
    fixture *f = *state;
    static const char *const cases[][3] = {
        {"C:\\a\\b/c", "C:\\a\\b", "c"},
        {"C:\\a", "C:\\", "a"},
        {"C:/", "C:/", ""},
        {"C:a", "C:", "a"},
        {"\\\\server\\share\\a", "\\\\server\\share\\", "a"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        assert_string_equal(dc_path_get_dirname(f->pool, cases[i][0]), cases[i][1]);
        assert_string_equal(dc_path_get_basename(cases[i][0]), cases[i][2]);
    }
    assert_true(
        dc_path_is_same_file(f->pool, write_test_file(f, "sub/file", BYTES("")), "SUB\\File"));
}

static void test_external_data_rejects_backslash_traversal(void **state)
{
    fixture *f = *state;
    const dc_model *model;
    write_test_file(f, "w", BYTES("a"));
    write_test_file(f, "in/m.onnx", build_test_model(f, "weight w int8[1]<..\\w"));
    assert_fails(f, dc_model_open(f->pool, "in\\m.onnx", &model, &f->err), DECREST_BAD_INPUT,
                 "outside the model's directory");
}

static void test_sensors_match_system_power_status(void **state)
{
    fixture *f = *state;
    SYSTEM_POWER_STATUS status;
    decrest_readings *readings;
    assert_true(GetSystemPowerStatus(&status));
    assert_ok(f, decrest_readings_take(NULL, &readings, &f->err));
    const decrest_answer *on_mains = &decrest_readings_conditions(readings)->on_mains;
    assert_int_equal(*on_mains == DECREST_YES, status.ACLineStatus == 1);
    if (*on_mains != DECREST_UNSURE)
        assert_string_equal(decrest_readings_source(readings, on_mains), "GetSystemPowerStatus");
    decrest_free(readings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_paths_split_at_drives_and_backslashes),
        TEST(test_external_data_rejects_backslash_traversal),
        TEST(test_sensors_match_system_power_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
