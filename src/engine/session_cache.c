#include "engine/session_cache.h"

#include "engine/state.h"
#include "onnx/subgraph.h"

dc_digest dc_compute_shape_digest(const decrest_runtime *runtime, const dc_exact_shape *shape)
{
    dc_digest digest = runtime->digest;
    for (size_t i = 0; shape && i < shape->dims.count; i++)
        dc_digest_add(&digest, dc_str_from_cstr(shape->dims.items[i]));
    return digest;
}

static dc_session_key normalize_key(const decrest_runtime *runtime, dc_session_key key)
{
    uint32_t config_index = key.segment.config_index;
    if (!dc_unit_set_get_config_unit(&runtime->units, config_index)->compiles_context ||
        dc_unit_set_runs_context(&runtime->units, config_index))
        key.shape = NULL;
    return key;
}

static bool is_key_equal(const dc_session_key *a, const dc_session_key *b)
{
    return a->partition == b->partition && dc_segment_is_equal(a->segment, b->segment) &&
           a->shape == b->shape && a->thread_count == b->thread_count &&
           a->is_background == b->is_background;
}

dc_cached_session *dc_session_cache_find(decrest_runtime *runtime, dc_session_key key)
{
    key = normalize_key(runtime, key);
    dc_runtime_lock(runtime);
    dc_cached_session *session = runtime->sessions.sessions;
    while (session && (session->is_retired || !is_key_equal(&session->key, &key)))
        session = session->next;
    dc_runtime_unlock(runtime);
    return session;
}

static dc_digest compute_context_digest(const decrest_runtime *runtime, const dc_session_key *key)
{
    dc_digest digest = dc_compute_shape_digest(runtime, key->shape);
    const dc_stages *stages = &key->partition->stages;
    if (key->partition != &runtime->partition)
        dc_digest_add(&digest, (dc_str){(const char *)stages, sizeof *stages});
    dc_digest_add(&digest, (dc_str){(const char *)&key->segment, sizeof key->segment});
    return digest;
}

static decrest_status open_runner(dc_pool *pool, decrest_runtime *runtime,
                                  const dc_session_build_options *options,
                                  dc_cached_session *session, decrest_error *err)
{
    const dc_session_key *key = &session->key;
    bool has_barriers = runtime->units.barrier_config_mask >> key->segment.config_index & 1;
    const dc_context_model *context =
        dc_unit_set_runs_context(&runtime->units, key->segment.config_index)
            ? runtime->info.contexts[has_barriers]
            : NULL;
    if (context && context->error.status != DECREST_OK)
        return dc_fail(err, context->error.status, "%s", context->error.message);
    const dc_subgraph_spec spec = {
        .first_stage = key->segment.first_stage,
        .end_stage = key->segment.end_stage,
        .has_barriers = has_barriers,
        .context = context,
        .shape = key->shape,
    };
    dc_runner_options runner_options = {.full_model = runtime->info.model,
                                        .context = context,
                                        .unit = &session->unit,
                                        .cache = runtime->cache,
                                        .cache_key = compute_context_digest(runtime, key),
                                        .disables_graph_capture = options->is_conservative,
                                        .disables_shared_memory = options->is_conservative};
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_partition_extract_subgraph(scratch_pool, &runtime->info, key->partition, &spec,
                                         &runner_options.subgraph, err));
    session->weight_bytes =
        context ? context->weight_bytes : dc_model_estimate_weight_bytes(runner_options.subgraph);
    DC_TRY(options->reserve_memory(runtime, key, session->weight_bytes, err));
    DC_TRY(dc_runner_open(pool, runtime->ort, &runner_options, &session->runner, err));
    dc_pool_free(scratch_pool);
    return dc_runner_set_performance_mode(session->runner,
                                          dc_performance_modes[session->vote_level].name, err);
}

static decrest_status create_session(decrest_runtime *runtime, dc_session_key key,
                                     const dc_session_build_options *options,
                                     dc_cached_session **result, decrest_error *err)
{
    dc_pool *pool;
    dc_cached_session *session;
    DC_CHECK_ALLOC(session = dc_result_new(sizeof *session, &pool));
    session->key = key;
    session->unit = *dc_unit_set_get_config_unit(&runtime->units, key.segment.config_index);
    session->vote_level = DC_IDLE_PERFORMANCE_LEVEL;
    session->unit.session_options.has_low_priority_threads = key.is_background;
    if (key.thread_count)
        session->unit.session_options.thread_count = (int)key.thread_count;
    decrest_status status = open_runner(pool, runtime, options, session, err);
    if (status != DECREST_OK) {
        decrest_free(session);
        return status;
    }
    dc_runtime_lock(runtime);
    session->next = runtime->sessions.sessions;
    runtime->sessions.sessions = session;
    runtime->sessions.weight_bytes += session->weight_bytes;
    dc_runtime_unlock(runtime);
    *result = session;
    return DECREST_OK;
}

decrest_status dc_session_cache_acquire(decrest_runtime *runtime, dc_session_key key,
                                        const dc_session_build_options *options,
                                        dc_cached_session **session, decrest_error *err)
{
    *session = dc_session_cache_find(runtime, key);
    if (!*session)
        DC_TRY(create_session(runtime, normalize_key(runtime, key), options, session, err));
    (*session)->reference_count++;
    (*session)->acquired_at_s = dc_now_s();
    return DECREST_OK;
}

static dc_cached_session *unlink_victim_locked(dc_session_cache *cache, double max_bytes)
{
    dc_cached_session **victim_link = NULL;
    for (dc_cached_session **link = &cache->sessions; *link; link = &(*link)->next) {
        const dc_cached_session *session = *link;
        if (session->reference_count || session->is_voting)
            continue;
        if (session->is_retired) {
            victim_link = link;
            break;
        }
        /* A limit of 0 also evicts the sessions that have no weights. */
        if ((cache->weight_bytes > max_bytes || max_bytes == 0) &&
            (!victim_link || session->acquired_at_s < (*victim_link)->acquired_at_s))
            victim_link = link;
    }
    dc_cached_session *victim = victim_link ? *victim_link : NULL;
    if (victim) {
        *victim_link = victim->next;
        cache->weight_bytes -= victim->weight_bytes;
    }
    return victim;
}

void dc_session_cache_evict(decrest_runtime *runtime, double max_bytes)
{
    dc_cached_session *victim;
    do {
        dc_runtime_lock(runtime);
        victim = unlink_victim_locked(&runtime->sessions, max_bytes);
        dc_runtime_unlock(runtime);
        decrest_free(victim);
    } while (victim);
}

void dc_session_cache_destroy(dc_session_cache *cache)
{
    while (cache->sessions) {
        dc_cached_session *session = cache->sessions;
        cache->sessions = session->next;
        decrest_free(session);
    }
}
