/* Validation of the public option structs, and the names that messages give their fields. */
#ifndef DC_BASE_OPTIONS_H
#define DC_BASE_OPTIONS_H

#include "base/error.h"

/* The name of an option field for a "%s" in a message: "options.rate_hz", or whatever the
 * application's decrest_option_namer returns for "rate_hz". */
#define DC_OPTION(field) dc_get_option_name(#field, "options." #field)

const char *dc_get_option_name(const char *field, const char *default_name);

/* Returns DECREST_BAD_ARGUMENT from the calling function, which has an `err`, unless `condition`
 * holds. The other arguments format the message. */
#define DC_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return dc_fail(err, DECREST_BAD_ARGUMENT, __VA_ARGS__);                                \
    } while (0)

/* Returns DECREST_BAD_ARGUMENT from the calling function unless min <= value <= max. */
#define DC_REQUIRE_RANGE(name, value, min, max, unit)                                              \
    DC_TRY(dc_check_range(name, (double)(value), min, max, unit, err))

/* Fails with "NAME is VALUE UNIT; expected MIN to MAX UNIT" unless min <= value <= max. `max` may
 * be INFINITY, and `unit` may be empty. NAN is never in range. */
decrest_status dc_check_range(const char *name, double value, double min, double max,
                              const char *unit, decrest_error *err);

/* Like dc_check_range, for a finite value >= 0. */
decrest_status dc_check_non_negative(const char *name, double value, const char *unit,
                                     decrest_error *err);

#endif
