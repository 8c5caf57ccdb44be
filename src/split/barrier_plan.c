#include "split/barrier_plan.h"

/* The index of the barrier at `insertion_point_index`, or DC_NONE. `barrier_config` may be NULL. */
static uint32_t find_barrier(const dc_barrier_config *barrier_config,
                             uint32_t insertion_point_index)
{
    for (uint32_t i = 0; barrier_config && i < barrier_config->count; i++)
        if (barrier_config->items[i].insertion_point_index == insertion_point_index)
            return i;
    return DC_NONE;
}

/* The delay model of the parent's barrier at that insertion point if it has one, and otherwise the
 * estimated one. */
static dc_fence_response get_response(const dc_barrier_plan_options *options,
                                      uint32_t insertion_point_index)
{
    const dc_insertion_point *point = &options->points->list.items[insertion_point_index];
    double factor = options->goal->duration_factor;
    dc_fence_response response = {.step_s = factor * point->step_s,
                                  .slack_s = -factor * point->gate_s};
    if (!options->feedback)
        return response;
    uint32_t barrier_index = find_barrier(options->parent, insertion_point_index);
    if (barrier_index != DC_NONE)
        return options->feedback->responses[barrier_index];
    /* A step compiles to the same ops for all tensors of one element type. */
    for (size_t i = 0; options->parent && i < options->parent->count; i++) {
        uint32_t parent_point_index = options->parent->items[i].insertion_point_index;
        if (options->points->list.items[parent_point_index].fence.type.element ==
            point->fence.type.element)
            response.step_s = options->feedback->responses[i].step_s;
    }
    return response;
}

static uint32_t count_steps(const dc_barrier_plan_options *options, uint32_t insertion_point_index,
                            double duration_s)
{
    const dc_goal *goal = options->goal;
    if (!isnan(goal->pause_s))
        return dc_insertion_point_count_steps(&options->points->list.items[insertion_point_index],
                                              goal->pause_s);
    dc_fence_response response = get_response(options, insertion_point_index);
    double step_count = (fmin(duration_s, DC_MAX_PAUSE_S) + response.slack_s) / response.step_s;
    return dc_pause_round_steps((uint32_t)lround(fmin(fmax(step_count, 1), DC_MAX_STEP_COUNT)));
}

static dc_pause_range compute_pause_range(const dc_barrier_plan_options *options,
                                          uint32_t insertion_point_index)
{
    const dc_goal *goal = options->goal;
    uint32_t barrier_index = find_barrier(options->parent, insertion_point_index);
    bool is_required =
        find_barrier(goal->required_barrier_config, insertion_point_index) != DC_NONE;
    if ((options->is_excluded && options->is_excluded[insertion_point_index]) ||
        (options->keeps_insertion_points && barrier_index == DC_NONE) ||
        (goal->required_barrier_config && !is_required))
        return (dc_pause_range){.min_s = INFINITY};

    dc_fence_response response = get_response(options, insertion_point_index);
    uint32_t step_count = count_steps(options, insertion_point_index, response.step_s);
    dc_pause_range range = {.min_s =
                                fmax(dc_fence_response_get_delay_s(response, step_count), 1e-9)};
    if (barrier_index != DC_NONE)
        range.required_s = options->retained_fraction *
                           dc_fence_response_get_delay_s(
                               response, options->parent->items[barrier_index].step_count);
    if (is_required || (barrier_index != DC_NONE && options->keeps_insertion_points))
        range.required_s = fmax(range.required_s, range.min_s);
    return range;
}

decrest_status dc_barrier_plan_create(dc_pool *pool, const dc_barrier_plan_options *options,
                                      dc_barrier_plan *barrier_plan, decrest_error *err)
{
    const dc_goal *goal = options->goal;
    size_t insertion_point_count = options->points->list.count;
    dc_pause_range *ranges;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(ranges = DC_NEW(pool, dc_pause_range, insertion_point_count));
    for (uint32_t i = 0; i < insertion_point_count; i++)
        ranges[i] = compute_pause_range(options, i);
    dc_pause_problem problem = {
        .profile = options->feedback ? &options->feedback->profile : goal->profile,
        .objective = &goal->objective,
        .ranges = ranges,
        .insertion_point_count = insertion_point_count,
        .max_latency_s = options->max_latency_s,
        .max_barrier_count = goal->max_barrier_count,
        .requires_max_count = options->requires_max_count,
        .quantum_s = insertion_point_count ? get_response(options, 0).step_s : 1,
        .min_pause_s = options->min_pause_s,
        .has_fixed_durations = !isnan(goal->pause_s),
    };
    DC_TRY(dc_pause_plan_create(pool, &problem, &barrier_plan->pause_plan, err));
    dc_pool_free(pool);

    const dc_pauses *pauses = &barrier_plan->pause_plan.pauses;
    size_t common_count = 0, parent_count = options->parent ? options->parent->count : 0;
    barrier_plan->barrier_config.count = isinf(barrier_plan->pause_plan.cost) ? 0 : pauses->count;
    for (size_t i = 0; i < barrier_plan->barrier_config.count; i++) {
        dc_pause pause = pauses->items[i];
        barrier_plan->barrier_config.items[i] = (dc_barrier_config_item){
            .insertion_point_index = pause.insertion_point_index,
            .step_count = count_steps(options, pause.insertion_point_index, pause.duration_s)};
        common_count += find_barrier(options->parent, pause.insertion_point_index) != DC_NONE;
    }
    barrier_plan->changed_fraction =
        1 - (double)common_count / fmax(1, (double)(pauses->count + parent_count - common_count));
    return DECREST_OK;
}
