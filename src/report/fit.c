/* The HTML report of decrest_fit, which fits a line to the onset (the supply voltage below which a
 * device throttles) against peak current. Its JSON result already holds the series. */
#include "report/page.h"

#include <math.h>

decrest_status decrest_fit_result_write_report(const decrest_fit_result *result,
                                               const char *subject, const char *path,
                                               decrest_error *err)
{
    const char *origin = decrest_origin_name(result->origin);
    decrest_statistic slope = result->slope_v_per_a;
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_fit_result(result), err));
    if (result->is_significant)
        DC_APPEND_VERDICT(&page,
                          "Throttling begins %.0f mV higher for each ampere of peak current, ± "
                          "%.1f mV at 95%% confidence (fitted to %s onsets).",
                          1e3 * slope.value, 1e3 * slope.margin, origin);
    else
        DC_APPEND_VERDICT(&page, "%s", result->notes.items[result->notes.count - 1]);
    if (!isnan(result->shutdown_v))
        DC_APPEND_VERDICT(&page, " The device shut down at %.3f V (%s).", result->shutdown_v,
                          origin);
    return dc_page_finish(&page, "fit", subject, path, err);
}
