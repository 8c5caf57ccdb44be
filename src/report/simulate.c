/* The HTML report of decrest_simulate, which compares power-management policies on a simulated
 * device. Its JSON result already holds the series. */
#include "report/page.h"

#include <math.h>

/* Appends a sentence that begins with `text`. */
static void append_policy_summary(dc_page *page, const char *text, const decrest_simulated_run *run)
{
    if (isnan(run->missed))
        DC_APPEND_VERDICT(page, "%s serves %.1f requests per second", text, run->rate_hz);
    else
        DC_APPEND_VERDICT(page, "%s misses %.1f%% of its frames", text, 100 * run->missed);
    DC_APPEND_VERDICT(
        page, ", reaches %.0f °C, and is throttled for %.0f s by current and %.0f s by temperature",
        run->hottest_c, run->current_throttled_s, run->heat_throttled_s);
    if (!isnan(run->off_s))
        DC_APPEND_VERDICT(page, "; it shuts down after %.0f s", run->off_s);
    DC_APPEND_VERDICT(page, ".");
}

/* Appends a sentence that begins with `text`. */
static void append_models_summary(dc_page *page, const char *text,
                                  const decrest_multi_model_run *run)
{
    double missed_fraction = NAN;
    for (size_t i = 0; i < run->model_count; i++)
        missed_fraction = fmax(missed_fraction, run->models[i].missed_fraction);
    DC_APPEND_VERDICT(page, "%s their summed peak reaches %.2f A and exceeds the limit for %.0f s",
                      text, run->max_peak_a, run->over_limit_s);
    if (!isnan(missed_fraction))
        DC_APPEND_VERDICT(page, ", and each misses at most %.1f%% of its frames",
                          100 * missed_fraction);
    DC_APPEND_VERDICT(page, ". ");
}

decrest_status decrest_simulation_write_report(const decrest_simulation *result,
                                               const char *subject, const char *path,
                                               decrest_error *err)
{
    dc_page page;
    DC_TRY(dc_page_begin(&page, dc_serialize_simulation(result), err));
    if (result->shared_engine.model_count) {
        append_models_summary(&page, "With all models on one engine", &result->shared_engine);
        append_models_summary(&page, "In independent sessions", &result->independent_sessions);
        DC_APPEND_VERDICT(&page, "The rest of this page is for the first model alone. ");
    }
    append_policy_summary(&page, "With decrest the device", &result->runs[DECREST_GOVERNED]);
    append_policy_summary(&page, " On the NPU alone it", &result->runs[DECREST_NPU_ONLY]);
    DC_APPEND_VERDICT(&page, " All values are simulated, over %.0f s.", result->duration_s);
    return dc_page_finish(&page, "simulate", subject, path, err);
}
