/* Reading sysfs attributes. Each read reopens its file, so it sees a replaced file and holds no
 * descriptor. */
#ifndef DC_SENSORS_SYSFS_H
#define DC_SENSORS_SYSFS_H

#include "base/system.h"
#include "sensors/source.h"

/* An attribute's trimmed text. It is empty if the file is unreadable or too long. */
typedef struct {
    char text[64];
} dc_sysfs_string;

/* `name_format` is a printf format for the attribute's path, relative to `directory`. */
dc_sysfs_string dc_sysfs_read_string(const char *directory, const char *name_format, ...)
    DC_PRINTF(2);

/* Returns NAN unless the file contains exactly one integer. */
double dc_sysfs_read_integer(const char *directory, const char *name_format, ...) DC_PRINTF(2);

/* dc_sysfs_read_integer for a path from discovery. Sets poll->needs_discovery if the file no longer
 * exists. */
double dc_sysfs_read_sensor(dc_sensor_poll *poll, const char *path);

/* Reports the highest of the sensors at `paths`, each divided by `divisor`, as `field`. Quotients
 * outside 0 to `limit` are ignored. */
void dc_sysfs_report_max(dc_sensor_poll *poll, double *field, const dc_string_list *paths,
                         double divisor, double limit);

/* Returns a thermal zone's lowest trip point from `min` to `max`, in the zone's own unit, that
 * throttles or shuts down the device; or NAN. An "active" trip point only starts a fan. */
double dc_sysfs_read_lowest_trip(const char *directory, double min, double max);

/* Whether `text` matches any of `patterns`: dc_str_matches_glob patterns, separated by spaces. */
bool dc_sysfs_matches_any(const char *text, const char *patterns);

/* Lists the sorted paths of the entries whose names match `patterns`. Returns DECREST_IO if
 * `directory` cannot be listed. */
decrest_status dc_sysfs_list_matches(dc_pool *pool, const char *directory, const char *patterns,
                                     dc_string_list *paths);

enum { DC_SYSFS_ABSENT, DC_SYSFS_DENIED };

/* Returns DC_SYSFS_ABSENT, DC_SYSFS_DENIED, or a greater hash that changes when an entry is added,
 * removed or replaced. */
uint64_t dc_sysfs_hash_directory(const char *directory);

#endif
