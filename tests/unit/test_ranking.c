/* The order in which three strategies choose the layer boundaries at which to pause the NPU: papr
 * (highest nearby peak current first), equal (evenly in time) and random. */
#include "split/ranking.h"
#include "support.h"

#include <stdlib.h>

enum { BOUNDARY_COUNT = 9, FIRST_POINT_INDEX = 100 };

/* Boundary i is at i + 1 s, in an inference of 10 s. */
static dc_ranking create_ranking(fixture *f, decrest_strategy strategy)
{
    dc_boundary *boundaries = DC_NEW(f->pool, dc_boundary, BOUNDARY_COUNT);
    for (uint32_t i = 0; i < BOUNDARY_COUNT; i++)
        boundaries[i] = (dc_boundary){.insertion_point_index = FIRST_POINT_INDEX + i,
                                      .time_s = i + 1,
                                      .local_peak = dc_random_below(&f->random, 6)};
    return (dc_ranking){.boundaries = boundaries,
                        .boundary_count = BOUNDARY_COUNT,
                        .latency_s = BOUNDARY_COUNT + 1,
                        .strategy = strategy,
                        .seed = f->seed};
}

/* Returns one digit for each chosen boundary: its index. */
static char *choose_boundaries(fixture *f, const dc_ranking *ranking, size_t max_count)
{
    uint32_t indices[BOUNDARY_COUNT];
    char *digits = DC_NEW(f->pool, char, BOUNDARY_COUNT + 1);
    size_t count = dc_ranking_choose(ranking, max_count, indices);
    for (size_t i = 0; i < count; i++)
        digits[i] = (char)('0' + indices[i] - FIRST_POINT_INDEX);
    return digits;
}

static int compare_peaks_descending(const void *left, const void *right)
{
    const dc_boundary *a = left, *b = right;
    if (a->local_peak != b->local_peak)
        return a->local_peak > b->local_peak ? -1 : 1;
    return a->time_s < b->time_s ? -1 : 1;
}

static void test_papr_sorts_by_local_peak_then_time(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 200)) {
        dc_ranking ranking = create_ranking(f, DECREST_PAPR);
        dc_boundary sorted_boundaries[BOUNDARY_COUNT];
        for (size_t i = 0; i < BOUNDARY_COUNT; i++) {
            ranking.boundaries[i].is_excluded = dc_random_below(&f->random, 4) == 0;
            sorted_boundaries[i] = ranking.boundaries[i];
        }
        qsort(sorted_boundaries, BOUNDARY_COUNT, sizeof *sorted_boundaries,
              compare_peaks_descending);
        char expected[BOUNDARY_COUNT + 1] = "";
        size_t max_count = f->seed % (BOUNDARY_COUNT + 3);
        for (size_t i = 0, count = 0; i < BOUNDARY_COUNT && count < max_count; i++)
            if (!sorted_boundaries[i].is_excluded)
                expected[count++] =
                    (char)('0' + sorted_boundaries[i].insertion_point_index - FIRST_POINT_INDEX);
        assert_string_equal(choose_boundaries(f, &ranking, max_count), expected);
    }
}

static void test_equal_divides_time_evenly(void **state)
{
    fixture *f = *state;
    dc_ranking ranking = create_ranking(f, DECREST_EQUAL);
    assert_string_equal(choose_boundaries(f, &ranking, 1), "4");
    assert_string_equal(choose_boundaries(f, &ranking, 4), "1357");
    assert_string_equal(choose_boundaries(f, &ranking, 9), "012345678");

    ranking.boundaries[3].is_excluded = true;
    ranking.boundaries[4].time_s = 4.5;
    assert_string_equal(choose_boundaries(f, &ranking, 4), "1457");

    /* The last boundary is nearest to every ideal time, but is used once. */
    ranking.latency_s = 100;
    assert_string_equal(choose_boundaries(f, &ranking, 3), "876");
}

static void test_random_is_uniform_over_seeds(void **state)
{
    enum { EXPECTED_COUNT = 200 };
    fixture *f = *state;
    size_t first_counts[BOUNDARY_COUNT] = {0};
    while (next_seed(f, EXPECTED_COUNT * BOUNDARY_COUNT)) {
        dc_ranking ranking = create_ranking(f, DECREST_RANDOM);
        first_counts[*choose_boundaries(f, &ranking, 1) - '0']++;
    }
    for (size_t i = 0; i < BOUNDARY_COUNT; i++)
        assert_near(first_counts[i], EXPECTED_COUNT, 4 * sqrt(EXPECTED_COUNT));
}

static void test_random_order_depends_only_on_seed(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        dc_ranking ranking = create_ranking(f, DECREST_RANDOM);
        char *expected = choose_boundaries(f, &ranking, BOUNDARY_COUNT);
        assert_int_equal(strlen(expected), BOUNDARY_COUNT);

        ranking = create_ranking(f, DECREST_RANDOM); /* with other local peaks */
        char *excluded_digit = &expected[f->seed % BOUNDARY_COUNT];
        ranking.boundaries[*excluded_digit - '0'].is_excluded = true;
        memmove(excluded_digit, excluded_digit + 1, strlen(excluded_digit));
        assert_string_equal(choose_boundaries(f, &ranking, BOUNDARY_COUNT), expected);

        ranking.seed++;
        assert_string_not_equal(choose_boundaries(f, &ranking, BOUNDARY_COUNT), expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_papr_sorts_by_local_peak_then_time),
        TEST(test_equal_divides_time_evenly),
        TEST(test_random_is_uniform_over_seeds),
        TEST(test_random_order_depends_only_on_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
