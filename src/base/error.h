/* Error creation and propagation, progress messages and cancellation. */
#ifndef DC_BASE_ERROR_H
#define DC_BASE_ERROR_H

#include <decrest/base.h>

/* With GCC on Windows, the "printf" archetype has no %zu. */
#ifdef __clang__
#define DC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define DC_PRINTF(format_index)                                                                    \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#endif

#define DC_ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))

/* Returns from the calling function when `call` fails. */
#define DC_TRY(call)                                                                               \
    do {                                                                                           \
        decrest_status try_status = (call);                                                        \
        if (try_status != DECREST_OK)                                                              \
            return try_status;                                                                     \
    } while (0)

/* Returns from the calling function, which has an `err`, when an allocation fails. */
#define DC_CHECK_ALLOC(allocation)                                                                 \
    do {                                                                                           \
        if (!(allocation))                                                                         \
            return dc_fail(err, DECREST_NO_MEMORY, "out of memory; free memory and retry");        \
    } while (0)

/* Fill in *err and evaluate to the status. They are macros so that static analysis sees that the
 * value is never DECREST_OK. */
#define dc_fail(err, status, ...) (dc_error_set(err, status, __VA_ARGS__), status)
#define dc_fail_errno(err, verb, path) (dc_error_set_errno(err, verb, path), DECREST_IO)

/* The arguments may include err->message, to add context to an earlier error. */
void dc_error_set(decrest_error *err, decrest_status status, const char *format, ...) DC_PRINTF(3);

/* Formats "PATH: cannot VERB: cause; remedy" from errno. */
void dc_error_set_errno(decrest_error *err, const char *verb, const char *path);

/* `observer` may be NULL here and in dc_check_cancelled. */
void dc_report_progress(const decrest_observer *observer, const char *format, ...) DC_PRINTF(2);

decrest_status dc_check_cancelled(const decrest_observer *observer, decrest_error *err);

#endif
