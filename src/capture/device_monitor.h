/* Detects a device or rail whose rows start after the first rows of a CSV capture (an instrument's
 * recording), from which the schema was inferred. */
#ifndef DC_CAPTURE_DEVICE_MONITOR_H
#define DC_CAPTURE_DEVICE_MONITOR_H

#include "capture/row_batch.h"

typedef struct {
    dc_capture_reader *reader;
    const dc_text_schema *schema;
    unsigned label_mask;         /* the DC_ROLE_CONSTANT_ID columns that proved to have labels */
    bool allows_duplicate_times; /* they proved to be one device's */
} dc_device_monitor;

/* Fails if a second device starts in `batch`. Its rows start in `text`, which is at `offset` in the
 * file and padded as for dc_parse_rows. */
decrest_status dc_device_monitor_check_rows(dc_device_monitor *monitor, const dc_row_batch *batch,
                                            dc_str text, uint64_t offset, decrest_error *err);

#endif
