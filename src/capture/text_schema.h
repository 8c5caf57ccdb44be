/* Infers the role (meaning) and the unit of each CSV column of a capture, an instrument's
 * recording. The signal is the current, power or voltage to analyse, a pin is a digital input, and
 * a dialect is one instrument's CSV conventions. */
#ifndef DC_CAPTURE_TEXT_SCHEMA_H
#define DC_CAPTURE_TEXT_SCHEMA_H

#include "capture/counter.h"
#include "capture/wall_clock.h"
#include "table/csv_format.h"

typedef enum {
    DC_ROLE_SIGNAL = DC_CHANNEL_SIGNAL,
    DC_ROLE_VOLTAGE = DC_CHANNEL_VOLTAGE,
    DC_ROLE_TIME,
    DC_ROLE_PIN,         /* the level of one pin */
    DC_ROLE_PACKED_PINS, /* one character for each of eight pins */
    DC_ROLE_DEVICE_ID,   /* the device or rail that a row belongs to */
    DC_ROLE_CONSTANT_ID, /* possibly the same, but with one value in the first rows */
    DC_ROLE_UNUSED,
} dc_column_role;

/* The roles up to DC_ROLE_TIME are parsed into arrays of doubles. */
enum { DC_NUMERIC_ROLE_COUNT = DC_ROLE_TIME + 1 };

typedef struct {
    dc_column_role role;
    dc_physical_unit unit;
    /* Subtracted from each number before it is rounded to a double, so that Unix times keep their
     * precision. */
    int64_t origin;
    /* The bit of a DC_ROLE_PIN in a row's levels, or the selected pins of DC_ROLE_PACKED_PINS. */
    uint8_t pin_mask;
    /* A row with any other cell is skipped for DC_ROLE_DEVICE_ID, and sets `id_mask` in
     * dc_row_batch.changed_id_mask for DC_ROLE_CONSTANT_ID. */
    dc_str device_id;
    unsigned id_mask;
    bool has_certain_ids; /* the header proves that another cell is another device */
} dc_text_column;

/* A voltage or a pin whose time column is not the signal's. Its role is DC_ROLE_UNUSED. */
typedef struct {
    uint32_t time_column, value_column;
    dc_physical_unit time_unit, value_unit;
    dc_wall_clock wall_clock;
    uint8_t pin_mask; /* 0 for the voltage */
} dc_secondary_channel;

typedef struct {
    dc_csv_format format;
    uint64_t body_offset; /* of format.body in the file */
    dc_text_column columns[DC_MAX_COLUMNS];
    size_t parsed_column_count;        /* up to and including the last used column */
    const dc_text_column *time_column; /* NULL if the rows are `period_s` apart */
    double period_s;
    double first_time_s; /* the time of the first row, minus time_column->origin */
    bool has_device_id;  /* some column has DC_ROLE_DEVICE_ID */
    dc_physical_unit signal_unit;
    double voltage_scale;        /* to volts; 0 if there is no voltage column */
    bool may_interleave_devices; /* the dialect has a row per device, but no column identifies it */
    double nominal_rate_hz;    /* the expected rate if the dialect overrode the time unit, else 0 */
    dc_wall_clock wall_clock;  /* of the time column */
    dc_counter *counter;       /* converts the signal column, if it is an energy or a charge */
    bool has_time_per_channel; /* the signal may end before the other channels */
    DC_LIST(dc_secondary_channel) secondary_channels;
} dc_text_schema;

/* Detects the dialect, and selects the columns and their units. schema->format and ->body_offset
 * must be set, and the other fields zero. Moves the body to the first row of a requested device
 * that is not in it. Also sets the description in reader->capture->raw, and the pin names. */
decrest_status dc_text_schema_infer(dc_capture_reader *reader, dc_text_schema *schema,
                                    decrest_error *err);

/* Whether `row` has another ID than the selected one. Thread-safe. */
bool dc_text_schema_is_other_device(const dc_text_schema *schema, dc_str row);

/* Whether `row` is not a sample of the signal: it belongs to another device, or only to other
 * channels. The cells of such a row need not be valid. Thread-safe. */
bool dc_text_schema_excludes_row(const dc_text_schema *schema, dc_str row);

#endif
