#include "base/error.h"

#include "base/format.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

const char *decrest_status_name(decrest_status status)
{
#define NAME(code, name) name,
    static const char *const names[] = {DECREST_STATUSES(NAME)};
#undef NAME
    return (size_t)status < DC_ARRAY_SIZE(names) ? names[status] : "unknown";
}

/* An origin is the provenance of a reported value. */
const char *decrest_origin_name(decrest_origin origin)
{
    static const char *const names[] = {"measured", "compiled", "estimated", "simulated"};
    return (size_t)origin < DC_ARRAY_SIZE(names) ? names[origin] : "unknown";
}

/* Replaces control characters with spaces: messages quote names from files, which must not inject
 * terminal escapes or line breaks. */
static void format_line(char *line, size_t capacity, const char *format, va_list arguments)
{
    dc_vsnprintf(line, capacity, format, arguments);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
}

void dc_error_set(decrest_error *err, decrest_status status, const char *format, ...)
{
    decrest_error error = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    format_line(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    *err = error;
}

static const char *get_remedy(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR: return "check the path";
    case EACCES:
    case EPERM:
    case EROFS: return "check the permissions, or choose another path";
    case ENOSPC:
#ifdef EDQUOT
    case EDQUOT:
#endif
    case EFBIG: return "free disk space, or choose another path";
    default: return "fix the cause and retry";
    }
}

void dc_error_set_errno(decrest_error *err, const char *verb, const char *path)
{
    int code = errno;
    dc_error_set(err, DECREST_IO, "%s: cannot %s: %s; %s", path, verb, strerror(code),
                 get_remedy(code));
}

void dc_report_progress(const decrest_observer *observer, const char *format, ...)
{
    if (!observer || !observer->progress)
        return;
    char message[sizeof(decrest_error)];
    va_list arguments;
    va_start(arguments, format);
    format_line(message, sizeof message, format, arguments);
    va_end(arguments);
    observer->progress(observer->context, message);
}

decrest_status dc_check_cancelled(const decrest_observer *observer, decrest_error *err)
{
    if (observer && observer->cancelled && observer->cancelled(observer->context))
        return dc_fail(err, DECREST_CANCELLED, "interrupted; nothing was written");
    return DECREST_OK;
}
