/* Throttling that the system itself reports (decrest_throttling), and that a lower peak current can
 * prevent. throttle_detector.h infers it from latencies instead. */
#ifndef DC_GOVERNOR_OBSERVED_THROTTLING_H
#define DC_GOVERNOR_OBSERVED_THROTTLING_H

#include <decrest/conditions.h>

/* A sign of throttling expires this long after the throttling ends. */
extern const double dc_throttling_sign_duration_s;

/* Zero-initialize it. */
typedef struct {
    bool has_interrupt_count;
    double interrupt_count; /* the latest reading */
    double expiry_s;
    bool is_active;
} dc_observed_throttling;

/* `is_overheated` means that a sensor is at its trip point, which explains a cooling state. */
void dc_observed_throttling_update(dc_observed_throttling *observed,
                                   const decrest_throttling *throttling, bool is_on_battery,
                                   bool is_overheated, double now_s);

#endif
