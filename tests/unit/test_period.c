/* Tests the detection of a waveform's period, and the template matching of its repetitions. */
#include "support.h"

#include "power/period.h"
#include "power/template_match.h"

enum { SAMPLE_COUNT = 40000, LEVEL_COUNT = 12, OVERSAMPLING_FACTOR = 8 };

static const dc_interval full_span = {0, SAMPLE_COUNT}; /* one sample per second */

/* One period is a sequence of random levels. Its second half is a blend of the first half, with
 * the weight `similarity`, and new levels. */
static dc_prefix_sums create_periodic_waveform(fixture *f, double period_s, double similarity,
                                               double noise)
{
    double levels[LEVEL_COUNT];
    for (size_t i = 0; i < LEVEL_COUNT; i++) {
        double level = 1 + 2 * dc_random_uniform(&f->random);
        levels[i] = i < LEVEL_COUNT / 2
                        ? level
                        : similarity * levels[i - LEVEL_COUNT / 2] + (1 - similarity) * level;
    }
    levels[0] = 4; /* so that the halves always differ */
    static float samples[SAMPLE_COUNT];
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        samples[i] = (float)(noise * (dc_random_uniform(&f->random) - 0.5));
        for (int j = 0; j < OVERSAMPLING_FACTOR; j++) {
            double phase = fmod(((double)i + j / (double)OVERSAMPLING_FACTOR) / period_s, 1);
            samples[i] +=
                (float)levels[(size_t)(phase * (double)LEVEL_COUNT)] / (float)OVERSAMPLING_FACTOR;
        }
    }
    dc_prefix_sums waveform;
    assert_ok(f,
              dc_prefix_sums_create(f->pool, samples, SAMPLE_COUNT, full_span, &waveform, &f->err));
    return waveform;
}

/* The candidate from the narrowest window, among those that correlate about as well as the best. */
static dc_period_candidate get_strongest_period(dc_period_candidates periods)
{
    dc_period_candidate strongest_period = {0};
    for (size_t i = 0; i < periods.count; i++)
        if (periods.items[i].autocorrelation > strongest_period.autocorrelation - 0.1)
            strongest_period = periods.items[i];
    return strongest_period;
}

static void test_candidates_include_the_fundamental_period(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 60)) {
        double period_s = 10 * pow(500, dc_random_uniform(&f->random));
        dc_prefix_sums waveform = create_periodic_waveform(f, period_s, 0.4, 0.3);
        dc_period_candidates periods =
            dc_find_periods(&waveform, full_span, full_span.end_s / 2, 0);
        size_t fundamental_count = 0;
        for (size_t i = 0; i < periods.count; i++)
            fundamental_count += dc_is_near(periods.items[i].period_s, period_s, 0.02);
        assert_at_least(fundamental_count, 1);

        dc_claims claims = {.waveform = &waveform,
                            .is_claimed = DC_NEW(f->pool, bool, SAMPLE_COUNT)};
        dc_interval_list exemplars = {0};
        for (int i = 0; i < 7; i++)
            assert_true(
                DC_PUSH(f->pool, exemplars, (dc_interval){i * period_s, (i + 1) * period_s}));
        dc_template_query query = {.template = dc_shape_combine(&waveform, &exemplars, 0, 0.5),
                                   .duration_s = period_s,
                                   .correlation = 0.98,
                                   .range = full_span};
        dc_interval_list matches;
        assert_ok(f, dc_match_template(f->pool, claims, &query, &matches, &f->err));
        assert_near(matches.count, full_span.end_s / period_s, 2);
    }
}

static void test_hint_selects_a_multiple_of_the_period(void **state)
{
    dc_prefix_sums waveform = create_periodic_waveform(*state, 100, 0, 0);
    dc_period_candidates periods = dc_find_periods(&waveform, full_span, full_span.end_s / 2, 290);
    assert_near(get_strongest_period(periods).period_s, 300, 1);
}

static void test_noise_has_no_strong_period(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        dc_prefix_sums waveform = create_periodic_waveform(f, 1e9, 0, 2);
        dc_period_candidates periods =
            dc_find_periods(&waveform, full_span, full_span.end_s / 2, 0);
        assert_true(get_strongest_period(periods).autocorrelation < 0.6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_candidates_include_the_fundamental_period),
        TEST(test_hint_selects_a_multiple_of_the_period),
        TEST(test_noise_has_no_strong_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
