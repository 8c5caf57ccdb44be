#include "governor/mispredictions.h"

/* A point was mispredicted if it is abandoned within this time, and is slower by this factor. */
static const double MAX_TRIAL_S = 5, MIN_SLOWDOWN_FACTOR = 1.02;

/* The hold time doubles whenever the misprediction recurs. */
static const double MIN_HOLD_S = 8, MAX_HOLD_S = 64;

static size_t find_entry(const dc_mispredictions *mispredictions, const dc_operating_point *point)
{
    for (size_t i = 0; i < DC_MAX_MISPREDICTIONS; i++)
        if (mispredictions->entries[i].performance_level == point->performance_level &&
            dc_placement_is_equal(&mispredictions->entries[i].placement, point->placement))
            return i;
    return DC_MAX_MISPREDICTIONS;
}

static void record_point(dc_mispredictions *mispredictions, const dc_operating_point *point,
                         double now_s)
{
    size_t index = find_entry(mispredictions, point);
    bool is_new = index == DC_MAX_MISPREDICTIONS;
    dc_misprediction *entry =
        &mispredictions
             ->entries[is_new ? mispredictions->added_count++ % DC_MAX_MISPREDICTIONS : index];
    bool is_recurrence = !is_new && now_s < entry->recorded_at_s + 2 * entry->hold_s + MAX_TRIAL_S;
    *entry = (dc_misprediction){
        .placement = *point->placement,
        .performance_level = point->performance_level,
        .latency_s = point->latency_s,
        .recorded_at_s = now_s,
        .hold_s = is_recurrence ? fmin(2 * entry->hold_s, MAX_HOLD_S) : MIN_HOLD_S,
    };
}

void dc_mispredictions_observe_change(dc_mispredictions *mispredictions,
                                      const dc_operating_point *previous,
                                      const dc_operating_point *next, double now_s)
{
    if (now_s < mispredictions->trial_end_s &&
        previous->latency_s > MIN_SLOWDOWN_FACTOR * mispredictions->predicted_latency_s)
        record_point(mispredictions, previous, now_s);
    mispredictions->trial_end_s = now_s + MAX_TRIAL_S;
    mispredictions->predicted_latency_s = next->latency_s;

    /* The point that runs is measured directly. */
    size_t index = find_entry(mispredictions, next);
    if (index < DC_MAX_MISPREDICTIONS)
        mispredictions->entries[index].latency_s = 0;
}

double dc_mispredictions_get_latency_s(const dc_mispredictions *mispredictions,
                                       const dc_operating_point *point, double now_s)
{
    size_t index = find_entry(mispredictions, point);
    if (index == DC_MAX_MISPREDICTIONS)
        return 0;
    const dc_misprediction *entry = &mispredictions->entries[index];
    return now_s < entry->recorded_at_s + entry->hold_s ? entry->latency_s : 0;
}
