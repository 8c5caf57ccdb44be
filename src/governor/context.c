#include "governor/context.h"

static const uint32_t MODE_LEVELS[] = {
    [DECREST_PERFORMANCE] = 0, [DECREST_BALANCED] = 1, [DECREST_SAVER] = 2};

/* A model with a frame rate loses frames by pacing, so it starts later, by a shorter forecast. */
static const double SHORT_HORIZON_S = 8, FRAME_RATE_HORIZON_S = 15, LONG_HORIZON_S = 1200;

/* Balanced mode stays on the NPU unless another unit is faster by this factor. */
static const double NPU_BIAS_FACTOR = 1.5;

/* The fraction of a unit's time that inference is assumed to get under any external load. */
static const double MIN_AVAILABLE_FRACTION = 0.1;

/* An application that fills more than this fraction of the time is assumed to be saturating. */
static const double SATURATED_FRACTION = 0.7;

/* A smaller difference between the engine's utilization and the model's is measurement skew. */
static const double MIN_OTHER_UTILIZATION = 0.01;

static void classify_configs(dc_decision_context *context, const dc_cost_table *costs)
{
    const dc_governor *governor = context->governor;
    bool is_npu_profiled = false;
    for (uint32_t i = 0; i < context->workload->config_count; i++) {
        const dc_config_spec *spec = &context->workload->configs[i];
        for (uint32_t level = 0; level < DC_PERFORMANCE_MODE_COUNT; level++) {
            double peak_a = spec->peak_a * dc_get_performance_mode(spec->kind, level)->peak_factor;
            context->peaks_a[i][level] = peak_a;
            context->max_peaks_a[i][level] = peak_a * (1 + spec->peak_error_fraction);
        }
        if (!(context->objective.config_mask >> i & 1))
            continue;
        context->kind_masks[spec->kind] |= 1u << i;
        context->barrier_mask |= (uint32_t)spec->has_barriers << i;
        if (spec->kind != DECREST_NPU)
            continue;
        is_npu_profiled |=
            isfinite(*dc_cost_table_get_entry(costs, dc_segment_make(0, costs->stage_count, i)));
    }
    context->should_idle_gpu = governor->mode.mode == DECREST_SAVER && is_npu_profiled &&
                               !dc_governor_is_unit_hot(governor, DECREST_NPU);
}

/* With a known limit, the comparison of peaks decides on barriers, unless the system reports
 * throttling in spite of it. This covers the other cases. */
static void apply_barrier_rule(dc_decision_context *context, const dc_throttle_detector *detector)
{
    const dc_battery_model *battery = &context->governor->battery;
    bool is_observed = context->governor->observed_throttling.is_active;
    bool has_throttled =
        is_observed || battery->is_system_throttled || context->now_s < detector->sign_until_s;
    context->can_waive_precautions = context->objective.deadline_s > 0 && !has_throttled;
    if (!context->barrier_mask || (isfinite(battery->limit_a) && !is_observed))
        return;
    uint32_t unsplit_mask = context->kind_masks[DECREST_NPU] & ~context->barrier_mask;
    if (battery->is_on_battery && (battery->is_low || battery->is_cold || has_throttled)) {
        if (context->can_waive_precautions)
            context->discouraged_mask = unsplit_mask;
        else
            context->forbidden_mask = unsplit_mask;
        return;
    }
    for (uint32_t i = 0; i < context->workload->config_count; i++)
        if (unsplit_mask >> i & 1 && context->max_peaks_a[i][0] > context->application_limit_a)
            return;
    context->unnecessary_mask = context->barrier_mask;
}

/* Splits the engine's measured load into this model's and the other models'. */
static void attribute_load(dc_decision_context *context)
{
    const dc_usage_sample *total = &context->governor->usage.mean;
    const dc_usage_sample *own = &context->workload->usage.mean;
    double utilization_sum = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double active_w = context->governor->power.active_w[kind];
        double other_utilization = total->utilization[kind] - own->utilization[kind];
        context->active_power_w += active_w * own->power_utilization[kind];
        utilization_sum += own->utilization[kind];
        if (other_utilization < MIN_OTHER_UTILIZATION)
            continue;
        context->other_utilization[kind] = fmin(other_utilization, 1);
        context->other_power_w[kind] =
            active_w * fmax(total->power_utilization[kind] - own->power_utilization[kind], 0);
    }
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS && utilization_sum > 0; kind++)
        context->active_fractions[kind] = own->utilization[kind] / utilization_sum;
}

