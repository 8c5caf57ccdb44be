#include "split/search.h"

#include "split/pause_durations.h"
#include "split/point_masks.h"

/* The typical error in the predicted cost of a plan that changes every barrier, which makes the
 * compiler reschedule the graph. */
static const double RESCHEDULING_COST = 0.035;

/* The expected cost error of a plan, as a fraction of the error of a compiled sibling. */
static const double SIBLING_ERROR_FRACTION = 0.7;

/* The cost error assigned to a plan that spills tensors from on-chip memory to DRAM, or is likely
 * to fail. */
static const double FAILURE_COST_ERROR = 0.2;

/* A plan is compiled only if its cost is at least this much below the best candidate's. */
static const double MIN_IMPROVEMENT = 0.003;

/* Other insertion points are tried if a candidate's barriers use this fraction of the latency
 * budget, excluding their pauses. */
static const double HIGH_OVERHEAD_FRACTION = 0.4;

/* The parameters that distinguish the plans derived from one parent. */
typedef struct {
    double min_pause_time_constants; /* of a new pause, in time constants of the supply */
    double budget_margin;            /* the fraction of the budget reserved for prediction error */
    double retained_fraction;        /* as in dc_barrier_plan_options, like the next field */
    bool keeps_insertion_points;
} plan_variant;

static const plan_variant BASELINE_VARIANTS[] = {
    {.min_pause_time_constants = DC_MIN_PAUSE_TIME_CONSTANTS, .budget_margin = 0.02},
    {.min_pause_time_constants = 0.15, .budget_margin = 0.02},
};
static const plan_variant CANDIDATE_VARIANTS[] = {
    {.keeps_insertion_points = true, .budget_margin = 0.02},
    {.min_pause_time_constants = DC_MIN_PAUSE_TIME_CONSTANTS,
     .budget_margin = 0.04,
     .retained_fraction = 0.7},
    {.min_pause_time_constants = 0.08, .budget_margin = 0.04, .retained_fraction = 0.3},
    {.min_pause_time_constants = 0.1, .budget_margin = 0.04},
};

/* A budget overrun in the final batch cannot be corrected, so its margin is larger. */
#define SAFE_BUDGET_MARGIN 0.09
static const plan_variant FINAL_VARIANTS[] = {
    {.keeps_insertion_points = true, .budget_margin = 0.03},
    {.keeps_insertion_points = true, .budget_margin = SAFE_BUDGET_MARGIN},
    {.min_pause_time_constants = 0.1, .budget_margin = SAFE_BUDGET_MARGIN},
};

/* A compiled candidate. */
typedef struct {
    dc_candidate_model *candidate;
    dc_feedback feedback;
    double cost, planned_latency_s;
    bool is_acceptable; /* meets a measured goal's limits, which validation does not check */
} search_node;

/* An edge of the search tree: a plan derived from `parent`. Compiling it gives a search_node. */
typedef struct {
    const search_node *parent; /* NULL for the baseline */
    const bool *mask;          /* the insertion points that it avoids; may be NULL */
    plan_variant variant;
    dc_barrier_plan barrier_plan;
    double expected_cost_error;
    bool is_selected; /* for compiling */
} search_branch;

struct dc_search {
    dc_validator *validator;
    const dc_goal *goal;
    DC_LIST(search_node *) nodes;
    DC_LIST(search_branch *) branches;
    DC_LIST(dc_barrier_config) compiled_configs;
    const char *first_rejection_reason;
};

/* The latency limit for a plan on the first SoC, lowered so that the SoC with the least headroom
 * meets its limit too. */
