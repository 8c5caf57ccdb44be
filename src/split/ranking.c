#include "split/ranking.h"

#include "base/random.h"

#include <math.h>

const char *const *decrest_strategy_names(void)
{
    static const char *const names[] = {"spread", "papr", "equal", "random", NULL};
    return names;
}

/* Higher is better. `time_fraction` is the ideal time of the next equally spaced barrier, as a
 * fraction of the latency. */
static double compute_score(const dc_ranking *ranking, const dc_boundary *boundary,
                            double time_fraction)
{
    if (ranking->strategy == DECREST_PAPR)
        return boundary->local_peak;
    if (ranking->strategy == DECREST_EQUAL)
        return -fabs(boundary->time_s - time_fraction * ranking->latency_s);
    /* The score depends only on the seed and the point, so excluding a boundary does not reorder
     * the others. */
    dc_random random = {.state = ranking->seed};
    random.state = dc_random_next(&random) + boundary->insertion_point_index;
    return dc_random_uniform(&random);
}

static bool contains_index(const uint32_t *insertion_point_indices, size_t count,
                           uint32_t insertion_point_index)
{
    for (size_t i = 0; i < count; i++)
        if (insertion_point_indices[i] == insertion_point_index)
            return true;
    return false;
}

size_t dc_ranking_choose(const dc_ranking *ranking, size_t max_count,
                         uint32_t *insertion_point_indices)
{
    size_t count = 0;
    while (count < max_count) {
        const dc_boundary *best_boundary = NULL;
        double best_score = -INFINITY,
               time_fraction = (double)(count + 1) / (double)(max_count + 1);
        for (size_t i = 0; i < ranking->boundary_count; i++) {
            const dc_boundary *boundary = &ranking->boundaries[i];
            double score = compute_score(ranking, boundary, time_fraction);
            if (!boundary->is_excluded && score > best_score &&
                !contains_index(insertion_point_indices, count, boundary->insertion_point_index)) {
                best_boundary = boundary;
                best_score = score;
            }
        }
        if (!best_boundary)
            break;
        insertion_point_indices[count++] = best_boundary->insertion_point_index;
    }
    return count;
}
