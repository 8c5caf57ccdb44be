/* External power, the battery and battery saver on Windows. Requires powrprof and cfgmgr32. */
#include "sensors/source.h"

#ifdef _WIN32

#include <windows.h>

#include <cfgmgr32.h>
#include <poclass.h>
#include <powrprof.h>
#include <winioctl.h>

/* Values in SYSTEM_POWER_STATUS. */
enum { FIELD_UNKNOWN = 255, NO_BATTERY_FLAG = 128 };

/* The first battery's driver, which is the only source of voltage and temperature. */
typedef struct {
    HANDLE handle;
} battery_driver;

static bool open_driver(void *state, dc_pool *pool, const char *directory)
{
    (void)pool, (void)directory;
    GUID battery_interface = {.Data1 = 0x72631e54,
                              .Data2 = 0x78a4,
                              .Data3 = 0x11d0,
                              .Data4 = {0xbc, 0xf7, 0, 0xaa, 0, 0xb7, 0xb3, 0x2a}};
    WCHAR paths[2048];
    ULONG size;
    if (CM_Get_Device_Interface_List_SizeW(&size, &battery_interface, NULL,
                                           CM_GET_DEVICE_INTERFACE_LIST_PRESENT) != CR_SUCCESS ||
        size > DC_ARRAY_SIZE(paths) ||
        CM_Get_Device_Interface_ListW(&battery_interface, NULL, paths, DC_ARRAY_SIZE(paths),
                                      CM_GET_DEVICE_INTERFACE_LIST_PRESENT) != CR_SUCCESS ||
        !*paths)
        return true;
    HANDLE handle = CreateFileW(paths, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                                OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    ((battery_driver *)state)->handle = handle == INVALID_HANDLE_VALUE ? NULL : handle;
    return true;
}

static void report_power_status(dc_sensor_poll *poll)
{
    static const char source[] = "GetSystemPowerStatus";
    decrest_conditions *conditions = &poll->readings.conditions;
    SYSTEM_POWER_STATUS status;
    if (!GetSystemPowerStatus(&status))
        return;
    if (status.ACLineStatus != FIELD_UNKNOWN)
        dc_poll_report_answer(poll, &conditions->on_mains,
                              dc_answer_from_bool(status.ACLineStatus == 1), source);
    if (status.BatteryFlag != FIELD_UNKNOWN)
        dc_poll_report_answer(poll, &conditions->has_battery,
                              dc_answer_from_bool(!(status.BatteryFlag & NO_BATTERY_FLAG)), source);
    if (conditions->has_battery != DECREST_NO)
        dc_poll_report_value(poll, &conditions->battery.percent,
                             dc_filter_range(status.BatteryLifePercent, 0, 100), source);

    /* SystemStatusFlag, which older headers call Reserved1. */
    BYTE saver_flag =
        ((const BYTE *)&status)[offsetof(SYSTEM_POWER_STATUS, BatteryLifePercent) + 1];
    if (saver_flag != FIELD_UNKNOWN)
        dc_poll_report_answer(poll, &conditions->saves_power, dc_answer_from_bool(saver_flag == 1),
                              source);
}

static void report_battery_power(dc_sensor_poll *poll)
{
    SYSTEM_BATTERY_STATE battery;
    if (CallNtPowerInformation(SystemBatteryState, NULL, 0, &battery, sizeof battery) != 0 ||
        !battery.BatteryPresent)
        return;
    double magnitude_w = fabs((LONG)battery.Rate / 1e3);
    double percent =
        battery.MaxCapacity ? 100.0 * battery.RemainingCapacity / battery.MaxCapacity : NAN;
    if (battery.Discharging && !battery.Charging &&
        dc_is_discharge_significant(dc_filter_battery_power(magnitude_w), percent))
        dc_poll_report_answer(poll, &poll->readings.conditions.on_mains, DECREST_NO,
                              "CallNtPowerInformation");
    double draw_w = battery.Charging ? 0 - magnitude_w : magnitude_w;
    if (magnitude_w > 0 || battery.AcOnLine)
        dc_poll_report_value(poll, &poll->readings.conditions.battery.draw_w,
                             dc_filter_battery_power(draw_w), "CallNtPowerInformation");
}

#define QUERY_DRIVER(driver, control_code, input, output)                                          \
    DeviceIoControl((driver)->handle, control_code, &(input), sizeof(input), &(output),            \
                    sizeof(output), &(DWORD){0}, NULL)

static void report_driver_values(const battery_driver *driver, dc_sensor_poll *poll)
{
    decrest_battery *battery = &poll->readings.conditions.battery;
    ULONG timeout_ms = 0, tag, decikelvins;
    if (!driver->handle || !QUERY_DRIVER(driver, IOCTL_BATTERY_QUERY_TAG, timeout_ms, tag))
        return;
    BATTERY_WAIT_STATUS status_query = {.BatteryTag = tag, .Timeout = 0};
    BATTERY_STATUS status;
    if (QUERY_DRIVER(driver, IOCTL_BATTERY_QUERY_STATUS, status_query, status) && status.Voltage &&
        status.Voltage != BATTERY_UNKNOWN_VOLTAGE)
        dc_poll_report_value(poll, &battery->voltage_v, status.Voltage / 1e3,
                             "IOCTL_BATTERY_QUERY_STATUS");
    BATTERY_QUERY_INFORMATION temperature_query = {.BatteryTag = tag,
                                                   .InformationLevel = BatteryTemperature};
    if (QUERY_DRIVER(driver, IOCTL_BATTERY_QUERY_INFORMATION, temperature_query, decikelvins))
        dc_poll_report_value(poll, &battery->temperature_c,
                             dc_filter_temperature(decikelvins / 10.0 - 273.15),
                             "IOCTL_BATTERY_QUERY_INFORMATION");
}

static void read_power(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    report_battery_power(
        poll); /* first, because a discharging battery overrides the AC line status */
    report_power_status(poll);
    report_driver_values(state, poll);
}

static void close_driver(void *state)
{
    const battery_driver *driver = state;
    if (driver->handle)
        CloseHandle(driver->handle);
}

const dc_sensor_source dc_windows_power_source = {
    .state_size = sizeof(battery_driver),
    .discover = open_driver,
    .read = read_power,
    .close = close_driver,
};

#endif
