/* A library that decrest loads in place of ONNX Runtime, and that forwards each call to the real
 * one, at $INTERPOSER_ORT_LIB. It allows virtual devices, so Qualcomm's plugin (QNN) lists an NPU.
 * decrest then takes its code path for real hardware, while the NPU emulator executes the models.
 *
 * It appends one line per event to the file $INTERPOSER_LOG. SESSION numbers the QNN sessions.
 *
 *     environment 0 ORT_DISABLE_TELEMETRY=VALUE    ONNX Runtime's environment was created
 *     create SESSION model|context KEY=VALUE...    the source, and the provider options
 *     vote SESSION PERFORMANCE_MODE
 *     run SESSION ok|failed
 *     release SESSION
 */
#ifndef TESTS_HARDWARE_INTERPOSER_H
#define TESTS_HARDWARE_INTERPOSER_H

#include <stdatomic.h>
#include <stdbool.h>

/* For test programs that link the library. All zeros is the default. */
typedef struct {
    const char *ort_version;  /* replaces the version that decrest sees */
    const char *metadata_key; /* if not NULL, an extra entry in each device's metadata */
    const char *metadata_value;
    bool omits_webgpu_nodes;  /* from a session's graph assignment, as versions before 1.31 do */
    bool has_built_in_webgpu; /* emulated with the plugin, which the test must register */

    bool was_telemetry_disabled, was_env_created_with_telemetry;
    /* Calls that create, run or release a session, copy tensors, or manage GPU memory. */
    atomic_int active_call_count, overlapping_call_count;
} interposer_state;

__attribute__((visibility("default"))) extern interposer_state interposer;

#endif