static double compute_max_latency_s(const dc_search *search, const search_branch *branch)
{
    const dc_baseline *baseline = search->validator->baseline;
    const dc_criteria *criteria = &search->validator->criteria;
    double max_latency_s = search->goal->max_latency_s, excess_factor = 1, first_fraction = 0;
    if (isinf(max_latency_s))
        return max_latency_s;
    for (size_t s = 0; branch->parent && criteria->limits_latency && s < baseline->soc_count; s++) {
        double fraction = branch->parent->candidate->build.loads[s].latency_s /
                          dc_criteria_get_max_latency_s(criteria, baseline->loads[s].latency_s);
        first_fraction = s ? first_fraction : fraction;
        excess_factor = fmax(excess_factor, fraction / first_fraction);
    }
    double budget_s = max_latency_s - search->goal->objective.baseline_latency_s;
    return max_latency_s / excess_factor - branch->variant.budget_margin * budget_s;
}

static decrest_status plan_branch(const dc_search *search, search_branch *branch,
                                  decrest_error *err)
{
    const dc_validator *validator = search->validator;
    const search_node *parent = branch->parent;
    bool *is_excluded;
    DC_CHECK_ALLOC(is_excluded = DC_NEW(validator->pool, bool, validator->points->list.count));
    for (size_t i = 0; i < validator->points->list.count; i++)
        is_excluded[i] = validator->is_excluded[i] || (branch->mask && branch->mask[i]);
    dc_barrier_plan_options options = {
        .points = validator->points,
        .is_excluded = is_excluded,
        .goal = search->goal,
        .max_latency_s = compute_max_latency_s(search, branch),
        .min_pause_s = branch->variant.min_pause_time_constants *
                       search->goal->profile->waveforms->time_constant_s,
        .parent = parent ? &parent->candidate->barrier_config : NULL,
        .feedback = parent ? &parent->feedback : NULL,
        .retained_fraction = branch->variant.retained_fraction,
        .keeps_insertion_points = branch->variant.keeps_insertion_points,
    };
    if (parent && branch->variant.keeps_insertion_points)
        return dc_barrier_plan_optimize_durations(validator, parent->candidate, options,
                                                  &branch->barrier_plan, err);
    return dc_barrier_plan_create(validator->pool, &options, &branch->barrier_plan, err);
}

static decrest_status add_branches(dc_search *search, const search_node *parent, const bool *mask,
                                   const plan_variant *variants, size_t count, decrest_error *err)
{
    dc_pool *pool = search->validator->pool;
    for (size_t i = 0; i < count; i++) {
        search_branch *branch;
        DC_CHECK_ALLOC(branch = DC_NEW(pool, search_branch, 1));
        branch->parent = parent;
        branch->mask = mask;
        branch->variant = variants[i];
        DC_TRY(plan_branch(search, branch, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, search->branches, branch));
    }
    return DECREST_OK;
}

static decrest_status add_baseline_branches(dc_search *search, const bool *mask, decrest_error *err)
{
    return add_branches(search, NULL, mask, BASELINE_VARIANTS, DC_ARRAY_SIZE(BASELINE_VARIANTS),
                        err);
}

decrest_status dc_search_create(dc_validator *validator, const dc_goal *goal, dc_search **search,
                                decrest_error *err)
{
    const bool *strip_mask;
    DC_CHECK_ALLOC(*search = DC_NEW(validator->pool, dc_search, 1));
    **search = (dc_search){.validator = validator, .goal = goal};
    DC_TRY(add_baseline_branches(*search, NULL, err));
    if (goal->required_barrier_config)
        return DECREST_OK;
    DC_TRY(dc_point_mask_create_for_strips(validator, &strip_mask, err));
    return add_baseline_branches(*search, strip_mask, err);
}

static bool has_lower_peaks(const dc_peak_objective *objective, const dc_peaks *peaks)
{
    return dc_peaks_find_failing_parameter_set(&objective->baseline_peaks, peaks,
                                               objective->waveform_count) == DC_NONE;
}

