/* Checking that the libraries and programs which decrest depends on are installed and work. */
#ifndef DECREST_DOCTOR_H
#define DECREST_DOCTOR_H

#include <decrest/scan.h>

/* The result of checking one component of the installation. */
typedef struct {
    const char *name;       /* such as "onnxruntime" */
    const char *needed_for; /* the commands or features that use it, such as "scan, split" */
    bool works;             /* the check passed */
    bool is_optional;       /* every command works without it */
    const char *detail;     /* its version and path if it passed, or else the error message */
} decrest_part;

typedef struct {
    const decrest_part *parts; /* one for each component, in a fixed order */
    size_t part_count;
    decrest_strings warnings; /* about the target's qnn_options */
} decrest_doctor_result;

/**
 * @brief Check each component of the installation.
 *
 * It loads ONNX Runtime, locates its plugins, opens the compute units, compiles a small model for
 * the target's SoCs, and creates a temporary directory in the cache.
 *
 * @param target The compiler, SoCs and cache to check. Its `dims` are ignored.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK even if a component is missing or broken; otherwise DECREST_BAD_ARGUMENT,
 *         DECREST_CANCELLED or DECREST_NO_MEMORY.
 * @note As thread-safe as decrest_scan.
 */
DECREST_API decrest_status decrest_doctor(const decrest_target *target,
                                          decrest_doctor_result **result, decrest_error *err);

#endif
