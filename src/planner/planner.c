/* A backward pass finds the minimum-latency placement, and lower bounds for the remaining stages.
 * For the other goals, a label-setting search with branch and bound then improves on it. */
#include "planner/planner.h"

#include <math.h>

enum { DEFAULT_BEAM_WIDTH = 48 };

/* Ordered lexicographically; lower is better. */
typedef struct {
    double lateness_s, score, latency_s;
} placement_rank;

/* A partial placement, as a list that is linked from its last segment. */
typedef struct search_label {
    dc_segment segment;
    const struct search_label *previous;
    dc_cost_estimate cost;
    placement_rank lower_bound; /* of every completion */
} search_label;

/* Labels of which none dominates another, sorted by lower bound. */
typedef struct {
    search_label *labels; /* allocated at the first insertion */
    size_t count;
} pareto_front;

/* A stage boundary, reached by a segment on one unit. */
typedef struct {
    pareto_front front;
    double min_remaining_s, min_remaining_j; /* of the later stages */
    dc_segment fastest_next; /* attains min_remaining_s; its end_stage is 0 if there is none */
} search_state;

typedef struct {
    dc_pool *pool;
    const dc_cost_table *costs;
    const dc_objective *objective;
    search_state (*states)[DC_MAX_UNITS]; /* by stage boundary and unit */
    placement_rank incumbent;
} placement_search;

const char *const *decrest_goal_names(void)
{
    static const char *const names[] = {"auto", "latency", "throughput", "energy", NULL};
    return names;
}

static bool is_throughput_goal(const dc_objective *objective)
{
    return objective->goal == DECREST_THROUGHPUT ||
           (objective->goal == DECREST_BY_LOAD && objective->in_flight_count > 1);
}

static size_t get_beam_width(const dc_objective *objective)
{
    return objective->beam_width ? objective->beam_width : DEFAULT_BEAM_WIDTH;
}

/* Unlike fmin() and fmax(), which must handle NAN, these compile to one instruction. */
static double get_min(double a, double b)
{
    return a < b ? a : b;
}

static double get_max(double a, double b)
{
    return a > b ? a : b;
}

static uint32_t get_unit_index(const dc_cost_table *costs, dc_segment segment)
{
    return costs->configs[segment.config_index].unit_index;
}

static double get_latency_s(const dc_cost_table *costs, const dc_objective *objective,
                            dc_segment segment)
{
    if (!(objective->config_mask >> segment.config_index & 1))
        return INFINITY;
    return *dc_cost_table_get_entry(costs, segment) *
           (1 + costs->configs[segment.config_index].slowdown_fraction);
}

/* Updates the fields that depend on cost->latency_s and cost->energy_j. */
static void update_score(const dc_objective *objective, dc_cost_estimate *cost)
{
    uint32_t in_flight_count = objective->in_flight_count ? objective->in_flight_count : 1;
    cost->period_s = get_max(cost->period_s, cost->latency_s / in_flight_count);
    cost->lateness_s =
        objective->deadline_s > 0 ? get_max(0, cost->latency_s - objective->deadline_s) : 0;
    cost->score = objective->goal == DECREST_ENERGY ? cost->energy_j
                  : is_throughput_goal(objective)   ? cost->period_s
                                                    : cost->latency_s;
}

/* `previous` is NULL for the first segment. */
static void add_segment_cost(const dc_cost_table *costs, const dc_objective *objective,
                             const dc_segment *previous, dc_segment segment, dc_cost_estimate *cost)
{
    uint32_t unit_index = get_unit_index(costs, segment);
    double latency_s = get_latency_s(costs, objective, segment);
    if (previous)
        cost->latency_s += costs->transfer_latency_s[get_unit_index(costs, *previous)][unit_index];
    cost->latency_s += latency_s;
    cost->energy_j += latency_s * costs->configs[segment.config_index].power_w;
    cost->unit_busy_s[unit_index] += latency_s;
    cost->period_s = get_max(cost->period_s, cost->unit_busy_s[unit_index]);
    update_score(objective, cost);
}

static placement_rank get_rank(dc_cost_estimate cost)
{
    return (placement_rank){
        .lateness_s = cost.lateness_s, .score = cost.score, .latency_s = cost.latency_s};
}

bool dc_placement_is_equal(const dc_placement *a, const dc_placement *b)
{
    return a->segment_count == b->segment_count &&
           memcmp(a->segments, b->segments, a->segment_count * sizeof *a->segments) == 0;
}

