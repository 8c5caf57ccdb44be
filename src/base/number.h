/* Locale-independent parsing and formatting of numbers. */
#ifndef DC_BASE_NUMBER_H
#define DC_BASE_NUMBER_H

#include "base/str.h"

/* Parse up to 18 decimal or 16 hexadecimal digits at the start of *text, and advance past them. On
 * failure they return false and leave *text unchanged. */
bool dc_consume_uint(dc_str *text, uint64_t *value);
bool dc_consume_hex(dc_str *text, uint64_t *value);

/* Returns false unless all of `text` is a finite number. The decimal separator may be a point or a
 * comma. */
bool dc_parse_double(dc_str text, double *value);

/* Formats with nine significant digits and a decimal point. Returns NULL if out of memory. */
char *dc_format_double(dc_pool *pool, double value);

/* Three-way comparison: returns -1, 0 or 1. */
static inline int dc_compare_values(double a, double b)
{
    return (a > b) - (a < b);
}

#endif
