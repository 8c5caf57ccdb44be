#include "units.h"

#include "text.h"

#include <math.h>
#include <string.h>

/* In decreasing order of magnitude. Each SI prefix has two entries: the first for scaled values of
 * at least 100, and the second, with more decimals, for those of at least 1. */
#define UNIT_MULTIPLES(base)                                                                       \
    {{base, 1, 1},        {base, 1, 2},        {"m" base, 1e-3, 1},                                \
     {"m" base, 1e-3, 2}, {"u" base, 1e-6, 1}, {"u" base, 1e-6, 3}}

enum { MULTIPLE_COUNT = 6 };

static const cli_unit unit_multiples[][MULTIPLE_COUNT] = {
    UNIT_MULTIPLES("A"), UNIT_MULTIPLES("W"), UNIT_MULTIPLES("V"),
    UNIT_MULTIPLES("J"), UNIT_MULTIPLES("s"),
};

const cli_unit *cli_select_unit(const char *base_symbol, double value)
{
    size_t row = 0, i = 0;
    while (row + 1 < CLI_ARRAY_SIZE(unit_multiples) &&
           strcmp(unit_multiples[row][0].symbol, base_symbol) != 0)
        row++;
    const cli_unit *multiples = unit_multiples[row];
    while (i + 1 < MULTIPLE_COUNT && value != 0 &&
           fabs(value) < multiples[i].scale * (i % 2 ? 1 : 100))
        i++;
    return &multiples[i];
}
