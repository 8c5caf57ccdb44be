/* Consumes digits and punctuation from the start of a cell, for numbers and timestamps. */
#ifndef DC_TABLE_SCANNER_H
#define DC_TABLE_SCANNER_H

#include "base/str.h"

enum { DC_MAX_DIGITS = 400 };

static inline bool dc_starts_with_digit(dc_str text)
{
    return text.size && text.data[0] >= '0' && text.data[0] <= '9';
}

/* Appends up to `max_count` decimal digits to *number. Returns the number of digits consumed. */
static inline int dc_consume_digits(dc_str *text, int max_count, long double *number)
{
    int count = 0;
    for (; count < max_count && dc_starts_with_digit(*text); count++) {
        *number = *number * 10 + (text->data[0] - '0');
        *text = dc_str_skip(*text, 1);
    }
    return count;
}

/* Consumes and returns the next character if it is in `characters`. Otherwise returns 0. */
static inline char dc_consume_one_of(dc_str *text, const char *characters)
{
    if (!text->size || !text->data[0] || !strchr(characters, text->data[0]))
        return 0;
    *text = dc_str_skip(*text, 1);
    return text->data[-1];
}

static inline long double dc_scale_by_power_of_ten(long double number, int exponent)
{
    long double power = 1, square = 10;
    for (int bits = exponent < 0 ? -exponent : exponent; bits; bits /= 2, square *= square)
        power *= bits % 2 ? square : 1;
    return exponent < 0 ? number / power : number * power;
}

#endif
