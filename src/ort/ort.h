/* Loading ONNX Runtime and its plugins, converting its errors, and cancellation. */
#ifndef DC_ORT_ORT_H
#define DC_ORT_ORT_H

#include "base/pool.h"

#include <onnxruntime_c_api.h>

typedef struct {
    const OrtApi *api;
    OrtEnv *env;
    const char *path, *version;
    OrtRunOptions *cancellable_run_options; /* dc_ort_cancel terminates runs that use these */
    struct dc_ort_load_state *load_state;
} dc_ort;

/* A NULL `path` selects dc_locate_library. Telemetry events and logging are disabled. Thread-safe.
 */
decrest_status dc_ort_open(dc_pool *pool, const char *path, const dc_ort **ort, decrest_error *err);

/* Keeps ONNX Runtime's environment and its plugins until the process exits. Thread-safe. */
decrest_status dc_ort_retain_environment(const dc_ort *ort, decrest_error *err);

/* Registers the options of the session that is being created, for dc_ort_cancel. Only one can be
 * registered at a time; NULL unregisters it. */
void dc_ort_set_loading_session(const dc_ort *ort, OrtSessionOptions *options);

/* Cancels the current and all later session loads and cancellable runs. Thread-safe. */
void dc_ort_cancel(const dc_ort *ort);

/* Releases `status`, and converts a failure to DECREST_REFUSED. The message starts with `prefix`,
 * such as a model's path, which may be empty. */
decrest_status dc_ort_check_status(const dc_ort *ort, OrtStatus *status, const char *prefix,
                                   decrest_error *err);

/* Calls an OrtApi function, and returns from the calling function if it fails. */
#define DC_ORT(ort, prefix, call) DC_TRY(dc_ort_check_status(ort, (ort)->api->call, prefix, err))

/* The name under which Qualcomm's plugin must be registered. */
#define DC_QNN_PROVIDER "QNNExecutionProvider"

/* Finds the plugin's first device of `preferred_type`, or else of the NPU type, or else its first
 * device. Registers the plugin as `name` if it is not registered yet. Thread-safe. */
decrest_status dc_ort_find_device(const dc_ort *ort, const char *name, const char *plugin_path,
                                  OrtHardwareDeviceType preferred_type, const OrtEpDevice **device,
                                  decrest_error *err);

/* Sets *is_built_in to whether `provider` is linked into ONNX Runtime. */
decrest_status dc_ort_query_built_in_provider(const dc_ort *ort, const char *provider,
                                              bool *is_built_in, decrest_error *err);

/* Whether some provider offers a device that ONNX Runtime has discovered as a GPU. Thread-safe. */
bool dc_ort_has_gpu_device(const dc_ort *ort);

static inline OrtHardwareDeviceType dc_ort_get_device_type(const dc_ort *ort,
                                                           const OrtEpDevice *device)
{
    return ort->api->HardwareDevice_Type(ort->api->EpDevice_Device(device));
}

#endif
