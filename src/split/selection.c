#include "split/selection.h"

#include "base/number.h"
#include "base/options.h"
#include "split/ranking.h"
#include "split/search.h"

#include <stdlib.h>

/* If the best candidate changes the outputs, the search resumes with RESUME_COMPILE_COUNT more
 * compiles, at most MAX_RESUME_COUNT times. */
enum { MAX_RESUME_COUNT = 4, RESUME_COMPILE_COUNT = 2 };

/* A fence may idle this fraction longer than its requested duration. */
static const double PAUSE_TOLERANCE_FRACTION = 0.2;

static int compare_boundary_times(const void *left, const void *right)
{
    const dc_boundary *a = left, *b = right;
    int order = dc_compare_values(a->time_s, b->time_s);
    return order ? order : dc_compare_values(a->insertion_point_index, b->insertion_point_index);
}

static decrest_status create_ranking(dc_pool *pool, const dc_insertion_points *points,
                                     const bool *is_excluded, const dc_goal *goal,
                                     dc_ranking *ranking, decrest_error *err)
{
    const dc_load_profile *profile = goal->profile;
    dc_boundary *boundaries;
    double *filtered_currents;
    size_t count = 0;
    DC_CHECK_ALLOC(boundaries = DC_NEW(pool, dc_boundary, points->list.count));
    DC_CHECK_ALLOC(filtered_currents = DC_NEW(pool, double, profile->sample_count + 1));
    for (uint32_t i = 0; i < points->list.count; i++)
        if (dc_barrier_spec_is_boundary(&points->list.items[i].fence) &&
            !isnan(profile->insertion_point_times_s[i]))
            boundaries[count++] = (dc_boundary){.insertion_point_index = i,
                                                .time_s = profile->insertion_point_times_s[i]};
    qsort(boundaries, count, sizeof *boundaries, compare_boundary_times);

    dc_load_profile_simulate_peak(profile, DC_NOMINAL_SET_INDEX, &(dc_pauses){0},
                                  filtered_currents);
    for (size_t i = 0; i < count; i++) {
        dc_boundary *boundary = &boundaries[i];
        size_t begin =
            i ? dc_load_profile_get_sample_index(profile, boundary[-1].insertion_point_index) : 0;
        size_t end =
            i + 1 < count
                ? dc_load_profile_get_sample_index(profile, boundary[1].insertion_point_index)
                : profile->sample_count;
        for (size_t sample = begin + (begin < end); sample <= end; sample++)
            boundary->local_peak = fmax(boundary->local_peak, filtered_currents[sample]);
        boundary->is_excluded =
            (is_excluded && is_excluded[boundary->insertion_point_index]) ||
            (goal->strategy == DECREST_PAPR && boundary->local_peak < goal->min_local_peak);
    }
    *ranking = (dc_ranking){.boundaries = boundaries,
                            .boundary_count = count,
                            .latency_s = dc_load_profile_get_latency_s(profile),
                            .strategy = goal->strategy,
                            .seed = goal->seed};
    return DECREST_OK;
}

decrest_status dc_goal_plan_barriers(dc_pool *pool, const dc_insertion_points *points,
                                     const dc_goal *goal, dc_barrier_plan *barrier_plan,
                                     decrest_error *err)
{
    dc_barrier_plan_options options = {.points = points,
                                       .goal = goal,
                                       .max_latency_s = goal->max_latency_s,
                                       .min_pause_s = DC_MIN_PAUSE_TIME_CONSTANTS *
                                                      goal->profile->waveforms->time_constant_s};
    DC_TRY(dc_barrier_plan_create(pool, &options, barrier_plan, err));
    if (!barrier_plan->barrier_config.count ||
        dc_peaks_find_failing_parameter_set(&goal->objective.baseline_peaks,
                                            &barrier_plan->pause_plan.peaks,
                                            goal->objective.waveform_count) != DC_NONE)
        barrier_plan->barrier_config.count = barrier_plan->pause_plan.pauses.count = 0;
    return DECREST_OK;
}

decrest_status dc_barrier_config_create(dc_pool *pool, const dc_insertion_points *points,
                                        const bool *is_excluded, const dc_goal *goal,
                                        dc_barrier_config *barrier_config, decrest_error *err)
{
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    if (goal->strategy == DECREST_SPREAD) {
        dc_barrier_plan_options options = {.points = points,
                                           .is_excluded = is_excluded,
                                           .goal = goal,
                                           .max_latency_s = INFINITY,
                                           .requires_max_count = true};
        dc_barrier_plan barrier_plan;
        DC_TRY(dc_barrier_plan_create(pool, &options, &barrier_plan, err));
        *barrier_config = barrier_plan.barrier_config;
    } else {
        dc_ranking ranking;
        uint32_t indices[DC_MAX_BARRIERS];
        DC_TRY(create_ranking(pool, points, is_excluded, goal, &ranking, err));
        barrier_config->count = dc_ranking_choose(&ranking, goal->max_barrier_count, indices);
        for (size_t i = 0; i < barrier_config->count; i++)
            barrier_config->items[i] =
                (dc_barrier_config_item){.insertion_point_index = indices[i],
                                         .step_count = dc_insertion_point_count_steps(
                                             &points->list.items[indices[i]], goal->pause_s)};
    }
    dc_pool_free(pool);
    return DECREST_OK;
}

