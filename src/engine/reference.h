/* A shape bucket's reference: a sample of real inputs, and the CPU's values for it. Units are
 * profiled on the sample and checked against those values. The sample is a copy of a request's
 * inputs, or comes from options.inputs; it is never synthesized, and never written to disk.
 * For a context model without its source, the fallback configuration stands for the CPU.
 *
 * These functions are for the optimizer. */
#ifndef DC_ENGINE_REFERENCE_H
#define DC_ENGINE_REFERENCE_H

#include "engine/bucket.h"

/* Whether the bucket has a usable sample: one on which the CPU succeeds, with outputs that can tell
 * a wrong unit from a right one. Otherwise asks for the inputs of a later request. */
bool dc_reference_acquire_sample(decrest_runtime *runtime, dc_bucket *bucket);

/* Replaces the sample with the one that was captured from a request. Returns false if there is
 * none, or if it is unusable. */
bool dc_reference_adopt_captured_sample(decrest_runtime *runtime, dc_bucket *bucket);

/* Fills bucket->reference.table, for a bucket that has a sample. It has the graph's inputs and
 * outputs, and with `needs_boundaries` the tensors between stages too. */
decrest_status dc_reference_compute(decrest_runtime *runtime, dc_bucket *bucket,
                                    bool needs_boundaries, decrest_error *err);

/* Whether dc_reference_compute would be within the current limit, on fewer threads if necessary. */
bool dc_reference_is_within_limit_locked(const decrest_runtime *runtime, const dc_bucket *bucket);

/* Frees the values, and the sample too unless `keeps_sample`. */
void dc_reference_release(dc_reference *reference, bool keeps_sample);

#endif
