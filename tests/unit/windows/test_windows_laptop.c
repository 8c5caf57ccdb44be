/* The Windows sensor sources, against fake system calls for a laptop on battery power. */
#include "support.h"

#include <windows.h>

#include <pdh.h>
#include <pdhmsg.h>

static BYTE ac_line_status;

static BOOL fake_get_power_status(SYSTEM_POWER_STATUS *status)
{
    *status = (SYSTEM_POWER_STATUS){
        .ACLineStatus = ac_line_status, .BatteryFlag = BATTERY_FLAG_LOW, .BatteryLifePercent = 17};
    /* Turns on battery saver: SystemStatusFlag, which older headers call Reserved1. */
    ((BYTE *)status)[offsetof(SYSTEM_POWER_STATUS, BatteryLifePercent) + 1] = 1;
    return TRUE;
}

static LONG WINAPI fake_get_power_information(POWER_INFORMATION_LEVEL level, void *input,
                                              ULONG input_size, void *output, ULONG output_size)
{
    assert_int_equal(level, SystemBatteryState);
    assert_null(input);
    assert_int_equal(input_size, 0);
    assert_int_equal(output_size, sizeof(SYSTEM_BATTERY_STATE));
    *(SYSTEM_BATTERY_STATE *)output =
        (SYSTEM_BATTERY_STATE){.BatteryPresent = 1, .Discharging = 1, .Rate = (DWORD)-7500};
    return 0;
}

static PDH_STATUS fake_add_counter(const WCHAR *path, PDH_HCOUNTER *counter)
{
    *counter = (PDH_HCOUNTER)path;
    return ERROR_SUCCESS;
}

static PDH_STATUS fake_get_counter_array(PDH_HCOUNTER counter, DWORD format, DWORD *count,
                                         PDH_FMT_COUNTERVALUE_ITEM_W *items)
{
    /* Temperatures are in tenths of a kelvin, and powers in milliwatts. */
    static const PDH_FMT_COUNTERVALUE_ITEM_W zones[] = {{L"\\_TZ.TZ0", {.doubleValue = 3181.5}}};
    static const PDH_FMT_COUNTERVALUE_ITEM_W rails[] = {
        {L"CPU_CLUSTER_0", {.doubleValue = 1500}},
        {L"CPU_CLUSTER_1", {.doubleValue = 500}},
        {L"GPU", {.CStatus = PDH_CSTATUS_INVALID_DATA}}};
    bool is_power_counter = wcsstr(counter, L"Energy") != NULL;
    *count = is_power_counter ? DC_ARRAY_SIZE(rails) : DC_ARRAY_SIZE(zones);
    memcpy(items, is_power_counter ? rails : zones, *count * sizeof *items);
    for (DWORD i = 0; i < *count && !(format & PDH_FMT_NOCAP100); i++)
        items[i].FmtValue.doubleValue = fmin(items[i].FmtValue.doubleValue, 100);
    return ERROR_SUCCESS;
}

#define GetSystemPowerStatus fake_get_power_status
#define CallNtPowerInformation fake_get_power_information
#define PdhAddEnglishCounterW(query, path, context, counter) fake_add_counter(path, counter)
#define PdhCollectQueryData(query) ERROR_SUCCESS
#define PdhGetFormattedCounterArrayW(counter, format, size, count, items)                          \
    ((void)(size), fake_get_counter_array(counter, format, count, items))

#include "sensors/windows_counters.c"
#include "sensors/windows_power.c"

static void test_read_reports_battery_thermal_zones_and_power_rails(void **state)
{
    fixture *f = *state;
    decrest_conditions conditions;
    assert_ok(f, decrest_conditions_read(NULL, &conditions, &f->err));
    assert_int_equal(conditions.on_mains, DECREST_NO);
    assert_int_equal(conditions.has_battery, DECREST_YES);
    assert_int_equal(conditions.saves_power, DECREST_YES);
    assert_near(conditions.battery.percent, 17, 0);
    assert_near(conditions.battery.draw_w, 7.5, 0);
    assert_near(conditions.board.temperature_c, 45, 1e-9);
    assert_near(conditions.units[DECREST_CPU].power_w, 2, 1e-9);
}

static void test_discharging_battery_overrides_ac_line_status(void **state)
{
    fixture *f = *state;
    decrest_conditions conditions;
    ac_line_status = 1;
    assert_ok(f, decrest_conditions_read(NULL, &conditions, &f->err));
    assert_int_equal(conditions.on_mains, DECREST_NO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_read_reports_battery_thermal_zones_and_power_rails),
        TEST(test_discharging_battery_overrides_ac_line_status)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
