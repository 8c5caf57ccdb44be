/* The supply is a leaky integrator, so a pause removes more charge the higher the filtered current
 * is. The minimum total pause time that keeps that current under a limit therefore pauses as late
 * as possible, and just long enough to reach the next insertion point. Bisection finds the lowest
 * limit that fits the latency budget. */
#include "split/pause_planner.h"

#include "base/number.h"

#include <math.h>
#include <stdlib.h>

enum { BISECTION_COUNT = 12 };

/* The cost's weights, in units of the baseline's nominal peak. */
static const double NON_NOMINAL_WEIGHT = 0.1, PENALTY_WEIGHT = 3, LATENCY_WEIGHT = 0.1;
static const double BARRIER_WEIGHT = 0.0003;

/* The penalty applies above this fraction of the baseline's peak, so that a small prediction error
 * still leaves a lower peak. */
static const double MAX_PEAK_FRACTION = 0.99;

/* The required peak reduction of the other waveforms, as a fraction of the nominal waveform's. Each
 * value is tried. */
static const double NON_NOMINAL_FRACTIONS[] = {0.15, 0.5};

/* A pause longer than this many time constants barely lowers the filtered current further. */
static const double MAX_PAUSE_TIME_CONSTANTS = 3;

/* The minimum pause duration grows by this factor per iteration, to try fewer and longer pauses. */
static const double MIN_PAUSE_GROWTH_FACTOR = 1.5;

double dc_peak_objective_compute_cost(const dc_peak_objective *objective, const dc_peaks *peaks,
                                      double latency_s, size_t barrier_count)
{
    double cost = LATENCY_WEIGHT * (latency_s / objective->baseline_latency_s - 1) +
                  BARRIER_WEIGHT * (double)barrier_count;
    bool meets_target = peaks->items[DC_NOMINAL_SET_INDEX] <= objective->target_peak;
    for (size_t i = 0; i < objective->waveform_count; i++) {
        double fraction = peaks->items[i] / objective->baseline_peaks.items[i];
        double weight = i ? NON_NOMINAL_WEIGHT / (double)(objective->waveform_count - 1) : 1;
        cost += PENALTY_WEIGHT * fmax(0, fraction - MAX_PEAK_FRACTION) +
                (meets_target ? 0 : weight * fraction);
    }
    return cost;
}

/* The samples from one usable insertion point to the next. */
typedef struct {
    uint32_t insertion_point_index;
    size_t begin, end;        /* sample indices; `end` may wrap past sample_count */
    dc_peaks forced_response; /* the filter's output at its end, from an initial state of 0 */
    dc_peaks decay_factor;    /* of the filter's initial state, over the segment */
} load_segment;

typedef struct {
    const dc_pause_problem *problem;
    load_segment *segments;
    size_t segment_count;
    dc_peaks initial_filtered_currents; /* at the start of the first segment */
    double *filtered_currents;          /* scratch, by sample */
} pause_planner;

static void compute_segment_responses(pause_planner *planner)
{
    const dc_load_profile *profile = planner->problem->profile;
    for (size_t w = 0; w < profile->waveform_count; w++) {
        const dc_waveform *waveform = &profile->waveforms[w];
        dc_load_profile_simulate_peak(profile, w, &(dc_pauses){0}, planner->filtered_currents);
        planner->initial_filtered_currents.items[w] =
            planner->segment_count ? planner->filtered_currents[planner->segments->begin] : 0;
        for (load_segment *segment = planner->segments;
             segment < planner->segments + planner->segment_count; segment++) {
            double decay = pow(1 - waveform->gain, (double)(segment->end - segment->begin));
            segment->decay_factor.items[w] = decay;
            segment->forced_response.items[w] =
                planner->filtered_currents[segment->end % profile->sample_count] -
                decay * planner->filtered_currents[segment->begin];
        }
    }
}

static int compare_segments(const void *left, const void *right)
{
    const load_segment *a = left, *b = right;
    int order = dc_compare_values((double)a->begin, (double)b->begin);
    return order ? order : dc_compare_values(a->insertion_point_index, b->insertion_point_index);
}

/* Where several insertion points map to one sample, keeps the required ones, or else the one with
 * the smallest min_s. */
