#include "engine/npu_votes.h"

#include "engine/state.h"

static const double IDLE_AFTER_S = 1;

static void update_fastest_level_locked(decrest_engine *engine)
{
    uint32_t level = DC_IDLE_PERFORMANCE_LEVEL;
    for (const decrest_runtime *runtime = engine->runtimes; runtime; runtime = runtime->next)
        for (const dc_cached_session *session = runtime->sessions.sessions; session;
             session = session->next)
            level = session->vote_level < level ? session->vote_level : level;
    engine->npu_votes.fastest_level = level;
}

uint32_t dc_npu_votes_begin_run_locked(decrest_runtime *runtime, dc_cached_session *session,
                                       uint32_t admitted_level)
{
    dc_npu_votes *votes = &runtime->engine->npu_votes;
    if (session->unit.kind != DECREST_NPU)
        return DC_NONE;
    session->is_running = true;
    while (session->is_voting)
        pthread_cond_wait(&votes->vote_ended, &runtime->engine->mutex);
    uint32_t level = votes->target_level > admitted_level ? votes->target_level : admitted_level;
    if (level == session->vote_level)
        return DC_NONE;
    /* A faster vote counts from now, and a slower one only once it has been cast. */
    if (level < session->vote_level) {
        session->vote_level = level;
        update_fastest_level_locked(runtime->engine);
    }
    return level;
}

decrest_status dc_npu_votes_cast(const dc_runner *runner, uint32_t level, decrest_error *err)
{
    return level == DC_NONE
               ? DECREST_OK
               : dc_runner_set_performance_mode(runner, dc_performance_modes[level].name, err);
}

void dc_npu_votes_end_run_locked(decrest_runtime *runtime, dc_cached_session *session,
                                 uint32_t voted_level, double now_s)
{
    if (session->unit.kind != DECREST_NPU)
        return;
    session->is_running = false;
    session->finished_at_s = now_s;
    if (voted_level != DC_NONE) {
        session->vote_level = voted_level;
        update_fastest_level_locked(runtime->engine);
    }
    if (session->vote_level < runtime->engine->npu_votes.target_level)
        dc_runtime_request_decision_locked(runtime);
}

/* It releases the mutex temporarily. */
static void cast_vote_locked(decrest_runtime *runtime, dc_cached_session *session, uint32_t level)
{
    decrest_error err;
    session->is_voting = true;
    dc_runtime_unlock(runtime);
    decrest_status status = dc_npu_votes_cast(session->runner, level, &err);
    dc_runtime_lock(runtime);
    session->is_voting = false;
    pthread_cond_broadcast(&runtime->engine->npu_votes.vote_ended);
    /* Releasing a session withdraws its vote too. */
    if (status == DECREST_OK)
        session->vote_level = level;
    else
        dc_plan_set_retire_session_locked(&runtime->plans, session);
}

void dc_npu_votes_lower_locked(decrest_engine *engine)
{
    double now_s = dc_now_s();
    decrest_runtime *runtime = NULL;
    while ((runtime = dc_engine_get_next_runtime_locked(engine, runtime))) {
        /* A session is not evicted while it is voting, so its link remains valid. */
        for (dc_cached_session *session = runtime->sessions.sessions; session;
             session = session->next) {
            bool is_idle = now_s > session->finished_at_s + IDLE_AFTER_S;
            uint32_t level = is_idle ? DC_IDLE_PERFORMANCE_LEVEL : engine->npu_votes.target_level;
            if (session->vote_level < level && !session->is_running)
                cast_vote_locked(runtime, session, level);
        }
    }
    update_fastest_level_locked(engine);
}
