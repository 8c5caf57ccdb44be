/* Process-wide state of ONNX Runtime's WebGPU execution provider. All its sessions share one
 * device, and most versions require that no two operations on that device overlap. */
#ifndef DC_ORT_WEBGPU_H
#define DC_ORT_WEBGPU_H

#include "ort/ort.h"

#define DC_WEBGPU_PROVIDER "WebGpuExecutionProvider"

/* If it is "1" when the plugin is registered, the plugin offers a device even though ONNX Runtime
 * has discovered no GPU. There is no API for this setting. */
#define DC_WEBGPU_ADAPTER_VARIABLE "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"

/* Whether different sessions may be used concurrently. The versions are "MAJOR.MINOR.PATCH".
 * `plugin_version` is NULL for a provider that is linked into ONNX Runtime. */
bool dc_webgpu_is_concurrency_supported(const char *ort_version, const char *plugin_version);

/* Whether a session's graph assignment lists every node that runs on WebGPU. Before 1.31 it lists
 * only those whose layout was transformed, and the nodes that fall back to the CPU. */
bool dc_webgpu_is_assignment_complete(const char *ort_version);

/* Call it before creating a session. It keeps the GPU's driver loaded until the process exits:
 * after NVIDIA's is unloaded, each thread that has used it crashes when it exits. It returns
 * DECREST_REFUSED in a child that was forked afterwards, which shares its parent's driver state. */
decrest_status dc_webgpu_acquire_driver(const dc_ort *ort, decrest_error *err);

/* A process-wide, non-recursive FIFO lock, so that continuous runs cannot starve a session's
 * creation. Both functions do nothing unless `is_serialized`. */
void dc_webgpu_lock(bool is_serialized);
void dc_webgpu_unlock(bool is_serialized);

/* Whether the device tree under `sysfs` has a GPU with a render node, as on Snapdragon. ONNX
 * Runtime discovers only PCI and NVIDIA GPUs on Linux, and none on Android, where this is always
 * true. */
bool dc_has_platform_gpu(const char *sysfs);

#endif
