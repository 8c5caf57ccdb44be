#include "governor/selection.h"

#include "governor/mispredictions.h"
#include "governor/throttle_detector.h"

/* A change must lower the cost by MIN_GAIN. After a change to a slower point, HOLD_OFF_GAIN is
 * added to that, and decays to 0 over HOLD_OFF_S. */
static const double MIN_GAIN = 0.03, HOLD_OFF_GAIN = 0.5, HOLD_OFF_S = 45;

/* During the hold-off, a higher peak must be this far below the battery's limit. Above the limit,
 * peaks that differ by less than this are equal. */
static const double PEAK_HYSTERESIS_FRACTION = 0.05;

/* The standby placement is the best one for a limit that is lower by this fraction. */
static const double STANDBY_LIMIT_DROP_FRACTION = 0.2;

/* For every search but that for the mode's own goal on all units. */
enum { NARROW_BEAM_WIDTH = 4 };

static const double PAUSE_FRACTIONS[] = {0.25, 0.5, 1};

static void add_candidate(dc_candidate_set *candidates, const dc_placement *placement)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (dc_placement_is_equal(&candidates->placements[i], placement))
            return;
    if (placement->segment_count)
        candidates->placements[candidates->count++] = *placement;
}

/* Adds the best placements within `config_mask` for the mode's goal, for latency, and for
 * throughput, which spreads the load and the heat. */
static decrest_status add_best_placements(dc_pool *pool, const dc_decision_context *context,
                                          uint32_t config_mask, dc_candidate_set *candidates,
                                          decrest_error *err)
{
    const dc_objective *requested = &context->objective;
    uint32_t npu_mask = context->kind_masks[DECREST_NPU];
    bool has_all_units =
        (config_mask | npu_mask) == requested->config_mask && config_mask & npu_mask;
    const dc_objective objectives[] = {
        {.goal = requested->goal,
         .in_flight_count = requested->in_flight_count,
         .deadline_s = requested->goal == DECREST_ENERGY ? requested->deadline_s : 0,
         .config_mask = config_mask,
         .beam_width = has_all_units ? 0 : NARROW_BEAM_WIDTH},
        {.goal = DECREST_LATENCY, .config_mask = config_mask},
        {.goal = DECREST_THROUGHPUT,
         .in_flight_count = DC_MAX_UNITS,
         .config_mask = config_mask,
         .beam_width = NARROW_BEAM_WIDTH},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(objectives); i++) {
        const dc_cost_table *costs =
            i == 0 ? &context->biased_costs[context->mode_level] : &context->predicted_costs[0];
        dc_placement placement;
        DC_TRY(dc_placement_search(pool, costs, &objectives[i], &placement, err));
        add_candidate(candidates, &placement);
    }
    return DECREST_OK;
}

/* The configurations of the unit kinds in `kind_mask`, or 0 if that set needs no search: if a kind
 * is absent, or if it is one kind among several. */
static uint32_t get_search_mask(const dc_decision_context *context, uint32_t kind_mask)
{
    uint32_t config_mask = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        if (!(kind_mask >> kind & 1))
            continue;
        if (!context->kind_masks[kind])
            return 0;
        config_mask |= context->kind_masks[kind];
    }
    bool is_searched =
        __builtin_popcount(kind_mask) > 1 || config_mask == context->objective.config_mask;
    return is_searched ? config_mask : 0;
}

