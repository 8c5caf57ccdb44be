#include "autotune/reweight.h"

#include "power/profile.h"

#include <math.h>

/* The correction is clamped, because a measurement is noisy and an interval's filtered current also
 * depends on the previous interval. */
static const double MAX_CORRECTION_FACTOR = 1.15;

decrest_status dc_load_profile_reweight(dc_pool *pool, dc_load_profile *profile, dc_pauses pauses,
                                        const decrest_profile *captured_profile, decrest_error *err)
{
    double *filtered_currents, sum_s = dc_pauses_sum_s(&pauses), shift_s = 0;
    double added_s = fmax(0, captured_profile->latency_s - dc_load_profile_get_latency_s(profile));
    DC_CHECK_ALLOC(filtered_currents = DC_NEW(pool, double, profile->sample_count + 1));
    for (size_t i = 0; sum_s > 0 && i < pauses.count; i++)
        pauses.items[i].duration_s *= added_s / sum_s;
    dc_load_profile_simulate_peak(profile, DC_NOMINAL_SET_INDEX, &pauses, filtered_currents);

    for (size_t i = 0, begin = 0; i <= pauses.count; i++) {
        bool is_last = i == pauses.count;
        size_t end =
            is_last
                ? profile->sample_count
                : dc_load_profile_get_sample_index(profile, pauses.items[i].insertion_point_index);
        double pause_s = is_last ? 0 : pauses.items[i].duration_s, predicted_peak = 0;
        for (size_t sample = begin; sample < end; sample++)
            predicted_peak = fmax(predicted_peak, filtered_currents[sample + 1]);
        /* An interval often peaks at its end, so it extends into the pause that follows. */
        double peak =
            dc_profile_compute_peak(captured_profile, (double)begin * profile->step_s + shift_s,
                                    (double)end * profile->step_s + shift_s + pause_s / 2);
        double factor =
            fmin(fmax(peak / predicted_peak, 1 / MAX_CORRECTION_FACTOR), MAX_CORRECTION_FACTOR);
        for (; begin < end; begin++)
            for (size_t w = 0; w < profile->waveform_count; w++)
                profile->waveforms[w].currents[begin] *= factor;
        shift_s += pause_s;
    }
    return DECREST_OK;
}
