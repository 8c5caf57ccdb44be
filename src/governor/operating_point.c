#include "governor/operating_point.h"

#include "governor/mispredictions.h"

/* A peak within this fraction of the battery's limit risks throttling. */
static const double NEAR_LIMIT_FRACTION = 0.15;

/* The relative uncertainty of that limit, and the assumed latency of a throttled run. */
static const double LIMIT_SIGMA_FRACTION = 0.02, THROTTLED_LATENCY_FACTOR = 1.35;
static const double LIMIT_HYSTERESIS_FRACTION = 0.04;

/* The bounds of pacing, for the power limit and for temperature. */
static const double MIN_POWER_DUTY = 0.01, MIN_THERMAL_DUTY = 0.1, MAX_THERMAL_WAIT_S = 1;

/* A unit that is further below its trip point is not paced. Its die warms by several degrees as
 * soon as it starts to work, and a forecast from that step overshoots by tens of degrees. */
static const double MAX_PACED_MARGIN_C = 20;

/* The margin below the board's ceiling that a model with a frame rate tries to retain. */
static const double THERMAL_RESERVE_C = 5;

/* The 20-minute forecast leaves inference at least this margin. If other heat sources used all of
 * it, every point would be equally unsustainable, regardless of its energy. */
static const double MIN_SUSTAINED_MARGIN_C = 1;

/* Within these margins of the shutdown voltage, less power is preferred, and a pause may follow any
 * segment. */
static const double BROWNOUT_MARGIN_V = 0.05, PAUSE_MARGIN_V = 0.1;

/* The scale of the variation of latency between runs. */
static const double LATENCY_SIGMA_FRACTION = 0.02;

/* Penalties. A penalty of 0.1 is equivalent to a score that is 10% worse. */
static const double MISS_PENALTY = 100, LATENESS_PENALTY = 2, SUSTAINED_SHORTFALL_PENALTY = 10;
static const double RESERVE_PENALTY_PER_C = 0.2, LOW_BATTERY_ENERGY_WEIGHT = 1.5;
static const double PRECAUTION_PENALTY = 0.5, BROWNOUT_PENALTY = 20;
static const double FASTER_LEVEL_PENALTY = 0.25, SLOWER_LEVEL_PENALTY = 0.02;
static const double NEAR_LIMIT_PENALTY = 0.1, UNNECESSARY_BARRIER_PENALTY = 0.5;
static const double GPU_WAKE_PENALTY = 2, HOT_UNIT_PENALTY = 0.4, HOT_MIGRATION_PENALTY = 4;

static double sum_kinds(const double *values)
{
    double sum = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        sum += values[kind];
    return sum;
}

/* Sums the segments' energies and peaks into `point`, and their latencies into busy_s[kind]. */
static void accumulate_segments(dc_operating_point *point, const dc_decision_context *context,
                                double *busy_s)
{
    const dc_cost_table *costs = &context->predicted_costs[point->performance_level];
    double near_limit_a = (1 - NEAR_LIMIT_FRACTION) * dc_decision_context_get_limit_a(context);
    bool is_near_shutdown =
        dc_battery_model_predict_margin_v(&context->governor->battery, 0) < PAUSE_MARGIN_V;

    for (uint32_t i = 0; i < point->placement->segment_count; i++) {
        dc_segment segment = point->placement->segments[i];
        decrest_unit_kind kind = context->workload->configs[segment.config_index].kind;
        const dc_exec_config *config = &costs->configs[segment.config_index];
        double latency_s =
            *dc_cost_table_get_entry(costs, segment) * (1 + config->slowdown_fraction);
        double peak_a = context->peaks_a[segment.config_index][point->performance_level];
        busy_s[kind] += latency_s;
        point->energy_j[kind] += latency_s * config->power_w;
        point->config_mask |= 1u << segment.config_index;

        if (point->pause_fraction > 0 && (peak_a > near_limit_a || is_near_shutdown)) {
            point->pause_config_mask |= 1u << segment.config_index;
            point->pause_s = fmax(point->pause_s, point->pause_fraction * latency_s);
        }
    }
}

