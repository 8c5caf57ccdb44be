#include "power/template_match.h"

#include "base/number.h"
#include "power/statistics.h"

#include <stdlib.h>

enum { BLOCK_POINT_COUNT = 2048 };

/* The correlations that a candidate needs before and after its fit, relative to the typical one. */
static const double min_candidate_factor = 0.6, min_match_factor = 0.75;
static const double max_gain = 2.5;    /* of a match relative to the template, or its inverse */
static const double max_stretch = 2.2; /* likewise, of a seed's duration */

/* A seed's edges are sharper than a fit of the whole shape, so it is preferred to a candidate or a
 * fit whose correlation is higher by less than this. */
static const double seed_preference = 0.02;

typedef struct {
    dc_interval interval;
    double correlation;
    bool is_seed;
} match_candidate;

typedef struct {
    dc_pool *pool;
    dc_claims claims;
    const dc_template_query *query;
    DC_LIST(match_candidate) candidates, matches;
} template_matcher;

static bool is_within_factor(double value, double expected, double factor)
{
    return value * factor > expected && value < expected * factor;
}

static decrest_status add_candidate(template_matcher *matcher, match_candidate candidate,
                                    decrest_error *err)
{
    if (candidate.correlation > min_candidate_factor * matcher->query->correlation &&
        dc_claims_is_free(matcher->claims, candidate.interval))
        DC_CHECK_ALLOC(DC_PUSH(matcher->pool, matcher->candidates, candidate));
    return DECREST_OK;
}

static double get_min_strong_correlation(const dc_template_query *query)
{
    return fmax(0.97 - 3 * (1 - query->correlation), 0.9 * query->correlation);
}

/* Claims the interval, unless it is claimed, outside the waveform or has the wrong gain. */
static decrest_status add_match(template_matcher *matcher, match_candidate match,
                                const dc_shape *shape, decrest_error *err)
{
    const dc_prefix_sums *waveform = matcher->claims.waveform;
    double tolerance_s =
        matcher->query->duration_s / (double)DC_SHAPE_POINT_COUNT + waveform->step_s / 2;
    if (is_within_factor(shape->deviation, matcher->query->template.deviation, max_gain) &&
        match.interval.start_s > waveform->start_s - tolerance_s &&
        match.interval.end_s < dc_prefix_sums_get_end_s(waveform) + tolerance_s &&
        dc_claims_is_free(matcher->claims, match.interval)) {
        dc_claims_add(matcher->claims, match.interval);
        DC_CHECK_ALLOC(DC_PUSH(matcher->pool, matcher->matches, match));
    }
    return DECREST_OK;
}

/* A seed that no other candidate could beat is a match at once, which spares the search there. */
static decrest_status add_seeds(template_matcher *matcher, decrest_error *err)
{
    const dc_template_query *query = matcher->query;
    for (size_t i = 0; query->seeds && i < query->seeds->count; i++) {
        match_candidate seed = {.interval = query->seeds->items[i], .is_seed = true};
        if (!is_within_factor(dc_get_duration(seed.interval), query->duration_s, max_stretch))
            continue;
        dc_shape shape =
            dc_shape_extract(matcher->claims.waveform, seed.interval, query->template.padding);
        seed.correlation = dc_shape_correlate(&shape, &query->template);
        DC_TRY(seed.correlation > 1 - seed_preference ? add_match(matcher, seed, &shape, err)
                                                      : add_candidate(matcher, seed, err));
    }
    return DECREST_OK;
}

/* correlations[i] is that of the template with the points from i on, or 0 if the gain is wrong. */
static void correlate_block(const dc_shape *template, float *points, size_t count,
                            float *correlations)
{
    const double size = DC_SHAPE_POINT_COUNT;
    double sum = 0, sum_of_squares = 0;
    for (size_t end = 0; end < count + DC_SHAPE_POINT_COUNT - 1; end++) {
        points[end] -= (float)template->mean; /* avoids cancellation */
        sum += points[end];
        sum_of_squares += (double)points[end] * points[end];
        if (end + 1 < DC_SHAPE_POINT_COUNT)
            continue;
        size_t first = end + 1 - DC_SHAPE_POINT_COUNT;
        double variance = (sum_of_squares - sum * sum / size) / size;
        correlations[first] = 0;
        if (is_within_factor(variance, template->deviation * template->deviation,
                             max_gain * max_gain))
            correlations[first] = (float)(dc_compute_dot_product(points + first, template->points,
                                                                 DC_SHAPE_POINT_COUNT) /
                                          (size * sqrt(variance)));
        sum -= points[first];
        sum_of_squares -= (double)points[first] * points[first];
    }
}

