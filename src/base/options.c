#include "base/options.h"

#include <math.h>

/* Maps an option struct's field name to its name in messages, such as a command-line flag. */
static decrest_option_namer *_Atomic option_namer;

void decrest_set_option_namer(decrest_option_namer *namer)
{
    option_namer = namer;
}

const char *dc_get_option_name(const char *field, const char *default_name)
{
    decrest_option_namer *namer = option_namer;
    const char *name = namer ? namer(field) : NULL;
    return name ? name : default_name;
}

decrest_status dc_check_range(const char *name, double value, double min, double max,
                              const char *unit, decrest_error *err)
{
    const char *space = *unit && *unit != '%' ? " " : "";
    if (value >= min && value <= max)
        return DECREST_OK;
    if (isinf(max))
        return dc_fail(err, DECREST_BAD_ARGUMENT, "%s is %.10g%s%s; expected at least %.10g%s%s",
                       name, value, space, unit, min, space, unit);
    return dc_fail(err, DECREST_BAD_ARGUMENT, "%s is %.10g%s%s; expected %.10g to %.10g%s%s", name,
                   value, space, unit, min, max, space, unit);
}

decrest_status dc_check_non_negative(const char *name, double value, const char *unit,
                                     decrest_error *err)
{
    DC_REQUIRE(isfinite(value), "%s is %g; expected a finite number", name, value);
    return dc_check_range(name, value, 0, INFINITY, unit, err);
}
