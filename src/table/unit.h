/* Parses physical units, alone or in a column header, and compares column names. */
#ifndef DC_TABLE_UNIT_H
#define DC_TABLE_UNIT_H

#include "base/str.h"

typedef enum {
    DC_NO_UNIT,
    DC_SECONDS,
    DC_AMPERES,
    DC_VOLTS,
    DC_WATTS,
    DC_JOULES,
    DC_HERTZ,
    DC_COULOMBS,
} dc_quantity;

typedef struct {
    dc_quantity quantity;
    double scale; /* the factor that converts to SI; 1 with DC_NO_UNIT */
    /* "MA" means megaamperes, but may be "mA" in upper case. If set, do not use `scale`. */
    bool is_ambiguous;
} dc_physical_unit;

#define DC_UNIT(unit_quantity, unit_scale)                                                         \
    ((dc_physical_unit){.quantity = (unit_quantity), .scale = (unit_scale)})

/* Parses a unit such as "mA", "µs", "(uW)", "Volt", "mWh" or "milliseconds". The quantity is
 * DC_NO_UNIT for any other text, and for "C", which may be a temperature. */
dc_physical_unit dc_parse_unit(dc_str text);

/* No clock reaches this time, not even in Julian days. Unix milliseconds exceed it since 1986. */
#define DC_MAX_CLOCK_TIME_S 5e11

/* Returns the SI symbol, such as "s" or "A", or "" for DC_NO_UNIT. */
const char *dc_quantity_get_symbol(dc_quantity quantity);

/* Returns the time derivative of an energy or a charge, and DC_NO_UNIT for any other quantity. */
static inline dc_quantity dc_get_rate_quantity(dc_quantity quantity)
{
    return quantity == DC_JOULES ? DC_WATTS : quantity == DC_COULOMBS ? DC_AMPERES : DC_NO_UNIT;
}

typedef struct {
    dc_str text; /* the complete cell */
    dc_str name; /* `text` without its unit */
    dc_physical_unit unit;
} dc_column_header;

/* Parses a header such as "Current (uA)", "power.draw [W]", "start_ms", "I/mA" or "time in s". If
 * `text` is only a unit, it is the name too. "C" is coulombs if the header names a charge. The
 * result borrows `text`. */
dc_column_header dc_parse_column_header(dc_str text);

/* Returns the next run of letters and digits, and advances *text past it. It is empty at the end.
 */
dc_str dc_consume_word(dc_str *text);

/* Compares only letters and digits, ignoring case: "Start Time" equals "start_time". */
bool dc_name_equal(dc_str a, dc_str b);

/* Whether `name` equals one of the space-separated `candidates`, as dc_name_equal compares. */
bool dc_name_is_one_of(dc_str name, const char *candidates);

/* Whether `name` or any word in it equals one of the space-separated `candidates`. */
bool dc_name_contains_any(dc_str name, const char *candidates);

#endif
