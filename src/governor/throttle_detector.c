#include "governor/throttle_detector.h"

static const double MIN_SLOWDOWN_FACTOR = 1.1, PEAK_REDUCTION_FACTOR = 0.9;

/* The measured latencies reflect a change after this time plus this many requests. */
static const double MIN_SETTLING_TIME_S = 3, SETTLING_REQUEST_COUNT = 60;
static const double MAX_SETTLING_TIME_S = 15;

/* Of the inferred limit. */
static const double MIN_HOLD_S = 60, MAX_HOLD_S = 480;

/* The inferred limit is removed if more than this fraction of the frames is missed under it. */
static const double MAX_MISSED_FRACTION = 0.1;

/* More external load on the NPU explains a slowdown. */
static const double NEGLIGIBLE_LOAD = 0.1;

/* Returns the minimum of `latency_s` and the earlier latencies of `segment`. It outlasts a change
 * of placement, since a segment may already be throttled when it is selected again. */
static double update_baseline_s(dc_throttle_detector *detector, dc_segment segment,
                                double latency_s)
{
    for (size_t i = 0; i < DC_MAX_LATENCY_BASELINES; i++) {
        dc_latency_baseline *baseline = &detector->baselines[i];
        if (!dc_segment_is_equal(baseline->segment, segment))
            continue;
        baseline->latency_s = fmin(baseline->latency_s, latency_s);
        return baseline->latency_s;
    }
    detector->baselines[detector->added_count++ % DC_MAX_LATENCY_BASELINES] =
        (dc_latency_baseline){.segment = segment, .latency_s = latency_s};
    return latency_s;
}

/* Of the NPU's segments alone, since contention for another unit is no sign. */
static double update_slowdown_factor(dc_throttle_detector *detector,
                                     const dc_decision_context *context,
                                     const dc_placement *placement)
{
    double latency_sum_s = 0, baseline_sum_s = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        dc_segment segment = placement->segments[i];
        if (!(context->kind_masks[DECREST_NPU] >> segment.config_index & 1))
            continue;
        double latency_s = *dc_cost_table_get_entry(&context->predicted_costs[0], segment);
        latency_sum_s += latency_s;
        baseline_sum_s += update_baseline_s(detector, segment, latency_s);
    }
    return baseline_sum_s > 0 ? latency_sum_s / baseline_sum_s : 1;
}

static bool has_other_cause(const dc_governor *governor)
{
    return dc_governor_is_overheated(governor) || governor->battery.is_system_throttled ||
           governor->power.external_load[DECREST_NPU] > NEGLIGIBLE_LOAD;
}

/* Whether the next slower level would meet the deadline and the rate without the slowdown. */
static bool can_lower_level(const dc_decision_context *context, const dc_operating_point *active,
                            double slowdown_factor)
{
    uint32_t level = active->performance_level;
    if (level + 1 == DC_PERFORMANCE_MODE_COUNT)
        return false;
    double factor = dc_performance_modes[level + 1].latency_factor /
                    dc_performance_modes[level].latency_factor / slowdown_factor;
    return active->latency_s * factor <= context->objective.deadline_s &&
           active->period_s * factor * context->workload->rate_hz <= 1;
}

void dc_throttle_detector_add_baselines(dc_throttle_detector *detector,
                                        const dc_decision_context *context,
                                        const dc_placement *placement)
{
    update_slowdown_factor(detector, context, placement);
}

double dc_throttle_detector_update(dc_throttle_detector *detector,
                                   const dc_decision_context *context,
                                   const dc_operating_point *active)
{
    const dc_battery_model *battery = &context->governor->battery;
    double slowdown_factor = update_slowdown_factor(detector, context, active->placement);
    if (!battery->is_on_battery)
        detector->sign_until_s = 0;
    if (!battery->is_on_battery || isfinite(battery->limit_a))
        return INFINITY;

    bool is_slow = slowdown_factor > MIN_SLOWDOWN_FACTOR;
    bool is_sign = is_slow && !has_other_cause(context->governor);
    if (is_sign)
        detector->sign_until_s = context->now_s + dc_throttling_sign_duration_s;

    double elapsed_s = detector->hold_s > 0 ? context->now_s - detector->detected_at_s : INFINITY;
    double settling_s =
        fmin(MIN_SETTLING_TIME_S + SETTLING_REQUEST_COUNT / context->workload->usage.mean.rate_hz,
             MAX_SETTLING_TIME_S);
    bool is_holding = elapsed_s < detector->hold_s;
    bool should_lower_peak = is_sign && can_lower_level(context, active, slowdown_factor);
    if (is_holding && elapsed_s > settling_s && !should_lower_peak &&
        active->missed_fraction > MAX_MISSED_FRACTION)
        detector->limit_a = INFINITY;
    bool was_ineffective = is_holding && isinf(detector->limit_a);
    if (!is_slow || elapsed_s <= settling_s || was_ineffective)
        return is_holding ? detector->limit_a : INFINITY;

    detector->limit_a = INFINITY;
    if (should_lower_peak) {
        bool is_recurrence = elapsed_s < 2 * detector->hold_s;
        detector->hold_s = is_recurrence ? fmin(2 * detector->hold_s, MAX_HOLD_S) : MIN_HOLD_S;
        detector->detected_at_s = context->now_s;
        detector->limit_a = PEAK_REDUCTION_FACTOR * active->max_peak_a;
    }
    return detector->limit_a;
}
