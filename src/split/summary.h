/* Summarizing a compiled NPU schedule as a decrest_schedule, whose fields decrest/scan.h defines. A
 * superlayer is a sequence of matrix-unit ops (tiles) that no vector op interrupts. */
#ifndef DC_SPLIT_SUMMARY_H
#define DC_SPLIT_SUMMARY_H

#include "split/baseline.h"

/* `compiled` and *summaries are by SoC. The summaries point only into `result_pool`. */
decrest_status dc_schedules_summarize(dc_pool *result_pool, const dc_baseline *baseline,
                                      const dc_compilation *compiled,
                                      const decrest_schedule **summaries, decrest_error *err);

/* The supply voltage below which `device` throttles at `peak_a`. NAN if its description lacks the
 * coefficients. */
static inline double dc_device_compute_onset_v(const dc_device *device, double peak_a)
{
    return device->onset_v + device->onset_v_per_a * peak_a;
}

#endif
