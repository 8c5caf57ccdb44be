/* The verdict and the notes of an A/B test's result. */
#ifndef DC_ABTEST_VERDICT_H
#define DC_ABTEST_VERDICT_H

#include "abtest/record.h"

/* Sets result->verdict and result->notes from its other fields. `band` decided result->outcome. */
decrest_status dc_ab_write_verdict(dc_pool *pool, const dc_ab_record *record,
                                   const decrest_ab_band *band, decrest_ab_test_result *result,
                                   decrest_error *err);

#endif
