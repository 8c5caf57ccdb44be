/* Detecting problems in a model's compiled schedule that barriers (inserted pauses of the NPU,
 * which lower its peak current) cannot fix. */
#ifndef DC_SPLIT_DIAGNOSTICS_H
#define DC_SPLIT_DIAGNOSTICS_H

#include "split/context.h"

/* *diagnostics receives a message for each problem, with its remedy, in `result_pool`. */
decrest_status dc_diagnostics_create(dc_pool *result_pool, const dc_split_context *context,
                                     decrest_strings *diagnostics, decrest_error *err);

#endif