uint32_t dc_placement_get_config_mask(const dc_placement *placement)
{
    uint32_t config_mask = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++)
        config_mask |= 1u << placement->segments[i].config_index;
    return config_mask;
}

dc_cost_estimate dc_placement_estimate_cost(const dc_cost_table *costs,
                                            const dc_objective *objective,
                                            const dc_placement *placement)
{
    if (!placement->segment_count)
        return (dc_cost_estimate){.latency_s = INFINITY,
                                  .period_s = INFINITY,
                                  .energy_j = INFINITY,
                                  .lateness_s = INFINITY,
                                  .score = INFINITY};
    const dc_segment *segments = placement->segments;
    dc_cost_estimate cost = {0};
    for (uint32_t i = 0; i < placement->segment_count; i++)
        add_segment_cost(costs, objective, i ? &segments[i - 1] : NULL, segments[i], &cost);
    return cost;
}

static bool is_better(placement_rank a, placement_rank b)
{
    if (a.lateness_s != b.lateness_s)
        return a.lateness_s < b.lateness_s;
    return a.score != b.score ? a.score < b.score : a.latency_s < b.latency_s;
}

/* Whether `a` is at least as good as `b` under every completion. */
static bool is_dominant(const dc_objective *objective, const search_label *a, const search_label *b)
{
    if (objective->goal == DECREST_ENERGY)
        return a->cost.energy_j <= b->cost.energy_j &&
               (objective->deadline_s == 0 || a->cost.latency_s <= b->cost.latency_s);
    for (size_t i = 0; is_throughput_goal(objective) && i < DC_MAX_UNITS; i++)
        if (a->cost.unit_busy_s[i] > b->cost.unit_busy_s[i])
            return false;
    return a->cost.latency_s <= b->cost.latency_s;
}

/* Inserts `label` unless it is dominated or outside the beam, and removes those it dominates. */
static void insert_label(const dc_objective *objective, pareto_front *front,
                         const search_label *label)
{
    search_label *labels = front->labels;
    size_t beam_width = get_beam_width(objective), index = 0;
    if (front->count == beam_width &&
        !is_better(label->lower_bound, labels[beam_width - 1].lower_bound))
        return;
    for (; index < front->count && !is_better(label->lower_bound, labels[index].lower_bound);
         index++)
        if (is_dominant(objective, &labels[index], label))
            return;
    size_t count = index;
    for (size_t i = index; i < front->count; i++)
        if (!is_dominant(objective, label, &labels[i]))
            labels[count++] = labels[i];
    front->count = count + (count < beam_width);
    memmove(labels + index + 1, labels + index, (front->count - 1 - index) * sizeof *label);
    labels[index] = *label;
}

/* Lowers the bounds of the states from which `segment` can start: those of other units. */
static void relax_bounds(const placement_search *search, dc_segment segment)
{
    const dc_cost_table *costs = search->costs;
    double latency_s = get_latency_s(costs, search->objective, segment);
    if (isinf(latency_s))
        return;
    uint32_t unit_index = get_unit_index(costs, segment);
    const search_state *target = &search->states[segment.end_stage][unit_index];
    double remaining_j =
        latency_s * costs->configs[segment.config_index].power_w + target->min_remaining_j;
    for (uint32_t i = 0; i < DC_MAX_UNITS; i++) {
        if (segment.first_stage && i == unit_index)
            continue;
        search_state *source = &search->states[segment.first_stage][i];
        double transfer_s = segment.first_stage ? costs->transfer_latency_s[i][unit_index] : 0;
        double remaining_s = transfer_s + latency_s + target->min_remaining_s;
        if (remaining_s < source->min_remaining_s) {
            source->min_remaining_s = remaining_s;
            source->fastest_next = segment;
        }
        source->min_remaining_j = get_min(source->min_remaining_j, remaining_j);
    }
}

static void compute_lower_bounds(const placement_search *search)
{
    const dc_cost_table *costs = search->costs;
    for (uint32_t first = costs->stage_count; first-- > 0;) {
        for (uint32_t i = 0; i < DC_MAX_UNITS; i++)
            search->states[first][i] =
                (search_state){.min_remaining_s = INFINITY, .min_remaining_j = INFINITY};
        for (uint32_t end = costs->stage_count; end > first; end--)
            for (uint32_t i = 0; i < costs->config_count; i++)
                relax_bounds(search, dc_segment_make(first, end, i));
    }
}

