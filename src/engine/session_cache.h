/* A runtime's ONNX Runtime sessions, with reference counts and least-recently-used eviction.
 *
 * Only the optimizer creates, references and evicts sessions (or decrest_open, before it attaches
 * the runtime). The functions without _locked are for that thread. */
#ifndef DC_ENGINE_SESSION_CACHE_H
#define DC_ENGINE_SESSION_CACHE_H

#include "engine/unit_set.h"
#include "model/partition.h"

typedef struct {
    const dc_partition *partition;
    dc_segment segment;          /* in the stages of `partition` */
    const dc_exact_shape *shape; /* may be NULL; only a unit that compiles depends on it */
    uint32_t thread_count;       /* 0 selects the unit's */
    bool is_background;          /* its threads have a low priority */
} dc_session_key;

typedef struct dc_cached_session {
    /* Immutable. */
    dc_session_key key;
    dc_unit unit;
    const dc_runner *runner;
    double weight_bytes;

    /* The optimizer's. */
    size_t reference_count;
    double acquired_at_s;
    bool is_checked; /* its outputs have matched the CPU's */

    /* Protected by the mutex. */
    struct dc_cached_session *next;
    bool is_retired; /* it starts no further run */

    /* See npu_votes.h. */
    uint32_t vote_level;
    bool is_running, is_voting;
    double finished_at_s;
} dc_cached_session;

typedef struct {
    dc_cached_session *sessions;
    double weight_bytes; /* their sum */
} dc_session_cache;

/* NULL unless the session exists and is not retired. It adds no reference. */
dc_cached_session *dc_session_cache_find(decrest_runtime *runtime, dc_session_key key);

typedef struct {
    bool is_conservative; /* it uses neither graph capture nor shared memory */

    /* Called before a session is created. It evicts others, or fails. */
    decrest_status (*reserve_memory)(decrest_runtime *runtime, const dc_session_key *key,
                                     double weight_bytes, decrest_error *err);
} dc_session_build_options;

/* Finds or creates the session, and adds a reference. */
decrest_status dc_session_cache_acquire(decrest_runtime *runtime, dc_session_key key,
                                        const dc_session_build_options *options,
                                        dc_cached_session **session, decrest_error *err);

/* `session` may be NULL. */
static inline void dc_cached_session_release(dc_cached_session *session)
{
    if (session)
        session->reference_count--;
}

/* Among the sessions without a reference, frees the retired ones, and then others until all
 * sessions hold at most `max_bytes`. */
void dc_session_cache_evict(decrest_runtime *runtime, double max_bytes);

/* For a runtime that is detached from its engine. */
void dc_session_cache_destroy(dc_session_cache *cache);

/* The cache key of the runtime's model and units, with `shape`, which may be NULL. */
dc_digest dc_compute_shape_digest(const decrest_runtime *runtime, const dc_exact_shape *shape);

#endif
