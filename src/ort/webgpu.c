#include "ort/webgpu.h"

#include "base/file.h"
#include "base/fork.h"
#include "base/number.h"
#include "base/system.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <stdio.h>

typedef struct {
    uint64_t major, minor, patch;
} version_number;

/* Returns 0.0.0 for NULL or malformed text. Ignores a suffix such as "-dev". */
static version_number parse_version(const char *text)
{
    version_number version;
    dc_str remaining = dc_str_from_cstr(text ? text : "");
    bool is_valid =
        dc_consume_uint(&remaining, &version.major) && dc_str_consume_prefix(&remaining, ".") &&
        dc_consume_uint(&remaining, &version.minor) && dc_str_consume_prefix(&remaining, ".") &&
        dc_consume_uint(&remaining, &version.patch);
    return is_valid ? version : (version_number){0};
}

/* The rule is that of "Runtime compatibility" in ONNX Runtime's providers/webgpu/ep/README.md. */
bool dc_webgpu_is_concurrency_supported(const char *ort_version, const char *plugin_version)
{
    dc_path_buffer buffer;
    const char *forces_serialization = dc_system_get_env("ORT_WEBGPU_EP_FORCE_LEGACY", &buffer);
    if (forces_serialization && strcmp(forces_serialization, "0") != 0)
        return false;
    version_number ort = parse_version(ort_version), plugin = parse_version(plugin_version);
    if (plugin.major == 0 && plugin.minor < 5)
        return false;
    if (ort.major != 1)
        return ort.major > 1;
    return ort.minor >= 31 || (ort.minor == 30 && ort.patch >= 1) ||
           (ort.minor == 28 && ort.patch >= 3);
}

bool dc_webgpu_is_assignment_complete(const char *ort_version)
{
    version_number ort = parse_version(ort_version);
    return ort.major > 1 || ort.minor >= 31;
}

/* 1 + the fork count of the process that has loaded the driver, or 0 if none has. */
static _Atomic uint64_t driver_owner;

/* The provider unloads the driver when the environment is destroyed. */
decrest_status dc_webgpu_acquire_driver(const dc_ort *ort, decrest_error *err)
{
    uint64_t owner = 0, process = 1 + dc_get_fork_count();
    if (atomic_compare_exchange_strong(&driver_owner, &owner, process))
        return dc_ort_retain_environment(ort, err);
    if (owner != process)
        return dc_fail(err, DECREST_REFUSED,
                       "the GPU was used before a fork, and its driver does not work in the child "
                       "process; fork earlier, or start the child with exec");
    return DECREST_OK;
}

/* A ticket lock. `mutex` guards the counters, and is not held during an operation. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t ticket_changed;
    uint64_t next_ticket, active_ticket;
} device_lock = {.mutex = PTHREAD_MUTEX_INITIALIZER, .ticket_changed = PTHREAD_COND_INITIALIZER};

void dc_webgpu_lock(bool is_serialized)
{
    if (!is_serialized)
        return;
    pthread_mutex_lock(&device_lock.mutex);
    uint64_t ticket = device_lock.next_ticket++;
    while (device_lock.active_ticket != ticket)
        pthread_cond_wait(&device_lock.ticket_changed, &device_lock.mutex);
    pthread_mutex_unlock(&device_lock.mutex);
}

void dc_webgpu_unlock(bool is_serialized)
{
    if (!is_serialized)
        return;
    pthread_mutex_lock(&device_lock.mutex);
    device_lock.active_ticket++;
    pthread_cond_broadcast(&device_lock.ticket_changed);
    pthread_mutex_unlock(&device_lock.mutex);
}

bool dc_has_platform_gpu(const char *sysfs)
{
#ifdef __ANDROID__
    (void)sysfs;
    return true;
#else
    enum { FIRST_RENDER_NODE = 128, RENDER_NODE_COUNT = 8 };
    for (int i = 0; i < RENDER_NODE_COUNT; i++) {
        dc_path_buffer path;
        snprintf(path.text, sizeof path.text, "%s/class/drm/renderD%d/device/of_node", sysfs,
                 FIRST_RENDER_NODE + i);
        if (dc_path_exists(path.text))
            return true;
    }
    return false;
#endif
}
