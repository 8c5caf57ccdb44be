/* A shape bucket holds the profiles, the decision and the plans for inputs of one exact shape (see
 * model/model_info.h), or else of one size class: sizes within about 40% of each other. */
#ifndef DC_ENGINE_BUCKET_H
#define DC_ENGINE_BUCKET_H

#include "engine/plan.h"
#include "governor/decision.h"
#include "model/input_sample.h"

enum { DC_MAX_BUCKETS = 2 * DC_MAX_EXACT_SHAPES };

/* The CPU's values for a bucket's input sample. See reference.h. */
typedef struct {
    dc_input_sample *sample;        /* NULL until one has proved usable */
    uint32_t rejected_sample_count; /* consecutive ones */
    size_t next_file_index;         /* among the samples of options.inputs */
    dc_pool *pool;                  /* of the rest; NULL while the values are not computed */
    dc_tensor_table *table;
    dc_runner runner; /* it has only `tensors` and their counts: those in `table` */
    bool has_boundaries;
} dc_reference;

typedef struct {
    const dc_exact_shape *shape; /* NULL for a size class */
    long size_class;

    dc_profile_store profiles;
    dc_decision decision;
    dc_decision pending_decision; /* until the governor's round ends */
    bool has_pending_decision;
    dc_plan *plan;         /* if it is not usable, the fallback serves */
    dc_plan *standby_plan; /* the one that the governor expects to need next */
    bool has_had_request;
    bool should_park; /* requests wait for the optimizer instead of using the fallback */

    /* The first request after sample_after_s has its inputs copied to captured_sample. */
    bool needs_sample, is_capturing;
    double sample_after_s;
    dc_input_sample *captured_sample;
    decrest_error sample_error; /* why the latest sample was unusable */

    /* The optimizer's. */
    dc_reference reference;
    bool is_cache_loaded, is_cache_stale, has_inherited_profiles;
    uint32_t prebuilt_config_mask;
    uint32_t explored_segment_count;
} dc_bucket;

typedef struct {
    dc_bucket items[DC_MAX_BUCKETS]; /* the exact shapes first */
    size_t count;                    /* at least 1 */
    dc_bucket *latest;               /* that of the latest request */
} dc_bucket_set;

void dc_bucket_set_init(decrest_runtime *runtime);
void dc_bucket_set_destroy(dc_bucket_set *set);

long dc_get_size_class(double element_count);

/* Finds or creates the bucket of a bound request. */
dc_bucket *dc_bucket_set_select_locked(decrest_runtime *runtime, const dc_binding *binding);

/* For the optimizer. Gives a new size class the latencies and checks of the full model from an
 * adjacent class, so that inputs that keep growing stay on their unit until it is profiled. Returns
 * whether it has copied any. */
bool dc_bucket_inherit_profiles_locked(decrest_runtime *runtime, dc_bucket *bucket);

/* Replaces the active plan. `plan` may be NULL. */
void dc_bucket_set_plan_locked(decrest_runtime *runtime, dc_bucket *bucket, dc_plan *plan);

/* Whether the unit accepts inputs of the bucket's shapes. */
bool dc_bucket_is_shape_supported(const decrest_runtime *runtime, const dc_bucket *bucket,
                                  uint32_t unit_index);

/* The configurations that accept the bucket's shapes, and whose units are not in backoff. */
uint32_t dc_bucket_get_available_config_mask_locked(const decrest_runtime *runtime,
                                                    const dc_bucket *bucket);

/* A copy of the planner's inputs for one bucket. */
typedef struct {
    dc_cost_table costs;
    dc_objective objective;
    dc_placement active_placement;
} dc_cost_snapshot;

decrest_status dc_bucket_get_costs_locked(dc_pool *pool, decrest_runtime *runtime,
                                          dc_bucket *bucket, dc_cost_snapshot *snapshot,
                                          decrest_error *err);

#endif
