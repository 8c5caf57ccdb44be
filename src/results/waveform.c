/* Writes a profile, the current or power waveform of one inference, as CSV. The column "papr" is
 * each value divided by the mean (the peak-to-average power ratio). */
#include "base/output.h"
#include "results/serialize.h"
#include "results/text.h"

decrest_status decrest_scan_result_write_waveform(const decrest_scan_result *result,
                                                  const char *path, decrest_error *err)
{
    const decrest_profile *profile = &result->schedules[0].profile;
    dc_buffer csv = {0};
    DC_CHECK_ALLOC(csv.pool = dc_pool_new(NULL));
    dc_buffer_append_format(&csv, "time_s,%s_current_a\n", decrest_origin_name(profile->origin));
    for (size_t i = 0; i < profile->count; i++)
        dc_buffer_append_format(&csv, "%.9g,%.6g\n", (double)i * profile->step_s,
                                profile->values[i]);
    decrest_status status = dc_buffer_save(&csv, path, err);
    dc_pool_free(csv.pool);
    return status;
}

decrest_status decrest_trace_result_write_waveform(const decrest_trace_result *result,
                                                   const char *path, decrest_error *err)
{
    const decrest_inference *inference = result->inference;
    if (!inference)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: there is no inference to write to %s. %s",
                       result->path, path, dc_get_no_inference_reason(result));

    const decrest_profile *profile = &inference->profile;
    bool is_power = strcmp(profile->unit, "W") == 0;
    dc_buffer csv = {0};
    DC_CHECK_ALLOC(csv.pool = dc_pool_new(NULL));
    dc_buffer_append_format(&csv, "time_s,%s_%s,p10,p90,papr\n",
                            decrest_origin_name(profile->origin),
                            is_power ? "power_w" : "current_a");
    for (size_t i = 0; i < profile->count; i++)
        dc_buffer_append_format(&csv, "%.9g,%.6g,%.6g,%.6g,%.4g\n", (double)i * profile->step_s,
                                profile->values[i], inference->low[i], inference->high[i],
                                profile->values[i] / profile->mean);
    decrest_status status = dc_buffer_save(&csv, path, err);
    dc_pool_free(csv.pool);
    return status;
}
