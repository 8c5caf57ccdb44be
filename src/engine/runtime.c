/* Opening and closing a runtime. */
#include "base/options.h"
#include "engine/bucket_cache.h"
#include "engine/engine.h"
#include "engine/plan_builder.h"
#include "engine/state.h"
#include "model/description.h"
#include "onnx/subgraph.h"
#include "onnx/write.h"
#include "ort/session_settings.h"

#include <math.h>

static decrest_status apply_options(decrest_runtime *runtime,
                                    const decrest_runtime_options *options, decrest_error *err)
{
    DC_REQUIRE((unsigned)options->goal <= DECREST_ENERGY,
               "%s is %d; expected latency, throughput or energy", DC_OPTION(goal),
               (int)options->goal);
    DC_REQUIRE_RANGE(DC_OPTION(in_flight), options->in_flight, 0, DC_MAX_IN_FLIGHT, "");
    DC_REQUIRE_RANGE(DC_OPTION(deadline_s), options->deadline_s, 0, INFINITY, "s");
    DC_REQUIRE_RANGE(DC_OPTION(tolerance), options->tolerance, 0, INFINITY, "");
    DC_REQUIRE_RANGE(DC_OPTION(max_weight_bytes), options->max_weight_bytes, 0, INFINITY, "bytes");
    DC_TRY(dc_session_settings_check(options->session_options, err));
    runtime->objective =
        (dc_objective){.goal = options->goal,
                       .in_flight_count = options->in_flight ? options->in_flight : 1,
                       .deadline_s = options->deadline_s};
    runtime->tolerance = options->tolerance;
    runtime->executor.drops_stale = options->drops_stale;
    runtime->executor.client.priority = options->priority;
    runtime->executor.reference_client.priority = options->priority;
    return DECREST_OK;
}

static decrest_status apply_governor_options(decrest_runtime *runtime,
                                             const decrest_runtime_options *runtime_options,
                                             decrest_error *err)
{
    dc_runtime_governor_state *state = &runtime->governor;
    decrest_governor_options options = runtime_options->governor;
    if (options.deadline_s == 0)
        options.deadline_s = runtime_options->deadline_s;
    DC_TRY(dc_governor_resolve_options(&options, &state->options, err));
    DC_TRY(dc_monitor_setup_open(&options, &state->pending_setup, err));
    state->workload = (dc_workload){.rate_hz = options.rate_hz, .deadline_s = options.deadline_s};
    runtime->subscription.listener =
        (dc_advice_listener){.on_change = options.on_change, .context = options.context};
    double deadline_s =
        runtime_options->deadline_s > 0 ? runtime_options->deadline_s : state->options.deadline_s;
    runtime->deadline_s = isfinite(deadline_s) ? deadline_s : 0;
    return DECREST_OK;
}

/* The default has capacity for the fallback, for each exact shape's plan and standby plan, for the
 * plan that is being built, and for replicas. */
static decrest_status set_memory_limit(decrest_runtime *runtime, double limit_bytes,
                                       decrest_error *err)
{
    static const double MARGIN_BYTES = 16e6;
    const dc_model_info *info = &runtime->info;
    runtime->weight_bytes = dc_model_estimate_weight_bytes(info->model);
    for (size_t i = 0; i < DC_ARRAY_SIZE(info->contexts); i++)
        if (info->contexts[i])
            runtime->weight_bytes = fmax(runtime->weight_bytes, info->contexts[i]->weight_bytes);
    DC_REQUIRE(limit_bytes == 0 || limit_bytes >= runtime->weight_bytes,
               "%s: %s is %.3g MB; expected at least the size of the weights, %.3g MB",
               info->model->path, DC_OPTION(max_weight_bytes), limit_bytes / 1e6,
               runtime->weight_bytes / 1e6);
    double shape_count = fmax(info->is_static ? 1 : 2, (double)info->exact_shape_count);
    double copy_count = 2 + shape_count * (info->split_model || info->contexts[true] ? 2 : 1) +
                        (runtime->objective.in_flight_count > 1);
    runtime->max_weight_bytes =
        limit_bytes > 0 ? limit_bytes : copy_count * runtime->weight_bytes + MARGIN_BYTES;
    return DECREST_OK;
}

