#include "capture/dialects.h"

#include "base/text.h"

#define NVIDIA_DEVICE_COLUMNS "index uuid pci_bus_id serial"

/* In the order of detection. The last matches any file. */
static const dc_dialect dialects[] = {
    {.name = "PyMonsoon CSV",
     .first_column = "time_ms",
     .any_column = "main_ma usb_ma aux_ma",
     .has_equivalent_channels = true,
     .nominal_rate_hz = 5000},
    {.name = "Monsoon PowerTool CSV",
     .first_column = "time",
     .any_column = "main_avg_current main_avg_power",
     .has_equivalent_channels = true},
    {.name = "Nordic PPK2 CSV", .first_column = "timestamp_ms", .any_column = "current_ua"},
    {.name = "Keysight CSV",
     .first_column = "sample",
     .any_column = "curr_avg_1 curr_avg_2 curr_avg_3 curr_avg_4",
     .has_si_units = true},
    {.name = "Rigol CSV",
     .first_column = "x",
     .any_column = "ch1 ch2 ch3 ch4",
     .has_equivalent_channels = true},
    {.name = "Tektronix CSV",
     .first_column = "time",
     .substring = "Record Length",
     .has_equivalent_channels = true},
    {.name = "nvidia-smi CSV",
     .any_column = "power_draw power_draw_average",
     .has_averaged_samples = true,
     .device_columns = NVIDIA_DEVICE_COLUMNS},
    {.name = "nvidia-smi CSV",
     .any_column = "power_draw_instant",
     .device_columns = NVIDIA_DEVICE_COLUMNS},
    {.name = "sigrok CSV", .substring = "libsigrok", .has_equivalent_channels = true},
    /* Joulescope's statistics log. */
    {.name = "Joulescope CSV",
     .first_column = "time current",
     .any_column = "charge",
     .has_comment_header = true,
     .has_si_units = true,
     .has_averaged_samples = true},
    /* Joulescope's waveform exports, whose headers are DEVICE.SIGNAL. */
    {.name = "Joulescope CSV",
     .first_column = "time timestamp",
     .substring = ".",
     .has_comment_header = true,
     .has_si_units = true,
     .has_averaged_samples = true},
    {.name = "delimited text"},
};

static bool has_dialect_signature(const dc_csv_format *format, const dc_dialect *dialect)
{
    dc_str before_body = dc_str_from_range(format->preamble.data, format->body.data);
    dc_str header = dc_str_skip(before_body, format->preamble.size);
    dc_str_consume_prefix(&header, "\"");
    return (!dialect->first_column || dc_csv_find_column(format, dialect->first_column) == 0) &&
           (!dialect->any_column || dc_csv_find_column(format, dialect->any_column) != DC_NONE) &&
           (!dialect->substring ||
            dc_str_contains(dialect->has_comment_header ? header : before_body,
                            dialect->substring)) &&
           (!dialect->has_comment_header || dc_str_has_prefix(header, "#"));
}

const dc_dialect *dc_detect_dialect(const dc_csv_format *format)
{
    const dc_dialect *dialect = dialects;
    while (!has_dialect_signature(format, dialect))
        dialect++;
    return dialect;
}

/* Ignores an unknown `key`. */
static void parse_metadata_entry(dc_str key, dc_str cell, char decimal_mark,
                                 dc_capture_metadata *metadata)
{
    dc_column_header header = dc_parse_column_header(key);
    dc_cell_value value = dc_parse_cell(cell, decimal_mark);
    double scale = value.unit.quantity ? value.unit.scale : header.unit.scale;
    double number = value.kind == DC_CELL_NUMBER ? (double)value.number * scale : 0;
    if (dc_name_is_one_of(header.name, "sample_interval sampling_interval sample_period increment"))
        metadata->period_s = number;
    else if (dc_name_is_one_of(header.name, "sample_rate sampling_rate") && number > 0)
        metadata->period_s = 1 / number;
    else if (dc_name_is_one_of(header.name, "vertical_units"))
        metadata->signal_unit = dc_parse_unit(cell);
    else if (dc_name_is_one_of(header.name, "horizontal_units"))
        metadata->time_unit = dc_parse_unit(cell);
}

dc_capture_metadata dc_parse_capture_metadata(const dc_csv_format *format)
{
    dc_capture_metadata metadata = {.signal_unit.scale = 1, .time_unit.scale = 1};
    /* A line is "key=value" or "key: value", or has its key and value in two cells. */
    for (dc_str remaining = format->preamble; remaining.size;) {
        dc_str line = dc_consume_line(&remaining);
        if (!dc_str_consume_prefix(&line, "#"))
            dc_str_consume_prefix(&line, ";");
        dc_str cell = dc_csv_consume_cell(&line, format->separator);
        dc_str key = dc_str_consume_token(&cell, dc_str_contains(cell, "=") ? '=' : ':');
        if (dc_str_trim(cell).size == 0)
            cell = dc_csv_consume_cell(&line, format->separator);
        parse_metadata_entry(key, cell, format->decimal_mark, &metadata);
    }
    /* Rigol writes keys as extra column headers, and their values in the units row. */
    dc_str units_row = format->units_row;
    for (size_t i = 0; units_row.size && i < format->columns.count; i++) {
        dc_str key = format->columns.items[i].text;
        dc_str cell = dc_csv_consume_cell(&units_row, format->separator);
        parse_metadata_entry(key, cell, format->decimal_mark, &metadata);
        if (dc_name_is_one_of(key, "start"))
            metadata.start_s = (double)dc_parse_cell(cell, format->decimal_mark).number;
    }
    return metadata;
}