/* `peaks_a` is indexed by configuration and level. Pipelined units draw their peaks together. */
static double combine_peaks(const dc_operating_point *point, const dc_decision_context *context,
                            const double (*peaks_a)[DC_PERFORMANCE_MODE_COUNT])
{
    double unit_peaks_a[DC_MAX_UNITS] = {0}, peak_a = 0;
    for (uint32_t i = 0; i < context->workload->config_count; i++) {
        if (!(point->config_mask >> i & 1))
            continue;
        double *unit_peak_a = &unit_peaks_a[context->predicted_costs[0].configs[i].unit_index];
        *unit_peak_a = fmax(*unit_peak_a, peaks_a[i][point->performance_level]);
    }
    for (size_t i = 0; i < DC_MAX_UNITS; i++)
        if (unit_peaks_a[i] > 0)
            peak_a = point->is_pipelined ? peak_a + unit_peaks_a[i] : fmax(peak_a, unit_peaks_a[i]);
    return peak_a;
}

/* The pause after the last segment delays only the next request. */
static void add_pauses(dc_operating_point *point)
{
    const dc_placement *placement = point->placement;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        if (!(point->pause_config_mask >> placement->segments[i].config_index & 1))
            continue;
        point->period_s += point->pause_s;
        point->latency_s += i + 1 < placement->segment_count ? point->pause_s : 0;
    }
}

static void apply_misprediction(dc_operating_point *point, const dc_decision_context *context)
{
    double measured_s =
        dc_mispredictions_get_latency_s(context->mispredictions, point, context->now_s);
    double slowdown_factor = fmax(measured_s / point->latency_s, 1);
    point->latency_s *= slowdown_factor;
    point->period_s *= slowdown_factor;
}

/* The minimum interval between requests that keeps one zone below its ceiling at `horizon`. */
static double compute_zone_interval_s(const dc_operating_point *point,
                                      const dc_decision_context *context, size_t zone_index,
                                      size_t horizon)
{
    if (dc_is_unit_zone(zone_index) && point->energy_j[zone_index] == 0)
        return 0;
    dc_thermal_forecast forecast = context->forecasts[horizon][zone_index];
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        forecast.idle_c += forecast.c_per_w[kind] * context->other_power_w[kind];
    if (horizon == DC_LONG_HORIZON && forecast.idle_c > forecast.ceiling_c - MIN_SUSTAINED_MARGIN_C)
        forecast.idle_c = forecast.ceiling_c - MIN_SUSTAINED_MARGIN_C;
    return 1 / dc_thermal_forecast_compute_headroom(&forecast, point->energy_j);
}

/* Whether pacing for this zone can be expected to help. */
static bool should_pace_zone(const dc_operating_point *point, const dc_decision_context *context,
                             size_t zone_index)
{
    const dc_governor *governor = context->governor;
    if (governor->options.mode == DECREST_PERFORMANCE ||
        governor->pacing_monitors[zone_index].is_suspended)
        return false;
    const dc_thermal_zone *zone = &governor->thermal.zones[zone_index];
    if (dc_is_unit_zone(zone_index) && zone->trip_c - zone->temperature_c > MAX_PACED_MARGIN_C)
        return false;
    double rate_hz = context->workload->rate_hz;
    if (rate_hz == 0)
        return true;
    /* Pacing drops frames. That gains nothing if the throttled unit still sustains the rate, or if
     * other heat sources will trip the zone regardless. */
    if (zone->is_throttling)
        return point->latency_s > context->objective.deadline_s || point->period_s * rate_hz > 1;
    const dc_thermal_forecast *forecast = &context->forecasts[DC_LONG_HORIZON][zone_index];
    return !(forecast->idle_c > forecast->ceiling_c);
}

