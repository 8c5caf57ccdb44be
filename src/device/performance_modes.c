#include "device/performance_modes.h"

/* `sustained_high_performance` is omitted: the QNN provider gives it the same voltage corner (DVFS
 * operating point) as `burst`. `high_performance` is the next lower corner, and is assumed to be
 * the "sustained" mode of Table 4 in arXiv 2607.16555; its peak_factor is the higher of that
 * table's two ratios. The other latency factors are from qualcomm/GenieX#1447, and the remaining
 * factors are assumed. */
const dc_performance_mode dc_performance_modes[DC_PERFORMANCE_MODE_COUNT] = {
    {.name = "burst", .latency_factor = 1, .peak_factor = 1, .power_factor = 1},
    {.name = "high_performance",
     .latency_factor = 1.19,
     .peak_factor = 0.77,
     .power_factor = 0.755},
    {.name = "power_saver", .latency_factor = 1.43, .peak_factor = 0.62, .power_factor = 0.56},
    {.name = "low_power_saver", .latency_factor = 2.22, .peak_factor = 0.47, .power_factor = 0.37},
};
