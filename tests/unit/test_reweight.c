/* Correcting a load profile, the predicted unfiltered current of one inference, with a synthetic
 * measurement. Two pauses of the NPU divide the inference into three intervals. */
#include "load_fixture.h"

#include "autotune/reweight.h"

enum { INTERVAL_COUNT = 3, INTERVAL_SAMPLE_COUNT = 100 };
enum { SAMPLE_COUNT = INTERVAL_COUNT * INTERVAL_SAMPLE_COUNT };

static const double PAUSE_S = 20, TIME_CONSTANT_S = 8;

/* Two waveforms of a constant load, which is scaled by `factors` in the three intervals. */
static dc_load_profile create_load(fixture *f, const double *factors)
{
    dc_load_profile profile = create_profile(f, SAMPLE_COUNT, INTERVAL_COUNT - 1);
    double currents[SAMPLE_COUNT];
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        currents[i] = 2 * factors[i / INTERVAL_SAMPLE_COUNT];
    add_waveform(f, &profile, currents, TIME_CONSTANT_S);
    add_waveform(f, &profile, currents, 2 * TIME_CONSTANT_S);
    profile.insertion_point_times_s[0] = INTERVAL_SAMPLE_COUNT;
    profile.insertion_point_times_s[1] = 2 * INTERVAL_SAMPLE_COUNT;
    return profile;
}

static dc_pauses create_pauses(double first_pause_s, double second_pause_s)
{
    return (dc_pauses){.items = {{.insertion_point_index = 0, .duration_s = first_pause_s},
                                 {.insertion_point_index = 1, .duration_s = second_pause_s}},
                       .count = 2};
}

static void assert_loads_near(const dc_load_profile *actual, const dc_load_profile *expected)
{
    for (size_t w = 0; w < actual->waveform_count; w++)
        for (size_t i = 0; i < SAMPLE_COUNT; i++)
            assert_near(actual->waveforms[w].currents[i], expected->waveforms[w].currents[i], 1e-3);
}

static const double unit_factors[INTERVAL_COUNT] = {1, 1, 1};

/* Inferences run back to back, so the low-pass filter's output at the end of the last interval
 * carries into the first. The last factor is at most the first, so that this value is not the first
 * interval's peak. The measured pause durations differ from the planned ones. */
static void test_load_of_each_interval_is_recovered(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 30)) {
        double factors[] = {generate_uniform(f, 1, 1.1), generate_uniform(f, 0.9, 1.1),
                            generate_uniform(f, 0.9, 1)};
        dc_load_profile true_profile = create_load(f, factors),
                        profile = create_load(f, unit_factors);
        dc_pauses pauses = create_pauses(PAUSE_S, 2 * PAUSE_S);
        decrest_profile captured_profile = compute_reference_profile(f, &true_profile, 0, &pauses);
        double planned_pause_s = PAUSE_S * generate_uniform(f, 0.2, 5);
        assert_ok(f, dc_load_profile_reweight(f->pool, &profile,
                                              create_pauses(planned_pause_s, 2 * planned_pause_s),
                                              &captured_profile, &f->err));
        assert_loads_near(&profile, &true_profile);
    }
}

static void test_capture_equal_to_prediction_leaves_profile_unchanged(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 30)) {
        dc_load_profile profile = create_profile(f, SAMPLE_COUNT, 2), original_profile = profile;
        const double *currents = generate_currents(f, SAMPLE_COUNT);
        add_waveform(f, &profile, currents, TIME_CONSTANT_S);
        add_waveform(f, &original_profile, currents, TIME_CONSTANT_S);
        dc_pauses pauses = create_pauses(PAUSE_S, PAUSE_S);
        pauses.count = f->seed % 3;
        decrest_profile captured_profile = compute_reference_profile(f, &profile, 0, &pauses);
        assert_ok(f,
                  dc_load_profile_reweight(f->pool, &profile, pauses, &captured_profile, &f->err));
        assert_loads_near(&profile, &original_profile);
    }
}

static void test_correction_factor_is_clamped(void **state)
{
    fixture *f = *state;
    dc_load_profile true_profile = create_load(f, (const double[]){3, 0.3, 1});
    dc_load_profile profile = create_load(f, unit_factors);
    dc_pauses pauses = create_pauses(4 * PAUSE_S, 4 * PAUSE_S);
    decrest_profile captured_profile = compute_reference_profile(f, &true_profile, 0, &pauses);
    assert_ok(f, dc_load_profile_reweight(f->pool, &profile, pauses, &captured_profile, &f->err));
    dc_load_profile expected = create_load(f, (const double[]){1.15, 1 / 1.15, 1});
    assert_loads_near(&profile, &expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_load_of_each_interval_is_recovered),
        TEST(test_capture_equal_to_prediction_leaves_profile_unchanged),
        TEST(test_correction_factor_is_clamped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