static void extract_fastest_placement(const placement_search *search, dc_placement *placement)
{
    placement->segment_count = 0;
    for (const search_state *state = search->states[0]; state->fastest_next.end_stage;) {
        dc_segment segment = state->fastest_next;
        placement->segments[placement->segment_count++] = segment;
        state = &search->states[segment.end_stage][get_unit_index(search->costs, segment)];
    }
}

/* Extends `previous`, which is NULL at stage 0, by `segment`. Returns false if memory runs out. */
static bool extend_label(const placement_search *search, const search_label *previous,
                         dc_segment segment)
{
    const dc_objective *objective = search->objective;
    search_state *target =
        &search->states[segment.end_stage][get_unit_index(search->costs, segment)];
    search_label label = {.segment = segment,
                          .previous = previous,
                          .cost = previous ? previous->cost : (dc_cost_estimate){0}};
    add_segment_cost(search->costs, objective, previous ? &previous->segment : NULL, segment,
                     &label.cost);
    dc_cost_estimate bound = label.cost;
    bound.latency_s += target->min_remaining_s;
    bound.energy_j += target->min_remaining_j;
    update_score(objective, &bound);
    label.lower_bound = get_rank(bound);
    if (!is_better(label.lower_bound, search->incumbent))
        return true;
    if (!target->front.labels)
        target->front.labels = DC_NEW(search->pool, search_label, get_beam_width(objective));
    if (!target->front.labels)
        return false;
    insert_label(objective, &target->front, &label);
    return true;
}

/* Extends every label that `segment` can follow. Returns false if memory runs out. */
static bool extend_labels(const placement_search *search, dc_segment segment)
{
    if (isinf(get_latency_s(search->costs, search->objective, segment)))
        return true;
    if (!segment.first_stage)
        return extend_label(search, NULL, segment);
    for (uint32_t unit_index = 0; unit_index < DC_MAX_UNITS; unit_index++) {
        if (unit_index == get_unit_index(search->costs, segment))
            continue;
        const pareto_front *front = &search->states[segment.first_stage][unit_index].front;
        for (size_t i = 0; i < front->count; i++)
            if (!extend_label(search, &front->labels[i], segment))
                return false;
    }
    return true;
}

/* Replaces *placement, the incumbent, if the search finds a better one. */
static decrest_status improve_placement(placement_search *search, dc_placement *placement,
                                        decrest_error *err)
{
    const dc_cost_table *costs = search->costs;
    search->incumbent = get_rank(dc_placement_estimate_cost(costs, search->objective, placement));
    for (uint32_t end = 1; end <= costs->stage_count; end++)
        for (uint32_t first = 0; first < end; first++)
            for (uint32_t i = 0; i < costs->config_count; i++)
                DC_CHECK_ALLOC(extend_labels(search, dc_segment_make(first, end, i)));

    const search_label *best = NULL;
    for (uint32_t i = 0; i < DC_MAX_UNITS; i++) {
        const pareto_front *front = &search->states[costs->stage_count][i].front;
        if (front->count && (!best || is_better(front->labels->lower_bound, best->lower_bound)))
            best = front->labels;
    }
    if (best)
        placement->segment_count = 0;
    for (const search_label *label = best; label; label = label->previous)
        placement->segment_count++;
    for (uint32_t i = placement->segment_count; best; best = best->previous)
        placement->segments[--i] = best->segment;
    return DECREST_OK;
}

static decrest_status run_search(placement_search *search, dc_placement *placement,
                                 decrest_error *err)
{
    const dc_objective *objective = search->objective;
    DC_CHECK_ALLOC(search->states = dc_pool_alloc(search->pool, search->costs->stage_count + 1,
                                                  sizeof *search->states));
    compute_lower_bounds(search);
    extract_fastest_placement(search, placement);
    bool is_latency_goal = objective->goal != DECREST_ENERGY && !is_throughput_goal(objective);
    if (is_latency_goal || !placement->segment_count)
        return DECREST_OK;
    return improve_placement(search, placement, err);
}

decrest_status dc_placement_search(dc_pool *pool, const dc_cost_table *costs,
                                   const dc_objective *objective, dc_placement *placement,
                                   decrest_error *err)
{
    placement_search search = {.costs = costs, .objective = objective};
    DC_CHECK_ALLOC(search.pool = dc_pool_new(pool));
    decrest_status status = run_search(&search, placement, err);
    dc_pool_free(search.pool);
    return status;
}
