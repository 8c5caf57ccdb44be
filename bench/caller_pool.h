/* A hand-made pool: threads (callers) that each run a plain ONNX Runtime session back to back. */
#ifndef BENCH_CALLER_POOL_H
#define BENCH_CALLER_POOL_H

#include "baseline.h"

/* The session of each caller. Callers may share a CPU session. */
typedef DC_LIST(const baseline_session *) caller_pool;

/* Measures the callers' total rate for `duration_s`. That starts after `warm_up_s`, and after the
 * first run of every caller. */
decrest_status caller_pool_measure_rate(dc_pool *pool, const caller_pool *callers, double warm_up_s,
                                        double duration_s, double *rate_per_s, decrest_error *err);

#endif
