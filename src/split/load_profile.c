#include "split/load_profile.h"

#include <math.h>

static const double SAMPLES_PER_TIME_CONSTANT = 30, MIN_SAMPLE_COUNT = 256, MAX_SAMPLE_COUNT = 8192;

/* Inverts the low-pass filter, and resamples its input with the charge conserved. */
static void deconvolve_profile(const decrest_profile *filtered_profile, double time_constant_s,
                               double *currents, size_t count)
{
    double gain = -expm1(-filtered_profile->step_s / time_constant_s);
    double width =
        (double)count / (double)filtered_profile->count; /* output samples per input value */
    double previous_value = filtered_profile->values[filtered_profile->count - 1];
    for (size_t i = 0; i < filtered_profile->count; i++) {
        double current = previous_value + (filtered_profile->values[i] - previous_value) / gain;
        double begin = (double)i * width, end = begin + width;
        for (size_t sample = (size_t)begin; sample < count && (double)sample < end; sample++)
            currents[sample] +=
                current * (fmin(end, (double)sample + 1) - fmax(begin, (double)sample));
        previous_value = filtered_profile->values[i];
    }
}

decrest_status dc_load_profile_add_waveform(dc_pool *pool, dc_load_profile *profile,
                                            const decrest_profile *filtered_profile,
                                            double time_constant_s, double pause_current,
                                            decrest_error *err)
{
    if (!profile->waveform_count) {
        double count =
            ceil(filtered_profile->latency_s / time_constant_s * SAMPLES_PER_TIME_CONSTANT);
        profile->sample_count = (size_t)fmin(fmax(count, MIN_SAMPLE_COUNT), MAX_SAMPLE_COUNT);
        profile->step_s = filtered_profile->latency_s / (double)profile->sample_count;
    }
    double *currents;
    DC_CHECK_ALLOC(currents = DC_NEW(pool, double, profile->sample_count));
    deconvolve_profile(filtered_profile, time_constant_s, currents, profile->sample_count);
    profile->waveforms[profile->waveform_count++] =
        (dc_waveform){.currents = currents,
                      .pause_current = pause_current,
                      .time_constant_s = time_constant_s,
                      .gain = -expm1(-profile->step_s / time_constant_s)};
    return DECREST_OK;
}

double dc_load_profile_compute_mean(const dc_load_profile *profile)
{
    double sum = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        sum += profile->waveforms->currents[i];
    return sum / (double)profile->sample_count;
}

size_t dc_load_profile_get_sample_index(const dc_load_profile *profile,
                                        uint32_t insertion_point_index)
{
    double index = round(profile->insertion_point_times_s[insertion_point_index] / profile->step_s);
    return (size_t)fmin(fmax(index, 0), (double)profile->sample_count);
}

void dc_pauses_insert(dc_pauses *pauses, const dc_load_profile *profile, dc_pause pause)
{
    size_t sample = dc_load_profile_get_sample_index(profile, pause.insertion_point_index);
    size_t index = pauses->count++;
    for (; index && dc_load_profile_get_sample_index(
                        profile, pauses->items[index - 1].insertion_point_index) > sample;
         index--)
        pauses->items[index] = pauses->items[index - 1];
    pauses->items[index] = pause;
}

double dc_pauses_sum_s(const dc_pauses *pauses)
{
    double sum_s = 0;
    for (size_t i = 0; i < pauses->count; i++)
        sum_s += pauses->items[i].duration_s;
    return sum_s;
}

/* Advances *filtered_current over one inference, and returns its maximum. */
static double filter_inference(const dc_load_profile *profile, const dc_waveform *waveform,
                               const dc_pauses *pauses, double *filtered_current,
                               double *filtered_currents)
{
    double value = *filtered_current, peak = value;
    size_t sample = 0;
    for (size_t i = 0; i <= pauses->count; i++) {
        size_t end =
            i < pauses->count
                ? dc_load_profile_get_sample_index(profile, pauses->items[i].insertion_point_index)
                : profile->sample_count;
        for (; sample < end; sample++) {
            value += waveform->gain * (waveform->currents[sample] - value);
            peak = value > peak ? value : peak;
            if (filtered_currents)
                filtered_currents[sample + 1] = value;
        }
        if (i < pauses->count)
            value += (value - waveform->pause_current) *
                     expm1(-pauses->items[i].duration_s / waveform->time_constant_s);
    }
    *filtered_current = value;
    return peak;
}

double dc_load_profile_simulate_peak(const dc_load_profile *profile, size_t waveform_index,
                                     const dc_pauses *pauses, double *filtered_currents)
{
    const dc_waveform *waveform = &profile->waveforms[waveform_index];
    double period_s = dc_load_profile_get_latency_s(profile) + dc_pauses_sum_s(pauses),
           filtered_current = 0;
    filter_inference(profile, waveform, pauses, &filtered_current, NULL);
    filtered_current /=
        -expm1(-period_s / waveform->time_constant_s); /* the periodic steady state */
    if (filtered_currents)
        filtered_currents[0] = filtered_current;
    return filter_inference(profile, waveform, pauses, &filtered_current, filtered_currents);
}

dc_peaks dc_load_profile_predict_peaks(const dc_load_profile *profile, const dc_pauses *pauses)
{
    dc_peaks peaks = {0};
    for (size_t i = 0; i < profile->waveform_count; i++)
        peaks.items[i] = dc_load_profile_simulate_peak(profile, i, pauses, NULL);
    return peaks;
}

/* The minimum idle time that keeps the filtered current at or below `limit`. Idling at a lower
 * current would remove less charge, so the NPU idles only at the limit, with the duty cycle that
 * maintains it. */
static double compute_idle_time_s(const dc_load_profile *profile, double limit, double idle_current)
{
    const dc_waveform *waveform = profile->waveforms;
    double filtered_current = limit, idle_s = 0;
    for (int pass = 0; pass < 2; pass++) { /* the first pass finds the filter's initial state */
        idle_s = 0;
        for (size_t i = 0; i < profile->sample_count; i++) {
            filtered_current += waveform->gain * (waveform->currents[i] - filtered_current);
            idle_s += fmax(filtered_current - limit, 0) / waveform->gain * profile->step_s /
                      (limit - idle_current);
            filtered_current = fmin(filtered_current, limit);
        }
    }
    return idle_s;
}

double dc_load_profile_compute_bound(const dc_load_profile *profile, double added_s,
                                     double idle_current)
{
    enum { BISECTION_COUNT = 30 };
    double low = idle_current, high = dc_load_profile_simulate_peak(profile, DC_NOMINAL_SET_INDEX,
                                                                    &(dc_pauses){0}, NULL);
    for (int i = 0; i < BISECTION_COUNT && low < high; i++) {
        double limit = (low + high) / 2;
        if (compute_idle_time_s(profile, limit, idle_current) > added_s)
            low = limit;
        else
            high = limit;
    }
    return high;
}
