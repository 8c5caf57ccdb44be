/* The device descriptions (an SoC's timing and current constants, as `key = value` text) that are
 * compiled into the library, from devices/. */
#ifndef DC_DEVICE_BUILT_IN_H
#define DC_DEVICE_BUILT_IN_H

#include <stdint.h>

/* The text of the description of `soc`, or of the nearest SoC that has one. Never NULL. */
const char *dc_device_get_built_in_text(uint32_t soc);

#endif
