/* The names of Snapdragon SoCs, which are identified by QNN's `soc_model` numbers. */
#ifndef DC_HTP_SOC_H
#define DC_HTP_SOC_H

#include "device/device.h"

/* `text` is a part name ("sm8650"), a marketing name ("8 Gen 3") or any positive number. Case,
 * spaces, hyphens, underscores and the prefix "Snapdragon" are ignored in a name. */
decrest_status dc_soc_parse(dc_pool *pool, const char *text, uint32_t *soc, decrest_error *err);

/* Returns the part name, or the number of an unknown SoC. Returns NULL when out of memory. */
char *dc_soc_format_name(dc_pool *pool, uint32_t soc);

#endif
