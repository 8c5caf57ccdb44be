/* Writes requests' spans (executions of subgraphs) in Chrome's trace event format, with a process
 * for each model and a thread for each compute unit. A unit gets more threads if its spans overlap.
 * Events are spooled to an anonymous temporary file, so memory use does not grow with the number of
 * requests. */
#ifndef DC_LOADGEN_TIMELINE_H
#define DC_LOADGEN_TIMELINE_H

#include "loadgen/current_meter.h"

typedef struct dc_timeline dc_timeline;

/* Uses the `name` and `runtime.units` of each of `models`. Borrows those and `path` until `pool` is
 * freed. */
decrest_status dc_timeline_open(dc_pool *pool, const char *path,
                                const decrest_loadgen_result *models, size_t model_count,
                                dc_timeline **timeline, decrest_error *err);

/* Timestamps are relative to `start_s`. */
void dc_timeline_set_origin(dc_timeline *timeline, double start_s);

/* These return only allocation errors; dc_timeline_commit reports write errors. Spans must come in
 * order of start time. Levels form a counter track, which is omitted while a single model has had
 * no limit. */
decrest_status dc_timeline_add_span(dc_timeline *timeline, const dc_model_span *span,
                                    decrest_error *err);
decrest_status dc_timeline_add_level(dc_timeline *timeline, const dc_current_level *level,
                                     decrest_error *err);

/* Writes the file atomically. */
decrest_status dc_timeline_commit(dc_timeline *timeline, decrest_error *err);

#endif
