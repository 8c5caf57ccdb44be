/* Recording the time series that a benchmark's report charts: the spans (time intervals) of each
 * request and compute unit, the power mode, the battery's charge, the temperature and the summed
 * peak current. */
#ifndef DC_LOADGEN_HISTORY_H
#define DC_LOADGEN_HISTORY_H

#include "loadgen/current_meter.h"

typedef struct {
    decrest_loadgen_history *history;
    decrest_runtime *runtime;
    const decrest_runtime_report *report; /* lists the units */
    double start_s;                       /* the origin of the time axis, which the caller sets */
} dc_history_recorder;

/* Allocates recorder->history in `result_pool`. Borrows `runtime` and `report` for the life of the
 * recorder. */
decrest_status dc_history_recorder_init(dc_history_recorder *recorder, dc_pool *result_pool,
                                        decrest_runtime *runtime,
                                        const decrest_runtime_report *report, decrest_error *err);

/* Records a completed request, and the current mode, battery charge and temperature. */
void dc_history_recorder_add(dc_history_recorder *recorder, const decrest_request *request);

/* Returns NULL if out of memory. */
decrest_current_history *dc_current_history_new(dc_pool *result_pool);

/* Records that `level` held until `end_s`, on a time axis that begins at `origin_s`. */
void dc_current_history_add(decrest_current_history *history, const dc_current_level *level,
                            double end_s, double origin_s);

#endif