static void build_cost_tables(dc_decision_context *context, const dc_cost_table *costs,
                              const dc_placement *active_placement)
{
    const dc_governor *governor = context->governor;
    const dc_config_spec *specs = context->workload->configs;
    bool is_in_use[DECREST_UNIT_KINDS] = {0};
    for (uint32_t i = 0; i < active_placement->segment_count; i++)
        is_in_use[specs[active_placement->segments[i].config_index].kind] = true;
    for (uint32_t level = 0; level < DC_PERFORMANCE_MODE_COUNT; level++) {
        context->predicted_costs[level] = context->biased_costs[level] = *costs;
        for (uint32_t i = 0; i < context->workload->config_count; i++) {
            decrest_unit_kind kind = specs[i].kind;
            const dc_performance_mode *mode = dc_get_performance_mode(kind, level);
            double power_w = governor->power.active_w[kind] * mode->power_factor;
            double contention_factor =
                1 / fmax(1 - governor->power.external_load[kind], MIN_AVAILABLE_FRACTION);
            /* The latencies of a unit in use already include other processes' contention. */
            double unmeasured_factor = is_in_use[kind] ? 1 : contention_factor;
            /* The wait behind other models depends on priorities, so it is only a bias. */
            double queueing_factor = 1 + context->other_utilization[kind];
            double bias_factor = governor->mode.mode == DECREST_BALANCED && kind != DECREST_NPU
                                     ? NPU_BIAS_FACTOR
                                     : 1;
            dc_exec_config *predicted = &context->predicted_costs[level].configs[i];
            predicted->power_w = power_w / unmeasured_factor;
            predicted->slowdown_fraction = mode->latency_factor * unmeasured_factor - 1;
            dc_exec_config *biased = &context->biased_costs[level].configs[i];
            biased->power_w = power_w / queueing_factor;
            biased->slowdown_fraction =
                mode->latency_factor * contention_factor * queueing_factor * bias_factor - 1;
        }
    }
}

static void compute_forecasts(dc_decision_context *context)
{
    const double horizons_s[DC_HORIZON_COUNT] = {
        [DC_SHORT_HORIZON] = SHORT_HORIZON_S,
        [DC_MEDIUM_HORIZON] =
            context->workload->rate_hz > 0 ? FRAME_RATE_HORIZON_S : dc_pacing_horizon_s,
        [DC_LONG_HORIZON] = LONG_HORIZON_S};
    for (size_t horizon = 0; horizon < DC_HORIZON_COUNT; horizon++)
        for (size_t i = 0; i < DC_ZONE_COUNT; i++)
            context->forecasts[horizon][i] = dc_thermal_model_compute_forecast(
                &context->governor->thermal, i, horizons_s[horizon]);
}

static double estimate_demand_hz(const dc_workload *workload, const dc_decision *previous)
{
    const dc_usage_sample *mean = &workload->usage.mean;
    if (workload->rate_hz > 0)
        return workload->rate_hz;
    double filled_fraction = mean->rate_hz * previous->pause_s;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        filled_fraction += mean->utilization[kind];
    filled_fraction = fmax(filled_fraction, mean->rate_hz * previous->interval_s);
    return filled_fraction > SATURATED_FRACTION || mean->rate_hz == 0 ? INFINITY : mean->rate_hz;
}

static double get_deadline_s(const dc_workload *workload, const dc_objective *objective)
{
    if (objective->deadline_s > 0)
        return objective->deadline_s;
    return workload->deadline_s > 0 || workload->rate_hz == 0 ? workload->deadline_s
                                                              : 1 / workload->rate_hz;
}

void dc_decision_context_init(dc_decision_context *context, const dc_governor *governor,
                              const dc_workload *workload, const dc_cost_table *costs,
                              const dc_objective *objective, const dc_placement *active_placement,
                              const dc_decision *previous)
{
    double application_limit_a = governor->options.current_limit_a;
    *context = (dc_decision_context){
        .governor = governor,
        .workload = workload,
        .mispredictions = &previous->history.mispredictions,
        .objective = *objective,
        .now_s = governor->usage.observed_at_s,
        .mode_level = MODE_LEVELS[governor->mode.mode],
        .battery_limit_a = governor->battery.limit_a,
        .application_limit_a = application_limit_a > 0 ? application_limit_a : INFINITY,
        .active_peak_a = INFINITY,
        .demand_hz = estimate_demand_hz(workload, previous),
    };
    context->objective.deadline_s = get_deadline_s(workload, objective);
    if (governor->mode.mode == DECREST_SAVER)
        context->objective.goal = DECREST_ENERGY;
    attribute_load(context);
    classify_configs(context, costs);
    apply_barrier_rule(context, &previous->history.throttle_detector);
    build_cost_tables(context, costs, active_placement);
    compute_forecasts(context);
}
