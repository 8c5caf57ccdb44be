/* Tests the confidence interval of the regression of the onset (the supply voltage below which a
 * device throttles) on a model's peak current. Each pass (decrest_descent) of a voltage sweep
 * measures one onset. A margin is the half-width of a 95% interval. */
#include "normal_distribution.h"
#include "support.h"

#include "base/number.h"
#include "sweep/onset_line.h"

#include <stdio.h>
#include <stdlib.h>

enum { TRIAL_COUNT = 1000, MAX_REPEAT_COUNT = 5, MAX_PEAK_COUNT = 20 };

static const double intercept_v = 3, slope_v_per_a = 0.147;

typedef struct {
    const char *title;
    double model_v, pass_v; /* the standard deviations of a model's bias, and of a pass */
    double step_v;
    uint32_t min_repeat_count, max_repeat_count;
    double range_a;       /* of the models' peak currents */
    double peak_fraction; /* the relative standard deviation of each pass's measured peak */
} sweep_design;

static const sweep_design designs[] = {
    {"no noise", 0, 0, 0.01, 5, 5, 1.7, 0},
    {"pass 10 mV", 0, 0.01, 0.01, 5, 5, 1.7, 0},
    {"bias 5 mV", 0.005, 0, 0.01, 5, 5, 1.7, 0},
    {"bias 20 mV, pass 5 mV", 0.02, 0.005, 0.01, 5, 5, 1.7, 0},
    {"one pass", 0.02, 0.005, 0.01, 1, 1, 1.7, 0},
    {"1 to 5 passes", 0.005, 0.02, 0.01, 1, 5, 1.7, 0},
    {"50 mV steps", 0.005, 0.005, 0.05, 5, 5, 1.7, 0},
    {"peaks within 0.3 A", 0.02, 0.005, 0.01, 5, 5, 0.3, 0},
    {"peaks vary by 0.5%", 0.02, 0.005, 0.01, 5, 5, 1.7, 0.005},
};

static int compare_peaks(const void *left, const void *right)
{
    const decrest_descent *a = left, *b = right;
    return dc_compare_values(a->peak_a, b->peak_a);
}

/* The peaks are evenly spaced, with a random offset of up to half of the spacing. */
static dc_onset_line fit_simulated_sweep(dc_random *random, const sweep_design *design,
                                         size_t peak_count)
{
    decrest_descent passes[MAX_PEAK_COUNT * MAX_REPEAT_COUNT];
    size_t pass_count = 0;
    for (size_t i = 0; i < peak_count; i++) {
        double position = ((double)i + dc_random_uniform(random) / 2) / ((double)peak_count - 0.5);
        double peak_a = 1.5 + design->range_a * position;
        double model_onset_v =
            intercept_v + slope_v_per_a * peak_a + design->model_v * draw_normal(random);
        double extra_count = design->max_repeat_count - design->min_repeat_count + 1;
        uint32_t repeat_count =
            design->min_repeat_count + (uint32_t)(extra_count * dc_random_uniform(random));
        for (uint32_t repeat = 1; repeat <= repeat_count; repeat++) {
            double onset_v = model_onset_v + design->pass_v * draw_normal(random);
            passes[pass_count++] = (decrest_descent){
                .peak_a = peak_a * (1 + design->peak_fraction * draw_normal(random)),
                .onset_v = (floor(onset_v / design->step_v) + 0.5) * design->step_v};
        }
    }
    qsort(passes, pass_count, sizeof *passes, compare_peaks);
    return dc_onset_line_fit(passes, pass_count, design->step_v);
}

static bool is_covered(decrest_statistic statistic, double true_value)
{
    return fabs(statistic.value - true_value) <= statistic.margin;
}

/* Fractions of the trials. */
typedef struct {
    double slope, intercept, band;
    double significant, significant_and_covered; /* of the slope */
} interval_coverage;

static interval_coverage measure_coverage(dc_random *random, const sweep_design *design,
                                          size_t peak_count)
{
    const double weight = 1 / (double)TRIAL_COUNT, band_peak_a = 1.5 + design->range_a / 2;
    interval_coverage coverage = {0};
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        dc_onset_line line = fit_simulated_sweep(random, design, peak_count);
        bool is_slope_covered = is_covered(line.slope_v_per_a, slope_v_per_a);
        bool is_significant = line.slope_v_per_a.value > line.slope_v_per_a.margin;
        coverage.slope += weight * is_slope_covered;
        coverage.intercept += weight * is_covered(dc_onset_line_evaluate(&line, 0), intercept_v);
        coverage.band += weight * is_covered(dc_onset_line_evaluate(&line, band_peak_a),
                                             intercept_v + slope_v_per_a * band_peak_a);
        coverage.significant += weight * is_significant;
        coverage.significant_and_covered += weight * (is_significant && is_slope_covered);
    }
    return coverage;
}

/* Prints the coverage table of docs/bench.md. */
static void test_intervals_cover_the_true_line(void **state)
{
    fixture *f = *state;
    static const size_t peak_counts[] = {3, 4, 8, MAX_PEAK_COUNT};
    for (const sweep_design *design = designs; design < designs + DC_ARRAY_SIZE(designs);
         design++) {
        for (size_t i = 0; i < DC_ARRAY_SIZE(peak_counts); i++) {
            interval_coverage coverage = measure_coverage(&f->random, design, peak_counts[i]);
            printf("%s, %zu peaks: slope %.1f%%, intercept %.1f%%, band %.1f%%; %.1f%% are "
                   "significant, with a coverage of %.1f%%\n",
                   design->title, peak_counts[i], 100 * coverage.slope, 100 * coverage.intercept,
                   100 * coverage.band, 100 * coverage.significant,
                   100 * coverage.significant_and_covered / coverage.significant);
            assert_at_least(fmin(coverage.slope, fmin(coverage.intercept, coverage.band)), 0.9);
            if (design->model_v > design->step_v && design->max_repeat_count > 1)
                assert_less_than(coverage.slope, 0.98);
        }
    }
}

static void test_two_peaks_give_a_slope_without_an_interval(void **state)
{
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(designs); i++) {
        for (int trial = 0; trial < 100; trial++) {
            dc_onset_line line = fit_simulated_sweep(&f->random, &designs[i], 2);
            assert_true(isfinite(line.slope_v_per_a.value));
            assert_true(isnan(line.slope_v_per_a.margin));
            assert_true(isnan(dc_onset_line_evaluate(&line, 0).margin));
        }
    }
}

static void test_margin_uses_the_t_quantile(void **state)
{
    (void)state;
    static const double t_quantiles[] = {12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469};
    for (size_t count = 3; count < 3 + DC_ARRAY_SIZE(t_quantiles); count++) {
        /* A constant 3 V, with residuals of 1, -2 and 1 at the first three points. */
        static const double onsets_v[MAX_PEAK_COUNT] = {4, 1, 4, 3, 3, 3, 3, 3};
        decrest_descent passes[MAX_PEAK_COUNT];
        for (size_t i = 0; i < count; i++)
            passes[i] = (decrest_descent){.repeat = 1, .peak_a = (double)i, .onset_v = onsets_v[i]};
        dc_onset_line line = dc_onset_line_fit(passes, count, 0);
        assert_near(line.slope_v_per_a.value, 0, 1e-12);
        assert_near(line.residual_margin_v,
                    t_quantiles[count - 3] * sqrt(6.0 / (double)(count - 2)), 2e-4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_intervals_cover_the_true_line),
        TEST(test_two_peaks_give_a_slope_without_an_interval),
        TEST(test_margin_uses_the_t_quantile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