static double compute_thermal_interval_s(const dc_operating_point *point,
                                         const dc_decision_context *context)
{
    double interval_s = 0;
    for (size_t i = 0; i < DC_ZONE_COUNT; i++)
        if (should_pace_zone(point, context, i))
            for (size_t horizon = DC_SHORT_HORIZON; horizon <= DC_MEDIUM_HORIZON; horizon++)
                interval_s = fmax(interval_s, compute_zone_interval_s(point, context, i, horizon));
    return fmin(interval_s,
                fmin(point->period_s / MIN_THERMAL_DUTY, point->period_s + MAX_THERMAL_WAIT_S));
}

/* options.power_limit_w, less the idle power of the units that any model uses. */
static double compute_available_power_w(const dc_operating_point *point,
                                        const dc_decision_context *context)
{
    double power_w = context->governor->options.power_limit_w;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        if (point->config_mask & context->kind_masks[kind] || context->other_utilization[kind] > 0)
            power_w -= context->governor->power.meters[kind].idle_w;
    return power_w;
}

void dc_operating_point_update_power_interval(dc_operating_point *point,
                                              const dc_decision_context *context)
{
    if (context->governor->options.power_limit_w == 0)
        return;
    double available_w = compute_available_power_w(point, context);
    double energy_j = sum_kinds(point->energy_j), max_interval_s = point->period_s / MIN_POWER_DUTY;
    point->exceeds_power_limit = energy_j > available_w * max_interval_s;
    /* Other models that fill the budget are paced too, so this one gets at least half of it. */
    double own_w = fmax(available_w - sum_kinds(context->other_power_w), available_w / 2);
    point->power_interval_s = point->exceeds_power_limit ? max_interval_s : energy_j / own_w;
}

dc_power_budget dc_operating_point_compute_budget(const dc_operating_point *point,
                                                  const dc_decision_context *context)
{
    dc_power_budget budget = {.application_w = INFINITY, .thermal_w = INFINITY};
    memcpy(budget.unit_power_w, context->governor->power.active_w, sizeof budget.unit_power_w);
    double energy_j = sum_kinds(point->energy_j);
    if (point->power_interval_s > 0)
        budget.application_w = point->exceeds_power_limit
                                   ? energy_j / point->power_interval_s
                                   : compute_available_power_w(point, context);
    if (point->thermal_interval_s > 0)
        budget.thermal_w = energy_j / point->thermal_interval_s + sum_kinds(context->other_power_w);
    return budget;
}

/* The fraction of frames that are late, or dropped because requests start `interval_s` apart. */
static double compute_missed_fraction(const dc_decision_context *context, double latency_s,
                                      double interval_s)
{
    double rate_hz = context->workload->rate_hz, deadline_s = context->objective.deadline_s;
    double on_time_fraction =
        deadline_s > 0 ? 1 / (1 + pow(latency_s / deadline_s, 1 / LATENCY_SIGMA_FRACTION)) : 1;
    return 1 - on_time_fraction * (rate_hz > 0 ? fmin(1 / (interval_s * rate_hz), 1) : 1);
}

/* The battery's limit once the mean power is that of `point`. */
static double predict_battery_limit_a(const dc_operating_point *point,
                                      const dc_decision_context *context, double interval_s)
{
    double saved_w = context->active_power_w - sum_kinds(point->energy_j) / interval_s;
    return context->battery_limit_a + context->governor->battery.limit_a_per_w * saved_w;
}