/* Removes steps from each fence of `candidate` that idles longer than `pause_s`, as when the
 * compiler converts a large tensor's layout around it. Returns whether *barrier_config differs from
 * the candidate's. */
static bool shorten_long_fences(const dc_candidate_model *candidate, double pause_s,
                                dc_barrier_config *barrier_config)
{
    bool is_changed = false;
    *barrier_config = candidate->barrier_config;
    for (size_t i = 0; i < barrier_config->count; i++) {
        const dc_barrier_position *position = &candidate->build.positions[i];
        uint32_t *step_count = &barrier_config->items[i].step_count;
        double excess_s = position->idle_s - pause_s;
        if (excess_s <= PAUSE_TOLERANCE_FRACTION * pause_s || !(position->pause_work_s > 0))
            continue;
        uint32_t corrected_count =
            (uint32_t)lround(fmax(1, *step_count * (1 - excess_s / position->pause_work_s)));
        is_changed |= corrected_count != *step_count;
        *step_count = corrected_count;
    }
    return is_changed;
}

/* Compiles `barrier_config`. Recompiles it once with fewer steps if a fence idles longer than
 * goal->pause_s and the validator's compile_count is below `compile_limit`. */
static decrest_status compile_config(dc_validator *validator, const dc_goal *goal,
                                     const dc_barrier_config *barrier_config, size_t compile_limit,
                                     bool checks_outputs, dc_candidate_model **candidate,
                                     decrest_error *err)
{
    dc_barrier_config corrected_config;
    DC_TRY(dc_validator_compile(validator, barrier_config, 1, candidate, err));
    if (validator->form == DECREST_FENCE && validator->compile_count < compile_limit &&
        (*candidate)->build.positions &&
        shorten_long_fences(*candidate, goal->pause_s, &corrected_config))
        DC_TRY(dc_validator_compile(validator, &corrected_config, 1, candidate, err));
    if (checks_outputs && dc_candidate_model_has_passed(*candidate))
        DC_TRY(dc_validator_check_outputs(validator, *candidate, err));
    return DECREST_OK;
}

decrest_status dc_select_with_retries(dc_validator *validator, const dc_goal *goal,
                                      bool checks_outputs, dc_selection *selection,
                                      decrest_error *err)
{
    dc_goal retry_goal = *goal;
    size_t compile_limit = validator->compile_count + goal->max_compiles;
    const char *violation_reason = NULL;
    *selection = (dc_selection){0};
    while (validator->compile_count < compile_limit) {
        dc_barrier_config barrier_config;
        dc_candidate_model *candidate;
        DC_TRY(dc_barrier_config_create(validator->pool, validator->points, validator->is_excluded,
                                        &retry_goal, &barrier_config, err));
        if (!barrier_config.count)
            break;
        DC_TRY(compile_config(validator, goal, &barrier_config, compile_limit, checks_outputs,
                              &candidate, err));
        if (dc_candidate_model_has_passed(candidate)) {
            selection->candidate = candidate;
            return DECREST_OK;
        }
        const dc_validation *validation = &candidate->build.validation;
        dc_report_progress(validator->baseline->observer, "rejected: %s",
                           dc_validation_get_reason(validation));
        DC_TRY(dc_validator_exclude_failing_points(validator, candidate,
                                                   compile_limit - validator->compile_count, err));
        if (dc_validator_has_excluded_point(validator, &barrier_config))
            continue;
        violation_reason = validation->violation_reason;
        retry_goal.max_barrier_count =
            validation->violation == DC_OVER_BUDGET ? barrier_config.count - 1 : 0;
    }
    if (violation_reason)
        DC_CHECK_ALLOC(selection->skip_reason.cause =
                           dc_format(validator->pool, "with the barriers of this strategy, %s",
                                     violation_reason));
    else if (!validator->rejections.count)
        selection->skip_reason.cause = "no layer boundary is eligible under this strategy";
    return DECREST_OK;
}

/* Sets the skip reason when the search found no plan worth compiling. It replans on the nominal
 * waveform alone, because the search's own plans do not show whether the limits or another set of
 * device parameters prevented a reduction. */
