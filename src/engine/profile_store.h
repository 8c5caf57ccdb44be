/* A profile store holds what is known of each segment (see planner/planner.h) for inputs of one
 * shape: its latency, and whether its outputs match the CPU's.
 *
 * The engine's mutex protects it. Only the optimizer adds entries, and only it writes an entry's
 * `rejection` and the fields below that, so it may read those without the mutex. */
#ifndef DC_ENGINE_PROFILE_STORE_H
#define DC_ENGINE_PROFILE_STORE_H

#include "engine/latency_window.h"
#include "planner/planner.h"

/* The profile cache stores this layout. */
typedef struct {
    dc_segment segment;
    dc_latency_window latencies; /* at performance level 0 */
    double error;                /* of the latest check; NAN before the first */
    uint64_t node_count, cpu_node_count;
} dc_profile_record;

typedef struct dc_profile_entry {
    struct dc_profile_entry *next;
    dc_profile_record record;
    double median_s;             /* memoized; 0 if it has not been computed */
    uint64_t median_added_count; /* of `latencies`, when median_s was computed */
    uint32_t slow_run_count;     /* consecutive runs far above median_s */

    decrest_error rejection; /* its status is DECREST_OK unless the segment may not serve */
    bool exceeds_tolerance;  /* the rejection is permanent */
    bool is_profiled;        /* by this process, or by one that filled the cache */
    bool is_validated;       /* by this process, on real inputs */
    bool has_served;
    double profiled_at_s;
} dc_profile_entry;

typedef struct {
    dc_profile_entry fallback_entry; /* the full model on the CPU; the head of the list */
} dc_profile_store;

void dc_profile_store_init(dc_profile_store *store, dc_segment fallback_segment);

/* NULL if `segment` has no entry. */
dc_profile_entry *dc_profile_store_find(dc_profile_store *store, dc_segment segment);

/* Finds the entry, or adds one. NULL when out of memory. */
dc_profile_entry *dc_profile_store_get(dc_pool *pool, dc_profile_store *store, dc_segment segment);

bool dc_profile_store_is_rejected(dc_profile_store *store, dc_segment segment);

/* The median latency, or NAN if there is none. */
double dc_profile_entry_get_latency_s(dc_profile_entry *entry);

/* Returns true for the first latency, and once for each rise by a step. */
bool dc_profile_entry_add_latency(dc_profile_entry *entry, double latency_s);

void dc_profile_entry_set_record(dc_profile_entry *entry, const dc_profile_record *record);

#endif
