#include "governor/observed_throttling.h"

#include <math.h>

const double dc_throttling_sign_duration_s = 300;

void dc_observed_throttling_update(dc_observed_throttling *observed,
                                   const decrest_throttling *throttling, bool is_on_battery,
                                   bool is_overheated, double now_s)
{
    /* The first reading counts the alarms since boot, which may be days old. */
    bool has_new_alarm = observed->has_interrupt_count &&
                         throttling->bcl_interrupt_count > observed->interrupt_count;
    if (!isnan(throttling->bcl_interrupt_count)) {
        observed->has_interrupt_count = true;
        observed->interrupt_count = throttling->bcl_interrupt_count;
    }
    if (has_new_alarm || (throttling->npu_cooling_state > 0 && !is_overheated)) {
        observed->is_active = true;
        observed->expiry_s = now_s + dc_throttling_sign_duration_s;
    }
    observed->is_active &= is_on_battery && now_s < observed->expiry_s;
}