static decrest_status explain_missing_plan(const dc_validator *validator, const dc_goal *goal,
                                           dc_skip_reason *reason, decrest_error *err)
{
    dc_pool *pool = validator->pool;
    dc_load_profile nominal_profile = *goal->profile;
    dc_goal nominal_goal = *goal;
    dc_barrier_plan barrier_plan;
    nominal_goal.profile = &nominal_profile;
    nominal_goal.objective.waveform_count = nominal_profile.waveform_count = 1;
    DC_TRY(dc_goal_plan_barriers(pool, validator->points, &nominal_goal, &barrier_plan, err));
    bool lowers_nominal_peak = barrier_plan.barrier_config.count > 0;
    /* An infinite baseline latency removes latency from the cost. */
    nominal_goal.max_latency_s = nominal_goal.objective.baseline_latency_s = INFINITY;
    nominal_goal.max_barrier_count = DC_MAX_BARRIERS;
    nominal_goal.pause_s = NAN;
    DC_TRY(dc_goal_plan_barriers(pool, validator->points, &nominal_goal, &barrier_plan, err));
    double min_reduction_percent = 100 * DC_MIN_PEAK_REDUCTION;
    *reason = (dc_skip_reason){0};
    if (!lowers_nominal_peak && !barrier_plan.barrier_config.count &&
        !goal->required_barrier_config) {
        DC_CHECK_ALLOC(reason->cause = dc_format(pool,
                                                 "no insertion point lies close enough before the "
                                                 "peak for a pause to lower it by %g%% (estimated)",
                                                 min_reduction_percent));
        return DECREST_OK;
    }

    double budget_s = goal->max_latency_s - goal->objective.baseline_latency_s;
    const char *budget_text = "", *count_text = "pauses", *duration_text = "";
    if (isfinite(budget_s))
        DC_CHECK_ALLOC(budget_text = dc_format(pool, "within the budget of %.3g ms, ",
                                               fmax(0, budget_s) * 1e3));
    if (goal->max_barrier_count < DC_MAX_BARRIERS)
        DC_CHECK_ALLOC(count_text = dc_format(pool, "at most %zu pause%s", goal->max_barrier_count,
                                              goal->max_barrier_count == 1 ? "" : "s"));
    if (!isnan(goal->pause_s))
        DC_CHECK_ALLOC(duration_text = dc_format(pool, " of %.3g ms", goal->pause_s * 1e3));
    const char *effect_text = "only under some of the device parameter sets";
    if (!lowers_nominal_peak)
        DC_CHECK_ALLOC(effect_text = dc_format(pool, "by less than %g%%", min_reduction_percent));
    DC_CHECK_ALLOC(reason->cause = dc_format(pool, "%s%s%s would lower the peak %s (estimated)",
                                             budget_text, count_text, duration_text, effect_text));
    return DECREST_OK;
}

decrest_status dc_select_by_search(dc_validator *validator, const dc_goal *goal,
                                   bool checks_outputs, dc_selection *selection, decrest_error *err)
{
    dc_search *search;
    size_t initial_compile_count = validator->compile_count;
    DC_TRY(dc_search_create(validator, goal, &search, err));
    DC_TRY(dc_search_run(search, goal->max_compiles, selection, err));
    if (!selection->candidate && validator->compile_count == initial_compile_count)
        return explain_missing_plan(validator, goal, &selection->skip_reason, err);
    if (!selection->candidate &&
        validator->compile_count - initial_compile_count >= goal->max_compiles)
        DC_CHECK_ALLOC(selection->skip_reason.remedy =
                           dc_format(validator->pool, "Raise %s.", DC_OPTION(max_compiles)));
    for (int resume_count = 0; selection->candidate && checks_outputs; resume_count++) {
        dc_candidate_model *candidate = selection->candidate;
        DC_TRY(dc_validator_check_outputs(validator, candidate, err));
        if (dc_candidate_model_has_passed(candidate))
            break;
        dc_report_progress(validator->baseline->observer, "rejected: %s",
                           candidate->build.validation.failure);
        DC_TRY(dc_validator_exclude_failing_points(validator, candidate, SIZE_MAX, err));
        if (resume_count < MAX_RESUME_COUNT)
            DC_TRY(dc_search_run(search, RESUME_COMPILE_COUNT, selection, err));
        if (resume_count == MAX_RESUME_COUNT || !selection->candidate)
            *selection = (dc_selection){0};
    }
    return DECREST_OK;
}

decrest_status dc_select_required(dc_validator *validator, const dc_goal *goal, bool checks_outputs,
                                  dc_selection *selection, decrest_error *err)
{
    dc_barrier_config barrier_config = *goal->required_barrier_config;
    size_t compile_limit = validator->compile_count + goal->max_compiles;
    uint32_t tensors[DC_MAX_BARRIERS];
    dc_candidate_model *candidate;
    for (size_t i = 0; i < barrier_config.count; i++) {
        const dc_insertion_point *point =
            &validator->points->list.items[barrier_config.items[i].insertion_point_index];
        barrier_config.items[i].step_count = dc_insertion_point_count_steps(point, goal->pause_s);
        tensors[i] = point->fence.tensor;
    }
    DC_TRY(compile_config(validator, goal, &barrier_config, compile_limit, checks_outputs,
                          &candidate, err));
    *selection =
        (dc_selection){.candidate = dc_candidate_model_has_passed(candidate) ? candidate : NULL};
    return dc_rejections_add_from_validation(validator->pool, &validator->rejections,
                                             &candidate->build.validation, tensors,
                                             barrier_config.count, err);
}