static decrest_status add_node(dc_search *search, dc_candidate_model *candidate, search_node **node,
                               decrest_error *err)
{
    const dc_goal *goal = search->goal;
    DC_CHECK_ALLOC(*node = DC_NEW(search->validator->pool, search_node, 1));
    DC_CHECK_ALLOC(DC_PUSH(search->validator->pool, search->nodes, *node));
    DC_TRY(dc_feedback_create(search->validator, goal, candidate, &(*node)->feedback, err));
    const dc_prediction *prediction = &(*node)->feedback.prediction;
    (*node)->candidate = candidate;
    (*node)->cost =
        dc_peak_objective_compute_cost(&goal->objective, &prediction->peaks, prediction->latency_s,
                                       candidate->barrier_config.count);
    (*node)->is_acceptable =
        !goal->is_measured ||
        (prediction->latency_s <= goal->max_latency_s &&
         (goal->required_barrier_config || has_lower_peaks(&goal->objective, &prediction->peaks)));
    return DECREST_OK;
}

static bool has_high_overhead(const dc_goal *goal, const search_node *node)
{
    double baseline_s = goal->objective.baseline_latency_s;
    double overhead_s = dc_load_profile_get_latency_s(&node->feedback.profile) - baseline_s;
    for (size_t i = 0; i < node->candidate->barrier_config.count; i++)
        overhead_s -= node->feedback.responses[i].slack_s;
    return overhead_s > HIGH_OVERHEAD_FRACTION * (goal->max_latency_s - baseline_s);
}

/* Siblings are branches that differ only in numeric parameters, so their errors are correlated. */
static bool are_siblings(const search_branch *a, const search_branch *b)
{
    return a->parent == b->parent && a->mask == b->mask &&
           a->variant.keeps_insertion_points == b->variant.keeps_insertion_points;
}

/* Adds the child branches of a compiled branch, and updates its siblings' expected_cost_error. */
static decrest_status expand_branch(dc_search *search, const search_branch *branch,
                                    dc_candidate_model *candidate, bool is_next_batch_final,
                                    decrest_error *err)
{
    const dc_validation *validation = &candidate->build.validation;
    bool has_spill = validation->violation == DC_SPILLS_TO_DRAM;
    search_node *node = NULL;
    double cost_error = FAILURE_COST_ERROR;
    if (!search->first_rejection_reason)
        search->first_rejection_reason = dc_validation_get_reason(validation);
    if (validation->failure)
        return DECREST_OK;
    if (!has_spill) {
        DC_TRY(add_node(search, candidate, &node, err));
        node->planned_latency_s = branch->barrier_plan.pause_plan.latency_s;
        cost_error = node->cost - branch->barrier_plan.pause_plan.cost;
        DC_TRY(is_next_batch_final ? add_branches(search, node, branch->mask, FINAL_VARIANTS,
                                                  DC_ARRAY_SIZE(FINAL_VARIANTS), err)
                                   : add_branches(search, node, branch->mask, CANDIDATE_VARIANTS,
                                                  DC_ARRAY_SIZE(CANDIDATE_VARIANTS), err));
    }
    for (size_t i = 0; i < search->branches.count; i++) {
        search_branch *sibling = search->branches.items[i];
        if (are_siblings(sibling, branch))
            sibling->expected_cost_error =
                fmax(sibling->expected_cost_error, SIBLING_ERROR_FRACTION * cost_error);
    }
    if (branch->parent || search->goal->required_barrier_config ||
        !(has_spill || has_high_overhead(search->goal, node)))
        return DECREST_OK;
    const bool *mask;
    DC_TRY(
        dc_point_mask_create_for_overhead(search->validator, candidate, branch->mask, &mask, err));
    return mask ? add_baseline_branches(search, mask, err) : DECREST_OK;
}

/* The node with the lowest cost, or NULL. With `must_pass`, only among those that passed
 * validation and use no excluded point. */
