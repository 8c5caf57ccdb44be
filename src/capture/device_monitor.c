#include "capture/device_monitor.h"

#include "base/text.h"
#include "capture/device_column.h"
#include "capture/line_reader.h"
#include "capture/row_parser.h"

enum { MIN_DUPLICATE_COUNT = 8 }; /* in one batch; fewer duplicate timestamps are jitter */

/* Creates a sample of the rows from `offset` on. */
static decrest_status read_sample(const dc_device_monitor *monitor, uint64_t offset,
                                  dc_column_sample **sample, decrest_error *err)
{
    const dc_text_schema *schema = monitor->schema;
    dc_str rows;
    DC_CHECK_ALLOC(*sample = DC_NEW(monitor->reader->scratch_pool, dc_column_sample, 1));
    dc_column_sample_init(monitor->reader, &schema->format, *sample);
    for (size_t i = 0; i < schema->parsed_column_count; i++) {
        dc_column_role role = schema->columns[i].role;
        (*sample)->columns[i].is_selected = role != DC_ROLE_TIME && role < DC_ROLE_CONSTANT_ID;
    }
    DC_TRY(dc_read_lines(monitor->reader, offset, &rows, err));
    return dc_column_sample_load_rows(*sample, schema->columns, rows, err);
}

/* Checks the constant IDs of `row`, which is at `offset`. Unless the header proves that a new value
 * is a second device, the following rows decide. */
static decrest_status check_ids(dc_device_monitor *monitor, dc_str row, uint64_t offset,
                                decrest_error *err)
{
    const dc_text_schema *schema = monitor->schema;
    for (uint32_t i = 0; i < schema->parsed_column_count; i++) {
        const dc_text_column *column = &schema->columns[i];
        dc_str cell = dc_csv_consume_cell(&row, schema->format.separator);
        if (!(column->id_mask & ~monitor->label_mask) || !cell.size ||
            dc_str_equal(cell, column->device_id))
            continue;
        dc_column_sample *sample;
        DC_TRY(read_sample(monitor, offset, &sample, err));
        if (column->has_certain_ids)
            return dc_fail_second_device(sample, i, column->device_id, cell, err);
        DC_TRY(dc_check_single_device(sample, err));
        monitor->label_mask |= column->id_mask;
    }
    return DECREST_OK;
}

/* Returns the first row whose successor has the same time, or SIZE_MAX if such rows are rare. */
static size_t find_duplicate_time(const dc_row_batch *batch)
{
    const double *times_s = batch->values[DC_ROLE_TIME];
    size_t first_index = 0, duplicate_count = 0;
    for (size_t i = 1; i < batch->count && duplicate_count < MIN_DUPLICATE_COUNT; i++)
        if (times_s[i] == times_s[i - 1] && duplicate_count++ == 0)
            first_index = i - 1;
    return duplicate_count == MIN_DUPLICATE_COUNT ? first_index : SIZE_MAX;
}

decrest_status dc_device_monitor_check_rows(dc_device_monitor *monitor, const dc_row_batch *batch,
                                            dc_str text, uint64_t offset, decrest_error *err)
{
    const dc_text_schema *schema = monitor->schema;
    size_t duplicate_index =
        schema->time_column && !batch->has_regular_times && !monitor->allows_duplicate_times
            ? find_duplicate_time(batch)
            : SIZE_MAX;
    if (!(batch->changed_id_mask & ~monitor->label_mask) && duplicate_index == SIZE_MAX)
        return DECREST_OK;
    dc_str rows = dc_str_from_range(text.data, dc_find_line_break(text.data + text.size - 1));
    for (size_t row_index = 0; rows.size;) {
        dc_str row = dc_consume_line(&rows);
        uint64_t row_offset = offset + (size_t)(row.data - text.data);
        if (!dc_csv_row_has_data(row, schema->format.separator) ||
            dc_text_schema_excludes_row(schema, row))
            continue;
        DC_TRY(check_ids(monitor, row, row_offset, err));
        if (row_index++ == duplicate_index) {
            dc_column_sample *sample;
            DC_TRY(read_sample(monitor, row_offset, &sample, err));
            DC_TRY(dc_check_single_device(sample, err));
            monitor->allows_duplicate_times = true;
        }
    }
    return DECREST_OK;
}
