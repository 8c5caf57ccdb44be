/* Fuzzes the parsers of the supply-voltage sweep: the report that the device under test (DUT)
 * prints, the sweep's CSV file, and a table of onsets (the voltages below which a device
 * throttles). Each pass ("descent") of a sweep finds at most one onset. */
#include "driver/target.h"
#include "sweep/dut_command.h"

#include <math.h>

static void check_fit(const decrest_fit_result *fit)
{
    size_t pass_count = 0;
    for (size_t i = 0; i < fit->variant_count; i++) {
        pass_count += fit->variants[i].descents;
        FUZZ_CHECK(isnan(fit->variants[i].onset_v) == (fit->variants[i].onsets == 0));
    }
    FUZZ_CHECK(pass_count == fit->descent_count);
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    dc_dut_report report = {0};
    decrest_status status = dc_dut_read_report(pool, path, 2, &report, err);
    if (status == DECREST_OK || status == DECREST_NO_MEMORY)
        return status;

    decrest_fit_result *fit;
    DC_TRY(decrest_fit((decrest_strings){&path, 1}, &(decrest_fit_options){0}, &fit, err));
    check_fit(fit);
    decrest_free(fit);
    return DECREST_OK;
}
