#include "split/strategy.h"

#include "base/options.h"
#include "split/selection.h"

/* The default barrier count without a search (K in arXiv 2607.16555), and the default compile
 * limits. */
enum { FIXED_BARRIER_COUNT = 4, SEARCH_COMPILE_COUNT = 8, RETRY_COMPILE_COUNT = 32 };

/* The target peak is capped at this fraction of the baseline's peak, so that a candidate which
 * meets it also satisfies DC_MIN_PEAK_REDUCTION. */
static const double MAX_TARGET_FRACTION = 1 - 1.5 * DC_MIN_PEAK_REDUCTION;

bool dc_should_search(const decrest_split_options *options)
{
    bool has_limit = !options->force || options->measure.peak_a > 0;
    bool has_free_positions = options->strategy == DECREST_SPREAD && !options->at.count;
    return options->form == DECREST_FENCE && has_limit &&
           (has_free_positions || options->measure.command);
}

static size_t get_fixed_barrier_count(const decrest_split_options *options)
{
    return options->max_barriers ? options->max_barriers : FIXED_BARRIER_COUNT;
}

static double get_fixed_pause_s(const dc_split_context *context,
                                const decrest_split_options *options)
{
    return isnan(options->pause_s) ? context->baseline.devices->pause_s : options->pause_s;
}

static decrest_status list_explicit_points(dc_pool *pool, const dc_split_context *context,
                                           const dc_barrier_config **explicit_config,
                                           decrest_error *err)
{
    dc_barrier_config *barrier_config;
    DC_CHECK_ALLOC(*explicit_config = barrier_config = DC_NEW(pool, dc_barrier_config, 1));
    for (size_t i = context->first_explicit_index; i < context->points.list.count; i++)
        barrier_config->items[barrier_config->count++].insertion_point_index = (uint32_t)i;
    return DECREST_OK;
}

decrest_status dc_goal_create(dc_pool *pool, const dc_split_context *context,
                              const decrest_split_options *options,
                              const dc_load_profile *measured_profile, dc_goal *goal,
                              decrest_error *err)
{
    const dc_load_profile *profile = measured_profile ? measured_profile : &context->profile;
    double latency_s = dc_load_profile_get_latency_s(profile);
    double min_local_peak = options->gamma * dc_load_profile_compute_mean(profile);
    dc_criteria latency_criteria = {.limits_latency = !options->force,
                                    .latency_budget = options->latency_budget,
                                    .max_latency_s = options->max_latency_s};
    dc_peaks peaks = measured_profile
                         ? dc_load_profile_predict_peaks(measured_profile, &(dc_pauses){0})
                         : context->baseline.loads->peaks;
    size_t default_compile_count =
        dc_should_search(options) ? SEARCH_COMPILE_COUNT : RETRY_COMPILE_COUNT;
    *goal = (dc_goal){
        .profile = profile,
        .is_measured = measured_profile != NULL,
        .objective = {.baseline_peaks = peaks,
                      .waveform_count = profile->waveform_count,
                      .baseline_latency_s = latency_s,
                      .target_peak = fmin(options->measure.peak_a,
                                          MAX_TARGET_FRACTION * peaks.items[DC_NOMINAL_SET_INDEX])},
        .max_latency_s = dc_criteria_get_max_latency_s(&latency_criteria, latency_s),
        .strategy = options->strategy,
        .seed = options->seed,
        .max_barrier_count = options->max_barriers ? options->max_barriers : DC_MAX_BARRIERS,
        .max_compiles = options->max_compiles ? options->max_compiles : default_compile_count,
        .pause_s = options->measure.command ? NAN : options->pause_s,
        .duration_factor = 1,
        .min_local_peak = options->force || peaks.items[DC_NOMINAL_SET_INDEX] < min_local_peak
                              ? 0
                              : min_local_peak,
    };
    if (context->first_explicit_index == context->points.list.count)
        return DECREST_OK;
    goal->max_barrier_count = DC_MAX_BARRIERS;
    return list_explicit_points(pool, context, &goal->required_barrier_config, err);
}

dc_goal dc_goal_copy_with_fixed_pauses(const dc_split_context *context,
                                       const decrest_split_options *options, const dc_goal *goal)
{
    dc_goal fixed_goal = *goal;
    fixed_goal.pause_s = get_fixed_pause_s(context, options);
    fixed_goal.max_barrier_count = get_fixed_barrier_count(options);
    double budget_s = goal->max_latency_s - goal->objective.baseline_latency_s;
    if (options->form == DECREST_FENCE && fixed_goal.pause_s > 0)
        fixed_goal.max_barrier_count = (size_t)fmin((double)fixed_goal.max_barrier_count,
                                                    fmax(0, budget_s / fixed_goal.pause_s));
    return fixed_goal;
}

