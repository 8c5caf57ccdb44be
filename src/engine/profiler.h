/* The profiler measures segments on a shape bucket's input sample, and checks their outputs against
 * its reference (reference.h). No segment serves before it has passed that check.
 *
 * These functions are for the optimizer. Except for dc_profiler_prebuild_segment, they require that
 * the bucket has a sample. Each stores its outcome in the profile store, and requests a decision.
 */
#ifndef DC_ENGINE_PROFILER_H
#define DC_ENGINE_PROFILER_H

#include "engine/bucket.h"

static inline dc_session_key dc_make_segment_key(const dc_partition *partition,
                                                 const dc_bucket *bucket, dc_segment segment)
{
    return (dc_session_key){.partition = partition, .segment = segment, .shape = bucket->shape};
}

/* Builds the segment's session if necessary, and checks it. Measures its latency too if it has no
 * profile, or with `is_remeasured`. Fails if the segment may not serve. */
decrest_status dc_profiler_profile_segment(decrest_runtime *runtime, dc_bucket *bucket,
                                           dc_segment segment, bool is_remeasured,
                                           decrest_error *err);

/* Only builds the session, so that a compilation need not wait for the first request. */
void dc_profiler_prebuild_segment(decrest_runtime *runtime, dc_bucket *bucket, dc_segment segment);

/* Runs the steps of `plan` in sequence, and checks the graph's outputs. With `rejects_segments`, a
 * failure rejects the plan's segments that are not on the CPU. */
decrest_status dc_profiler_check_plan(decrest_runtime *runtime, dc_bucket *bucket,
                                      const dc_plan *plan, bool rejects_segments,
                                      decrest_error *err);

#endif
