/* A load profile is the NPU's current during one inference, before the supply's low-pass filter.
 * These tests cover its deconvolution, the simulation of pauses, and the lower bound on the
 * peak. */
#include "load_fixture.h"

enum { SAMPLE_COUNT = 300, POINT_COUNT = 12 };

static const dc_pauses no_pauses;

static dc_load_profile generate_profile(fixture *f, double time_constant_s)
{
    dc_load_profile profile = create_profile(f, SAMPLE_COUNT, POINT_COUNT);
    add_waveform(f, &profile, generate_currents(f, SAMPLE_COUNT), time_constant_s);
    return profile;
}

/* The pauses are inserted in random order, and several may share an insertion point. */
static dc_pauses generate_pauses(fixture *f, const dc_load_profile *profile)
{
    dc_pauses pauses = {0};
    for (uint32_t i = dc_random_below(&f->random, POINT_COUNT); i > 0; i--)
        dc_pauses_insert(
            &pauses, profile,
            (dc_pause){.insertion_point_index = dc_random_below(&f->random, POINT_COUNT),
                       .duration_s = 1 + dc_random_below(&f->random, 20)});
    return pauses;
}

static dc_load_profile filter_and_deconvolve(fixture *f, const dc_load_profile *source)
{
    dc_load_profile profile = {0};
    decrest_profile filtered_profile = compute_reference_profile(f, source, 0, &no_pauses);
    assert_ok(f, dc_load_profile_add_waveform(f->pool, &profile, &filtered_profile,
                                              source->waveforms->time_constant_s, IDLE_CURRENT,
                                              &f->err));
    return profile;
}

/* At 30 samples per time constant, nothing is resampled. */
static void test_deconvolution_inverts_filter(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        dc_load_profile source = generate_profile(f, 30),
                        profile = filter_and_deconvolve(f, &source);
        assert_int_equal(profile.sample_count, SAMPLE_COUNT);
        assert_near(profile.waveforms->gain, source.waveforms->gain, 1e-12);
        for (size_t i = 0; i < SAMPLE_COUNT; i++)
            assert_near(profile.waveforms->currents[i], source.waveforms->currents[i], 1e-4);
    }
}

static void test_resampling_conserves_charge_latency_and_peak(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        dc_load_profile source = generate_profile(f, exp(generate_uniform(f, 0, 6)));
        dc_load_profile profile = filter_and_deconvolve(f, &source);
        double charge = 0, peak = compute_reference_profile(f, &source, 0, &no_pauses).peak;
        for (size_t i = 0; i < SAMPLE_COUNT; i++)
            charge += source.waveforms->currents[i];
        assert_near(dc_load_profile_get_latency_s(&profile), SAMPLE_COUNT, 1e-9);
        assert_near(dc_load_profile_compute_mean(&profile), charge / (double)SAMPLE_COUNT, 1e-5);
        assert_near(dc_load_profile_simulate_peak(&profile, 0, &no_pauses, NULL), peak,
                    0.01 * peak);
    }
}

static void test_simulation_equals_reference_filter(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 100)) {
        dc_load_profile profile = generate_profile(f, generate_uniform(f, 2, 40));
        add_waveform(f, &profile, generate_currents(f, SAMPLE_COUNT),
                     generate_uniform(f, 40, 1000));
        profile.insertion_point_times_s[0] = 0;
        profile.insertion_point_times_s[POINT_COUNT - 1] = SAMPLE_COUNT;
        dc_pauses pauses = generate_pauses(f, &profile);
        dc_peaks peaks = dc_load_profile_predict_peaks(&profile, &pauses);
        for (size_t w = 0; w < profile.waveform_count; w++) {
            decrest_profile expected = compute_reference_profile(f, &profile, w, &pauses);
            assert_near(peaks.items[w], expected.peak, 1e-9);
            assert_near((double)SAMPLE_COUNT + dc_pauses_sum_s(&pauses), expected.latency_s, 0);

            double filtered_currents[SAMPLE_COUNT + 1];
            dc_load_profile_simulate_peak(&profile, w, &pauses, filtered_currents);
            assert_near(filtered_currents[0], expected.values[expected.count - 1], 1e-6);
            for (size_t sample = 0; sample < SAMPLE_COUNT; sample++) {
                size_t index = sample;
                for (size_t i = 0; i < pauses.count; i++)
                    if (profile.insertion_point_times_s[pauses.items[i].insertion_point_index] <=
                        (double)sample)
                        index += (size_t)pauses.items[i].duration_s;
                assert_near(filtered_currents[sample + 1], expected.values[index], 1e-6);
            }
        }
    }
}

static void test_sample_indices_are_rounded_and_clamped(void **state)
{
    (void)state;
    double times_s[] = {-1, 0.2, 0.3, 4.9, 7};
    static const size_t expected[] = {0, 0, 1, 10, 10};
    dc_load_profile profile = {
        .sample_count = 10, .step_s = 0.5, .insertion_point_times_s = times_s};
    for (uint32_t i = 0; i < DC_ARRAY_SIZE(times_s); i++)
        assert_int_equal(dc_load_profile_get_sample_index(&profile, i), expected[i]);
}

static void test_bound_is_at_most_peak_with_any_pauses(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 300)) {
        dc_load_profile profile = generate_profile(f, exp(generate_uniform(f, 1, 7)));
        dc_pauses pauses = generate_pauses(f, &profile);
        double bound =
            dc_load_profile_compute_bound(&profile, dc_pauses_sum_s(&pauses), IDLE_CURRENT);
        double peak = compute_reference_profile(f, &profile, 0, &pauses).peak;
        assert_at_most(bound, peak + 1e-6);
        if (!pauses.count)
            assert_near(bound, peak, 1e-6);
    }
}

/* The filtered current rises from idle to the limit. The remainder of the burst then runs at the
 * duty cycle whose mean current is the limit. */
static void test_bound_of_rectangular_burst_matches_closed_form(void **state)
{
    enum { LONG_SAMPLE_COUNT = 4000, BURST_START = 1500, BURST_SAMPLE_COUNT = 600 };
    fixture *f = *state;
    while (next_seed(f, 20)) {
        double burst_current = generate_uniform(f, 2, 4),
               time_constant_s = generate_uniform(f, 100, 200);
        double limit = burst_current * generate_uniform(f, 0.4, 0.8), currents[LONG_SAMPLE_COUNT];
        for (size_t i = 0; i < LONG_SAMPLE_COUNT; i++)
            currents[i] = i >= BURST_START && i < BURST_START + BURST_SAMPLE_COUNT ? burst_current
                                                                                   : IDLE_CURRENT;
        dc_load_profile profile = create_profile(f, LONG_SAMPLE_COUNT, 1);
        add_waveform(f, &profile, currents, time_constant_s);

        double rise_s =
            time_constant_s * log((burst_current - IDLE_CURRENT) / (burst_current - limit));
        double added_s = ((double)BURST_SAMPLE_COUNT - rise_s) * (burst_current - limit) /
                         (limit - IDLE_CURRENT);
        assert_near(dc_load_profile_compute_bound(&profile, added_s, IDLE_CURRENT), limit, 1e-4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_deconvolution_inverts_filter),
        TEST(test_resampling_conserves_charge_latency_and_peak),
        TEST(test_simulation_equals_reference_filter),
        TEST(test_sample_indices_are_rounded_and_clamped),
        TEST(test_bound_is_at_most_peak_with_any_pauses),
        TEST(test_bound_of_rectangular_burst_matches_closed_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