/* Slides the template over `range`, and adds each local maximum of the correlation. */
static decrest_status add_correlation_peaks(template_matcher *matcher, dc_interval range,
                                            decrest_error *err)
{
    const dc_template_query *query = matcher->query;
    const dc_prefix_sums *waveform = matcher->claims.waveform;
    double step_s = query->duration_s / (double)dc_shape_get_inner_count(&query->template);
    double first_start_s = range.start_s - 2 * step_s;
    double step_count = (dc_get_duration(range) - query->duration_s) / step_s + 5;

    /* Consecutive blocks share two positions, so that each inner position has both neighbors. */
    for (size_t offset = 0; (double)offset + 2 < step_count; offset += BLOCK_POINT_COUNT - 2) {
        float points[BLOCK_POINT_COUNT + DC_SHAPE_POINT_COUNT],
            correlations[BLOCK_POINT_COUNT] = {0};
        size_t count = (size_t)fmin(BLOCK_POINT_COUNT, step_count - (double)offset);
        size_t point_count = count + DC_SHAPE_POINT_COUNT - 1;
        double block_start_s = first_start_s + (double)offset * step_s;
        double points_start_s = block_start_s - (double)query->template.padding * step_s;
        dc_prefix_sums_resample(
            waveform, (dc_interval){points_start_s, points_start_s + (double)point_count * step_s},
            fmax(2 * step_s, waveform->step_s), point_count, points);
        correlate_block(&query->template, points, count, correlations);
        for (size_t i = 1; i + 1 < count; i++) {
            const float *peak = &correlations[i];
            if (!(peak[0] > peak[-1] && peak[0] >= peak[1]))
                continue;
            double start_s = block_start_s +
                             ((double)i + dc_interpolate_peak(peak[-1], peak[0], peak[1])) * step_s;
            DC_TRY(
                add_candidate(matcher,
                              (match_candidate){.interval = {start_s, start_s + query->duration_s},
                                                .correlation = peak[0]},
                              err));
        }
    }
    return DECREST_OK;
}

/* Searches the unclaimed parts of the query's range. A match may overlap a claim a little. */
static decrest_status search_free_ranges(template_matcher *matcher, decrest_error *err)
{
    const dc_template_query *query = matcher->query;
    double overlap_s = query->duration_s / 10;
    for (dc_interval range = dc_claims_find_free(matcher->claims, query->range.start_s);
         range.start_s < fmin(range.end_s, query->range.end_s);
         range = dc_claims_find_free(matcher->claims, range.end_s))
        DC_TRY(add_correlation_peaks(
            matcher,
            (dc_interval){fmax(range.start_s - overlap_s, query->range.start_s),
                          fmin(range.end_s + overlap_s, query->range.end_s)},
            err));
    return DECREST_OK;
}

static int compare_correlations(const void *left, const void *right)
{
    const match_candidate *a = left, *b = right;
    int order = dc_compare_values(b->correlation + seed_preference * b->is_seed,
                                  a->correlation + seed_preference * a->is_seed);
    return order ? order : dc_compare_interval_starts(left, right);
}

/* The part of the template's area that `shape` lacks. Each is measured above its own lowest levels.
 * A seed has idle time around it, though neighbors may hide that in its shape. */
static double compute_deficit(const dc_shape *template, const dc_shape *shape, bool is_seed)
{
    float template_base = dc_shape_get_quantile(template, 0.05);
    double template_level = template->mean + template_base * template->deviation;
    double shape_base =
        fmin(dc_shape_get_quantile(shape, 0.05),
             is_seed ? (template_level - shape->mean) / shape->deviation : INFINITY);
    double deficit = 0;
    for (size_t i = 0; i < DC_SHAPE_POINT_COUNT; i++)
        deficit += fmax(0, (template->points[i] - template_base) * template->deviation -
                               (shape->points[i] - shape_base) * shape->deviation);
    return deficit / (-template_base * template->deviation * (double)DC_SHAPE_POINT_COUNT);
}

