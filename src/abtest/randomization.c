#include "abtest/randomization.h"

#include "base/random.h"

#include <math.h>
#include <stdbool.h>

typedef struct {
    double values[DC_AB_GROUP_COUNT][DC_AB_SERIES_COUNT];
} series_sums;

static void add_to_groups(series_sums *sums, size_t group_index, size_t series_index, double value)
{
    sums->values[DC_AB_OVERALL_GROUP][series_index] += value;
    if (group_index != DC_AB_OVERALL_GROUP)
        sums->values[group_index][series_index] += value;
}

/* Stores the scores, with random signs unless `random` is NULL. Returns the largest magnitude. */
static double compute_scores(const dc_ab_pair_differences *pairs, size_t pair_count,
                             const series_sums *squares, dc_random *random,
                             double scores[DC_AB_GROUP_COUNT][DC_AB_SERIES_COUNT])
{
    series_sums sums = {0};
    for (size_t i = 0; i < pair_count; i++) {
        double sign = random && dc_random_below(random, 2) ? -1 : 1;
        for (size_t k = 0; k < DC_AB_SERIES_COUNT; k++)
            add_to_groups(&sums, pairs[i].group_index, k, sign * pairs[i].differences[k]);
    }
    double max_score = 0;
    for (size_t i = 0; i < DC_AB_GROUP_COUNT; i++) {
        for (size_t k = 0; k < DC_AB_SERIES_COUNT; k++) {
            double square_sum = squares->values[i][k];
            scores[i][k] = square_sum > 0 ? sums.values[i][k] / sqrt(square_sum) : 0;
            max_score = fabs(scores[i][k]) > max_score ? fabs(scores[i][k]) : max_score;
        }
    }
    return max_score;
}

void dc_ab_randomization_run(const dc_ab_pair_differences *pairs, size_t pair_count,
                             dc_ab_randomization *result)
{
    series_sums squares = {0};
    for (size_t i = 0; i < pair_count; i++)
        for (size_t k = 0; k < DC_AB_SERIES_COUNT; k++)
            add_to_groups(&squares, pairs[i].group_index, k,
                          pairs[i].differences[k] * pairs[i].differences[k]);
    dc_random random = {0};
    for (size_t i = 0; i < DC_AB_RESAMPLE_COUNT; i++)
        result->null_maxima[i] =
            compute_scores(pairs, pair_count, &squares, &random, result->scores);
    compute_scores(pairs, pair_count, &squares, NULL, result->scores);
}

double dc_ab_randomization_get_p_value(const dc_ab_randomization *randomization, double score)
{
    static const double TIE_TOLERANCE = 1e-9;
    size_t count = 1; /* the observed signs are a resample too */
    for (size_t i = 0; i < DC_AB_RESAMPLE_COUNT; i++)
        count += randomization->null_maxima[i] >= fabs(score) - TIE_TOLERANCE;
    return (double)count / (DC_AB_RESAMPLE_COUNT + 1);
}
