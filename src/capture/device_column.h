/* Finds the column that identifies the device or rail of each row, in a CSV capture (an
 * instrument's recording) that has the rows of several. */
#ifndef DC_CAPTURE_DEVICE_COLUMN_H
#define DC_CAPTURE_DEVICE_COLUMN_H

#include "capture/column_sample.h"

typedef enum { DC_NO_IDS, DC_POSSIBLE_IDS, DC_CERTAIN_IDS } dc_id_column_kind;

typedef struct {
    dc_id_column_kind kinds[DC_MAX_COLUMNS];
} dc_id_columns;

/* Finds the unselected columns that have several device IDs, or one value that may be an ID. Only
 * the latter can be DC_CERTAIN_IDS, by their header. */
decrest_status dc_find_id_columns(const dc_column_sample *sample, dc_id_columns *id_columns,
                                  decrest_error *err);

/* Sets *column to the unselected column that has the device ID `requested_id`, or to DC_NONE.
 * *device_id is its spelling in the file. */
decrest_status dc_find_device(const dc_column_sample *sample, const char *requested_id,
                              uint32_t *column, dc_str *device_id, decrest_error *err);

/* `requested_id` is the part of options->column after an "@". */
decrest_status dc_fail_unknown_device(const dc_column_sample *sample, dc_str requested_id,
                                      decrest_error *err);

decrest_status dc_fail_second_device(const dc_column_sample *sample, uint32_t column,
                                     dc_str first_id, dc_str second_id, decrest_error *err);

/* Fails, and lists the IDs, if the rows of `sample` are from several devices. */
decrest_status dc_check_single_device(const dc_column_sample *sample, decrest_error *err);

#endif
