/* Attributing to each barrier (inserted nodes that pause the NPU) the DRAM traffic or time that the
 * compiler adds to the model's layers, relative to the baseline, the model without barriers. */
#ifndef DC_SPLIT_OVERHEAD_H
#define DC_SPLIT_OVERHEAD_H

#include "split/validation.h"

typedef enum { DC_DRAM_OVERHEAD, DC_TIME_OVERHEAD } dc_overhead_kind;

/* Fills in `overheads`, by barrier, in bytes or seconds, summed over all SoCs. A layer's increase
 * is attributed to the last barrier before it in the graph. `build` must have compiled without a
 * failure. */
decrest_status dc_overhead_attribute(dc_pool *pool, const dc_baseline *baseline,
                                     const dc_split_build *build, dc_overhead_kind kind,
                                     double *overheads, decrest_error *err);

#endif
