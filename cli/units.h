/* The units in which the command reads and prints values. */
#ifndef CLI_UNITS_H
#define CLI_UNITS_H

typedef struct {
    const char *symbol;
    double scale; /* the size of this unit in the library's: 1e-3 for ms */
    int decimal_count;
} cli_unit;

static const cli_unit cli_integer = {"", 1, 0};
static const cli_unit cli_unitless = {"", 1, 2};
static const cli_unit cli_percent = {"%", 0.01, 2};
static const cli_unit cli_charge_percent = {"%", 1, 0};
static const cli_unit cli_seconds = {"s", 1, 2};
static const cli_unit cli_ms = {"ms", 1e-3, 2};
static const cli_unit cli_precise_ms = {"ms", 1e-3, 3};
static const cli_unit cli_hertz = {"Hz", 1, 0};
static const cli_unit cli_per_second = {"/s", 1, 1};
static const cli_unit cli_amperes = {"A", 1, 2};
static const cli_unit cli_volts = {"V", 1, 3};
static const cli_unit cli_millivolts = {"mV", 1e-3, 0};
static const cli_unit cli_watts = {"W", 1, 2};
static const cli_unit cli_celsius = {"C", 1, 1};
static const cli_unit cli_megabytes = {"MB", 1e6, 1};
static const cli_unit cli_gmac = {"GMAC", 1e9, 3};

/* Returns the multiple of `base_symbol` ("A", "W", "V", "J" or "s") in which `value` has three to
 * four significant digits. */
const cli_unit *cli_select_unit(const char *base_symbol, double value);

#endif