static decrest_status create_segments(dc_pool *pool, pause_planner *planner, decrest_error *err)
{
    const dc_pause_problem *problem = planner->problem;
    const dc_load_profile *profile = problem->profile;
    const dc_pause_range **preferred_ranges; /* by sample */
    DC_CHECK_ALLOC(preferred_ranges =
                       DC_NEW(pool, const dc_pause_range *, profile->sample_count + 1));
    DC_CHECK_ALLOC(planner->segments = DC_NEW(pool, load_segment, problem->insertion_point_count));
    DC_CHECK_ALLOC(planner->filtered_currents = DC_NEW(pool, double, profile->sample_count + 1));
    size_t count = 0;
    for (uint32_t i = 0; i < problem->insertion_point_count; i++) {
        const dc_pause_range *range = &problem->ranges[i];
        if (isinf(range->min_s) || isnan(profile->insertion_point_times_s[i]))
            continue;
        size_t sample = dc_load_profile_get_sample_index(profile, i);
        const dc_pause_range *other_range = preferred_ranges[sample];
        if (!other_range || range->required_s > 0 ||
            (other_range->required_s == 0 && range->min_s < other_range->min_s))
            preferred_ranges[sample] = range;
        planner->segments[count++] = (load_segment){
            .insertion_point_index = i, .begin = sample, .end = profile->sample_count};
    }
    qsort(planner->segments, count, sizeof *planner->segments, compare_segments);
    for (size_t i = 0; i < count; i++) {
        load_segment segment = planner->segments[i];
        const dc_pause_range *range = &problem->ranges[segment.insertion_point_index];
        if (range != preferred_ranges[segment.begin] && range->required_s == 0 &&
            !problem->requires_max_count)
            continue;
        if (planner->segment_count)
            planner->segments[planner->segment_count - 1].end = segment.begin;
        planner->segments[planner->segment_count++] = segment;
    }
    if (planner->segment_count) /* inferences run back to back, so the last segment wraps around */
        planner->segments[planner->segment_count - 1].end += planner->segments->begin;
    compute_segment_responses(planner);
    return DECREST_OK;
}

/* The duration of the pause that lowers `filtered_current` enough for the segment to stay within
 * `limit`. INFINITY if no pause does. */
static double compute_required_pause_s(const dc_waveform *waveform, size_t sample_count,
                                       const load_segment *segment, double filtered_current,
                                       double limit)
{
    double max_filtered_current = limit, growth = 1 / (1 - waveform->gain);
    for (size_t i = segment->end; i-- > segment->begin;) {
        max_filtered_current =
            (max_filtered_current -
             waveform->gain * waveform->currents[i < sample_count ? i : i - sample_count]) *
            growth;
        max_filtered_current = max_filtered_current < limit ? max_filtered_current : limit;
    }
    if (filtered_current <= max_filtered_current || filtered_current <= waveform->pause_current)
        return 0;
    if (!(max_filtered_current > waveform->pause_current))
        return INFINITY;
    return waveform->time_constant_s * log((filtered_current - waveform->pause_current) /
                                           (max_filtered_current - waveform->pause_current));
}

/* Rounds `pause_s` up to a duration that `range` allows. Returns 0 for no pause. */
static double round_duration_s(const dc_pause_problem *problem, const dc_pause_range *range,
                               double pause_s, double min_pause_s)
{
    if (pause_s == 0 && range->required_s == 0)
        return 0;
    if (problem->has_fixed_durations)
        return range->min_s;
    pause_s =
        fmin(pause_s, MAX_PAUSE_TIME_CONSTANTS * problem->profile->waveforms->time_constant_s);
    pause_s = fmax(pause_s, range->required_s > 0 ? range->required_s : min_pause_s);
    return range->min_s +
           problem->quantum_s * ceil(fmax(0, pause_s - range->min_s) / problem->quantum_s - 1e-6);
}

/* Returns false if the pauses for `limits` exceed the problem's count or latency. */
static bool compute_pauses(const pause_planner *planner, const dc_peaks *limits, double min_pause_s,
                           dc_pauses *pauses)
{
    const dc_pause_problem *problem = planner->problem;
    const dc_load_profile *profile = problem->profile;
    double latency_s = dc_load_profile_get_latency_s(profile);
    dc_peaks filtered_currents = planner->initial_filtered_currents;
    pauses->count = 0;
    /* The previous inference met the limits too. */
    for (size_t w = 0; w < profile->waveform_count; w++)
        filtered_currents.items[w] = fmin(filtered_currents.items[w], limits->items[w]);
    for (const load_segment *segment = planner->segments;
         segment < planner->segments + planner->segment_count; segment++) {
        double pause_s = 0;
        for (size_t w = 0; w < profile->waveform_count; w++)
            pause_s = fmax(pause_s, compute_required_pause_s(
                                        &profile->waveforms[w], profile->sample_count, segment,
                                        filtered_currents.items[w], limits->items[w]));
        double duration_s = round_duration_s(
            problem, &problem->ranges[segment->insertion_point_index], pause_s, min_pause_s);
        if (duration_s > 0) {
            latency_s += duration_s;
            if (pauses->count == problem->max_barrier_count || latency_s > problem->max_latency_s)
                return false;
            pauses->items[pauses->count++] = (dc_pause){
                .insertion_point_index = segment->insertion_point_index, .duration_s = duration_s};
        }
        for (size_t w = 0; w < profile->waveform_count; w++) {
            const dc_waveform *waveform = &profile->waveforms[w];
            double *filtered_current = &filtered_currents.items[w];
            if (duration_s > 0)
                *filtered_current += (*filtered_current - waveform->pause_current) *
                                     expm1(-duration_s / waveform->time_constant_s);
            *filtered_current = *filtered_current * segment->decay_factor.items[w] +
                                segment->forced_response.items[w];
        }
    }
    return true;
}

