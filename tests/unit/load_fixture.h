/* Synthetic load profiles (the NPU's unfiltered current during one inference) with a sample period
 * of 1 s, and a reference implementation of the supply's low-pass filter. At an insertion point, a
 * pause can lower the current to IDLE_CURRENT. */
#ifndef TESTS_UNIT_LOAD_FIXTURE_H
#define TESTS_UNIT_LOAD_FIXTURE_H

#include "split/load_profile.h"
#include "support.h"

#define IDLE_CURRENT 0.25

static inline double generate_uniform(fixture *f, double min, double max)
{
    return min + (max - min) * dc_random_uniform(&f->random);
}

static inline void add_waveform(fixture *f, dc_load_profile *profile, const double *currents,
                                double time_constant_s)
{
    profile->waveforms[profile->waveform_count++] = (dc_waveform){
        .currents = dc_pool_copy(f->pool, currents, profile->sample_count, sizeof *currents),
        .pause_current = IDLE_CURRENT,
        .time_constant_s = time_constant_s,
        .gain = 1 - exp(-1 / time_constant_s)};
}

/* Returns a piecewise constant load: layers of random duration that draw 0.5 to 3 A. */
static inline double *generate_currents(fixture *f, size_t sample_count)
{
    double *currents = DC_NEW(f->pool, double, sample_count);
    for (size_t i = 0; i < sample_count; i++)
        currents[i] =
            i && dc_random_below(&f->random, 16) ? currents[i - 1] : generate_uniform(f, 0.5, 3);
    return currents;
}

/* A profile with no waveform. Each of `insertion_point_count` equal intervals has one insertion
 * point. */
static inline dc_load_profile create_profile(fixture *f, size_t sample_count,
                                             size_t insertion_point_count)
{
    dc_load_profile profile = {.sample_count = sample_count,
                               .step_s = 1,
                               .insertion_point_times_s =
                                   DC_NEW(f->pool, double, insertion_point_count)};
    for (size_t i = 0; i < insertion_point_count; i++) {
        size_t width = sample_count / insertion_point_count;
        profile.insertion_point_times_s[i] =
            (double)(i * width + dc_random_below(&f->random, (uint32_t)width));
    }
    return profile;
}

/* Inserts the pauses as samples, and filters the waveform repeatedly until it has converged. The
 * pauses last an integer number of samples. */
static inline decrest_profile compute_reference_profile(fixture *f, const dc_load_profile *profile,
                                                        size_t waveform_index,
                                                        const dc_pauses *pauses)
{
    const dc_waveform *waveform = &profile->waveforms[waveform_index];
    DC_LIST(double) currents = {0};
    for (size_t sample = 0; sample <= profile->sample_count; sample++) {
        for (const dc_pause *pause = pauses->items; pause < pauses->items + pauses->count; pause++)
            if (profile->insertion_point_times_s[pause->insertion_point_index] == (double)sample)
                for (long i = 0; i < lround(pause->duration_s); i++)
                    assert_true(DC_PUSH(f->pool, currents, waveform->pause_current));
        if (sample < profile->sample_count)
            assert_true(DC_PUSH(f->pool, currents, waveform->currents[sample]));
    }

    float *values = DC_NEW(f->pool, float, currents.count);
    double decay_factor = exp(-1 / waveform->time_constant_s), filtered_current = 0, peak = 0;
    size_t period_count =
        2 + (size_t)(30 * waveform->time_constant_s / (double)profile->sample_count);
    for (size_t period = 0; period <= period_count; period++)
        for (size_t i = 0; i < currents.count; i++) {
            filtered_current =
                currents.items[i] + (filtered_current - currents.items[i]) * decay_factor;
            peak = fmax(peak, filtered_current);
            values[i] = (float)filtered_current;
        }
    return (decrest_profile){.values = values,
                             .count = currents.count,
                             .step_s = 1,
                             .latency_s = (double)currents.count,
                             .peak = peak};
}

#endif
