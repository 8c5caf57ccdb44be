/* Converts the selected operating point into a dc_decision. */
#include "governor/selection.h"
#include "governor/throttle_detector.h"

static const double PACING_REPORT_S = 30;

/* A unit with more external load is not profiled. */
static const double MAX_PROFILING_LOAD = 0.5;

/* Saver mode profiles the idle GPU only if this fraction of the frames is missed without it. */
static const double MIN_MISSED_FRACTION = 0.01;

static const char *const CONSTRAINT_DESCRIPTIONS[] = {
    [DC_CONSTRAINT_NONE] = NULL,
    [DC_CONSTRAINT_INFEASIBLE] = "no plan fits the limit, so the least demanding one runs",
    [DC_CONSTRAINT_POWER_PACING] = "paced to hold the power limit",
    [DC_CONSTRAINT_THERMAL_PACING] = "paced to stay under a trip point",
    [DC_CONSTRAINT_UNKNOWN_LIMIT] = "barriers stay in, since the battery's limit is unknown",
    [DC_CONSTRAINT_CURRENT_LIMIT] = "held under the current limit",
    [DC_CONSTRAINT_LOW_VOLTAGE] = "slowed, since the battery is near its shutdown voltage",
};

const char *const *decrest_limit_source_names(void)
{
    static const char *const names[] = {"none", "battery", "app", NULL};
    return names;
}

static double get_min_peak_a(const dc_decision *decision, uint32_t config_mask, uint32_t level)
{
    double peak_a = INFINITY;
    for (uint32_t i = 0; i < DC_MAX_CONFIGS; i++)
        if (config_mask >> i & 1)
            peak_a = fmin(peak_a, decision->peaks_a[i][level]);
    return peak_a;
}

/* Without the NPU in the placement, the level is one at which the NPU can be profiled. */
static uint32_t select_performance_level(const dc_decision_context *context,
                                         const dc_operating_point *point,
                                         const dc_decision *decision)
{
    uint32_t npu_mask = context->kind_masks[DECREST_NPU], level = point->performance_level;
    if (!npu_mask || point->config_mask & npu_mask)
        return level;
    while (level + 1 < DC_PERFORMANCE_MODE_COUNT &&
           get_min_peak_a(decision, npu_mask, level) > dc_decision_context_get_limit_a(context))
        level++;
    return level;
}

/* Whether `point` is within the battery's limit only by its peak's point estimate. */
static bool is_peak_interval_waived(const dc_decision_context *context,
                                    const dc_operating_point *point)
{
    return context->can_waive_precautions && point->max_peak_a > context->battery_limit_a;
}

static uint32_t find_min_performance_level(const dc_decision_context *context,
                                           const dc_operating_point *point)
{
    bool is_waived = is_peak_interval_waived(context, point);
    if (!(point->config_mask & context->kind_masks[DECREST_NPU]))
        return 0;
    dc_operating_point faster = *point;
    for (uint32_t level = 0; level < point->performance_level; level++) {
        faster.performance_level = level;
        dc_operating_point_evaluate(&faster, context);
        if ((is_waived ? faster.peak_a : faster.max_peak_a) <= context->battery_limit_a &&
            faster.max_peak_a <= context->application_limit_a)
            return level;
    }
    return point->performance_level;
}