/* Other loads weaken a match, but they only add to it. Without padding, a shape has no idle level
 * to show that. */
static bool is_match(const dc_template_query *query, const dc_shape *shape, double correlation,
                     bool is_seed)
{
    return correlation > min_match_factor * query->correlation &&
           (correlation > get_min_strong_correlation(query) || !shape->padding ||
            compute_deficit(&query->template, shape, is_seed) < 0.2);
}

/* Fits the candidates, best first, and adds those that match. */
static decrest_status fit_candidates(template_matcher *matcher, decrest_error *err)
{
    const dc_template_query *query = matcher->query;
    match_candidate *items = matcher->candidates.items;
    if (matcher->candidates.count)
        qsort(items, matcher->candidates.count, sizeof *items, compare_correlations);
    for (size_t i = 0; i < matcher->candidates.count; i++) {
        match_candidate match = items[i];
        if (!dc_claims_is_free(matcher->claims, match.interval))
            continue;
        dc_shape shape = dc_shape_fit(matcher->claims.waveform, &query->template, &match.interval);
        match.correlation = dc_shape_correlate(&shape, &query->template);
        if (match.is_seed && match.correlation < items[i].correlation + seed_preference)
            match.interval = items[i].interval;
        if (is_match(query, &shape, match.correlation, match.is_seed))
            DC_TRY(add_match(matcher, match, &shape, err));
    }
    return DECREST_OK;
}

/* Ignores the padding, which a neighbor may reach into. */
static double correlate_inner_points(const dc_shape *shape, const dc_shape *template)
{
    dc_shape padded_shape = *shape;
    for (size_t i = 0; i < template->padding; i++) {
        padded_shape.points[i] = template->points[i];
        padded_shape.points[DC_SHAPE_POINT_COUNT - 1 - i] =
            template->points[DC_SHAPE_POINT_COUNT - 1 - i];
    }
    return dc_shape_correlate_clipped(padded_shape, template);
}

/* Noise and other loads weaken a match at random. Consecutive weak matches that resemble each other
 * more than the template belong to another workload, and get a correlation of 0. */
static void reject_other_workloads(template_matcher *matcher)
{
    const dc_template_query *query = matcher->query;
    double min_strong_correlation = get_min_strong_correlation(query);
    match_candidate *previous_match = NULL;
    dc_shape previous_shape;
    for (size_t i = 0; i < matcher->matches.count; i++) {
        match_candidate *match = &matcher->matches.items[i];
        if (match->correlation >=
            fmin(min_strong_correlation, query->template.padding ? 0.92 : 0.8))
            continue;
        dc_shape shape =
            dc_shape_extract(matcher->claims.waveform, match->interval, query->template.padding);
        double correlation = previous_match ? dc_shape_correlate(&shape, &previous_shape) : 0;
        if (previous_match && correlation > min_strong_correlation &&
            1 - correlation < (1 - correlate_inner_points(&shape, &query->template)) / 4 - 0.01)
            previous_match->correlation = match->correlation = 0;
        previous_match = match;
        previous_shape = shape;
    }
}

decrest_status dc_match_template(dc_pool *pool, dc_claims claims, const dc_template_query *query,
                                 dc_interval_list *matches, decrest_error *err)
{
    template_matcher matcher = {.claims = claims, .query = query};
    *matches = (dc_interval_list){0};
    DC_CHECK_ALLOC(matcher.pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(matcher.claims.is_claimed = dc_pool_copy(matcher.pool, claims.is_claimed,
                                                            claims.waveform->count, sizeof(bool)));
    DC_TRY(add_seeds(&matcher, err));
    DC_TRY(search_free_ranges(&matcher, err));
    DC_TRY(fit_candidates(&matcher, err));
    if (matcher.matches.count)
        qsort(matcher.matches.items, matcher.matches.count, sizeof(match_candidate),
              dc_compare_interval_starts);
    reject_other_workloads(&matcher);
    for (size_t i = 0; i < matcher.matches.count; i++)
        if (matcher.matches.items[i].correlation > 0)
            DC_CHECK_ALLOC(DC_PUSH(pool, *matches, matcher.matches.items[i].interval));
    dc_pool_free(matcher.pool);
    return DECREST_OK;
}