/* The expected cost of throttling, given the uncertainty of `battery_limit_a`. */
static double compute_current_penalty(const dc_operating_point *point,
                                      const dc_decision_context *context, double battery_limit_a,
                                      double interval_s)
{
    /* Raising the peak needs more margin than retaining it, so that noise causes no switch. */
    double hysteresis = point->peak_a > context->active_peak_a ? LIMIT_HYSTERESIS_FRACTION : 0;
    double margin = battery_limit_a / point->peak_a - 1 - hysteresis;
    double probability = 1 / (1 + exp(fmax(margin, 0) / LIMIT_SIGMA_FRACTION));
    double throttled_missed_fraction =
        compute_missed_fraction(context, point->latency_s * THROTTLED_LATENCY_FACTOR,
                                fmax(interval_s, point->period_s * THROTTLED_LATENCY_FACTOR));
    return NEAR_LIMIT_PENALTY * fmin(fmax(1 - margin / NEAR_LIMIT_FRACTION, 0), 1) +
           MISS_PENALTY * probability * (throttled_missed_fraction - point->missed_fraction);
}

/* For waiving a precaution. It outweighs the mode's preferences, but not missed frames. */
static double compute_precaution_penalty(const dc_operating_point *point,
                                         const dc_decision_context *context, double battery_limit_a)
{
    if (point->config_mask & context->discouraged_mask)
        return 2 * PRECAUTION_PENALTY;
    if (point->max_peak_a == point->peak_a || point->max_peak_a <= battery_limit_a)
        return 0;
    uint32_t unsplit_mask = context->kind_masks[DECREST_NPU] & ~context->barrier_mask;
    bool bypasses_barriers = context->barrier_mask && point->config_mask & unsplit_mask;
    return PRECAUTION_PENALTY * (bypasses_barriers ? 2 : 1);
}

/* The risk of a shutdown, from the mean terminal voltage at the power of `point`. */
static double compute_brownout_risk(const dc_operating_point *point,
                                    const dc_decision_context *context, double interval_s)
{
    double added_w = sum_kinds(point->energy_j) / interval_s - context->active_power_w;
    double margin_v = dc_battery_model_predict_margin_v(&context->governor->battery, added_w);
    double risk = fmax(1 - margin_v / BROWNOUT_MARGIN_V, 0);
    return risk * risk;
}

/* The board cools over minutes, so power that is saved early leaves a reserve for other loads. */
static double compute_reserve_penalty(const dc_operating_point *point,
                                      const dc_decision_context *context)
{
    double shortfall_c = 0;
    for (size_t i = DC_BOARD_ZONE; i < DC_ZONE_COUNT; i++) {
        const dc_thermal_forecast *forecast = &context->forecasts[DC_LONG_HORIZON][i];
        double predicted_c = forecast->idle_c;
        for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
            predicted_c +=
                forecast->c_per_w[kind] *
                (context->other_power_w[kind] + point->energy_j[kind] * context->workload->rate_hz);
        shortfall_c = fmax(shortfall_c, predicted_c + THERMAL_RESERVE_C - forecast->ceiling_c);
    }
    return RESERVE_PENALTY_PER_C * shortfall_c;
}

/* The shortfall of the rate that is thermally sustainable, and of the thermal reserve. */
static double compute_sustainability_penalty(const dc_operating_point *point,
                                             const dc_decision_context *context, double interval_s)
{
    const dc_governor *governor = context->governor;
    bool is_pinned = governor->options.mode == DECREST_PERFORMANCE;
    for (size_t i = 0; i < DC_ZONE_COUNT && !is_pinned; i++)
        if (context->workload->rate_hz > 0 || !governor->pacing_monitors[i].is_suspended)
            interval_s =
                fmax(interval_s, compute_zone_interval_s(point, context, i, DC_LONG_HORIZON));
    double shortfall = log(interval_s / fmax(point->period_s, 1 / context->demand_hz));
    if (context->workload->rate_hz == 0)
        return shortfall;
    return SUSTAINED_SHORTFALL_PENALTY * shortfall +
           (is_pinned ? 0 : compute_reserve_penalty(point, context));
}

static double compute_deadline_penalty(const dc_operating_point *point,
                                       const dc_decision_context *context)
{
    double deadline_s = context->objective.deadline_s;
    double lateness = deadline_s > 0 ? fmax(log(point->latency_s / deadline_s), 0) : 0;
    return MISS_PENALTY * point->missed_fraction + LATENESS_PENALTY * lateness;
}

