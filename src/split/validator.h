/* The validator compiles a candidate model from each barrier configuration, and excludes the
 * insertion points that fail validation. A barrier is a group of inserted nodes that pauses the
 * NPU: a lossless fence, whose pause is `step_count` equal amounts of dummy Softmax work, or a
 * lossy quantize and dequantize (Q-DQ) pair. */
#ifndef DC_SPLIT_VALIDATOR_H
#define DC_SPLIT_VALIDATOR_H

#include "split/insertion_points.h"
#include "split/output_check.h"

typedef struct {
    uint32_t insertion_point_index, step_count;
} dc_barrier_config_item;

/* The insertion point and pause length of each barrier of one candidate model. Item i becomes
 * barrier i. */
typedef struct {
    dc_barrier_config_item items[DC_MAX_BARRIERS];
    size_t count;
} dc_barrier_config;

/* A candidate model: a barrier configuration, and the model that was compiled from it. */
typedef struct {
    dc_barrier_config barrier_config;
    dc_barrier_spec *specs; /* one for each barrier */
    dc_split_build build;   /* its `model` is NULL if a check failed before compiling */
} dc_candidate_model;

/* An excluded insertion point, and the reason. */
typedef struct {
    uint32_t tensor_index;
    const char *reason;
} dc_rejection;

typedef DC_LIST(dc_rejection) dc_rejections;

/* The caller sets the fields up to `criteria`, and then calls dc_validator_init. Candidates are
 * allocated in `pool`. */
typedef struct {
    dc_pool *pool;
    const dc_baseline *baseline;
    const dc_insertion_points *points;
    const dc_test_data *test_data;
    decrest_barrier_form form;
    dc_criteria criteria;

    bool *is_excluded; /* indexed by insertion point */
    dc_rejections rejections;
    size_t compile_count;                      /* candidates compiled, including cache hits */
    const dc_candidate_model *first_candidate; /* the first that was compiled, or NULL */
} dc_validator;

decrest_status dc_validator_init(dc_validator *validator, decrest_error *err);

/* Creates a candidate model for each configuration, and compiles them in parallel. */
decrest_status dc_validator_compile(dc_validator *validator,
                                    const dc_barrier_config *barrier_configs, size_t count,
                                    dc_candidate_model **candidates, decrest_error *err);

/* Compares the outputs of a candidate whose compiled schedules passed validation. Q-DQ barriers are
 * lossy, so it does nothing for them. */
decrest_status dc_validator_check_outputs(dc_validator *validator, dc_candidate_model *candidate,
                                          decrest_error *err);

/* Excludes the insertion points that caused the barrier errors, failure or DRAM spill of
 * `candidate`. A failure is bisected with at most `max_compiles` compiles, and all points in the
 * remaining interval are excluded. */
decrest_status dc_validator_exclude_failing_points(dc_validator *validator,
                                                   const dc_candidate_model *candidate,
                                                   size_t max_compiles, decrest_error *err);

/* Excludes one insertion point, and records a rejection unless it was excluded already. */
decrest_status dc_validator_exclude_point(dc_validator *validator, uint32_t insertion_point_index,
                                          const char *reason, decrest_error *err);

/* Whether any insertion point of `barrier_config` is excluded. */
bool dc_validator_has_excluded_point(const dc_validator *validator,
                                     const dc_barrier_config *barrier_config);

/* Appends a rejection for each barrier that has an error. If no barrier has an error but validation
 * failed, appends a rejection for every barrier. tensors[i] is the tensor index of barrier i. */
decrest_status dc_rejections_add_from_validation(dc_pool *pool, dc_rejections *rejections,
                                                 const dc_validation *validation,
                                                 const uint32_t *tensors, size_t count,
                                                 decrest_error *err);

static inline bool dc_candidate_model_has_passed(const dc_candidate_model *candidate)
{
    return !dc_validation_get_reason(&candidate->build.validation);
}

#endif
