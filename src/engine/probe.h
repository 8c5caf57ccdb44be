/* A probe is a run by the optimizer, which profiles or checks a session. It needs admission like a
 * request. */
#ifndef DC_ENGINE_PROBE_H
#define DC_ENGINE_PROBE_H

#include "engine/bucket.h"

typedef struct {
    dc_bucket *bucket;
    dc_cached_session *session; /* NULL for a reference run */
    const dc_runner *runner;    /* of `session`, or else of the full model on the CPU */
    dc_tensor_table *table;
    uint32_t thread_count; /* of a reference run on a part of the CPU; otherwise 0 */
} dc_probe;

/* The estimated fraction of the CPU's peak current that `thread_count` threads draw; 1 for 0. */
double dc_probe_estimate_peak_fraction(const decrest_runtime *runtime, uint32_t thread_count);

/* Opens probe->runner for a reference run. It needs the same admission as that run. */
decrest_status dc_probe_open_runner(dc_pool *pool, decrest_runtime *runtime,
                                    const dc_runner_options *options, dc_probe *probe,
                                    decrest_error *err);

/* A probe of a session excludes the runtime's other runs on that unit.
 * *latency_s is normalized to performance level 0. */
decrest_status dc_probe_run(decrest_runtime *runtime, const dc_probe *probe, double *latency_s,
                            decrest_error *err);

#endif