/* Deviations from the mode's preferences. */
static double compute_policy_penalty(const dc_operating_point *point,
                                     const dc_decision_context *context, const double *busy_s)
{
    double level_offset = (double)point->performance_level - context->mode_level;
    double penalty =
        fmax(level_offset * SLOWER_LEVEL_PENALTY, -level_offset * FASTER_LEVEL_PENALTY);
    if (point->config_mask & context->unnecessary_mask)
        penalty += UNNECESSARY_BARRIER_PENALTY;
    /* At a fixed frame rate, less energy means less voltage sag and a higher current limit. */
    const dc_battery_model *battery = &context->governor->battery;
    if (context->workload->rate_hz > 0 && battery->is_on_battery && battery->is_low &&
        context->governor->mode.mode != DECREST_PERFORMANCE)
        penalty += LOW_BATTERY_ENERGY_WEIGHT * log(sum_kinds(point->energy_j));
    if (context->should_idle_gpu && point->config_mask & context->kind_masks[DECREST_GPU])
        penalty += GPU_WAKE_PENALTY;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        if (!dc_governor_is_unit_hot(context->governor, kind))
            continue;
        double fraction = busy_s[kind] / sum_kinds(busy_s);
        penalty += HOT_UNIT_PENALTY * fraction +
                   HOT_MIGRATION_PENALTY * fmax(fraction - context->active_fractions[kind], 0);
    }
    return penalty;
}

void dc_operating_point_evaluate(dc_operating_point *point, const dc_decision_context *context)
{
    uint32_t level = point->performance_level;
    dc_objective objective = context->objective;
    if (!point->is_pipelined)
        objective.in_flight_count = 1;
    dc_cost_estimate estimate =
        dc_placement_estimate_cost(&context->predicted_costs[level], &objective, point->placement);
    *point = (dc_operating_point){.placement = point->placement,
                                  .performance_level = level,
                                  .is_pipelined = point->is_pipelined,
                                  .pause_fraction = point->pause_fraction,
                                  .latency_s = estimate.latency_s,
                                  .period_s = estimate.period_s,
                                  .excess_a = INFINITY,
                                  .cost = INFINITY};
    if (!isfinite(estimate.latency_s))
        return;

    double busy_s[DECREST_UNIT_KINDS] = {0};
    accumulate_segments(point, context, busy_s);
    add_pauses(point);
    apply_misprediction(point, context);
    point->peak_a = combine_peaks(point, context, context->peaks_a);
    point->max_peak_a = combine_peaks(point, context, context->max_peaks_a);
    point->thermal_interval_s = compute_thermal_interval_s(point, context);
    dc_operating_point_update_power_interval(point, context);
    double interval_s = fmax(fmax(point->period_s, 1 / context->demand_hz),
                             fmax(point->thermal_interval_s, point->power_interval_s));
    double battery_limit_a = predict_battery_limit_a(point, context, interval_s);
    double battery_peak_a = context->can_waive_precautions ? point->peak_a : point->max_peak_a;
    point->excess_a = fmax(
        fmax(battery_peak_a - battery_limit_a, point->max_peak_a - context->application_limit_a),
        0);
    point->missed_fraction = compute_missed_fraction(context, point->latency_s, interval_s);
    point->brownout_risk = compute_brownout_risk(point, context, interval_s);

    dc_cost_estimate biased =
        dc_placement_estimate_cost(&context->biased_costs[level], &objective, point->placement);
    point->score = log(biased.score * (1 + point->pause_fraction));
    point->cost = point->score + compute_deadline_penalty(point, context) +
                  compute_current_penalty(point, context, battery_limit_a, interval_s) +
                  compute_precaution_penalty(point, context, battery_limit_a) +
                  BROWNOUT_PENALTY * point->brownout_risk +
                  compute_sustainability_penalty(point, context, interval_s) +
                  compute_policy_penalty(point, context, busy_s);
}
