/* The inputs that every step of a scan, split or verification reads: the baseline (the compiled
 * model without barriers) and the points at which a barrier, a pause of the NPU, can be inserted.
 * They are immutable once dc_split_context_compile has returned. */
#ifndef DC_SPLIT_CONTEXT_H
#define DC_SPLIT_CONTEXT_H

#include "split/insertion_points.h"
#include "split/output_check.h"

typedef struct {
    dc_baseline baseline;
    dc_test_data test_data; /* zeroed for a scan */
    dc_insertion_points points;
    dc_load_profile profile; /* the baseline's estimated current, on the first SoC */

    /* The index in `points` of the first dc_explicit_point. All later points are explicit too. */
    size_t first_explicit_index;
} dc_split_context;

/* Opens the baseline and the test data. `unsplit_model` has no barriers. `options` must outlive
 * `context`. */
decrest_status dc_split_context_open(dc_pool *pool, const dc_model *unsplit_model,
                                     const decrest_verify_options *options,
                                     dc_split_context *context, decrest_error *err);

/* Compiles the baseline, and lists its insertion points followed by `explicit_points`. */
decrest_status dc_split_context_compile(dc_pool *pool, dc_split_context *context,
                                        const dc_explicit_point *explicit_points,
                                        size_t explicit_count, decrest_error *err);

#endif
