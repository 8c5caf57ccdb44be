/* Thermal zones and power rails, from Windows performance counters. Requires the pdh library. */
#include "sensors/source.h"

#ifdef _WIN32

#include <windows.h>

#include <pdh.h>
#include <pdhmsg.h>
#include <wchar.h>

enum { PRECISE_TEMPERATURE_COUNTER, TEMPERATURE_COUNTER, POWER_COUNTER, COUNTER_COUNT };

static const WCHAR *const counter_paths[COUNTER_COUNT] = {
    [PRECISE_TEMPERATURE_COUNTER] = L"\\Thermal Zone Information(*)\\High Precision Temperature",
    [TEMPERATURE_COUNTER] = L"\\Thermal Zone Information(*)\\Temperature",
    [POWER_COUNTER] = L"\\Energy Meter(*)\\Power",
};

typedef struct {
    PDH_HQUERY query;
    PDH_HCOUNTER counters[COUNTER_COUNT];
    PDH_FMT_COUNTERVALUE_ITEM_W items[1024]; /* PDH stores the items, and then their names */
} pdh_state;

static bool open_query(void *state, dc_pool *pool, const char *directory)
{
    (void)pool, (void)directory;
    pdh_state *pdh = state;
    if (PdhOpenQueryW(NULL, 0, &pdh->query) != ERROR_SUCCESS)
        pdh->query = NULL;
    for (size_t i = 0; pdh->query && i < COUNTER_COUNT; i++)
        if (PdhAddEnglishCounterW(pdh->query, counter_paths[i], 0, &pdh->counters[i]) !=
            ERROR_SUCCESS)
            pdh->counters[i] = NULL;
    return true;
}

/* Fills pdh->items with the counter's instances. Returns their count, or 0 on failure. */
static DWORD fetch_items(pdh_state *pdh, size_t counter_index)
{
    DWORD size = sizeof pdh->items, count;
    /* Without PDH_FMT_NOCAP100, values are capped at 100. */
    if (pdh->counters[counter_index] &&
        PdhGetFormattedCounterArrayW(pdh->counters[counter_index],
                                     PDH_FMT_DOUBLE | PDH_FMT_NOCAP100, &size, &count,
                                     pdh->items) == ERROR_SUCCESS)
        return count;
    return 0;
}

static double get_item_value(const PDH_FMT_COUNTERVALUE_ITEM_W *item)
{
    DWORD status = item->FmtValue.CStatus;
    bool is_valid = status == PDH_CSTATUS_VALID_DATA || status == PDH_CSTATUS_NEW_DATA;
    return is_valid ? item->FmtValue.doubleValue : NAN;
}

/* A zone's name does not identify its component, so every zone is assigned to the board. Returns
 * false if the counter has no instances. */
static bool report_zones(pdh_state *pdh, size_t counter_index, double counts_per_kelvin,
                         dc_sensor_poll *poll)
{
    DWORD count = fetch_items(pdh, counter_index);
    for (DWORD i = 0; i < count; i++) {
        double temperature_c = get_item_value(&pdh->items[i]) / counts_per_kelvin - 273.15;
        dc_poll_report_temperature(poll, DC_BOARD_DOMAIN, temperature_c, NAN,
                                   "Thermal Zone Information");
    }
    return count > 0;
}

static void report_rails(pdh_state *pdh, dc_sensor_poll *poll)
{
    static const WCHAR *const prefixes[] = {[DECREST_CPU] = L"cpu_cluster", [DECREST_GPU] = L"gpu"};
    DWORD count = fetch_items(pdh, POWER_COUNTER);
    for (size_t kind = 0; kind < DC_ARRAY_SIZE(prefixes); kind++) {
        double sum_mw = 0;
        bool has_rail = false;
        for (DWORD i = 0; i < count; i++) {
            if (_wcsnicmp(pdh->items[i].szName, prefixes[kind], wcslen(prefixes[kind])) == 0) {
                sum_mw += get_item_value(&pdh->items[i]);
                has_rail = true;
            }
        }
        if (has_rail)
            dc_poll_report_value(poll, &poll->readings.conditions.units[kind].power_w, sum_mw / 1e3,
                                 "Energy Meter");
    }
}

static void read_counters(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    pdh_state *pdh = state;
    if (!pdh->query || PdhCollectQueryData(pdh->query) != ERROR_SUCCESS)
        return;
    if (!report_zones(pdh, PRECISE_TEMPERATURE_COUNTER, 10, poll))
        report_zones(pdh, TEMPERATURE_COUNTER, 1, poll);
    report_rails(pdh, poll);
}

static void close_query(void *state)
{
    const pdh_state *pdh = state;
    if (pdh->query)
        PdhCloseQuery(pdh->query);
}

const dc_sensor_source dc_windows_counters_source = {
    .state_size = sizeof(pdh_state),
    .discover = open_query,
    .read = read_counters,
    .close = close_query,
};

#endif
