/* Order statistics. */
#ifndef DC_BASE_QUANTILE_H
#define DC_BASE_QUANTILE_H

#include <stddef.h>

/* How a quantile that falls between two ranks is resolved. NumPy uses the same names. */
typedef enum {
    DC_QUANTILE_LOWER,
    DC_QUANTILE_NEAREST,      /* a tie selects the higher rank */
    DC_QUANTILE_INVERTED_CDF, /* the smallest value with at least `fraction` at or below it */
} dc_quantile_method;

/* The index of the quantile `fraction` (0 to 1) among `count` > 0 sorted values. */
size_t dc_get_quantile_index(size_t count, double fraction, dc_quantile_method method);

/* Sorts in ascending order. No value may be NAN. */
void dc_sort_doubles(double *values, size_t count);

#endif
