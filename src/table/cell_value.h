/* Parses one CSV cell as a number, a timestamp, a missing value or text. */
#ifndef DC_TABLE_CELL_VALUE_H
#define DC_TABLE_CELL_VALUE_H

#include "table/unit.h"

typedef enum {
    DC_CELL_TEXT,
    DC_CELL_MISSING, /* empty, or a placeholder such as "nan" or "[N/A]" */
    DC_CELL_NUMBER,
    DC_CELL_DATE,      /* `number` is in seconds, as dc_parse_timestamp returns it */
    DC_CELL_AMBIGUOUS, /* such as "1,234", if the comma is not known to be the decimal mark */
} dc_cell_kind;

typedef struct {
    long double number;    /* precise enough for Unix time in nanoseconds; not scaled by `unit` */
    dc_physical_unit unit; /* the unit inside the cell, as in "208.36 W" */
    dc_cell_kind kind;
    char decimal_mark; /* the cell's '.' or ',', or 0; valid only if the file's mark is unknown */
} dc_cell_value;

/* `decimal_mark` is the file's decimal separator, '.' or ',', or 0 if unknown. Thread-safe. */
dc_cell_value dc_parse_cell(dc_str cell, char decimal_mark);

/* Whether the cell is a number or a date, even an ambiguous one. */
static inline bool dc_cell_value_is_numeric(dc_cell_value value)
{
    return value.kind != DC_CELL_TEXT && value.kind != DC_CELL_MISSING;
}

/* Returns why `value` is not a usable number, and the remedy. In a message, the text follows the
 * quoted cell. */
const char *dc_cell_value_get_error(dc_cell_value value);

#endif