static decrest_status open_cache(decrest_runtime *runtime, const char *directory,
                                 decrest_error *err)
{
    const dc_model_info *info = &runtime->info;
    const dc_stages *stages = &runtime->partition.stages;
    dc_cache *cache;
    DC_CHECK_ALLOC(cache = DC_NEW(runtime->pool, dc_cache, 1));
    /* An application's sandbox may have no default cache directory. */
    if (dc_cache_open(runtime->pool, directory, false, cache, err) != DECREST_OK)
        return directory ? err->status : DECREST_OK;
    runtime->cache = cache;
    DC_TRY(dc_model_add_to_digest(runtime->pool, info->opened_model, &runtime->digest, err));
    const dc_context_model *context = dc_model_info_get_context(info);
    if (context) {
        dc_digest_add(&runtime->digest,
                      (dc_str){(const char *)&context->binary_digest, sizeof(dc_digest)});
        DC_TRY(dc_model_add_to_digest(runtime->pool, info->model, &runtime->digest, err));
    }
    dc_digest_add(&runtime->digest, (dc_str){(const char *)stages, sizeof *stages});
    for (uint32_t i = 0; i < runtime->units.unit_count; i++)
        dc_digest_add(&runtime->digest,
                      (dc_str){(const char *)&runtime->units.units[i].identity, sizeof(dc_digest)});
    return DECREST_OK;
}

static decrest_status create_requests(decrest_runtime *runtime, decrest_error *err)
{
    dc_executor *executor = &runtime->executor;
    uint32_t count = runtime->objective.in_flight_count;
    const dc_binding_options options = {
        .info = &runtime->info,
        .ort = runtime->ort,
        .shared_allocator = dc_unit_set_get_shared_allocator(&runtime->units),
        .output_store = dc_output_store_new(runtime->pool),
    };
    DC_CHECK_ALLOC(options.output_store);
    DC_CHECK_ALLOC(executor->requests = DC_NEW(runtime->pool, dc_request, count));
    while (executor->request_count < count) {
        dc_request *request = &executor->requests[executor->request_count++];
        dc_cond_init(&request->job.changed);
        request->job.ticket.client = &executor->client;
        request->runtime = runtime;
        request->request.spans = request->spans;
        DC_TRY(
            dc_binding_create(runtime->pool, &options, &request->request, &request->binding, err));
    }
    uint32_t core_count = dc_unit_set_get_core_count(&runtime->units);
    for (uint32_t i = 0; i < runtime->units.unit_count; i++)
        executor->units[i].worker_count = 1;
    executor->units[DC_CPU_INDEX].worker_count = count < core_count ? count : core_count;
    return DECREST_OK;
}

static decrest_status load_model(decrest_runtime *runtime, const decrest_source *source,
                                 const decrest_runtime_options *options, decrest_error *err)
{
    dc_pool *pool = runtime->pool;
    const dc_unit_set *units = &runtime->units;
    DC_TRY(dc_model_info_open(pool, source, options, &runtime->info, err));
    DC_TRY(set_memory_limit(runtime, options->max_weight_bytes, err));
    DC_TRY(dc_ort_open(pool, NULL, &runtime->ort, err));
    DC_TRY(dc_unit_set_open(pool, runtime->ort, &runtime->info, options, &runtime->units, err));
    runtime->objective.config_mask = units->allowed_config_mask;
    bool has_choice = dc_unit_set_count_units(units, units->allowed_config_mask) > 1;
    DC_TRY(dc_partition_create(pool, &runtime->info, has_choice, &runtime->partition, err));
    if (units->unit_count > 1 && !options->no_cache)
        DC_TRY(open_cache(runtime, options->cache_folder, err));

    dc_bucket_set_init(runtime);
    DC_TRY(dc_build_fallback_plan(runtime, err));
    const dc_runner *runner = runtime->plans.fallback->steps[0].session->runner;
    DC_TRY(dc_model_info_set_graph_io(pool, &runtime->info, runner, err));
    DC_TRY(dc_model_describe(pool, &runtime->info, runner->session, &runtime->description, err));
    return create_requests(runtime, err);
}

/* An application that has left out the CPU wants to know if none of its units accepts the model.
 * A context model has been loaded by now, or the application has supplied its fallback. */
