/* The NPU's performance level (see governor/unit_specs.h), for all runtimes of an engine.
 *
 * Each NPU session holds a vote for a level, and the NPU runs at the fastest vote of all. So a
 * session votes for the governor's level only while it is in use, and peak currents are counted at
 * the fastest vote that is still held. The functions ignore sessions on other units. */
#ifndef DC_ENGINE_NPU_VOTES_H
#define DC_ENGINE_NPU_VOTES_H

#include "base/thread.h"
#include "device/performance_modes.h"
#include "engine/session_cache.h"

enum { DC_IDLE_PERFORMANCE_LEVEL = DC_PERFORMANCE_MODE_COUNT - 1 };

typedef struct {
    uint32_t target_level;  /* the governor's */
    uint32_t fastest_level; /* of all votes */
    pthread_cond_t vote_ended;
} dc_npu_votes;

/* The fastest level at which a run that starts now can execute. */
static inline uint32_t dc_npu_votes_get_level_locked(const dc_npu_votes *votes)
{
    return votes->fastest_level < votes->target_level ? votes->fastest_level : votes->target_level;
}

/* Call it before a run that was admitted at `admitted_level`. Returns the level for which the
 * caller must vote before the run, or DC_NONE. It may release the mutex temporarily. */
uint32_t dc_npu_votes_begin_run_locked(decrest_runtime *runtime, dc_cached_session *session,
                                       uint32_t admitted_level);

/* Votes for `level`, unless that is DC_NONE. The caller must not hold the mutex. */
decrest_status dc_npu_votes_cast(const dc_runner *runner, uint32_t level, decrest_error *err);

/* `voted_level` is the result of dc_npu_votes_begin_run_locked. */
void dc_npu_votes_end_run_locked(decrest_runtime *runtime, dc_cached_session *session,
                                 uint32_t voted_level, double now_s);

/* For the governor thread. Lowers the votes of the sessions that are not running: to the target
 * level, or to the slowest if they are idle. It releases the mutex temporarily. */
void dc_npu_votes_lower_locked(decrest_engine *engine);

#endif
