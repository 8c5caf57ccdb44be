/* Android's thermal API. It is loaded at run time, so that one build supports every API level.
 * Its "thermal headroom" rises with temperature: 0 is no throttling, and 1 is severe throttling. */
#include "base/library.h"
#include "sensors/source.h"

#ifdef __ANDROID__

enum { THERMAL_STATUS_SEVERE = 3 };

/* AThermal_getThermalHeadroom returns NaN if it is called too often. It tracks the skin
 * temperature, which changes slowly. */
static const double headroom_period_s = 10;

typedef struct {
    void *manager;
    void (*release_manager)(void *manager);
    int (*get_status)(void *manager);                     /* since API level 30 */
    float (*get_headroom)(void *manager, int forecast_s); /* since API level 31 */
    double last_headroom, next_query_s;
} android_thermal_api;

static bool load_thermal_api(void *state, dc_pool *pool, const char *directory)
{
    (void)pool, (void)directory;
    android_thermal_api *api = state;
    *api = (android_thermal_api){.last_headroom = NAN, .next_query_s = -INFINITY};
    void *library = dc_library_open("libandroid.so");
    void *(*acquire_manager)(void);
    DC_BIND(library, api->get_headroom, "AThermal_getThermalHeadroom");
    if (DC_BIND(library, acquire_manager, "AThermal_acquireManager") &&
        DC_BIND(library, api->release_manager, "AThermal_releaseManager") &&
        DC_BIND(library, api->get_status, "AThermal_getCurrentThermalStatus"))
        api->manager = acquire_manager();
    return true;
}

static void read_headroom(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    android_thermal_api *api = state;
    if (!api->manager)
        return;
    if (api->get_headroom && poll->now_s >= api->next_query_s) {
        api->last_headroom = api->get_headroom(api->manager, 0);
        api->next_query_s = poll->now_s + headroom_period_s;
    }
    double *headroom = &poll->readings.conditions.thermal_headroom;
    if (!(api->last_headroom >= 1) && api->get_status(api->manager) >= THERMAL_STATUS_SEVERE)
        dc_poll_report_value(poll, headroom, 1, "AThermal_getCurrentThermalStatus");
    else
        dc_poll_report_value(poll, headroom, api->last_headroom, "AThermal_getThermalHeadroom");
}

static void close_thermal_api(void *state)
{
    const android_thermal_api *api = state;
    if (api->manager)
        api->release_manager(api->manager);
}

const dc_sensor_source dc_android_source = {
    .state_size = sizeof(android_thermal_api),
    .discover = load_thermal_api,
    .read = read_headroom,
    .close = close_thermal_api,
};

#endif
