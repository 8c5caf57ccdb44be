/* The utilization of an Adreno GPU, from Qualcomm's KGSL driver. */
#include "base/number.h"
#include "sensors/sysfs.h"

static bool consume_counter(dc_str *text, uint64_t *value)
{
    *text = dc_str_trim(*text);
    return dc_consume_uint(text, value);
}

/* An unreadable file is not polled, because Android logs each denied access. */
static bool discover_gpu(void *state, dc_pool *pool, const char *directory)
{
    const char *path = dc_format(pool, "%s/kgsl-3d0/gpubusy", directory);
    if (path)
        *(const char **)state = dc_system_is_readable(path) ? path : NULL;
    return path != NULL;
}

static void read_utilization(void *state, const char *directory, dc_sensor_poll *poll)
{
    const char *path = *(const char **)state;
    if (!path)
        return;
    dc_sysfs_string counters = dc_sysfs_read_string(directory, "kgsl-3d0/gpubusy");
    dc_str text = dc_str_from_cstr(counters.text);
    uint64_t busy_time, total_time; /* both are 0 while the GPU is suspended */
    if (consume_counter(&text, &busy_time) && consume_counter(&text, &total_time) &&
        busy_time <= total_time)
        dc_poll_report_value(poll, &poll->readings.conditions.units[DECREST_GPU].load,
                             total_time ? (double)busy_time / (double)total_time : 0, path);
}

const dc_sensor_source dc_kgsl_source = {
    .directory = "class/kgsl",
    .state_size = sizeof(const char *),
    .discover = discover_gpu,
    .read = read_utilization,
};
