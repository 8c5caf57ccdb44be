/* Detects which instrument wrote a CSV capture (a recording of current, power or voltage), and
 * parses the metadata before its rows. A dialect is one instrument's CSV conventions. */
#ifndef DC_CAPTURE_DIALECTS_H
#define DC_CAPTURE_DIALECTS_H

#include "table/csv_format.h"

/* Each list of headers is space-separated, as for dc_csv_find_column. */
typedef struct {
    const char *name; /* for decrest_capture.format */

    /* The signature. A file must satisfy each field that is set. */
    const char *first_column; /* the first column has one of these headers */
    const char *any_column;   /* some column has one of these headers */
    const char *substring;    /* occurs before the first data row */
    bool has_comment_header;  /* the header row starts with "#", and contains `substring` */

    bool has_si_units;            /* a column without a unit is in s, A, V or W */
    bool has_averaged_samples;    /* each sample is a mean over time, not instantaneous */
    bool has_equivalent_channels; /* if several columns could be the signal, use the first */
    const char *device_columns;   /* the headers that can identify the GPU of a row, or NULL */
    /* If non-zero, timestamps are in seconds whatever their header, and this is the sample rate. */
    double nominal_rate_hz;
} dc_dialect;

/* Returns a generic dialect if no instrument's signature matches. */
const dc_dialect *dc_detect_dialect(const dc_csv_format *format);

/* A value that the file does not state is 0, or DC_NO_UNIT. */
typedef struct {
    double period_s; /* the sample period */
    double start_s;  /* the time of sample index 0 */
    dc_physical_unit signal_unit, time_unit;
} dc_capture_metadata;

/* Parses the key-value pairs in the preamble and the units row. */
dc_capture_metadata dc_parse_capture_metadata(const dc_csv_format *format);

#endif
