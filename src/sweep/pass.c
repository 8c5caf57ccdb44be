#include "sweep/pass.h"

#include <math.h>

/* A state is confirmed by this many consecutive steps. */
enum { CONFIRMATION_STEP_COUNT = 3 };

/* Counts the consecutive steps in `state` from steps[first]. */
static size_t count_consecutive(const dc_sweep_step *steps, size_t count, size_t first,
                                dc_step_state state)
{
    size_t end = first;
    while (end < count && steps[end].state == state)
        end++;
    return end - first;
}

/* Returns the index at which throttling starts and is then confirmed or ends in a shutdown, or
 * `count` if there is none. */
static size_t find_sustained_throttling(const dc_sweep_step *steps, size_t count)
{
    for (size_t first = 0; first < count; first++) {
        size_t length = count_consecutive(steps, count, first, DC_STEP_THROTTLED);
        if (length >= CONFIRMATION_STEP_COUNT ||
            (length && count_consecutive(steps, count, first + length, DC_STEP_SHUTDOWN)))
            return first;
    }
    return count;
}

decrest_descent dc_sweep_pass_find_onset(const dc_sweep_step *steps, size_t count)
{
    static const char *const no_onset_reasons[] = {
        [DC_STEP_STEADY] = "no sustained throttling down to the last step",
        [DC_STEP_THROTTLED] = "too few throttled steps to confirm an onset",
        [DC_STEP_SOFTWARE_THROTTLED] = "the software protection throttled the device first",
        [DC_STEP_CURRENT_LIMITED] = "the supply limited its current",
        [DC_STEP_SHUTDOWN] = "the device shut down first",
    };
    decrest_descent pass = {.variant = steps->variant,
                            .repeat = (uint32_t)steps->repeat,
                            .peak_a = steps->peak_a,
                            .onset_v = NAN};
    size_t first = find_sustained_throttling(steps, count);
    if (first == 0)
        pass.no_onset = "throttled from the first step";
    else if (first == count || steps[first - 1].state != DC_STEP_STEADY)
        pass.no_onset = no_onset_reasons[steps[first - 1].state];
    else
        pass.onset_v = (steps[first - 1].set_v + steps[first].set_v) / 2;
    return pass;
}

bool dc_sweep_pass_is_complete(const dc_sweep_step *steps, size_t count, bool continues_after_onset)
{
    dc_step_state state = steps[count - 1].state;
    if (state == DC_STEP_SOFTWARE_THROTTLED || state == DC_STEP_SHUTDOWN)
        return true;
    bool is_final_state =
        state == DC_STEP_CURRENT_LIMITED || (state == DC_STEP_THROTTLED && !continues_after_onset);
    return is_final_state && count >= CONFIRMATION_STEP_COUNT &&
           count_consecutive(steps, count, count - CONFIRMATION_STEP_COUNT, state) ==
               CONFIRMATION_STEP_COUNT;
}