static void evaluate_plan(const dc_pause_problem *problem, dc_pause_plan *plan)
{
    plan->peaks = dc_load_profile_predict_peaks(problem->profile, &plan->pauses);
    plan->latency_s =
        dc_load_profile_get_latency_s(problem->profile) + dc_pauses_sum_s(&plan->pauses);
    plan->cost = dc_peak_objective_compute_cost(problem->objective, &plan->peaks, plan->latency_s,
                                                plan->pauses.count);
}

/* Bisects the fractional reduction of the nominal peak, and replaces *best_plan with any cheaper
 * plan. */
static void bisect_limits(const pause_planner *planner, double non_nominal_fraction,
                          double min_pause_s, dc_pause_plan *best_plan)
{
    const double tolerance_factor = 1.005; /* by which a peak may exceed its limit */
    const dc_peak_objective *objective = planner->problem->objective;
    const double *baseline_peaks = objective->baseline_peaks.items;
    double low = 0, high = 1 - objective->target_peak / tolerance_factor / baseline_peaks[0];
    for (int i = 0; i < BISECTION_COUNT; i++) {
        double reduction = (low + high) / 2;
        dc_peaks limits = {{baseline_peaks[0] * (1 - reduction)}};
        for (size_t w = 1; w < objective->waveform_count; w++)
            limits.items[w] = baseline_peaks[w] * (1 - non_nominal_fraction * reduction);
        dc_pause_plan plan;
        bool is_feasible = compute_pauses(planner, &limits, min_pause_s, &plan.pauses);
        if (is_feasible) {
            evaluate_plan(planner->problem, &plan);
            if (plan.cost < best_plan->cost)
                *best_plan = plan;
        }
        if (is_feasible &&
            plan.peaks.items[DC_NOMINAL_SET_INDEX] <= tolerance_factor * limits.items[0])
            low = reduction;
        else
            high = reduction;
    }
}

static bool contains_point(const dc_pauses *pauses, uint32_t insertion_point_index)
{
    for (size_t i = 0; i < pauses->count; i++)
        if (pauses->items[i].insertion_point_index == insertion_point_index)
            return true;
    return false;
}

/* Adds pauses where the nominal filtered current is highest, up to max_barrier_count. */
static void pad_plan(const pause_planner *planner, dc_pause_plan *plan)
{
    const dc_pause_problem *problem = planner->problem;
    while (plan->pauses.count < problem->max_barrier_count) {
        const load_segment *highest_segment = NULL;
        dc_load_profile_simulate_peak(problem->profile, DC_NOMINAL_SET_INDEX, &plan->pauses,
                                      planner->filtered_currents);
        for (const load_segment *segment = planner->segments;
             segment < planner->segments + planner->segment_count; segment++)
            if ((!highest_segment || planner->filtered_currents[segment->begin] >
                                         planner->filtered_currents[highest_segment->begin]) &&
                !contains_point(&plan->pauses, segment->insertion_point_index))
                highest_segment = segment;
        if (!highest_segment)
            break;
        dc_pauses_insert(
            &plan->pauses, problem->profile,
            (dc_pause){.insertion_point_index = highest_segment->insertion_point_index,
                       .duration_s =
                           problem->ranges[highest_segment->insertion_point_index].min_s});
    }
    evaluate_plan(problem, plan);
}

decrest_status dc_pause_plan_create(dc_pool *pool, const dc_pause_problem *problem,
                                    dc_pause_plan *plan, decrest_error *err)
{
    pause_planner planner = {.problem = problem};
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(create_segments(pool, &planner, err));

    dc_peaks infinite_limits;
    for (size_t w = 0; w < DC_MAX_WAVEFORMS; w++)
        infinite_limits.items[w] = INFINITY;
    plan->cost = INFINITY;
    if (compute_pauses(&planner, &infinite_limits, 0, &plan->pauses))
        evaluate_plan(problem, plan);

    double max_pause_s = MAX_PAUSE_TIME_CONSTANTS * problem->profile->waveforms->time_constant_s;
    double min_pause_s = fmax(problem->min_pause_s, fmax(problem->quantum_s, max_pause_s / 100));
    do {
        for (size_t i = 0; i < DC_ARRAY_SIZE(NON_NOMINAL_FRACTIONS); i++)
            bisect_limits(&planner, NON_NOMINAL_FRACTIONS[i], min_pause_s, plan);
        min_pause_s *= MIN_PAUSE_GROWTH_FACTOR;
    } while (!problem->has_fixed_durations && min_pause_s < max_pause_s);
    if (problem->requires_max_count)
        pad_plan(&planner, plan);
    dc_pool_free(pool);
    return DECREST_OK;
}
