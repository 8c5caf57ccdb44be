/* The sensor back end for Android's thermal API, compiled for the host against a fake libandroid.
 * Its "thermal headroom" rises with temperature: 0 is no throttling, and 1 is severe throttling. */
#include "support.h"

#define __ANDROID__ 1        // NOLINT(bugprone-reserved-identifier)
#include "sensors/android.c" // NOLINT(bugprone-suspicious-include)

static struct fake_phone {
    int api_level, thermal_status, manager_ref_count, headroom_call_count;
    float headroom;
} phone;

static void *fake_acquire_manager(void)
{
    phone.manager_ref_count++;
    return &phone;
}

static void fake_release_manager(void *manager)
{
    ((struct fake_phone *)manager)->manager_ref_count--;
}

static int fake_get_status(void *manager)
{
    return ((struct fake_phone *)manager)->thermal_status;
}

static float fake_get_headroom(void *manager, int forecast_s)
{
    assert_int_equal(forecast_s, 0);
    ((struct fake_phone *)manager)->headroom_call_count++;
    return phone.headroom;
}

void *dc_library_open(const char *name)
{
    return strcmp(name, "libandroid.so") == 0 ? &phone : NULL;
}

dc_function dc_library_find_function(void *library, const char *name)
{
    const struct {
        const char *name;
        int api_level;
        dc_function function;
    } exports[] = {
        {"AThermal_acquireManager", 30, (dc_function)fake_acquire_manager},
        {"AThermal_releaseManager", 30, (dc_function)fake_release_manager},
        {"AThermal_getCurrentThermalStatus", 30, (dc_function)fake_get_status},
        {"AThermal_getThermalHeadroom", 31, (dc_function)fake_get_headroom},
    };
    for (size_t i = 0; library && i < DC_ARRAY_SIZE(exports); i++)
        if (strcmp(exports[i].name, name) == 0 && exports[i].api_level <= phone.api_level)
            return exports[i].function;
    return NULL;
}

/* With these two stubs, the linker does not pull in the real implementation of library.h. */
const char *dc_library_get_error(dc_path_buffer *buffer)
{
    (void)buffer;
    return "";
}

bool dc_library_get_path(dc_function function, dc_path_buffer *resolved)
{
    (void)function, (void)resolved;
    return false;
}

static android_thermal_api load_fake_api(int api_level)
{
    phone = (struct fake_phone){.api_level = api_level, .headroom = 0.5f};
    android_thermal_api api = {0};
    assert_true(dc_android_source.discover(&api, NULL, NULL));
    return api;
}

static double poll_headroom(android_thermal_api *api, double now_s)
{
    dc_sensor_poll poll;
    dc_poll_begin(&poll, now_s);
    dc_android_source.read(api, NULL, &poll);
    return poll.readings.conditions.thermal_headroom;
}

static void test_headroom_is_queried_every_ten_seconds(void **state)
{
    (void)state;
    android_thermal_api api = load_fake_api(31);
    for (int i = 0; i < 100; i++) {
        assert_near(poll_headroom(&api, i / 10.0), 0.5, 0);
        phone.headroom = 1.25f;
    }
    phone.thermal_status = THERMAL_STATUS_SEVERE;
    assert_near(poll_headroom(&api, 9.95), 1, 0);
    assert_near(poll_headroom(&api, 10), 1.25, 0);
    assert_int_equal(phone.headroom_call_count, 2);
    dc_android_source.close(&api);
    assert_int_equal(phone.manager_ref_count, 0);
}

static void test_older_api_levels_report_severe_status_or_unknown(void **state)
{
    (void)state;
    android_thermal_api api = load_fake_api(30);
    assert_true(isnan(poll_headroom(&api, 0)));
    phone.thermal_status = THERMAL_STATUS_SEVERE;
    assert_near(poll_headroom(&api, 1), 1, 0);

    api = load_fake_api(29);
    phone.thermal_status = THERMAL_STATUS_SEVERE;
    assert_true(isnan(poll_headroom(&api, 0)));
    dc_android_source.close(&api);
    assert_int_equal(phone.manager_ref_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_headroom_is_queried_every_ten_seconds),
        TEST(test_older_api_levels_report_severe_status_or_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
