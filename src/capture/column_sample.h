/* The cells of the first rows of a CSV capture (an instrument's recording), and what they and the
 * headers show about each column. */
#ifndef DC_CAPTURE_COLUMN_SAMPLE_H
#define DC_CAPTURE_COLUMN_SAMPLE_H

#include "capture/dialects.h"
#include "capture/reader.h"
#include "capture/text_schema.h"

typedef struct {
    dc_column_header header;
    /* The first numeric cell, or else the first text, or else a placeholder. */
    dc_str first_cell;
    dc_cell_value first_value;
    dc_physical_unit unit; /* DC_NO_UNIT if the file states none */
    dc_quantity quantity;  /* from `unit`, or else from the name */
    bool is_unrelated;     /* it is neither electrical nor a time, such as "load (%)" */
    bool is_selected;      /* it has a role, and is no candidate for another */
} dc_column_profile;

typedef struct {
    dc_capture_reader *reader;
    const dc_csv_format *format;
    const dc_dialect *dialect;
    dc_column_profile columns[DC_MAX_COLUMNS];
    uint32_t column_count;
    dc_str *cells; /* row-major */
    size_t row_count;
    dc_str device_id; /* the ID by which the rows were last filtered */
} dc_column_sample;

void dc_column_sample_init(dc_capture_reader *reader, const dc_csv_format *format,
                           dc_column_sample *sample);

/* Replaces the sample's rows with the first of `rows` that have the device IDs in `columns`. */
decrest_status dc_column_sample_load_rows(dc_column_sample *sample, const dc_text_column *columns,
                                          dc_str rows, decrest_error *err);

/* Keeps the rows whose cell in `column` is `device_id`, and profiles the columns again. */
void dc_column_sample_filter_rows(dc_column_sample *sample, uint32_t column, dc_str device_id);

static inline dc_str dc_column_sample_get_cell(const dc_column_sample *sample, size_t row_index,
                                               uint32_t column)
{
    return sample->cells[row_index * sample->column_count + column];
}

/* Returns a cell in the unit of its column, or NAN if it is not a number or a date. */
long double dc_column_sample_parse_number(const dc_column_sample *sample, size_t row_index,
                                          uint32_t column);

/* Whether `column` is numeric and may be selected automatically. */
static inline bool dc_column_sample_is_candidate(const dc_column_sample *sample, uint32_t column)
{
    return !sample->columns[column].is_selected &&
           sample->columns[column].first_value.kind != DC_CELL_TEXT;
}

/* Returns the clock of a time column. It is enabled if the column has dates or times of day. */
static inline dc_wall_clock dc_column_sample_make_wall_clock(const dc_column_sample *sample,
                                                             uint32_t column)
{
    dc_cell_value first_time = sample->columns[column].first_value;
    return (dc_wall_clock){.is_enabled = first_time.kind == DC_CELL_DATE,
                           .first_time_s = (double)first_time.number};
}

/* How the numbers in a column change from row to row. */
typedef struct {
    size_t value_count;
    double mean_step;   /* in the column's unit */
    bool is_increasing; /* apart from a few decreases */
    bool is_regular;    /* most steps are close to `mean_step` */
} dc_column_trend;

dc_column_trend dc_column_sample_compute_trend(const dc_column_sample *sample, uint32_t column);

/* Whether a column of this `name` numbers the samples. */
bool dc_is_sample_index_name(dc_str name);

#endif