decrest_status dc_candidate_set_search(dc_pool *pool, const dc_decision_context *context,
                                       const dc_placement *previous_placement,
                                       dc_candidate_set *candidates, decrest_error *err)
{
    uint32_t stage_count = context->predicted_costs[0].stage_count;
    uint32_t unsplit_mask = context->kind_masks[DECREST_NPU] & ~context->barrier_mask;
    candidates->count = 0;
    for (uint32_t i = 0; i < context->workload->config_count; i++)
        add_candidate(candidates, &(dc_placement){.segments = {dc_segment_make(0, stage_count, i)},
                                                  .segment_count = 1});
    for (uint32_t kind_mask = 1; stage_count > 1 && kind_mask < 1u << DECREST_UNIT_KINDS;
         kind_mask++) {
        uint32_t config_mask = get_search_mask(context, kind_mask);
        if (config_mask && !(config_mask & context->forbidden_mask))
            DC_TRY(add_best_placements(pool, context, config_mask & ~context->barrier_mask,
                                       candidates, err));
        if (config_mask & context->barrier_mask)
            DC_TRY(
                add_best_placements(pool, context, config_mask & ~unsplit_mask, candidates, err));
    }
    add_candidate(candidates, previous_placement);
    return DECREST_OK;
}

/* Whether `a` is better than `b`. If both are within the limits, it must cost `min_gain` less. */
static bool is_better(const dc_decision_context *context, const dc_operating_point *a,
                      const dc_operating_point *b, double min_gain)
{
    if (isinf(a->cost) || isinf(b->cost))
        return a->cost < b->cost;
    bool is_a_forbidden = a->config_mask & context->forbidden_mask;
    bool is_b_forbidden = b->config_mask & context->forbidden_mask;
    if (is_a_forbidden != is_b_forbidden)
        return is_b_forbidden;
    if ((a->excess_a > 0) != (b->excess_a > 0))
        return a->excess_a == 0;
    if (fabs(a->excess_a - b->excess_a) > PEAK_HYSTERESIS_FRACTION * b->peak_a)
        return a->excess_a < b->excess_a;
    return a->cost + min_gain < b->cost;
}

typedef struct {
    const dc_decision_context *context;
    double max_peak_a; /* an additional limit */
    dc_operating_point best;
} point_search;

/* Updates search->best. Returns whether `point` is within the current limit, and clear of the
 * shutdown voltage. */
static bool try_point(point_search *search, dc_operating_point point)
{
    dc_operating_point_evaluate(&point, search->context);
    if (point.peak_a > search->max_peak_a)
        point.excess_a = fmax(point.excess_a, point.peak_a - search->max_peak_a);
    if (is_better(search->context, &point, &search->best, 0))
        search->best = point;
    return point.excess_a == 0 && point.brownout_risk == 0;
}

/* Pauses are tried only if the slowest level exceeds the limit or risks a shutdown. */
static void try_placement(point_search *search, const dc_placement *placement)
{
    const dc_decision_context *context = search->context;
    bool uses_npu = dc_placement_get_config_mask(placement) & context->kind_masks[DECREST_NPU];
    uint32_t last_level = uses_npu ? DC_PERFORMANCE_MODE_COUNT - 1 : context->mode_level;
    dc_operating_point point = {.placement = placement};
    bool is_safe = false;
    for (uint32_t level = uses_npu ? 0 : last_level; level <= last_level; level++) {
        point.performance_level = level;
        point.is_pipelined = true;
        if (dc_can_pipeline(context, placement))
            try_point(search, point);
        point.is_pipelined = false;
        is_safe = try_point(search, point);
    }
    for (size_t i = 0; !is_safe && i < DC_ARRAY_SIZE(PAUSE_FRACTIONS); i++) {
        point.pause_fraction = PAUSE_FRACTIONS[i];
        is_safe = try_point(search, point);
    }
}

static point_search start_search(const dc_decision_context *context, double max_peak_a)
{
    static const dc_placement empty_placement;
    return (point_search){.context = context,
                          .max_peak_a = max_peak_a,
                          .best = {.placement = &empty_placement,
                                   .performance_level = context->mode_level,
                                   .cost = INFINITY}};
}

static dc_operating_point find_best_point(const dc_decision_context *context,
                                          const dc_candidate_set *candidates, double max_peak_a)
{
    point_search search = start_search(context, max_peak_a);
    for (size_t i = 0; i < candidates->count; i++)
        try_placement(&search, &candidates->placements[i]);
    return search.best;
}