static uint32_t get_slower_level(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* The switch may happen at any time before the next decision, so the levels suit both placements.
 */
static void set_interim_levels(const dc_decision_context *context, const dc_operating_point *point,
                               const dc_placement *active_placement, dc_decision *decision)
{
    uint32_t npu_mask = context->kind_masks[DECREST_NPU];
    decision->interim_level = decision->performance_level;
    decision->min_interim_level = decision->min_performance_level;
    if (dc_placement_is_equal(active_placement, point->placement))
        return;
    const dc_operating_point active = dc_select_point_for_placement(context, active_placement);
    if (!(active.config_mask & npu_mask))
        return;
    decision->interim_level = get_slower_level(
        active.performance_level, point->config_mask & npu_mask ? point->performance_level : 0);
    decision->min_interim_level = get_slower_level(find_min_performance_level(context, &active),
                                                   decision->min_performance_level);
}

static bool should_stay_idle(const dc_decision_context *context, const dc_operating_point *point,
                             decrest_unit_kind kind)
{
    return context->governor->mode.tripped[kind].is_set ||
           (kind == DECREST_GPU && context->should_idle_gpu &&
            point->missed_fraction < MIN_MISSED_FRACTION);
}

static void set_background_limits(const dc_decision_context *context,
                                  const dc_operating_point *point, dc_decision *decision)
{
    uint32_t level = decision->performance_level, cpu_mask = context->kind_masks[DECREST_CPU];
    uint32_t allowed_mask = context->objective.config_mask & ~context->forbidden_mask;
    bool has_placement = point->placement->segment_count > 0;
    double limit_a = dc_decision_context_get_limit_a(context), max_peak_a = limit_a;
    /* If nothing is within the limit, anything that might be an improvement may be profiled. */
    if (!has_placement)
        max_peak_a = fmax(limit_a, get_min_peak_a(decision, context->objective.config_mask, level));
    else if (point->excess_a > 0)
        max_peak_a =
            fmax(limit_a, context->can_waive_precautions ? point->peak_a : point->max_peak_a);

    decision->usable_config_mask = decision->profiling_config_mask = point->config_mask;
    for (uint32_t i = 0; i < context->workload->config_count; i++) {
        decrest_unit_kind kind = context->workload->configs[i].kind;
        bool is_within_limit = allowed_mask >> i & 1 && decision->peaks_a[i][level] <= max_peak_a;
        if (!is_within_limit || (has_placement && should_stay_idle(context, point, kind)))
            continue;
        decision->usable_config_mask |= 1u << i;
        bool is_busy = context->governor->power.external_load[kind] > MAX_PROFILING_LOAD;
        if (!has_placement || !is_busy)
            decision->profiling_config_mask |= 1u << i;
    }
    double compile_a =
        cpu_mask && !(point->config_mask & cpu_mask) ? get_min_peak_a(decision, cpu_mask, 0) : 0;
    decision->should_defer_compiles =
        has_placement && (context->governor->mode.tripped[DECREST_CPU].is_set ||
                          (point->excess_a == 0 && point->peak_a + compile_a > limit_a));
}

/* The table's median latencies understate the mean, so a point that is already running is paced by
 * its measured energy. */
static void use_measured_energy(dc_operating_point *point, const dc_decision_context *context)
{
    const dc_usage *usage = &context->workload->usage;
    if (!(usage->history[0].rate_hz > 0))
        return;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        if (point->energy_j[kind] > 0 && usage->mean.power_utilization[kind] > 0)
            point->energy_j[kind] = context->governor->power.active_w[kind] *
                                    usage->mean.power_utilization[kind] / usage->mean.rate_hz;
    dc_operating_point_update_power_interval(point, context);
}

/* Whether `point` would risk a shutdown at the mode's own performance level. */
static bool has_brownout_risk(const dc_decision_context *context, const dc_operating_point *point)
{
    dc_operating_point preferred = *point;
    preferred.performance_level = context->mode_level;
    dc_operating_point_evaluate(&preferred, context);
    return preferred.brownout_risk > 0;
}

static void update_constraint(const dc_decision_context *context, const dc_operating_point *point,
                              dc_decision *decision)
{
    bool was_paced = decision->constraint == DC_CONSTRAINT_POWER_PACING ||
                     decision->constraint == DC_CONSTRAINT_THERMAL_PACING;
    bool has_barriers = point->config_mask & context->barrier_mask;
    bool is_mitigated = has_barriers || point->pause_s > 0 ||
                        point->performance_level > context->mode_level ||
                        (dc_can_pipeline(context, point->placement) && !point->is_pipelined);
    if (point->excess_a > 0 || point->exceeds_power_limit) {
        decision->constraint = DC_CONSTRAINT_INFEASIBLE;
    } else if (decision->interval_s > fmax(point->period_s, 1 / context->demand_hz)) {
        decision->history.pacing_report_until_s = context->now_s + PACING_REPORT_S;
        decision->constraint = point->power_interval_s > point->thermal_interval_s
                                   ? DC_CONSTRAINT_POWER_PACING
                                   : DC_CONSTRAINT_THERMAL_PACING;
    } else if (was_paced && context->now_s < decision->history.pacing_report_until_s) {
        return;
    } else if (point->performance_level > context->mode_level &&
               has_brownout_risk(context, point) && isinf(context->battery_limit_a)) {
        decision->constraint = DC_CONSTRAINT_LOW_VOLTAGE;
    } else if (has_barriers && (context->forbidden_mask || context->discouraged_mask)) {
        decision->constraint = DC_CONSTRAINT_UNKNOWN_LIMIT;
    } else if (is_mitigated && point->max_peak_a > dc_decision_context_get_limit_a(context) / 2) {
        decision->constraint = DC_CONSTRAINT_CURRENT_LIMIT;
    } else {
        decision->constraint = DC_CONSTRAINT_NONE;
    }
}

/* A sum of peaks, or a peak that is scaled to another level, is an estimate. */
static decrest_origin get_peak_origin(const dc_decision_context *context,
                                      const dc_operating_point *point)
{
    if (!point->config_mask || point->is_pipelined || point->performance_level)
        return DECREST_ESTIMATED;
    for (uint32_t i = 0; i < context->workload->config_count; i++)
        if (point->config_mask >> i & 1 &&
            context->workload->configs[i].peak_origin != DECREST_MEASURED)
            return DECREST_ESTIMATED;
    return DECREST_MEASURED;
}

static decrest_advice make_advice(const dc_decision_context *context,
                                  const dc_operating_point *point, const dc_decision *decision)
{
    const dc_governor *governor = context->governor;
    double limit_a = dc_decision_context_get_limit_a(context);
    decrest_advice advice = {
        .mode = governor->mode.mode,
        .restraint = CONSTRAINT_DESCRIPTIONS[decision->constraint],
        .current_limit_a = limit_a,
        .limit_source = isinf(limit_a)                       ? DECREST_UNLIMITED
                        : limit_a < context->battery_limit_a ? DECREST_BY_APP
                                                             : DECREST_BY_BATTERY,
        .peak_a = point->placement->segment_count ? point->peak_a : NAN,
        .peak_origin = get_peak_origin(context, point),
        .keeps_barriers = context->forbidden_mask || point->config_mask & context->barrier_mask,
        .npu_mode = dc_performance_modes[decision->performance_level].name,
        .interval_s = decision->interval_s,
        .nothing_fits = decision->constraint == DC_CONSTRAINT_INFEASIBLE,
        .is_system_throttled = governor->battery.is_system_throttled,
        .is_throttling_observed = governor->observed_throttling.is_active,
        .energy_j = dc_power_model_compute_energy_j(&governor->power, &context->workload->usage),
    };
    memcpy(advice.reason, governor->mode.reason, sizeof advice.reason);
    return advice;
}

decrest_status dc_governor_decide(dc_pool *pool, const dc_governor *governor,
                                  const dc_workload *workload, const dc_cost_table *costs,
                                  const dc_objective *objective,
                                  const dc_placement *active_placement, dc_decision *decision,
                                  decrest_error *err)
{
    const dc_placement previous_placement =
        decision->placement.segment_count ? decision->placement : *active_placement;
    dc_decision_context context;
    dc_candidate_set candidates;
    dc_decision_context_init(&context, governor, workload, costs, objective, active_placement,
                             decision);
    DC_TRY(dc_candidate_set_search(pool, &context, &previous_placement, &candidates, err));
    dc_operating_point point =
        dc_select_operating_point(&context, &candidates, &previous_placement, decision);
    if (point.thermal_interval_s <= point.period_s)
        point.thermal_interval_s = 0;
    if (point.placement->segment_count &&
        dc_placement_is_equal(point.placement, active_placement) &&
        point.performance_level == decision->performance_level)
        use_measured_energy(&point, &context);
    if (!dc_placement_is_equal(point.placement, &previous_placement))
        dc_throttle_detector_add_baselines(&decision->history.throttle_detector, &context,
                                           point.placement);

    decision->placement = *point.placement;
    decision->standby_placement = dc_select_standby_placement(&context, &candidates, &point);

    decision->allows_overlap =
        point.is_pipelined || (!dc_can_pipeline(&context, point.placement) &&
                               isinf(dc_decision_context_get_limit_a(&context)));
    decision->pause_s = point.pause_s;
    decision->pause_config_mask = point.pause_config_mask;
    decision->history.performance_level = point.performance_level;
    decision->history.pause_fraction = point.pause_fraction;
    decision->budget = dc_operating_point_compute_budget(&point, &context);
    decision->interval_s = fmax(point.thermal_interval_s, point.power_interval_s);
    /* Admission counts the top of each interval, unless the selected point has waived that. */
    memcpy(decision->peaks_a,
           is_peak_interval_waived(&context, &point) ? context.peaks_a : context.max_peaks_a,
           sizeof decision->peaks_a);
    decision->performance_level = select_performance_level(&context, &point, decision);
    decision->min_performance_level = find_min_performance_level(&context, &point);
    set_interim_levels(&context, &point, active_placement, decision);
    set_background_limits(&context, &point, decision);
    update_constraint(&context, &point, decision);
    decision->advice = make_advice(&context, &point, decision);
    return DECREST_OK;
}

void dc_decision_defer_switch(dc_decision *decision)
{
    decision->performance_level = decision->interim_level;
    decision->min_performance_level = decision->min_interim_level;
}

bool dc_advice_has_changed(const decrest_advice *a, const decrest_advice *b)
{
    /* The strings are static, and the comparison is of what the application sees. */
    return a->mode != b->mode || a->restraint != b->restraint || a->npu_mode != b->npu_mode ||
           a->keeps_barriers != b->keeps_barriers || a->nothing_fits != b->nothing_fits ||
           a->is_system_throttled != b->is_system_throttled ||
           a->is_throttling_observed != b->is_throttling_observed;
}
