/* Sums the peak currents of concurrent spans (executions of subgraphs) with a sweep line, and
 * checks the sum against the limit. decrest_current_check defines the rules. It shares no code with
 * the engine's admission control, which it verifies. */
#ifndef DC_LOADGEN_CURRENT_METER_H
#define DC_LOADGEN_CURRENT_METER_H

#include "base/pool.h"
#include "loadgen/span.h"

#include <decrest/loadgen.h>

/* The summed peak and the limit from `time_s` until the next change. */
typedef struct {
    double time_s, peak_a, limit_a;
} dc_current_level;

typedef struct {
    dc_pool *pool;
    DC_LIST(dc_model_span) running; /* sorted by model and unit, and then by descending peak */
    dc_current_level level;
    decrest_current_check check;
} dc_current_meter;

void dc_current_meter_init(dc_current_meter *meter, dc_pool *pool);

/* Ends the running span that ends first, and updates meter->level. Returns false, with no change,
 * if none ends at or before `until_s`. */
bool dc_current_meter_end_span(dc_current_meter *meter, double until_s);

/* Updates meter->level and meter->check. Spans must come in order of start time, and those that end
 * by this one's start must have been ended. */
decrest_status dc_current_meter_start_span(dc_current_meter *meter, const dc_model_span *span,
                                           decrest_error *err);

#endif
