/* Validates the options of a supply-voltage sweep, and derives its voltage range. A step runs one
 * model variant at one voltage, and a pass is a variant's steps by descending voltage. */
#ifndef DC_SWEEP_SETTINGS_H
#define DC_SWEEP_SETTINGS_H

#include "base/str.h"

#include <decrest/sweep.h>

/* Unless options->allows_shutdown, a sweep stays this far above the shutdown voltage. */
enum { DC_SHUTDOWN_MARGIN_MV = 30 };

/* The values are integers, so that the steps accumulate no rounding error. */
typedef struct {
    const decrest_sweep_options *options; /* borrowed */
    int max_mv, min_mv;                   /* of the first and the last step of a complete pass */
    int step_mv, shutdown_mv, limit_ma;
} dc_sweep_settings;

/* Reads options->device_path, but accesses neither the supply nor the output file. */
decrest_status dc_sweep_settings_create(dc_pool *pool, const decrest_sweep_options *options,
                                        dc_sweep_settings *settings, decrest_error *err);

/* Appends a "# key = value" line for each setting that affects the steps. */
void dc_sweep_settings_serialize(const dc_sweep_settings *settings, dc_buffer *buffer);

static inline const char *dc_sweep_get_command(const dc_sweep_settings *settings,
                                               const decrest_sweep_variant *variant)
{
    return variant->command ? variant->command : settings->options->command;
}

/* The time between inference starts that gives a mean power of options->power_w. */
static inline double dc_sweep_get_period_s(const dc_sweep_settings *settings,
                                           const decrest_sweep_variant *variant)
{
    return variant->energy_j / settings->options->power_w;
}

#endif
