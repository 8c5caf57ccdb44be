/* The limits on the weights that sessions hold: a runtime's own, and its engine's. These functions
 * are for the thread that owns the session cache. */
#ifndef DC_ENGINE_MEMORY_LIMIT_H
#define DC_ENGINE_MEMORY_LIMIT_H

#include "engine/bucket.h"

/* dc_session_cache_acquire, within the limits. The full model on the CPU is created even beyond
 * them, since requests wait for it. */
decrest_status dc_acquire_session(decrest_runtime *runtime, dc_session_key key,
                                  bool is_conservative, dc_cached_session **session,
                                  decrest_error *err);

/* Frees the plans that nothing references, and then the unused sessions: all of them, or only those
 * beyond the limits. */
void dc_release_unused_memory(decrest_runtime *runtime, bool keeps_sessions);

/* Whether the limits allow one more copy of the weights. */
bool dc_has_memory_for_plan(decrest_runtime *runtime);

/* If the limit has no capacity for two plans, withdraws the active one and waits for its requests.
 * Later requests wait for the next plan. */
void dc_withdraw_plans_if_required(decrest_runtime *runtime);

#endif
