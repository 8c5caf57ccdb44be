/* The highest utilization among AMD GPUs, from Linux's DRM class. */
#include "sensors/sysfs.h"

static bool discover_cards(void *state, dc_pool *pool, const char *directory)
{
    dc_string_list cards, paths = {0};
    if (dc_sysfs_list_matches(pool, directory, "card? card??", &cards) == DECREST_NO_MEMORY)
        return false;
    for (size_t i = 0; i < cards.count; i++) {
        const char *path = dc_format(pool, "%s/device/gpu_busy_percent", cards.items[i]);
        if (!path || (dc_system_is_readable(path) && !DC_PUSH(pool, paths, path)))
            return false;
    }
    *(dc_string_list *)state = paths;
    return true;
}

static void read_utilization(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    if (!poll->should_skip_gpu)
        dc_sysfs_report_max(poll, &poll->readings.conditions.units[DECREST_GPU].load, state, 100,
                            1);
}

const dc_sensor_source dc_drm_source = {
    .directory = "class/drm",
    .state_size = sizeof(dc_string_list),
    .discover = discover_cards,
    .read = read_utilization,
};