dc_operating_point dc_select_point_for_placement(const dc_decision_context *context,
                                                 const dc_placement *placement)
{
    point_search search = start_search(context, INFINITY);
    try_placement(&search, placement);
    return search.best;
}

dc_operating_point dc_select_operating_point(dc_decision_context *context,
                                             const dc_candidate_set *candidates,
                                             const dc_placement *previous_placement,
                                             dc_decision *decision)
{
    dc_decision_history *history = &decision->history;
    dc_operating_point previous = {.placement = previous_placement,
                                   .performance_level = history->performance_level,
                                   .is_pipelined = decision->allows_overlap &&
                                                   dc_can_pipeline(context, previous_placement),
                                   .pause_fraction = history->pause_fraction};
    dc_operating_point_evaluate(&previous, context);
    if (isinf(previous.cost))
        return find_best_point(context, candidates, INFINITY);
    context->active_peak_a = previous.peak_a;
    double inferred_limit_a =
        dc_throttle_detector_update(&history->throttle_detector, context, &previous);
    context->battery_limit_a = fmin(context->battery_limit_a, inferred_limit_a);
    dc_operating_point_evaluate(&previous, context);

    double hold_off_fraction =
        fmin(fmax((history->hold_off_until_s - context->now_s) / HOLD_OFF_S, 0), 1);
    double max_new_peak_a =
        (1 - PEAK_HYSTERESIS_FRACTION * hold_off_fraction) * context->battery_limit_a;
    dc_operating_point best =
        find_best_point(context, candidates, fmax(previous.peak_a, max_new_peak_a));
    bool has_new_mode = decision->advice.mode != context->governor->mode.mode;
    if (has_new_mode
            ? is_better(context, &previous, &best, 0)
            : !is_better(context, &best, &previous, MIN_GAIN + HOLD_OFF_GAIN * hold_off_fraction))
        return previous;
    if (!has_new_mode && best.score > previous.score)
        history->hold_off_until_s = context->now_s + HOLD_OFF_S;
    dc_mispredictions_observe_change(&history->mispredictions, &previous, &best, context->now_s);
    return best;
}

/* The same segments, each in the other usable configuration of its unit, if there is one. */
static dc_placement toggle_barriers(const dc_decision_context *context,
                                    const dc_placement *placement)
{
    const dc_config_spec *specs = context->workload->configs;
    dc_placement toggled = *placement;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        uint32_t config_index = placement->segments[i].config_index;
        for (uint32_t j = 0; j < context->workload->config_count; j++)
            if (context->objective.config_mask >> j & 1 &&
                specs[j].unit_index == specs[config_index].unit_index &&
                specs[j].has_barriers != specs[config_index].has_barriers)
                toggled.segments[i].config_index = j;
    }
    return toggled;
}

dc_placement dc_select_standby_placement(const dc_decision_context *context,
                                         const dc_candidate_set *candidates,
                                         const dc_operating_point *point)
{
    const dc_placement empty_placement = {0}, toggled = toggle_barriers(context, point->placement);
    bool can_toggle = !dc_placement_is_equal(&toggled, point->placement);
    if (can_toggle && !(point->config_mask & context->barrier_mask)) {
        bool may_need_barriers =
            context->governor->battery.has_battery || point->peak_a > context->application_limit_a;
        return may_need_barriers ? toggled : empty_placement;
    }
    double lower_limit_a = (1 - STANDBY_LIMIT_DROP_FRACTION) * context->battery_limit_a;
    if (point->peak_a > lower_limit_a) {
        dc_decision_context future = *context;
        future.battery_limit_a = lower_limit_a;
        const dc_placement *placement = find_best_point(&future, candidates, INFINITY).placement;
        return dc_placement_is_equal(placement, point->placement) ? empty_placement : *placement;
    }
    return can_toggle && !context->forbidden_mask ? toggled : empty_placement;
}