static const search_node *find_best_node(const dc_search *search, bool must_pass)
{
    const search_node *best_node = NULL;
    for (size_t i = 0; i < search->nodes.count; i++) {
        const search_node *node = search->nodes.items[i];
        bool has_passed =
            node->is_acceptable && dc_candidate_model_has_passed(node->candidate) &&
            !dc_validator_has_excluded_point(search->validator, &node->candidate->barrier_config);
        if ((has_passed || !must_pass) && (!best_node || node->cost < best_node->cost))
            best_node = node;
    }
    return best_node;
}

static bool is_compiled(const dc_search *search, const dc_barrier_config *barrier_config)
{
    for (size_t i = 0; i < search->compiled_configs.count; i++) {
        const dc_barrier_config *other_config = &search->compiled_configs.items[i];
        if (other_config->count == barrier_config->count &&
            memcmp(other_config->items, barrier_config->items,
                   barrier_config->count * sizeof *barrier_config->items) == 0)
            return true;
    }
    return false;
}

/* Sets *selected_branch to the branch with the lowest expected cost, or to NULL if none remains,
 * and appends its config to compiled_configs. `previous_branch` is the branch selected last in this
 * batch, or NULL. */
static decrest_status select_branch(dc_search *search, const search_branch *previous_branch,
                                    bool is_final, bool is_last_compile,
                                    search_branch **selected_branch, decrest_error *err)
{
    const search_node *incumbent = find_best_node(search, true);
    double best_cost = INFINITY;
    *selected_branch = NULL;
    for (size_t i = 0; i < search->branches.count; i++) {
        search_branch *branch = search->branches.items[i];
        const dc_barrier_plan *barrier_plan = &branch->barrier_plan;
        if (dc_validator_has_excluded_point(search->validator, &barrier_plan->barrier_config)) {
            DC_TRY(plan_branch(search, branch, err));
            branch->is_selected = false;
        }
        bool can_improve =
            incumbent
                ? barrier_plan->pause_plan.cost < incumbent->cost - MIN_IMPROVEMENT
                : search->goal->required_barrier_config ||
                      has_lower_peaks(&search->goal->objective, &barrier_plan->pause_plan.peaks);
        /* Every batch but the final one prefers plans that are not siblings. */
        bool is_similar = previous_branch && are_siblings(previous_branch, branch);
        double risk = is_final ? 2 * barrier_plan->changed_fraction
                               : barrier_plan->changed_fraction * (is_similar ? 2 : 1);
        double cost =
            barrier_plan->pause_plan.cost + RESCHEDULING_COST * risk + branch->expected_cost_error;
        if (is_last_compile && !incumbent && branch->variant.budget_margin < SAFE_BUDGET_MARGIN)
            cost += FAILURE_COST_ERROR;
        if (!branch->is_selected && barrier_plan->barrier_config.count && can_improve &&
            cost < best_cost && !is_compiled(search, &barrier_plan->barrier_config)) {
            *selected_branch = branch;
            best_cost = cost;
        }
    }
    if (*selected_branch) {
        (*selected_branch)->is_selected = true;
        DC_CHECK_ALLOC(DC_PUSH(search->validator->pool, search->compiled_configs,
                               (*selected_branch)->barrier_plan.barrier_config));
    }
    return DECREST_OK;
}

/* Sets reason->cause from the best rejected candidate. Leaves it NULL if nothing was compiled. */
static decrest_status explain_skip(const dc_search *search, dc_skip_reason *reason,
                                   decrest_error *err)
{
    const search_node *best_node = find_best_node(search, false);
    const char *cause = search->first_rejection_reason;
    if (!search->compiled_configs.count)
        return DECREST_OK;
    if (best_node && !dc_candidate_model_has_passed(best_node->candidate))
        cause = dc_validation_get_reason(&best_node->candidate->build.validation);
    else if (best_node && !best_node->is_acceptable)
        cause = best_node->feedback.prediction.latency_s > search->goal->max_latency_s
                    ? "the latency would be over the budget (estimated)"
                    : "the peak would not fall (estimated)";
    DC_CHECK_ALLOC(reason->cause = dc_format(
                       search->validator->pool,
                       "none of %zu compiled candidates passed; in the best, %s",
                       search->compiled_configs.count, cause ? cause : "a barrier was rejected"));
    return DECREST_OK;
}

