/* Finds the time columns of a CSV capture (an instrument's recording), which may have one for each
 * channel. */
#ifndef DC_CAPTURE_TIME_COLUMNS_H
#define DC_CAPTURE_TIME_COLUMNS_H

#include "capture/column_sample.h"

typedef struct {
    uint32_t items[DC_MAX_COLUMNS]; /* ascending */
    size_t count;
} dc_time_columns;

/* Returns one column for each clock in the file. It omits durations, and a second notation of the
 * same clock. */
dc_time_columns dc_find_time_columns(const dc_column_sample *sample);

/* Returns the one of `time_columns` that has the times of `column`, or DC_NONE if there is none. */
uint32_t dc_pair_time_column(const dc_column_sample *sample, const dc_time_columns *time_columns,
                             uint32_t column);

/* Reports that the file has no time column, with the remedy that suits its other columns. */
decrest_status dc_fail_no_time_column(const dc_column_sample *sample, decrest_error *err);

#endif
