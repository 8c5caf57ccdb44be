/* An execution plan is a placement (see planner/planner.h) with its sessions. A request holds a
 * reference to the plan on which it started, so plans can be replaced at any time.
 *
 * Replicas are CPU workers that each run whole requests, on one shared session. Slices are the
 * pieces into which a long segment is cut, so that other models can run between them. A
 * background plan runs the full model on CPU threads of low priority, which other models preempt.
 */
#ifndef DC_ENGINE_PLAN_H
#define DC_ENGINE_PLAN_H

#include "engine/profile_store.h"
#include "engine/session_cache.h"

/* All zeros is none. */
typedef struct {
    uint32_t worker_count;
    uint32_t thread_count; /* the session's intra-op threads, which include one caller */
} dc_replicas;

typedef struct {
    dc_placement placement; /* if it is empty, there is no plan */
    dc_replicas replicas;   /* only with a placement of one segment */
    uint32_t slice_count;   /* for the whole model; 0 for none */
    bool is_background;
} dc_plan_spec;

/* One run of a session. */
typedef struct {
    dc_cached_session *session;
    dc_profile_entry *entry; /* receives its latencies; NULL if they would not be representative */
    uint32_t earlier_slice_count; /* the preceding steps whose latencies `entry` includes */
    uint32_t max_concurrency;
    double load_fraction; /* of the unit that one run occupies */

    /* Protected by the mutex. */
    double expected_s;    /* a moving average of its latency */
    double element_count; /* the same of its requests' input sizes; 0 until it has run */
} dc_plan_step;

typedef struct dc_plan {
    dc_plan_spec spec;
    dc_plan_step steps[DC_MAX_STAGES];
    uint32_t step_count;
    dc_plan_step overflow_step; /* if it has a session: replicas, as an alternative to steps[0] */

    /* Protected by the mutex. */
    struct dc_plan *next;
    size_t reference_count;
    bool is_retired; /* one of its sessions is */
} dc_plan;

typedef struct {
    dc_plan *plans;    /* all of them, until they are collected */
    dc_plan *fallback; /* see fallback_config_index; NULL if it is retired or memory is short */
    uint64_t change_count;
} dc_plan_set;

bool dc_plan_spec_is_equal(const dc_plan_spec *a, const dc_plan_spec *b);

static inline bool dc_placement_is_cpu_only(const dc_placement *placement)
{
    return placement->segment_count == 1 && placement->segments[0].config_index == DC_CPU_INDEX;
}

/* Whether it yields to a more urgent model. */
static inline bool dc_plan_spec_is_yielding(const dc_plan_spec *spec)
{
    return spec->slice_count || spec->is_background;
}

/* `plan` may be NULL in these four. A plain plan has no replicas, and does not yield. */
static inline bool dc_plan_is_plain(const dc_plan *plan)
{
    return !plan || (!plan->spec.replicas.worker_count && !dc_plan_spec_is_yielding(&plan->spec));
}

static inline bool dc_plan_is_usable_locked(const dc_plan *plan)
{
    return plan && !plan->is_retired;
}

/* The spec of a usable plan, or else an empty one. */
dc_plan_spec dc_plan_get_spec_locked(const dc_plan *plan);

/* Stores `plan` in *holder, and moves the reference from the plan that was there. */
void dc_plan_assign_locked(dc_plan **holder, dc_plan *plan);

/* Retires a session, and the plans that use it. */
void dc_plan_set_retire_session_locked(dc_plan_set *set, dc_cached_session *session);

/* The rest is for the thread that owns the session cache. */

/* Takes ownership of `plan`, which decrest_free can free, and of its references to sessions. */
void dc_plan_set_add_locked(dc_plan_set *set, dc_plan *plan);

/* Releases the sessions of a plan that is in no set, and frees it. */
void dc_plan_free(dc_plan *plan);

/* Frees the plans that have no reference. */
void dc_plan_set_collect_locked(dc_plan_set *set);

/* For a runtime that is detached from its engine. */
void dc_plan_set_destroy(dc_plan_set *set);

#endif
