/* Tests the prefix sums and the robust statistics of the power analysis. */
#include "support.h"

#include "power/prefix_sums.h"
#include "power/statistics.h"
#include "power/time_warp.h"

static void test_prefix_sums_give_the_mean_of_any_interval(void **state)
{
    fixture *f = *state;
    static const struct {
        double start_s, end_s, mean;
    } cases[] = {{10, 14, 4}, {10.5, 11.5, 2}, {12.2, 12.3, 8}, {0, 10, 1}, {13.5, 99, 4}};
    dc_prefix_sums waveform;
    assert_ok(f, dc_prefix_sums_create(f->pool, (float[]){1, 3, 8, 4}, 4, (dc_interval){10, 14},
                                       &waveform, &f->err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_near(dc_prefix_sums_get_mean(&waveform, cases[i].start_s, cases[i].end_s),
                    cases[i].mean, 1e-9);
    float samples[2];
    dc_prefix_sums_resample(&waveform, (dc_interval){11, 13}, 3, 2, samples);
    assert_near(samples[0], 4, 0);
    assert_near(samples[1], 5, 0);
}

static void test_select_quantile_returns_the_nearest_rank(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 200)) {
        float values[101];
        size_t count = 1 + dc_random_below(&f->random, 101), less_count = 0, at_most_count = 0;
        for (size_t i = 0; i < count; i++)
            values[i] = (float)dc_random_below(&f->random, 20);
        double fraction = dc_random_uniform(&f->random);
        float quantile = dc_select_quantile(values, count, fraction);
        for (size_t i = 0; i < count; i++) {
            less_count += values[i] < quantile;
            at_most_count += values[i] <= quantile;
        }
        double rank = round(fraction * (double)(count - 1));
        assert_at_least(rank, less_count);
        assert_less_than(rank, at_most_count);
    }
}

static void test_columns_are_sorted_for_every_row_count(void **state)
{
    enum { COLUMN_COUNT = 7 };
    fixture *f = *state;
    for (size_t row_count = 1; row_count <= DC_MAX_TRIMMED_COUNT; row_count++) {
        float matrix[DC_MAX_TRIMMED_COUNT][COLUMN_COUNT],
            columns[COLUMN_COUNT][DC_MAX_TRIMMED_COUNT];
        for (size_t i = 0; i < row_count * COLUMN_COUNT; i++)
            matrix[i / COLUMN_COUNT][i % COLUMN_COUNT] =
                columns[i % COLUMN_COUNT][i / COLUMN_COUNT] =
                    (float)dc_random_below(&f->random, 100) - 50;
        dc_sort_columns(&matrix[0][0], row_count, COLUMN_COUNT);
        for (size_t i = 0; i < row_count * COLUMN_COUNT; i++) {
            size_t row = i / COLUMN_COUNT, column = i % COLUMN_COUNT;
            double fraction = (double)row / fmax(1, (double)row_count - 1);
            assert_near(matrix[row][column],
                        dc_select_quantile(columns[column], row_count, fraction), 0);
        }
    }
}

static void test_warp_follows_a_moved_burst(void **state)
{
    enum { COUNT = 200, BURST_INDEX = 90, BURST_LENGTH = 4 };
    (void)state;
    for (int shift = -20; shift <= 20; shift += 5) {
        float reference[COUNT] = {0}, points[COUNT] = {0}, positions[COUNT];
        for (int i = BURST_INDEX; i < BURST_INDEX + BURST_LENGTH; i++)
            reference[i] = points[i + shift] = 3;
        double residual = dc_warp_time(reference, points, COUNT, 0.05f, positions);
        assert_true(shift == 0 || residual < 0.2);
        for (int i = BURST_INDEX; i < BURST_INDEX + BURST_LENGTH; i++)
            assert_near(points[(int)positions[i]], 3, 0);
    }
}

static void test_trimmed_mean_ignores_outliers(void **state)
{
    (void)state;
    assert_near(dc_compute_trimmed_mean((float[]){6, -99, 1, 2, 99}, 5), 3, 0);
    assert_near(dc_compute_trimmed_mean((float[]){2, 1e30f, 1}, 3), 2, 0);
    assert_near(dc_compute_trimmed_mean((float[]){1, 2}, 2), 1.5, 0);
    assert_true(isnan(dc_compute_confidence_margin((float[]){1}, 1)));
}

static void test_confidence_margin_has_95_percent_coverage(void **state)
{
    fixture *f = *state;
    for (size_t count = 2; count <= DC_MAX_TRIMMED_COUNT; count *= 2) {
        int covered_count = 0;
        for (int trial = 0; trial < 2000; trial++) {
            float values[DC_MAX_TRIMMED_COUNT] = {0};
            for (size_t i = 0; i < 6 * count; i++) /* a sum of six uniforms is nearly normal */
                values[i % count] += (float)dc_random_uniform(&f->random) - 0.5f;
            covered_count += fabs(dc_compute_trimmed_mean(values, count)) <=
                             dc_compute_confidence_margin(values, count);
        }
        assert_greater_than(covered_count, 1840);
        assert_less_than(covered_count, 1950);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_prefix_sums_give_the_mean_of_any_interval),
        TEST(test_select_quantile_returns_the_nearest_rank),
        TEST(test_columns_are_sorted_for_every_row_count),
        TEST(test_warp_follows_a_moved_burst),
        TEST(test_trimmed_mean_ignores_outliers),
        TEST(test_confidence_margin_has_95_percent_coverage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
