/* The significance test of an A/B test: a paired randomization test, with the max-T adjustment of
 * Westfall and Young for multiple comparisons.
 *
 * If the variant has no effect, the random order within a pair gives its difference either sign
 * with equal probability, whatever the device's drift and autocorrelation. So the null distribution
 * is that of the same differences with random signs. */
#ifndef DC_ABTEST_RANDOMIZATION_H
#define DC_ABTEST_RANDOMIZATION_H

#include <stddef.h>

/* A group is a band of charge, or all pairs. A series is one metric's differences. */
enum { DC_AB_GROUP_COUNT = 22, DC_AB_OVERALL_GROUP = DC_AB_GROUP_COUNT - 1 };
enum { DC_AB_SERIES_COUNT = 4, DC_AB_RESAMPLE_COUNT = 999 };

typedef struct {
    size_t group_index;                     /* every pair is in DC_AB_OVERALL_GROUP too */
    double differences[DC_AB_SERIES_COUNT]; /* 0 if unknown */
} dc_ab_pair_differences;

typedef struct {
    /* The sum of the differences over the root of their sum of squares; 0 if all are 0. */
    double scores[DC_AB_GROUP_COUNT][DC_AB_SERIES_COUNT];

    double null_maxima[DC_AB_RESAMPLE_COUNT]; /* the largest absolute score of each resample */
} dc_ab_randomization;

/* Deterministic: equal differences give equal results. */
void dc_ab_randomization_run(const dc_ab_pair_differences *pairs, size_t pair_count,
                             dc_ab_randomization *result);

/* The probability, with no effect, that any score is at least as far from 0 as `score`. */
double dc_ab_randomization_get_p_value(const dc_ab_randomization *randomization, double score);

#endif
