#include "sensors/sysfs.h"

#include "base/directory.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* Sets *is_missing if the file does not exist, and otherwise leaves it unchanged. */
static dc_sysfs_string read_file(const char *path, bool *is_missing)
{
    dc_sysfs_string value = {""};
    int descriptor = dc_system_open(path);
    if (descriptor < 0) {
        *is_missing |= errno == ENOENT;
        return value;
    }
    char bytes[sizeof value.text];
    ptrdiff_t size = dc_system_read(descriptor, bytes, sizeof bytes);
    dc_system_close(descriptor);
    if (size > 0 && (size_t)size < sizeof bytes) {
        dc_str text = dc_str_trim((dc_str){bytes, (size_t)size});
        memcpy(value.text, text.data, text.size);
    }
    return value;
}

static dc_sysfs_string read_attribute(const char *directory, const char *name_format,
                                      va_list arguments)
{
    char name[256], path[sizeof(dc_path_buffer)];
    bool is_missing = false;
    vsnprintf(name, sizeof name, name_format, arguments);
    size_t path_size = (size_t)snprintf(path, sizeof path, "%s/%s", directory, name);
    return path_size < sizeof path ? read_file(path, &is_missing) : (dc_sysfs_string){""};
}

static double parse_integer(dc_sysfs_string value)
{
    dc_str text = dc_str_from_cstr(value.text);
    bool is_negative = !dc_str_consume_prefix(&text, "+") && dc_str_consume_prefix(&text, "-");
    uint64_t magnitude;
    if (!dc_consume_uint(&text, &magnitude) || text.size)
        return NAN;
    return is_negative ? 0 - (double)magnitude : (double)magnitude;
}

dc_sysfs_string dc_sysfs_read_string(const char *directory, const char *name_format, ...)
{
    va_list arguments;
    va_start(arguments, name_format);
    dc_sysfs_string value = read_attribute(directory, name_format, arguments);
    va_end(arguments);
    return value;
}

double dc_sysfs_read_integer(const char *directory, const char *name_format, ...)
{
    va_list arguments;
    va_start(arguments, name_format);
    dc_sysfs_string value = read_attribute(directory, name_format, arguments);
    va_end(arguments);
    return parse_integer(value);
}

double dc_sysfs_read_sensor(dc_sensor_poll *poll, const char *path)
{
    return parse_integer(read_file(path, &poll->needs_discovery));
}

void dc_sysfs_report_max(dc_sensor_poll *poll, double *field, const dc_string_list *paths,
                         double divisor, double limit)
{
    const char *max_path = NULL;
    double max_value = -INFINITY;
    for (size_t i = 0; i < paths->count; i++) {
        double value =
            dc_filter_range(dc_sysfs_read_sensor(poll, paths->items[i]) / divisor, 0, limit);
        if (value > max_value) {
            max_value = value;
            max_path = paths->items[i];
        }
    }
    dc_poll_report_value(poll, field, max_value, max_path);
}

double dc_sysfs_read_lowest_trip(const char *directory, double min, double max)
{
    enum { MAX_TRIP_POINT_COUNT = 32 };
    double lowest_trip = NAN;
    for (unsigned i = 0; i < MAX_TRIP_POINT_COUNT; i++) {
        dc_sysfs_string type = dc_sysfs_read_string(directory, "trip_point_%u_type", i);
        if (!*type.text)
            break;
        if (dc_sysfs_matches_any(type.text, "passive hot critical")) {
            double trip = dc_sysfs_read_integer(directory, "trip_point_%u_temp", i);
            lowest_trip = fmin(lowest_trip, dc_filter_range(trip, min, max));
        }
    }
    return lowest_trip;
}

bool dc_sysfs_matches_any(const char *text, const char *patterns)
{
    for (dc_str remaining = dc_str_from_cstr(patterns); remaining.size;) {
        dc_str pattern = dc_str_consume_token(&remaining, ' ');
        if (dc_str_matches_glob(dc_str_from_cstr(text), pattern))
            return true;
    }
    return false;
}

decrest_status dc_sysfs_list_matches(dc_pool *pool, const char *directory, const char *patterns,
                                     dc_string_list *paths)
{
    decrest_error ignored_error;
    DC_TRY(dc_directory_list(pool, directory, paths, &ignored_error));
    size_t match_count = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (dc_sysfs_matches_any(dc_path_get_basename(paths->items[i]), patterns))
            paths->items[match_count++] = paths->items[i];
    paths->count = match_count;
    return DECREST_OK;
}

static void hash_entry(void *context, const char *name, uint64_t inode)
{
    dc_digest *digest = context;
    digest->low += inode;
    dc_digest_add(digest, dc_str_from_cstr(name));
}

uint64_t dc_sysfs_hash_directory(const char *directory)
{
    dc_digest digest = {0};
    if (!dc_system_list_directory(directory, hash_entry, &digest))
        return errno == EACCES ? DC_SYSFS_DENIED : DC_SYSFS_ABSENT;
    return digest.low | 2; /* distinct from both error values */
}