decrest_status dc_validator_create(dc_pool *pool, const dc_split_context *context,
                                   const decrest_split_options *options, const dc_goal *goal,
                                   dc_validator *validator, decrest_error *err)
{
    bool is_automatic = !options->at.count; /* no cost limit applies to explicit points */
    dc_criteria criteria = {
        .limits_dram = is_automatic,
        .requires_lower_peak = is_automatic && !options->force && !goal->is_measured,
        .limits_latency = is_automatic && !options->force && !options->measure.command,
        .latency_budget = options->latency_budget,
        .max_latency_s = options->max_latency_s,
    };
    if (goal->is_measured) { /* the same added time, as a fraction of the estimated latency */
        criteria.latency_budget = (goal->max_latency_s - goal->objective.baseline_latency_s) /
                                  context->baseline.loads->latency_s;
        criteria.max_latency_s = 0;
    }
    *validator = (dc_validator){.pool = pool,
                                .baseline = &context->baseline,
                                .points = &context->points,
                                .test_data = &context->test_data,
                                .form = options->form,
                                .criteria = criteria};
    return dc_validator_init(validator, err);
}

/* Sets *reason and returns from the calling function. The other arguments format the cause. */
#define RETURN_SKIP_REASON(remedy_text, ...)                                                       \
    do {                                                                                           \
        reason->remedy = remedy_text;                                                              \
        DC_CHECK_ALLOC(reason->cause = dc_format(pool, __VA_ARGS__));                              \
        return DECREST_OK;                                                                         \
    } while (0)

decrest_status dc_strategy_find_skip_reason(dc_pool *pool, const dc_split_context *context,
                                            const decrest_split_options *options,
                                            const dc_goal *goal, dc_skip_reason *reason,
                                            decrest_error *err)
{
    const char *origin =
        decrest_origin_name(goal->is_measured ? DECREST_MEASURED : DECREST_ESTIMATED);
    double peak = goal->objective.baseline_peaks.items[DC_NOMINAL_SET_INDEX],
           target_a = options->measure.peak_a;
    double latency_s = goal->objective.baseline_latency_s;
    double papr = peak / dc_load_profile_compute_mean(goal->profile);
    const char *remedy;
    *reason = (dc_skip_reason){0};
    if (options->at.count)
        return DECREST_OK;
    if (!context->baseline.compiled->schedule.graph_starts.count)
        RETURN_SKIP_REASON("`decrest scan` lists the nodes that are left on the CPU.",
                           "no node runs on the NPU (compiled)");
    if (!context->baseline.compiled->schedule.tile_count)
        RETURN_SKIP_REASON(NULL, "no layer runs on the NPU's matrix unit (compiled)");
    if (!context->points.list.count)
        RETURN_SKIP_REASON(NULL, "no matrix layer reads a tensor that the NPU computes (compiled)");
    if (options->force)
        return DECREST_OK;
    if (peak <= target_a && !options->measure.command)
        RETURN_SKIP_REASON("", "the original's peak of %.2f A is within %s already (%s)", peak,
                           DC_OPTION(peak_a), origin);
    if (options->max_latency_s > 0 && options->max_latency_s < latency_s) {
        DC_CHECK_ALLOC(remedy = dc_format(pool, "Raise %s.", DC_OPTION(max_latency_s)));
        RETURN_SKIP_REASON(remedy, "the original takes %.4g ms (%s), over the limit of %.4g ms",
                           latency_s * 1e3, origin, goal->max_latency_s * 1e3);
    }
    /* An estimated peak-to-average ratio (PAPR) is too uncertain to skip the split, unless
     * gamma_decides is set. */
    if (!(papr >= options->gamma) && target_a == 0 &&
        (options->gamma_decides || goal->is_measured)) {
        DC_CHECK_ALLOC(remedy = dc_format(pool, "Lower %s to search anyway.", DC_OPTION(gamma)));
        RETURN_SKIP_REASON(remedy, "the PAPR is %.2f (%s), under gamma %g", papr, origin,
                           options->gamma);
    }
    if (!dc_should_search(options) &&
        !dc_goal_copy_with_fixed_pauses(context, options, goal).max_barrier_count)
        RETURN_SKIP_REASON(NULL, "one pause of %.3g ms exceeds the budget of %.3g ms (%s)",
                           get_fixed_pause_s(context, options) * 1e3,
                           (goal->max_latency_s - latency_s) * 1e3, origin);
    return DECREST_OK;
}

decrest_status dc_strategy_run(dc_validator *validator, const dc_split_context *context,
                               const decrest_split_options *options, const dc_goal *goal,
                               bool checks_outputs, dc_selection *selection, decrest_error *err)
{
    dc_goal fixed_goal = dc_goal_copy_with_fixed_pauses(context, options, goal);
    if (!dc_should_search(options) && goal->required_barrier_config)
        return dc_select_required(validator, &fixed_goal, checks_outputs, selection, err);
    if (!dc_should_search(options))
        return dc_select_with_retries(validator, &fixed_goal, checks_outputs, selection, err);
    if (goal->strategy == DECREST_SPREAD || goal->required_barrier_config)
        return dc_select_by_search(validator, goal, checks_outputs, selection, err);

    /* With measure.command, the ranking chooses the insertion points, and the search chooses the
     * durations. */
    dc_goal ranked_goal = *goal;
    dc_barrier_config barrier_config;
    fixed_goal.max_barrier_count = get_fixed_barrier_count(options);
    DC_TRY(dc_barrier_config_create(validator->pool, validator->points, validator->is_excluded,
                                    &fixed_goal, &barrier_config, err));
    ranked_goal.required_barrier_config = &barrier_config;
    return dc_select_by_search(validator, &ranked_goal, checks_outputs, selection, err);
}
