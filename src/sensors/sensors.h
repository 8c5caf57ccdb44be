/* Repeated polling of the system's battery, temperature and utilization sensors. Each source (back
 * end) first enumerates its sensors, which is called discovery. A dc_sensors is not thread-safe. */
#ifndef DC_SENSORS_SENSORS_H
#define DC_SENSORS_SENSORS_H

#include "base/pool.h"

#include <decrest/conditions.h>

typedef struct dc_sensors dc_sensors;

/* If `sysfs` is not NULL, it replaces /sys and no other source is read. Succeeds even if there are
 * no sensors. Later reads allocate from `pool`, but their memory use is bounded. */
decrest_status dc_sensors_open(dc_pool *pool, const char *sysfs, dc_sensors **sensors,
                               decrest_error *err);

/* Can block for milliseconds. An unreadable value is unknown. `now_s` must not decrease between
 * calls. The result is valid until the next read. */
const decrest_readings *dc_sensors_read(dc_sensors *sensors, double now_s);

/* False if discovery has not yet succeeded for some source, because it ran out of memory. That
 * source's values are then unknown. */
bool dc_sensors_is_discovery_complete(const dc_sensors *sensors);

/* Querying a discrete GPU prevents its runtime suspend. While it is skipped, its values are
 * unknown. */
void dc_sensors_set_skip_gpu(dc_sensors *sensors, bool should_skip);

#endif
