#include "power/clock_match.h"

#include "power/prefix_sums.h"

#include <math.h>

enum { SCORED_RUN_COUNT = 24, MAX_ANCHOR_OFFSET = 4096 };

static const double max_drift = 2e-3;
static const double max_error_fraction = 0.03; /* of an inference's duration */

typedef struct {
    size_t run_index, inference_index;
} run_pair;

/* Sums for a linear regression of y on x. x is a run's start, relative to the first run, and y is
 * its inference's start minus x. */
typedef struct {
    double score; /* each pair adds up to 1, less with a larger timing error */
    double pair_count;
    double x, y, xx, xy;
} pairing_sums;

/* Returns the index, at least `index`, of the interval whose start is nearest `time_s`. */
static size_t find_nearest_start(const dc_interval_list *intervals, size_t index, double time_s)
{
    const dc_interval *items = intervals->items;
    while (index + 1 < intervals->count &&
           items[index + 1].start_s - time_s < time_s - items[index].start_s)
        index++;
    return index;
}

/* Pairs up to `max_run_count` runs, starting at `anchor`. Each start is predicted from the previous
 * pair, so that drift does not accumulate. */
static pairing_sums pair_runs(const dc_interval_list *runs, const dc_interval_list *inferences,
                              run_pair anchor, size_t max_run_count)
{
    pairing_sums sums = {0};
    run_pair previous_pair = anchor;
    size_t inference_index = anchor.inference_index;
    for (size_t i = anchor.run_index; i < runs->count && i - anchor.run_index < max_run_count;
         i++) {
        double elapsed_s = runs->items[i].start_s - runs->items[previous_pair.run_index].start_s;
        double expected_s = inferences->items[previous_pair.inference_index].start_s + elapsed_s;
        inference_index = find_nearest_start(inferences, inference_index, expected_s);
        dc_interval inference = inferences->items[inference_index];
        double tolerance_s =
            max_error_fraction * dc_get_duration(inference) + max_drift * elapsed_s;
        double error = fabs(inference.start_s - expected_s) / tolerance_s;
        if (error > 1)
            continue;
        previous_pair = (run_pair){i, inference_index};
        double x = runs->items[i].start_s - runs->items[0].start_s;
        double y = inference.start_s - x;
        sums.score = sums.score + 1 - error;
        sums.pair_count++;
        sums.x += x;
        sums.y += y;
        sums.xx += x * x;
        sums.xy += x * y;
    }
    return sums;
}

/* Finds the anchor, the first pair of a run and an inference. Either list may start first, and its
 * first item may be a warm-up that the other lacks. A candidate must beat the best score by 10%. */
static run_pair find_best_anchor(const dc_interval_list *runs, const dc_interval_list *inferences,
                                 double expected_offset_s)
{
    size_t nearest_index = find_nearest_start(inferences, 0, expected_offset_s);
    bool is_near = fabs(inferences->items[nearest_index].start_s - expected_offset_s) <
                   dc_get_duration(runs->items[0]) / 4;
    run_pair best_anchor = {0, is_near ? nearest_index : 0};
    double min_score = 1.1 * pair_runs(runs, inferences, best_anchor, SCORED_RUN_COUNT).score;
    for (size_t offset = 0; offset < MAX_ANCHOR_OFFSET; offset++) {
        const run_pair anchors[] = {{0, offset}, {offset, 0}, {1, offset}, {offset, 1}};
        for (size_t i = 0; i < DC_ARRAY_SIZE(anchors); i++) {
            if (anchors[i].run_index >= runs->count ||
                anchors[i].inference_index >= inferences->count)
                continue;
            double score = pair_runs(runs, inferences, anchors[i], SCORED_RUN_COUNT).score;
            if (score > min_score) {
                best_anchor = anchors[i];
                min_score = 1.1 * score;
            }
        }
    }
    return best_anchor;
}

dc_clock_match dc_match_clocks(const dc_interval_list *runs, const dc_interval_list *inferences,
                               double expected_offset_s)
{
    run_pair anchor = find_best_anchor(runs, inferences, expected_offset_s);
    pairing_sums sums = pair_runs(runs, inferences, anchor, SIZE_MAX);
    double count = sums.pair_count;
    double max_count = fmin((double)runs->count, (double)inferences->count);
    double drift = (count * sums.xy - sums.x * sums.y) / (count * sums.xx - sums.x * sums.x);
    return (dc_clock_match){
        .offset_s = (sums.y - drift * sums.x) / count,
        .drift = drift,
        .is_matched = count >= fmax(2, 0.7 * max_count) && fabs(drift) < 5 * max_drift,
    };
}
