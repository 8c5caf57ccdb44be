/* decrest_inspect: a snapshot of a runtime's units, plan, profiles and counters. */
#include "base/options.h"
#include "engine/engine.h"
#include "engine/state.h"

#include <math.h>

/* Replaces *text, which may be NULL, with a copy. False when out of memory. */
static bool copy_text(dc_pool *pool, const char **text)
{
    if (!*text)
        return true;
    *text = dc_format(pool, "%s", *text);
    return *text != NULL;
}

static decrest_status describe_segment_locked(dc_pool *pool, decrest_runtime *runtime,
                                              dc_segment segment, decrest_segment *result,
                                              decrest_error *err)
{
    dc_profile_entry *entry = dc_profile_store_find(&runtime->buckets.latest->profiles, segment);
    uint32_t last_stage = segment.end_stage ? segment.end_stage - 1 : 0;
    bool is_checked = entry->is_validated || entry->exceeds_tolerance;
    *result = (decrest_segment){
        .unit = dc_unit_set_get_config_unit(&runtime->units, segment.config_index)->name,
        .first_node = runtime->partition.first_nodes[segment.first_stage],
        .last_node = runtime->partition.last_nodes[last_stage],
        .first_stage = segment.first_stage,
        .stage_count = segment.end_stage - segment.first_stage,
        .has_barriers = runtime->units.barrier_config_mask >> segment.config_index & 1,
        .time_s = dc_profile_entry_get_latency_s(entry),
        .error = is_checked ? entry->record.error : NAN,
        .nodes = entry->record.node_count,
        .cpu_nodes = entry->record.cpu_node_count,
        .refusal = entry->rejection.status == DECREST_OK ? NULL : entry->rejection.message,
    };
    DC_CHECK_ALLOC(copy_text(pool, &result->unit) && copy_text(pool, &result->first_node) &&
                   copy_text(pool, &result->last_node) && copy_text(pool, &result->refusal));
    return DECREST_OK;
}

static decrest_status list_segments_locked(dc_pool *pool, decrest_runtime *runtime,
                                           decrest_runtime_report *report, decrest_error *err)
{
    dc_bucket *bucket = runtime->buckets.latest;
    dc_plan_spec spec = dc_plan_get_spec_locked(bucket->plan);
    DC_LIST(decrest_segment) plan = {0}, tried = {0};
    decrest_segment segment;
    if (!spec.placement.segment_count)
        spec.placement =
            dc_runtime_get_full_placement(runtime, runtime->units.fallback_config_index);
    for (uint32_t i = 0; i < spec.placement.segment_count; i++) {
        DC_TRY(describe_segment_locked(pool, runtime, spec.placement.segments[i], &segment, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, plan, segment));
    }
    for (const dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry;
         entry = entry->next) {
        if (!entry->record.latencies.added_count && entry->rejection.status == DECREST_OK)
            continue;
        DC_TRY(describe_segment_locked(pool, runtime, entry->record.segment, &segment, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, tried, segment));
    }
    report->plan = plan.items;
    report->plan_count = plan.count;
    report->tried = tried.items;
    report->tried_count = tried.count;
    report->cpu_worker_count = spec.replicas.worker_count;
    report->cpu_thread_count = spec.replicas.thread_count;
    return DECREST_OK;
}

/* *problem may be NULL. */
static decrest_status describe_problem_locked(dc_pool *pool, const decrest_runtime *runtime,
                                              uint32_t unit_index, const char **problem,
                                              decrest_error *err)
{
    const dc_bucket *bucket = runtime->buckets.latest;
    const dc_unit *unit = &runtime->units.units[unit_index];
    const dc_unit_state *state = &runtime->executor.units[unit_index];
    bool is_shape_supported = dc_bucket_is_shape_supported(runtime, bucket, unit_index);
    if (unit_index == DC_CPU_INDEX && !runtime->info.has_source)
        *problem = DC_NO_SOURCE_REASON;
    else if (!is_shape_supported && unit_index == runtime->units.context_unit_index)
        *problem = "the context model was compiled for other input sizes";
    else if (!is_shape_supported)
        DC_CHECK_ALLOC(*problem = dc_format(
                           pool, "the unit requires static shapes; list these input sizes in %s",
                           DC_OPTION(dims)));
    else if (state->failure_count)
        *problem = state->last_error.message;
    else if (unit_index != DC_CPU_INDEX && bucket->sample_error.status != DECREST_OK)
        *problem = bucket->sample_error.message;
    else
        *problem = unit->shared_memory_error;
    return DECREST_OK;
}

static decrest_status list_units_locked(dc_pool *pool, const decrest_runtime *runtime,
                                        decrest_runtime_report *report, decrest_error *err)
{
    const dc_unit_set *set = &runtime->units;
    decrest_unit_report *units;
    report->unit_count = set->unit_count + set->unavailable_units.count;
    DC_CHECK_ALLOC(units = DC_NEW(pool, decrest_unit_report, report->unit_count));
    report->units = units;
    for (uint32_t i = 0; i < set->unit_count; i++) {
        const dc_unit_state *state = &runtime->executor.units[i];
        units[i] = (decrest_unit_report){.name = set->units[i].name,
                                         .provider = set->units[i].provider,
                                         .kind = set->units[i].kind,
                                         .is_software = set->units[i].is_emulated,
                                         .runs = state->run_count,
                                         .failures = state->failure_count,
                                         .busy_s = state->busy_s};
        DC_TRY(describe_problem_locked(pool, runtime, i, &units[i].trouble, err));
    }
    for (size_t i = 0; i < set->unavailable_units.count; i++)
        units[set->unit_count + i] = set->unavailable_units.items[i];
    for (size_t i = 0; i < report->unit_count; i++)
        DC_CHECK_ALLOC(copy_text(pool, &units[i].name) && copy_text(pool, &units[i].provider) &&
                       copy_text(pool, &units[i].trouble));
    return DECREST_OK;
}

static decrest_status fill_report_locked(dc_pool *pool, decrest_runtime *runtime,
                                         decrest_runtime_report *report, decrest_error *err)
{
    *report = (decrest_runtime_report){
        .stage_count = runtime->partition.stages.count,
        .served = runtime->executor.activity.served_count,
        .dropped = runtime->executor.dropped_count,
        .plan_changes = runtime->plans.change_count,
        .copied_bytes = runtime->executor.copied_bytes,
        .weight_bytes = runtime->sessions.weight_bytes,
    };
    DC_TRY(list_segments_locked(pool, runtime, report, err));
    return list_units_locked(pool, runtime, report, err);
}

decrest_status decrest_inspect(decrest_runtime *runtime, decrest_runtime_report **report,
                               decrest_error *err)
{
    dc_call call;
    *report = NULL;
    DC_TRY(dc_runtime_check_process(runtime, err));
    DC_TRY(dc_call_begin(&call, sizeof **report, err));
    dc_runtime_lock(runtime);
    decrest_status status = fill_report_locked(call.result_pool, runtime, call.result, err);
    dc_runtime_unlock(runtime);
    *report = dc_call_end(&call, status == DECREST_OK);
    return status;
}
