#include "capture/row_parser.h"

#include <math.h>

/* Parses the levels of eight digital inputs, such as "0100XX--", in which pin 0 is first. A
 * spreadsheet may have removed leading zeros. */
static const char *parse_packed_pins(const dc_text_column *column, dc_str cell, long double *value)
{
    const char *error = "is not a list of eight pin levels (0, 1, X or -); export the file again";
    if (cell.size > DC_MAX_PINS)
        return error;
    unsigned levels = 0;
    for (size_t i = 0; i < cell.size; i++) {
        if (!cell.data[i] || !strchr("01Xx-", cell.data[i]))
            return error;
        levels |= (unsigned)(cell.data[i] == '1') << (DC_MAX_PINS - cell.size + i);
    }
    /* Either all pins are selected, or a single one, which is then the reader's pin 0. */
    *value = column->pin_mask == UINT8_MAX ? levels : (levels & column->pin_mask) != 0;
    return NULL;
}

/* Whether the comma in a number of a file with one column, such as ",99", separates two cells. */
static bool has_separator_comma(const dc_csv_format *format, dc_str cell, dc_cell_value value)
{
    return format->separator == '\n' && value.decimal_mark == ',' && format->decimal_mark != ',' &&
           (format->decimal_mark == '.' || *cell.data == ',');
}

const char *dc_parse_column_cell(const dc_text_schema *schema, const dc_text_column *column,
                                 dc_str cell, long double *value)
{
    *value = 0;
    if (column->role == DC_ROLE_DEVICE_ID)
        return dc_str_equal(cell, column->device_id) ? NULL : "is not the selected device";
    if (column->role == DC_ROLE_CONSTANT_ID) {
        *value = cell.size && !dc_str_equal(cell, column->device_id);
        return NULL;
    }
    if (column->role == DC_ROLE_PACKED_PINS)
        return parse_packed_pins(column, cell, value);
    if (column->role == DC_ROLE_PIN && dc_name_is_one_of(cell, "true high false low x")) {
        *value = dc_name_is_one_of(cell, "true high");
        return NULL;
    }
    dc_cell_value parsed = dc_parse_cell(cell, schema->format.decimal_mark);
    if (parsed.kind == DC_CELL_MISSING && column->role != DC_ROLE_TIME)
        parsed.number = NAN;
    else if (parsed.unit.is_ambiguous ||
             (parsed.kind != DC_CELL_NUMBER && parsed.kind != DC_CELL_DATE))
        return dc_cell_value_get_error(parsed);
    if (has_separator_comma(&schema->format, cell, parsed))
        return "has a comma, unlike the first rows; correct or remove the row";
    if (parsed.unit.quantity && parsed.unit.quantity != column->unit.quantity)
        return "has a unit that is incompatible with its column's; correct or remove the row";
    if (parsed.unit.quantity)
        parsed.number *= parsed.unit.scale / column->unit.scale;
    *value = parsed.number - column->origin;
    return NULL;
}

dc_row_parse_result dc_parse_row(const dc_text_schema *schema, const char *cursor,
                                 dc_row_batch *batch)
{
    const char separator = schema->format.separator;
    while (dc_is_line_break(*cursor))
        cursor++;
    dc_str row = dc_str_from_range(cursor, dc_find_line_break(cursor)), remaining = row;
    dc_row_parse_result success = {.next_row = row.data + row.size + 1};
    if (!dc_csv_row_has_data(row, separator) || dc_text_schema_excludes_row(schema, row))
        return success;
    batch->pin_levels[batch->count] = 0;
    for (size_t i = 0; i < schema->parsed_column_count; i++) {
        const dc_text_column *column = &schema->columns[i];
        dc_str cell = dc_csv_consume_cell(&remaining, separator);
        if (column->role == DC_ROLE_UNUSED)
            continue;
        long double value;
        const char *error = dc_parse_column_cell(schema, column, cell, &value);
        if (error)
            return (dc_row_parse_result){row.data, error, cell};
        if (column->role <= DC_ROLE_TIME)
            batch->values[column->role][batch->count] = (double)value;
        else if (column->role == DC_ROLE_CONSTANT_ID)
            batch->changed_id_mask |= value != 0 ? column->id_mask : 0;
        else
            batch->pin_levels[batch->count] |= dc_get_pin_levels(column, (double)value);
    }
    if (dc_get_max_cell_count(schema) != SIZE_MAX && dc_csv_row_has_data(remaining, separator))
        return (dc_row_parse_result){
            row.data,
            "has more cells than the header; if its commas are decimal marks, save the file with "
            "decimal points or semicolon separators",
            row,
        };
    batch->count++;
    return success;
}

void dc_convert_times(const dc_text_schema *schema, const dc_row_batch *batch)
{
    if (!schema->time_column)
        return;
    const double scale = schema->time_column->unit.scale, first_time_s = schema->first_time_s;
    double *times = batch->values[DC_ROLE_TIME];
    for (size_t i = 0; (scale != 1 || first_time_s != 0) && i < batch->count; i++)
        times[i] = times[i] * scale - first_time_s;
}

dc_row_parse_result dc_parse_rows(const dc_text_schema *schema, dc_str text, dc_row_batch *batch)
{
    const char *end = text.data + text.size;
    dc_row_parse_result result = {.next_row = text.data};
    batch->changed_id_mask = 0;
    for (batch->count = 0; batch->count < batch->capacity && !result.error &&
                           dc_skip_line_breaks(result.next_row, end) < end;)
        result = dc_parse_row(schema, result.next_row, batch);
    dc_convert_times(schema, batch);
    return result;
}
