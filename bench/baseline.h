/* The baseline of the runtime's benchmarks: a plain ONNX Runtime session with default options. The
 * model must have static shapes. */
#ifndef BENCH_BASELINE_H
#define BENCH_BASELINE_H

#include "onnx/samples.h"
#include "ort/session.h"

typedef struct {
    const dc_session *session;
    dc_samples samples;
    dc_string_list input_names, output_names;
    OrtValue **inputs; /* seeded noise, initially */
    void **input_data; /* the buffer of each of `inputs` */
} baseline_session;

/* `unit_name` is "cpu" or "gpu", and a `thread_count` of 0 selects ONNX Runtime's default. Returns
 * DECREST_MISSING if the unit has no hardware. */
decrest_status baseline_open(dc_pool *pool, const char *path, const char *unit_name,
                             int thread_count, const baseline_session **baseline,
                             decrest_error *err);

/* `outputs` has one entry per output. ONNX Runtime allocates those that are NULL. Thread-safe. */
decrest_status baseline_run(const baseline_session *baseline, OrtValue **outputs,
                            decrest_error *err);

/* Like baseline_run, but frees the outputs. */
decrest_status baseline_run_and_discard(const baseline_session *baseline, decrest_error *err);

/* Like baseline_run, but `pool` owns the outputs, whose types and data are filled in. */
decrest_status baseline_compute_outputs(dc_pool *pool, const baseline_session *baseline,
                                        dc_ort_value ***outputs, decrest_error *err);

enum { BASELINE_MAX_OUTPUTS = 16 };

#endif
