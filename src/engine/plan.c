#include "engine/plan.h"

bool dc_plan_spec_is_equal(const dc_plan_spec *a, const dc_plan_spec *b)
{
    return dc_placement_is_equal(&a->placement, &b->placement) &&
           a->replicas.worker_count == b->replicas.worker_count &&
           a->replicas.thread_count == b->replicas.thread_count &&
           a->slice_count == b->slice_count && a->is_background == b->is_background;
}

dc_plan_spec dc_plan_get_spec_locked(const dc_plan *plan)
{
    return dc_plan_is_usable_locked(plan) ? plan->spec : (dc_plan_spec){0};
}

void dc_plan_assign_locked(dc_plan **holder, dc_plan *plan)
{
    if (plan)
        plan->reference_count++;
    if (*holder)
        (*holder)->reference_count--;
    *holder = plan;
}

static void update_retirement_locked(dc_plan *plan)
{
    for (uint32_t i = 0; i < plan->step_count; i++)
        plan->is_retired |= plan->steps[i].session->is_retired;
}

void dc_plan_set_retire_session_locked(dc_plan_set *set, dc_cached_session *session)
{
    session->is_retired = true;
    for (dc_plan *plan = set->plans; plan; plan = plan->next)
        update_retirement_locked(plan);
    if (!dc_plan_is_usable_locked(set->fallback))
        dc_plan_assign_locked(&set->fallback, NULL);
}

void dc_plan_set_add_locked(dc_plan_set *set, dc_plan *plan)
{
    update_retirement_locked(plan);
    plan->next = set->plans;
    set->plans = plan;
}

void dc_plan_free(dc_plan *plan)
{
    for (uint32_t i = 0; i < plan->step_count; i++)
        dc_cached_session_release(plan->steps[i].session);
    dc_cached_session_release(plan->overflow_step.session);
    decrest_free(plan);
}

void dc_plan_set_collect_locked(dc_plan_set *set)
{
    dc_plan **link = &set->plans;
    while (*link) {
        dc_plan *plan = *link;
        if (plan->reference_count) {
            link = &plan->next;
        } else {
            *link = plan->next;
            dc_plan_free(plan);
        }
    }
}

void dc_plan_set_destroy(dc_plan_set *set)
{
    while (set->plans) {
        dc_plan *plan = set->plans;
        set->plans = plan->next;
        dc_plan_free(plan);
    }
}