/* Compiles up to `batch_size` branches in parallel, until the validator's compile_count reaches
 * `compile_limit`. *count receives their number, which is 0 if none remains. */
static decrest_status run_batch(dc_search *search, size_t batch_size, size_t compile_limit,
                                size_t *count, decrest_error *err)
{
    dc_validator *validator = search->validator;
    size_t first_index = search->compiled_configs.count,
           remaining_count = compile_limit - validator->compile_count;
    search_branch **branches;
    dc_candidate_model *candidates;
    DC_CHECK_ALLOC(branches = DC_NEW(validator->pool, search_branch *, batch_size));
    for (*count = 0; *count < batch_size && *count < remaining_count; ++*count) {
        DC_TRY(select_branch(search, *count ? branches[*count - 1] : NULL,
                             remaining_count <= batch_size, remaining_count == 1, &branches[*count],
                             err));
        if (!branches[*count])
            break;
    }
    if (!*count)
        return DECREST_OK;
    DC_TRY(dc_validator_compile(validator, search->compiled_configs.items + first_index, *count,
                                &candidates, err));
    for (size_t i = 0; i < *count; i++) {
        const dc_validation *validation = &candidates[i].build.validation;
        /* A spill often occurs far from its cause, so it only masks points in new plans. */
        if (validation->failure || validation->violation != DC_SPILLS_TO_DRAM)
            DC_TRY(dc_validator_exclude_failing_points(
                validator, &candidates[i], (compile_limit - validator->compile_count) / 2, err));
    }
    bool is_next_final = compile_limit - validator->compile_count <= batch_size;
    for (size_t i = 0; i < *count; i++)
        DC_TRY(expand_branch(search, branches[i], &candidates[i], is_next_final, err));
    return DECREST_OK;
}

/* Shorter pauses do not help if the barriers' overhead alone exceeds the budget. This adds a plan
 * with fewer barriers, for a budget that is reduced by the ratio of the last node's planned to
 * actual added latency. */
static decrest_status add_reduced_branch(dc_search *search, decrest_error *err)
{
    const search_node *last_node = search->nodes.items[search->nodes.count - 1];
    double baseline_s = search->goal->objective.baseline_latency_s;
    double latency_s = last_node->feedback.prediction.latency_s;
    if (latency_s <= search->goal->max_latency_s)
        return DECREST_OK;
    plan_variant variant = BASELINE_VARIANTS[0];
    variant.budget_margin = (latency_s - last_node->planned_latency_s) / (latency_s - baseline_s);
    return add_branches(search, NULL, NULL, &variant, 1, err);
}

decrest_status dc_search_run(dc_search *search, size_t max_compiles, dc_selection *selection,
                             decrest_error *err)
{
    /* The batch size is independent of the core count, so that the result is reproducible. */
    size_t batch_size = (size_t)fmax(1, round(sqrt((double)max_compiles / 2)));
    size_t compile_limit = search->validator->compile_count + max_compiles, count = 1;
    while (count && search->validator->compile_count < compile_limit) {
        DC_TRY(run_batch(search, batch_size, compile_limit, &count, err));
        if (!count && search->nodes.count && !find_best_node(search, true)) {
            DC_TRY(add_reduced_branch(search, err));
            DC_TRY(run_batch(search, batch_size, compile_limit, &count, err));
        }
    }
    const search_node *best_node = find_best_node(search, true);
    *selection = (dc_selection){.candidate = best_node ? best_node->candidate : NULL};
    return best_node ? DECREST_OK : explain_skip(search, &selection->skip_reason, err);
}
