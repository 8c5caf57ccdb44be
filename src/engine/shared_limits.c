#include "engine/shared_limits.h"

#include <math.h>

dc_shared_limits dc_shared_limits_make(void)
{
    return (dc_shared_limits){.current_limit_a = INFINITY,
                              .application_w = INFINITY,
                              .thermal_w = INFINITY,
                              .serving_level = DC_NONE,
                              .profiling_level = DC_PERFORMANCE_MODE_COUNT - 1};
}

void dc_shared_limits_add_decision(dc_shared_limits *limits, const dc_decision *decision,
                                   const dc_placement *active_placement, uint32_t npu_config_mask)
{
    uint32_t level = decision->performance_level;
    uint32_t config_mask = dc_placement_get_config_mask(active_placement) |
                           dc_placement_get_config_mask(&decision->placement);
    limits->current_limit_a = fmin(limits->current_limit_a, decision->advice.current_limit_a);
    limits->application_w = fmin(limits->application_w, decision->budget.application_w);
    limits->thermal_w = fmin(limits->thermal_w, decision->budget.thermal_w);
    if (npu_config_mask && level < limits->profiling_level)
        limits->profiling_level = level;
    if (npu_config_mask & config_mask && level < limits->serving_level)
        limits->serving_level = level;
    dc_shared_limits_bound_level(limits, decision);
}

void dc_shared_limits_bound_level(dc_shared_limits *limits, const dc_decision *decision)
{
    if (decision->min_performance_level > limits->min_level)
        limits->min_level = decision->min_performance_level;
}

uint32_t dc_shared_limits_get_level(const dc_shared_limits *limits)
{
    uint32_t level =
        limits->serving_level != DC_NONE ? limits->serving_level : limits->profiling_level;
    return level > limits->min_level ? level : limits->min_level;
}

void dc_shared_limits_apply(const dc_shared_limits *limits, double power_limit_w,
                            dc_admission *admission, double now_s)
{
    /* A decision has no budget until its model's latency has been measured. */
    double application_w =
        isinf(limits->application_w) && power_limit_w > 0 ? power_limit_w : limits->application_w;
    admission->current_limit_a = limits->current_limit_a;
    dc_admission_set_power_budgets(admission, application_w, limits->thermal_w, now_s);
}

bool dc_decision_requires_serial_runs(const dc_decision *decision,
                                      const dc_placement *active_placement)
{
    return active_placement->segment_count > 1 && !decision->allows_overlap &&
           isfinite(decision->advice.current_limit_a);
}
