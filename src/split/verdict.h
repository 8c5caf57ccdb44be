/* Formatting the verdict, the text that summarizes a decrest_split_result; decrest/split.h defines
 * its fields and terms. Each function returns a string in `pool`, or NULL if out of memory. */
#ifndef DC_SPLIT_VERDICT_H
#define DC_SPLIT_VERDICT_H

#include "split/goal.h"

/* The current of the model without barriers: measured if `result` has a power meter's capture, and
 * otherwise estimated. */
static inline const decrest_profile *
dc_result_get_baseline_profile(const decrest_split_result *result)
{
    return result->trace ? &result->trace->inference->profile : &result->before->profile;
}

/* `result` has barriers, and all of its fields but the verdict are set. */
const char *dc_verdict_describe_split(dc_pool *pool, const decrest_split_result *result,
                                      const decrest_split_options *options);

/* `result` has no barriers. `output_sentence` describes the file that was written, or is "". */
const char *dc_verdict_describe_skip(dc_pool *pool, const decrest_split_result *result,
                                     const decrest_split_options *options, dc_skip_reason reason,
                                     const char *output_sentence);

#endif
