/* The engine and its runtimes. docs/architecture.md explains the threads and the locking.
 *
 * Each has one member per module, which only that module writes. The engine's one mutex protects
 * whatever is not marked as immutable or as belonging to one thread. A function whose name ends in
 * _locked requires that mutex. If it releases the mutex temporarily, its comment says so. */
#ifndef DC_ENGINE_STATE_H
#define DC_ENGINE_STATE_H

#include "engine/bucket.h"
#include "engine/executor.h"
#include "engine/governor_thread.h"
#include "engine/notifier.h"
#include "engine/npu_votes.h"
#include "engine/optimizer.h"
#include "engine/tuner.h"

struct decrest_engine {
    /* Immutable. */
    uint64_t fork_count;     /* of the process that created it */
    double max_weight_bytes; /* may be INFINITY */

    size_t reference_count; /* protected by engine.c's mutex */

    pthread_mutex_t mutex;
    pthread_cond_t runtime_changed; /* for the threads that open, settle or close a runtime */
    decrest_runtime *runtimes;      /* in order of attachment */
    dc_scheduler scheduler;
    dc_npu_votes npu_votes;
    dc_governor_thread governor;
    dc_optimizer_thread optimizer;
    dc_notifier_thread notifier;
};

struct decrest_runtime {
    /* Immutable once it is open. Only the optimizer allocates from `pool` after that. */
    dc_pool *pool;
    decrest_engine *engine;
    const dc_ort *ort;
    dc_model_info info;
    decrest_description description;
    dc_partition partition;
    dc_unit_set units;
    dc_objective objective;
    double deadline_s;       /* from either the objective or the governor's options, or 0 */
    double tolerance;        /* 0 selects the default for each unit */
    double weight_bytes;     /* of one copy of the model */
    double max_weight_bytes; /* of its own sessions */
    const dc_cache *cache;   /* may be NULL */
    dc_digest digest;        /* of the model, its stages and the units; only with a cache */

    decrest_runtime *next;
    bool is_attached, is_closing;
    uint32_t use_count; /* of the engine's threads that work on it without the mutex */
    uint32_t pinned_units[DC_MAX_STAGES], pinned_count;
    dc_bucket_set buckets;
    dc_session_cache sessions;
    dc_plan_set plans;
    dc_executor executor;
    dc_tuner tuner;
    dc_runtime_governor_state governor;
    dc_runtime_optimizer_state optimizer;
    dc_subscription subscription;
};

static inline void dc_runtime_lock(const decrest_runtime *runtime)
{
    pthread_mutex_lock(&runtime->engine->mutex);
}

static inline void dc_runtime_unlock(const decrest_runtime *runtime)
{
    pthread_mutex_unlock(&runtime->engine->mutex);
}

/* The full model in one configuration. */
static inline dc_segment dc_runtime_get_full_segment(const decrest_runtime *runtime,
                                                     uint32_t config_index)
{
    return dc_segment_make(0, runtime->partition.stages.count, config_index);
}

static inline dc_segment dc_runtime_get_fallback_segment(const decrest_runtime *runtime)
{
    return dc_runtime_get_full_segment(runtime, runtime->units.fallback_config_index);
}

static inline dc_placement dc_runtime_get_full_placement(const decrest_runtime *runtime,
                                                         uint32_t config_index)
{
    return (dc_placement){.segments = {dc_runtime_get_full_segment(runtime, config_index)},
                          .segment_count = 1};
}

static inline uint32_t dc_runtime_get_session_unit_index(const decrest_runtime *runtime,
                                                         const dc_cached_session *session)
{
    return runtime->units.configs[session->key.segment.config_index].unit_index;
}

/* Reports a change. The governor decides again, and the optimizer then acts on that decision. */
static inline void dc_runtime_request_decision_locked(decrest_runtime *runtime)
{
    dc_governor_thread *governor = &runtime->engine->governor;
    runtime->governor.requested_generation++;
    governor->is_signaled = true;
    governor->is_idle = false;
    pthread_cond_signal(&governor->signal);
}

static inline bool dc_runtime_has_current_decision_locked(const decrest_runtime *runtime)
{
    return runtime->governor.decided_generation == runtime->governor.requested_generation;
}

/* Iterates over the runtimes that are not closing, for a loop that releases the mutex. Start with a
 * NULL `previous`, and continue until it returns NULL. The result stays open until the next call.
 */
static inline decrest_runtime *dc_engine_get_next_runtime_locked(decrest_engine *engine,
                                                                 decrest_runtime *previous)
{
    decrest_runtime *next = previous ? previous->next : engine->runtimes;
    while (next && next->is_closing)
        next = next->next;
    if (next)
        next->use_count++;
    if (previous)
        previous->use_count--;
    if (previous && previous->is_closing)
        pthread_cond_broadcast(&engine->runtime_changed);
    return next;
}

#endif
