#include "engine/bucket.h"

#include "engine/state.h"

#include <math.h>
#include <stdlib.h>

static const double ASSUMED_TRANSFER_LATENCY_S = 50e-6;

static dc_bucket *add_bucket(decrest_runtime *runtime, const dc_exact_shape *shape, long size_class)
{
    dc_bucket *bucket = &runtime->buckets.items[runtime->buckets.count++];
    bucket->shape = shape;
    bucket->size_class = size_class;
    bucket->needs_sample = runtime->units.unit_count > 1;
    bucket->should_park = runtime->info.has_source && !dc_unit_set_allows_cpu(&runtime->units);
    dc_profile_store_init(&bucket->profiles, dc_runtime_get_fallback_segment(runtime));
    return bucket;
}

void dc_bucket_set_init(decrest_runtime *runtime)
{
    dc_bucket_set *set = &runtime->buckets;
    for (size_t i = 0; runtime->units.unit_count > 1 && i < runtime->info.exact_shape_count; i++)
        add_bucket(runtime, &runtime->info.exact_shapes[i], 0);
    if (!set->count)
        add_bucket(runtime, NULL, 0);
    for (size_t i = 0; i < set->count; i++)
        set->items[i].decision = dc_runtime_make_initial_decision(runtime);
    set->latest = set->items;
}

void dc_bucket_set_destroy(dc_bucket_set *set)
{
    for (dc_bucket *bucket = set->items; bucket < set->items + set->count; bucket++) {
        dc_pool_free(bucket->reference.pool);
        dc_input_sample_free(bucket->reference.sample);
        dc_input_sample_free(bucket->captured_sample);
    }
}

long dc_get_size_class(double element_count)
{
    return lround(2 * log2(1 + element_count));
}

dc_bucket *dc_bucket_set_select_locked(decrest_runtime *runtime, const dc_binding *binding)
{
    dc_bucket_set *set = &runtime->buckets;
    if (runtime->info.is_static || runtime->units.unit_count == 1)
        return set->items;
    long size_class = dc_get_size_class(dc_binding_count_input_elements(binding));
    dc_bucket *nearest = NULL;
    for (dc_bucket *bucket = set->items; bucket < set->items + set->count; bucket++) {
        if (bucket->shape ? dc_binding_has_shape(binding, bucket->shape)
                          : bucket->size_class == size_class)
            return bucket;
        if (!bucket->shape && (!nearest || labs(bucket->size_class - size_class) <
                                               labs(nearest->size_class - size_class)))
            nearest = bucket;
    }
    if (set->count == DC_MAX_BUCKETS)
        return nearest;

    /* Until its first decision, it has the limits and peaks of the previous request's bucket. */
    dc_bucket *bucket = add_bucket(runtime, NULL, size_class);
    bucket->decision = set->latest->decision;
    bucket->decision.placement.segment_count = 0;
    bucket->decision.standby_placement.segment_count = 0;
    return bucket;
}

static dc_bucket *find_adjacent_bucket_locked(dc_bucket_set *set, const dc_bucket *bucket)
{
    for (size_t i = set->count; i-- > 0;) {
        dc_bucket *other = &set->items[i];
        if (!other->shape && other->plan && labs(other->size_class - bucket->size_class) == 1)
            return other;
    }
    return NULL;
}

bool dc_bucket_inherit_profiles_locked(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_bucket *source =
        bucket->shape ? NULL : find_adjacent_bucket_locked(&runtime->buckets, bucket);
    for (uint32_t i = 0; source && i < runtime->units.config_count; i++) {
        const dc_segment segment = dc_runtime_get_full_segment(runtime, i);
        dc_profile_entry *from = dc_profile_store_find(&source->profiles, segment);
        if (!from || !from->is_validated || from->rejection.status != DECREST_OK ||
            !from->record.latencies.added_count)
            continue;
        dc_profile_entry *entry = dc_profile_store_get(runtime->pool, &bucket->profiles, segment);
        if (!entry || entry->record.latencies.added_count)
            continue;
        entry->record = from->record;
        entry->record.latencies = (dc_latency_window){0};
        dc_latency_window_add(&entry->record.latencies, dc_profile_entry_get_latency_s(from));
        entry->is_validated = true;
    }
    return source != NULL;
}

void dc_bucket_set_plan_locked(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan)
{
    runtime->plans.change_count += bucket->plan && bucket->plan != plan;
    dc_plan_assign_locked(&bucket->plan, plan);
}

bool dc_bucket_is_shape_supported(const decrest_runtime *runtime, const dc_bucket *bucket,
                                  uint32_t unit_index)
{
    const dc_model_info *info = &runtime->info;
    if (unit_index == runtime->units.context_unit_index)
        return !info->has_context_shape || bucket->shape == info->exact_shapes;
    return bucket->shape || !runtime->units.units[unit_index].compiles_context;
}

uint32_t dc_bucket_get_available_config_mask_locked(const decrest_runtime *runtime,
                                                    const dc_bucket *bucket)
{
    const dc_unit_set *set = &runtime->units;
    double now_s = dc_now_s();
    uint32_t mask = 0;
    for (uint32_t i = 0; i < set->config_count; i++) {
        uint32_t unit_index = set->configs[i].unit_index;
        if (!dc_unit_state_is_in_backoff(&runtime->executor.units[unit_index], now_s) &&
            dc_bucket_is_shape_supported(runtime, bucket, unit_index))
            mask |= 1u << i;
    }
    return mask;
}

decrest_status dc_bucket_get_costs_locked(dc_pool *pool, decrest_runtime *runtime,
                                          dc_bucket *bucket, dc_cost_snapshot *snapshot,
                                          decrest_error *err)
{
    dc_cost_table *costs = &snapshot->costs;
    *snapshot = (dc_cost_snapshot){
        .costs = {.stage_count = runtime->partition.stages.count,
                  .config_count = runtime->units.config_count},
        .objective = runtime->objective,
        .active_placement = dc_plan_get_spec_locked(bucket->plan).placement,
    };
    snapshot->objective.config_mask &= dc_bucket_get_available_config_mask_locked(runtime, bucket);
    memcpy(costs->configs, runtime->units.configs, sizeof costs->configs);

    size_t entry_count = dc_cost_table_get_entry_count(costs);
    DC_CHECK_ALLOC(costs->latencies_s = DC_NEW(pool, double, entry_count));
    for (size_t i = 0; i < entry_count; i++)
        costs->latencies_s[i] = INFINITY;
    for (dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry; entry = entry->next)
        if (entry->record.latencies.added_count && entry->rejection.status == DECREST_OK)
            *dc_cost_table_get_entry(costs, entry->record.segment) =
                dc_profile_entry_get_latency_s(entry);

    for (uint32_t from = 0; from < runtime->units.unit_count; from++) {
        for (uint32_t to = 0; to < runtime->units.unit_count; to++) {
            const dc_latency_window *window = &runtime->executor.transfer_latencies[from][to];
            costs->transfer_latency_s[from][to] = window->added_count
                                                      ? dc_latency_window_get_median(window)
                                                      : ASSUMED_TRANSFER_LATENCY_S;
        }
    }
    return DECREST_OK;
}
