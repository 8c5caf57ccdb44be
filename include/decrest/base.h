/* Definitions that the whole API shares: the version, errors, progress callbacks and results.
 *
 * Conventions:
 * - A function that can fail returns a decrest_status and takes a non-NULL `err`, which it fills
 *   in on failure.
 * - Arguments are borrowed for the duration of the call, unless the function says otherwise.
 * - Strings and paths are NUL-terminated UTF-8.
 * - A name's suffix is its unit: _s seconds, _a amperes, _v volts, _w watts, _j joules,
 *   _c degrees Celsius, _hz hertz. */
#ifndef DECREST_BASE_H
#define DECREST_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DECREST_VERSION "0.1.0"

#ifdef __cplusplus
#define DECREST_LINKAGE extern "C"
#else
#define DECREST_LINKAGE extern
#endif

#ifdef __GNUC__
#define DECREST_API DECREST_LINKAGE __attribute__((visibility("default")))
#else
#define DECREST_API DECREST_LINKAGE
#endif

#define DECREST_STATUSES(X)                                                                        \
    X(DECREST_OK, "ok")                                                                            \
    X(DECREST_BAD_ARGUMENT, "bad_argument") /* an argument or option is invalid */                 \
    X(DECREST_BAD_INPUT, "bad_input")       /* a file is corrupt, unsupported or over a limit */   \
    X(DECREST_IO, "io")                     /* a read or a write failed */                         \
    X(DECREST_NO_MEMORY, "no_memory")                                                              \
    X(DECREST_MISSING, "missing")       /* a library or helper program is not installed */         \
    X(DECREST_REFUSED, "refused")       /* ONNX Runtime or the compiler rejected a model */        \
    X(DECREST_UNVERIFIED, "unverified") /* a barrier failed validation */                          \
    X(DECREST_CANCELLED, "cancelled")                                                              \
    X(DECREST_BUSY, "busy") /* a timeout expired, or a resource is in use */

typedef enum {
#define DECREST_STATUS_CODE(code, name) code,
    DECREST_STATUSES(DECREST_STATUS_CODE)
#undef DECREST_STATUS_CODE
} decrest_status;

/* Filled in by a call that fails. `message` is one line that names the file, the position, the
 * cause and the remedy. Its wording may change between releases; branch on `status`. */
typedef struct {
    decrest_status status;
    char message[1024];
} decrest_error;

/* The provenance of a value. */
typedef enum {
    DECREST_MEASURED,  /* by an instrument, a sensor or a clock */
    DECREST_COMPILED,  /* read from the NPU compiler's schedule */
    DECREST_ESTIMATED, /* computed by a model of the hardware */
    DECREST_SIMULATED, /* produced by the simulator */
} decrest_origin;

/* A borrowed array of strings. */
typedef struct {
    const char *const *items;
    size_t count;
} decrest_strings;

/* Progress and cancellation callbacks of a long call. Either may be NULL, and both run on the
 * calling thread. Once `cancelled` returns true, the call terminates its child processes, removes
 * its temporary files and returns DECREST_CANCELLED. */
typedef struct {
    void (*progress)(void *context, const char *message);
    bool (*cancelled)(void *context);
    void *context;
} decrest_observer;

/**
 * @brief Get the name of a status, as JSON results spell it.
 * @param status Any value.
 * @return A static string such as "bad_input", or "unknown".
 * @note Thread-safe.
 */
DECREST_API const char *decrest_status_name(decrest_status status);

/**
 * @brief Get the name of an origin, as JSON results spell it.
 * @param origin Any value.
 * @return A static string such as "measured", or "unknown".
 * @note Thread-safe.
 */
DECREST_API const char *decrest_origin_name(decrest_origin origin);

/* Returns the application's name for an option field such as "rate_hz", or NULL for the default.
 * The string must stay valid for the life of the process. It may be called on any thread. */
typedef const char *decrest_option_namer(const char *field);

/**
 * @brief Choose how errors, warnings and reports refer to options.
 *
 * By default a message says "options.rate_hz" for the field `rate_hz` of the call's options, or of
 * a struct nested in them. An application with its own user interface can substitute its own
 * names, as the decrest command does with "--rate".
 *
 * @param namer The callback for the whole process, or NULL to restore the default.
 * @note Thread-safe.
 */
DECREST_API void decrest_set_option_namer(decrest_option_namer *namer);

/**
 * @brief Free a result and everything that it points to.
 * @param result A pointer that a decrest function returned for the caller to free, or NULL.
 * @note Thread-safe, provided that no other thread still uses `result`.
 */
DECREST_API void decrest_free(void *result);

#endif
