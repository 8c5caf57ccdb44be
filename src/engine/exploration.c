#include "engine/exploration.h"

#include "engine/plan_selection.h"
#include "engine/state.h"

#include <math.h>

/* A unit that is slower than the best by more than this factor is not profiled on single stages. */
static const double MAX_LATENCY_RATIO = 4;

/* A predicted placement must beat the active one by this fraction. */
static const double MIN_PREDICTED_GAIN = 0.1;

static uint32_t get_profiling_mask_locked(const decrest_runtime *runtime, const dc_bucket *bucket)
{
    return runtime->objective.config_mask & bucket->decision.profiling_config_mask &
           dc_bucket_get_available_config_mask_locked(runtime, bucket);
}

static bool is_unprofiled(dc_bucket *bucket, dc_segment segment)
{
    const dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, segment);
    return !entry || (!entry->is_profiled && entry->rejection.status == DECREST_OK);
}

dc_segment dc_find_unprofiled_full_segment_locked(const decrest_runtime *runtime, dc_bucket *bucket)
{
    uint32_t mask = get_profiling_mask_locked(runtime, bucket);
    if (runtime->units.config_count == 1 || runtime->pinned_count)
        return (dc_segment){0};
    for (uint32_t i = 0; i < runtime->units.config_count; i++) {
        const dc_segment segment = dc_runtime_get_full_segment(runtime, i);
        if (mask >> i & 1 && is_unprofiled(bucket, segment))
            return segment;
    }
    return (dc_segment){0};
}

static double get_latency_s(const dc_cost_table *costs, uint32_t first_stage, uint32_t end_stage,
                            uint32_t config_index)
{
    return *dc_cost_table_get_entry(costs, dc_segment_make(first_stage, end_stage, config_index));
}

static dc_segment find_unprofiled_stage(const decrest_runtime *runtime, dc_bucket *bucket,
                                        const dc_cost_snapshot *snapshot)
{
    const dc_cost_table *costs = &snapshot->costs;
    uint32_t stage_count = costs->stage_count, mask = snapshot->objective.config_mask;
    double best_s = INFINITY;
    for (uint32_t i = 0; i < costs->config_count; i++)
        if (mask >> i & 1)
            best_s = fmin(best_s, get_latency_s(costs, 0, stage_count, i));
    /* A unit that rejects the full model may still be fast on parts of it. */
    for (uint32_t i = 0; i < costs->config_count; i++) {
        double latency_s = get_latency_s(costs, 0, stage_count, i);
        if (isfinite(latency_s) && latency_s > MAX_LATENCY_RATIO * best_s)
            mask &= ~(1u << i);
    }
    if (dc_unit_set_count_units(&runtime->units, mask) < 2)
        return (dc_segment){0};
    for (uint32_t i = 0; i < costs->config_count; i++)
        for (uint32_t stage = 0; mask >> i & 1 && stage < stage_count; stage++)
            if (is_unprofiled(bucket, dc_segment_make(stage, stage + 1, i)))
                return dc_segment_make(stage, stage + 1, i);
    return (dc_segment){0};
}

/* Fills in the unprofiled segments of one configuration from its single stages. Stages run faster
 * together than apart, and the full model's saving is divided evenly among the cuts. */
static void predict_latencies(dc_bucket *bucket, const dc_cost_table *measured,
                              uint32_t config_index, dc_cost_table *predicted)
{
    uint32_t stage_count = measured->stage_count;
    double separate_s = 0, full_s = get_latency_s(measured, 0, stage_count, config_index);
    for (uint32_t stage = 0; stage < stage_count; stage++)
        separate_s += get_latency_s(measured, stage, stage + 1, config_index);
    double ratio = isfinite(separate_s) && isfinite(full_s) ? full_s / separate_s : 1;
    double cut_cost_s = ratio < 1 ? (separate_s - full_s) / (stage_count - 1) : 0;

    for (uint32_t first = 0; first < stage_count; first++) {
        double sum_s = 0;
        for (uint32_t end = first + 1; end <= stage_count; end++) {
            const dc_segment segment = dc_segment_make(first, end, config_index);
            sum_s += get_latency_s(measured, end - 1, end, config_index);
            if (is_unprofiled(bucket, segment))
                *dc_cost_table_get_entry(predicted, segment) =
                    fmax(sum_s * ratio, sum_s - cut_cost_s * (end - first - 1));
        }
    }
}

