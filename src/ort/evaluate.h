/* Running a session on samples. */
#ifndef DC_ORT_EVALUATE_H
#define DC_ORT_EVALUATE_H

#include "onnx/samples.h"
#include "ort/session.h"

typedef struct {
    const dc_session *session;
    const dc_samples *samples;
    decrest_strings outputs;
    const decrest_observer *observer; /* may be NULL */
} dc_evaluator;

/* Creates an evaluator of all graph outputs on the CPU. Kernels are neither fused nor reordered, so
 * that an edit to the model does not change the arithmetic elsewhere. */
decrest_status dc_evaluator_open_cpu(dc_pool *pool, const dc_model *model,
                                     const dc_samples *samples, const decrest_observer *observer,
                                     dc_evaluator *evaluator, decrest_error *err);

/* Sets *values to an array with one value for each of evaluator->outputs. `pool` owns them. */
decrest_status dc_evaluator_run_sample(dc_pool *pool, const dc_evaluator *evaluator,
                                       size_t sample_index, dc_ort_value ***values,
                                       decrest_error *err);

/* A digest of a model's outputs on all samples, for a bit-exact comparison with another model. */
typedef struct {
    dc_digest digest;
    uint64_t finite_nonzero_count; /* of output elements; if it is 0, a match is inconclusive */
} dc_fingerprint;

decrest_status dc_fingerprint_compute(dc_pool *pool, const dc_evaluator *evaluator,
                                      dc_fingerprint *fingerprint, decrest_error *err);

#endif
