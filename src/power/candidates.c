#include "power/candidates.h"

/* The charge that a pattern explains: that of its occurrences, without the other loads in them that
 * its template lacks. Pauses count against it, because they let a template reach unrelated loads.
 */
static double compute_score(const dc_pattern_context *context, const dc_pattern *pattern)
{
    const double edge_loss_factor = 1.01; /* the template's smoothing loses charge at its edges */

    /* Time that is only as far above idle as hum or drift gains nothing. */
    double level =
        fmax(context->baseline, pattern->gap_level) + 0.03 * context->overview->amplitude;
    double charge = dc_overview_sum_charges(context->overview, &pattern->intervals, level);
    return fmin(charge, edge_loss_factor * dc_pattern_compute_charge(pattern, level)) *
           (1 - pattern->pause_fraction / 5) *
           (pattern->intervals.count == 1 ? dc_single_occurrence_factor : 1);
}

static bool has_hinted_period(const dc_candidates *candidates, const dc_pattern *pattern)
{
    return dc_is_near(pattern->duration_s + pattern->gap_s, candidates->period_s, 0.25);
}

bool dc_candidates_is_hinted(const dc_candidates *candidates, const dc_pattern *pattern)
{
    return isnan(candidates->period_s) ? dc_is_near(pattern->duration_s, candidates->latency_s, 0.1)
                                       : has_hinted_period(candidates, pattern);
}

/* A few spans can resemble each other by chance, and so can periods without edges. */
static double get_min_correlation(const dc_candidates *candidates, const dc_pattern *pattern)
{
    if (pattern->is_back_to_back)
        return has_hinted_period(candidates, pattern) ? 0.6 : 0.8;
    return pattern->intervals.count < 3 ? 0.9 : pattern->intervals.count < 6 ? 0.75 : 0.6;
}

/* An inference repeats with idle time around it, or with no gap at all. The layer timings can show
 * that other work fills the gaps. */
static bool can_be_inference(const dc_candidates *candidates, const dc_pattern *pattern)
{
    if (!(pattern->correlation > get_min_correlation(candidates, pattern)) ||
        (pattern->is_alternating && !has_hinted_period(candidates, pattern)))
        return false;
    bool has_profiled_gaps = dc_is_near(pattern->duration_s, candidates->latency_s, 0.03) &&
                             pattern->gap_s > pattern->duration_s / 8;
    return pattern->is_back_to_back ||
           ((pattern->has_idle_gaps || has_profiled_gaps) && !dc_pattern_joins_workloads(pattern));
}

bool dc_candidates_add(dc_candidates *candidates, const dc_pattern *pattern)
{
    double score = compute_score(candidates->context, pattern);
    if (!(score > 0) || !can_be_inference(candidates, pattern) ||
        candidates->count == DC_MAX_CANDIDATE_COUNT)
        return false;
    dc_pattern *candidate = &candidates->items[candidates->count++];
    *candidate = *pattern;
    candidate->score = score;
    candidate->is_hinted = dc_candidates_is_hinted(candidates, pattern);
    return true;
}

/* Whether a back-to-back pattern adds nothing to an isolated one: it consists of that one's blocks,
 * or each of its periods is one occurrence and the idle time after it. */
static bool is_redundant(const dc_pattern *periodic, const dc_pattern *isolated)
{
    if (!periodic->is_back_to_back || isolated->is_back_to_back || isolated->intervals.count < 3)
        return false;
    double score_ratio = periodic->score / isolated->score;
    if (isolated->duration_s > 2 * periodic->duration_s)
        return score_ratio < 1.25;
    if (isolated->intervals.count < periodic->intervals.count)
        return false;
    return (score_ratio < 1.03 && isolated->duration_s > 0.6 * periodic->duration_s) ||
           (isolated->gap_s > isolated->duration_s / 4 &&
            dc_is_near(isolated->duration_s + isolated->gap_s, periodic->duration_s, 0.05));
}

/* With about equal scores, more occurrences decide: a pattern that is out of phase with a sequence
 * has one fewer. */
bool dc_candidate_is_better(const dc_pattern *candidate, const dc_pattern *incumbent)
{
    if (!incumbent || candidate->is_hinted != incumbent->is_hinted)
        return !incumbent || candidate->is_hinted;
    if (is_redundant(candidate, incumbent) || is_redundant(incumbent, candidate))
        return incumbent->is_back_to_back;
    double ratio = candidate->score / incumbent->score;
    return ratio > 1.005 ||
           (ratio > 0.995 && candidate->intervals.count > incumbent->intervals.count &&
            dc_is_near(candidate->duration_s, incumbent->duration_s, 0.25));
}

const dc_pattern *dc_candidates_find_best(const dc_candidates *candidates)
{
    const dc_pattern *best_candidate = NULL;
    for (size_t i = 0; i < candidates->count; i++)
        if (dc_candidate_is_better(&candidates->items[i], best_candidate))
            best_candidate = &candidates->items[i];
    return best_candidate;
}
