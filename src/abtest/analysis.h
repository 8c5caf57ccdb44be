/* The analysis of an A/B test's blocks: baselines, paired differences by charge, and outcomes. */
#ifndef DC_ABTEST_ANALYSIS_H
#define DC_ABTEST_ANALYSIS_H

#include "abtest/record.h"

typedef struct {
    const char *name;
    size_t offset;
} dc_ab_metric_field;

/* The fields of decrest_ab_metrics. */
enum { DC_AB_METRIC_COUNT = sizeof(decrest_ab_metrics) / sizeof(double) };
extern const dc_ab_metric_field dc_ab_metric_fields[DC_AB_METRIC_COUNT];

static inline double dc_ab_metrics_get(const decrest_ab_metrics *metrics, size_t index)
{
    return *(const double *)((const char *)metrics + dc_ab_metric_fields[index].offset);
}

/* Fills in *result except its `path` and `stop_reason`. It refers only to `result_pool`. */
decrest_status dc_ab_record_analyse(dc_pool *scratch_pool, dc_pool *result_pool,
                                    const dc_ab_record *record, decrest_ab_test_result *result,
                                    decrest_error *err);

#endif