static decrest_status check_rejections_locked(decrest_runtime *runtime, decrest_error *err)
{
    const dc_unit_set *units = &runtime->units;
    dc_bucket *bucket = runtime->buckets.items;
    if (units->lists_cpu || dc_model_info_get_context(&runtime->info) || bucket->should_park ||
        bucket->plan || bucket->sample_error.status != DECREST_OK)
        return DECREST_OK;
    dc_error_set(err, DECREST_REFUSED, "%s: none of the units can run it; add cpu to %s",
                 runtime->info.model->path, DC_OPTION(units));
    for (const dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry;
         entry = entry->next)
        if (entry->rejection.status != DECREST_OK)
            dc_error_set(
                err, DECREST_REFUSED, "%s. %s: %s", err->message,
                dc_unit_set_get_config_unit(units, entry->record.segment.config_index)->name,
                entry->rejection.message);
    return DECREST_REFUSED;
}

/* Waits for the first decision. If the CPU may not serve, also waits for the first plan, or until
 * that only lacks a sample. */
static decrest_status wait_until_ready(decrest_runtime *runtime, decrest_error *err)
{
    decrest_engine *engine = runtime->engine;
    const dc_bucket *bucket = runtime->buckets.items;
    dc_runtime_lock(runtime);
    while (!runtime->governor.decided_generation ||
           (bucket->shape && bucket->should_park && !runtime->optimizer.has_been_idle))
        pthread_cond_wait(&engine->runtime_changed, &engine->mutex);
    decrest_status status = bucket->shape ? check_rejections_locked(runtime, err) : DECREST_OK;
    dc_runtime_unlock(runtime);
    return status;
}

static decrest_status open_runtime(decrest_runtime *runtime, const decrest_source *source,
                                   const decrest_runtime_options *options, decrest_error *err)
{
    DC_TRY(apply_options(runtime, options, err));
    DC_TRY(apply_governor_options(runtime, options, err));
    DC_TRY(dc_engine_acquire(options->engine, &runtime->engine, err));
    DC_TRY(load_model(runtime, source, options, err));
    DC_TRY(dc_engine_attach_runtime(runtime, err));
    return wait_until_ready(runtime, err);
}

decrest_status decrest_open(const decrest_source *source, const decrest_runtime_options *options,
                            decrest_runtime **runtime, decrest_error *err)
{
    dc_pool *pool;
    decrest_runtime *new_runtime;
    *runtime = NULL;
    DC_CHECK_ALLOC(new_runtime = dc_result_new(sizeof *new_runtime, &pool));
    new_runtime->pool = pool;
    new_runtime->executor.probe_job.queue_indices[0] = DC_NONE;
    new_runtime->executor.background_queue_index = DC_NONE;
    dc_cond_init(&new_runtime->executor.request_done);
    dc_cond_init(&new_runtime->executor.request_freed);
    dc_cond_init(&new_runtime->executor.probe_job.changed);

    decrest_status status =
        open_runtime(new_runtime, source, options ? options : &(decrest_runtime_options){0}, err);
    if (status == DECREST_OK)
        *runtime = new_runtime;
    else
        decrest_close(new_runtime);
    return status;
}

const decrest_description *decrest_get_description(const decrest_runtime *runtime)
{
    return &runtime->description;
}

void decrest_close(decrest_runtime *runtime)
{
    /* In a forked child, ONNX Runtime's destructors would wait for threads that do not exist. */
    if (!runtime || (runtime->engine && dc_engine_is_inherited(runtime->engine)))
        return;
    decrest_engine *engine = runtime->engine;
    dc_executor *executor = &runtime->executor;
    if (engine)
        dc_engine_detach_runtime(runtime);
    for (size_t i = 0; i < runtime->buckets.count; i++)
        dc_bucket_save_profiles(runtime, &runtime->buckets.items[i]);

    dc_bucket_set_destroy(&runtime->buckets);
    dc_plan_set_destroy(&runtime->plans);
    dc_session_cache_destroy(&runtime->sessions);
    decrest_free(runtime->governor.pending_setup);
    for (size_t i = 0; i < executor->request_count; i++)
        pthread_cond_destroy(&executor->requests[i].job.changed);
    pthread_cond_destroy(&executor->probe_job.changed);
    pthread_cond_destroy(&executor->request_freed);
    pthread_cond_destroy(&executor->request_done);
    decrest_free(runtime);
    decrest_engine_close(engine);
}
