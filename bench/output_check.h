/* Compares a runtime's outputs under load with those of a plain CPU session. The requests have
 * different inputs, so that an output that is delivered to the wrong request is detected. */
#ifndef BENCH_OUTPUT_CHECK_H
#define BENCH_OUTPUT_CHECK_H

#include "baseline.h"
#include "closed_loop.h"

/* Each error is RMS(output - reference) / RMS(reference), and INFINITY if that is not finite. */
typedef struct {
    double max_error;
    double mismatch_error; /* between the references of different inputs; the minimum */
    size_t request_count;
} output_check_result;

/* Runs `loop` for at least `duration_s`, and at least 2 * in_flight requests. The inputs must be
 * float32. It overwrites those of the requests and of `cpu_session`. */
decrest_status output_check_run(dc_pool *pool, const baseline_session *cpu_session,
                                closed_loop *loop, double duration_s, output_check_result *result,
                                decrest_error *err);

#endif