static bool is_promising(const dc_cost_estimate *predicted, const dc_cost_estimate *active)
{
    return predicted->lateness_s < active->lateness_s * (1 - MIN_PREDICTED_GAIN) ||
           (predicted->lateness_s <= active->lateness_s &&
            predicted->score < active->score * (1 - MIN_PREDICTED_GAIN));
}

static decrest_status find_predicted_segment(dc_pool *pool, dc_bucket *bucket,
                                             const dc_cost_snapshot *snapshot, dc_segment *segment,
                                             decrest_error *err)
{
    const dc_cost_table *measured = &snapshot->costs;
    dc_cost_table predicted = *measured;
    dc_placement placement;
    DC_CHECK_ALLOC(predicted.latencies_s =
                       dc_pool_copy(pool, measured->latencies_s,
                                    dc_cost_table_get_entry_count(measured), sizeof(double)));
    for (uint32_t i = 0; i < measured->config_count; i++)
        predict_latencies(bucket, measured, i, &predicted);
    DC_TRY(dc_placement_search(pool, &predicted, &snapshot->objective, &placement, err));

    const dc_cost_estimate predicted_cost =
        dc_placement_estimate_cost(&predicted, &snapshot->objective, &placement);
    const dc_cost_estimate active_cost =
        dc_placement_estimate_cost(measured, &snapshot->objective, &snapshot->active_placement);
    for (uint32_t i = 0; is_promising(&predicted_cost, &active_cost) && i < placement.segment_count;
         i++)
        if (is_unprofiled(bucket, placement.segments[i]))
            *segment = placement.segments[i];
    return DECREST_OK;
}

static decrest_status find_segment(dc_pool *pool, decrest_runtime *runtime, dc_bucket *bucket,
                                   dc_exploration_step *step, decrest_error *err)
{
    dc_cost_snapshot snapshot;
    dc_runtime_lock(runtime);
    decrest_status status = dc_bucket_get_costs_locked(pool, runtime, bucket, &snapshot, err);
    snapshot.objective.config_mask = get_profiling_mask_locked(runtime, bucket);
    dc_runtime_unlock(runtime);
    DC_TRY(status);
    step->segment = find_unprofiled_stage(runtime, bucket, &snapshot);
    step->is_predicted = !step->segment.end_stage;
    if (step->is_predicted && bucket->explored_segment_count < 2 * snapshot.costs.stage_count)
        DC_TRY(find_predicted_segment(pool, bucket, &snapshot, &step->segment, err));
    return DECREST_OK;
}

decrest_status dc_find_segment_to_explore(decrest_runtime *runtime, dc_bucket *bucket,
                                          dc_exploration_step *step, decrest_error *err)
{
    dc_pool *pool;
    *step = (dc_exploration_step){0};
    if (runtime->partition.stages.count == 1)
        return DECREST_OK;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = find_segment(pool, runtime, bucket, step, err);
    dc_pool_free(pool);
    return status;
}

static bool has_segment(const dc_placement *placement, dc_segment segment)
{
    for (uint32_t i = 0; i < placement->segment_count; i++)
        if (dc_segment_is_equal(placement->segments[i], segment))
            return true;
    return false;
}

dc_segment dc_find_oldest_profile_locked(const decrest_runtime *runtime, dc_bucket *bucket)
{
    const dc_placement active = dc_plan_get_spec_locked(bucket->plan).placement;
    const dc_placement requested = dc_get_requested_placement_locked(runtime);
    const dc_placement pinned = dc_get_pinned_placement_locked(runtime, bucket);
    uint32_t mask = get_profiling_mask_locked(runtime, bucket);
    const dc_profile_entry *oldest = NULL;
    for (const dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry;
         entry = entry->next) {
        const dc_segment segment = entry->record.segment;
        bool is_full_model =
            segment.end_stage - segment.first_stage == runtime->partition.stages.count;
        bool could_serve;
        if (runtime->pinned_count)
            could_serve = entry->rejection.status != DECREST_OK &&
                          (has_segment(&requested, segment) || has_segment(&pinned, segment));
        else
            could_serve =
                mask >> segment.config_index & 1 && (entry->has_served || is_full_model ||
                                                     entry->rejection.status == DECREST_NO_MEMORY);
        if (!dc_plan_is_plain(bucket->plan))
            could_serve &= entry->rejection.status != DECREST_OK;
        if (could_serve && !entry->exceeds_tolerance && !has_segment(&active, segment) &&
            (!oldest || entry->profiled_at_s < oldest->profiled_at_s))
            oldest = entry;
    }
    return oldest ? oldest->record.segment : (dc_segment){0};
}
