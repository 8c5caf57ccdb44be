/* An NVIDIA GPU's sensors, from the NVIDIA Management Library (NVML) that its driver installs. */
#include "base/library.h"
#include "sensors/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define NVML_LIBRARY "nvml.dll"
#else
#define NVML_LIBRARY "libnvidia-ml.so.1"
#endif

/* The required subset of nvml.h. Its enumerations are ints. */
enum {
    NVML_SUCCESS = 0,
    NVML_TEMPERATURE_GPU = 0,
    NVML_TEMPERATURE_THRESHOLD_SLOWDOWN = 1,
    NVML_VALUE_TYPE_UNSIGNED_INT = 1,
    NVML_FI_DEV_POWER_INSTANT = 186,
};

typedef struct {
    unsigned id, scope;
    long long time_us, latency_us;
    int type, status;
    union {
        unsigned uint32;
        unsigned long long uint64; /* determines the union's size */
    } value;
} nvml_field;

typedef struct {
    unsigned version;
    int sensor, temperature_c;
} nvml_temperature;

typedef struct {
    unsigned gpu_percent, memory_percent;
} nvml_utilization;

/* A function is NULL if the driver is too old to have it. */
typedef struct {
    void *device;
    double slowdown_c;
    int (*shut_down)(void); /* NULL unless NVML is initialized */
    int (*get_fields)(void *device, int count, nvml_field *fields);
    int (*get_mean_power)(void *device, unsigned *power_mw);
    int (*get_energy)(void *device, unsigned long long *energy_mj);
    int (*get_temperature)(void *device, nvml_temperature *temperature);
    int (*get_legacy_temperature)(void *device, int sensor, unsigned *temperature_c);
    int (*get_utilization)(void *device, nvml_utilization *utilization);
} nvml_gpu;

/* Returns the handle of CUDA's device 0, which is the first index or UUID in CUDA_VISIBLE_DEVICES.
 * Returns NULL if there is no such device. */
static void *get_first_visible_device(void *library)
{
    int (*get_by_index)(unsigned index, void **device);
    int (*get_by_uuid)(const char *uuid, void **device);
    if (!DC_BIND(library, get_by_index, "nvmlDeviceGetHandleByIndex_v2") ||
        !DC_BIND(library, get_by_uuid, "nvmlDeviceGetHandleByUUID"))
        return NULL;

    const char *visible_devices = getenv("CUDA_VISIBLE_DEVICES");
    char name[96], *end;
    if (!visible_devices)
        visible_devices = "0";
    snprintf(name, sizeof name, "%.*s", (int)strcspn(visible_devices, ","), visible_devices);
    unsigned index = (unsigned)strtoul(name, &end, 10);
    void *device;
    int status = end > name && !*end ? get_by_index(index, &device) : get_by_uuid(name, &device);
    return status == NVML_SUCCESS ? device : NULL;
}

static double read_slowdown_threshold_c(void *library, void *device)
{
    int (*get_threshold)(void *device, int kind, unsigned *temperature_c);
    unsigned threshold_c;
    if (DC_BIND(library, get_threshold, "nvmlDeviceGetTemperatureThreshold") &&
        get_threshold(device, NVML_TEMPERATURE_THRESHOLD_SLOWDOWN, &threshold_c) == NVML_SUCCESS)
        return threshold_c;
    return NAN;
}

static bool load_nvml(void *state, dc_pool *pool, const char *directory)
{
    (void)pool, (void)directory;
    nvml_gpu *gpu = state;
    void *library = dc_library_open(NVML_LIBRARY);
    int (*initialize)(void);
    if (!DC_BIND(library, initialize, "nvmlInit_v2") || initialize() != NVML_SUCCESS)
        return true;
    DC_BIND(library, gpu->shut_down, "nvmlShutdown");
    DC_BIND(library, gpu->get_fields, "nvmlDeviceGetFieldValues");
    DC_BIND(library, gpu->get_mean_power, "nvmlDeviceGetPowerUsage");
    DC_BIND(library, gpu->get_energy, "nvmlDeviceGetTotalEnergyConsumption");
    DC_BIND(library, gpu->get_temperature, "nvmlDeviceGetTemperatureV");
    DC_BIND(library, gpu->get_legacy_temperature, "nvmlDeviceGetTemperature");
    DC_BIND(library, gpu->get_utilization, "nvmlDeviceGetUtilizationRates");
    gpu->device = get_first_visible_device(library);
    if (gpu->device)
        gpu->slowdown_c = read_slowdown_threshold_c(library, gpu->device);
    return true;
}

static void report_power(const nvml_gpu *gpu, dc_sensor_poll *poll, double *power_w)
{
    nvml_field field = {.id = NVML_FI_DEV_POWER_INSTANT};
    unsigned mean_power_mw;
    if (gpu->get_fields && gpu->get_fields(gpu->device, 1, &field) == NVML_SUCCESS &&
        field.status == NVML_SUCCESS && field.type == NVML_VALUE_TYPE_UNSIGNED_INT)
        dc_poll_report_value(poll, power_w, field.value.uint32 / 1e3, "NVML (instant)");
    else if (gpu->get_mean_power &&
             gpu->get_mean_power(gpu->device, &mean_power_mw) == NVML_SUCCESS)
        dc_poll_report_value(poll, power_w, mean_power_mw / 1e3, "NVML (mean)");
}

static double read_temperature_c(const nvml_gpu *gpu)
{
    nvml_temperature query = {.version = sizeof query | 1u << 24, .sensor = NVML_TEMPERATURE_GPU};
    unsigned legacy_temperature_c;
    if (gpu->get_temperature && gpu->get_temperature(gpu->device, &query) == NVML_SUCCESS)
        return query.temperature_c;
    if (gpu->get_legacy_temperature &&
        gpu->get_legacy_temperature(gpu->device, NVML_TEMPERATURE_GPU, &legacy_temperature_c) ==
            NVML_SUCCESS)
        return legacy_temperature_c;
    return NAN;
}

static void read_gpu(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)directory;
    const nvml_gpu *gpu = state;
    if (!gpu->device || poll->should_skip_gpu)
        return;
    decrest_unit_conditions *unit = &poll->readings.conditions.units[DECREST_GPU];
    report_power(gpu, poll, &unit->power_w);
    dc_poll_report_temperature(poll, DECREST_GPU, read_temperature_c(gpu), gpu->slowdown_c, "NVML");

    unsigned long long energy_mj;
    if (gpu->get_energy && gpu->get_energy(gpu->device, &energy_mj) == NVML_SUCCESS)
        dc_poll_report_value(poll, &unit->energy_j, (double)energy_mj / 1e3, "NVML");
    nvml_utilization utilization;
    if (gpu->get_utilization && gpu->get_utilization(gpu->device, &utilization) == NVML_SUCCESS)
        dc_poll_report_value(poll, &unit->load,
                             dc_filter_range(utilization.gpu_percent / 100.0, 0, 1), "NVML");
}

static void close_nvml(void *state)
{
    const nvml_gpu *gpu = state;
    if (gpu->shut_down)
        gpu->shut_down();
}

const dc_sensor_source dc_nvml_source = {
    .state_size = sizeof(nvml_gpu),
    .discover = load_nvml,
    .read = read_gpu,
    .close = close_nvml,
};
