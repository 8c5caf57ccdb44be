#include "split/validator.h"

#include "base/options.h"
#include "onnx/layers.h"
#include "split/accuracy.h"
#include "split/overhead.h"

#include <math.h>

/* A barrier is excluded if at least this fraction of the added DRAM traffic is attributed to it. */
static const double MIN_SPILL_FRACTION = 0.2;

decrest_status dc_validator_init(dc_validator *validator, decrest_error *err)
{
    const dc_insertion_points *points = validator->points;
    DC_CHECK_ALLOC(validator->is_excluded = DC_NEW(validator->pool, bool, points->list.count));
    for (size_t i = 0; i < points->list.count; i++)
        validator->is_excluded[i] = validator->form == DECREST_QDQ &&
                                    !dc_barrier_spec_is_boundary(&points->list.items[i].fence);
    return DECREST_OK;
}

static decrest_status create_specs(dc_validator *validator, dc_candidate_model *candidate,
                                   decrest_error *err)
{
    const dc_barrier_config *barrier_config = &candidate->barrier_config;
    DC_CHECK_ALLOC(candidate->specs =
                       DC_NEW(validator->pool, dc_barrier_spec, barrier_config->count));
    for (size_t i = 0; i < barrier_config->count; i++) {
        dc_barrier_spec *spec = &candidate->specs[i];
        *spec = validator->points->list.items[barrier_config->items[i].insertion_point_index].fence;
        spec->step_count = barrier_config->items[i].step_count;
        if (validator->form != DECREST_QDQ)
            continue;
        spec->kind = DC_QDQ_PAIR;
        if (!dc_element_is_float(spec->type.element))
            return dc_fail(err, DECREST_BAD_ARGUMENT,
                           "%s: the model is quantized already, so a Q-DQ pair would have no "
                           "effect; set %s to fence",
                           validator->baseline->model->path, DC_OPTION(form));
    }
    if (validator->form != DECREST_QDQ)
        return DECREST_OK;
    return dc_ranges_calibrate(validator->pool, validator->baseline, &validator->test_data->samples,
                               candidate->specs, barrier_config->count, err);
}

/* Whether a single matrix layer computes `output_tensor` from `input_tensor`. */
static bool encloses_one_layer(const dc_model *model, uint32_t input_tensor, uint32_t output_tensor)
{
    const dc_node *node = dc_tensor_get_producer(model, &model->tensors.items[output_tensor]);
    /* ONNX Runtime fuses these ops into the preceding op, or into the following QuantizeLinear. */
    while (dc_node_has_op(node, "Relu Clip BatchNormalization"))
        node = dc_tensor_get_producer(model, dc_node_get_input(model, node, 0));
    return dc_node_has_op(node, DC_MATRIX_OPS) && node->inputs.count &&
           node->inputs.items[0] == input_tensor;
}

/* Rejects a barrier that leaves a single matrix layer between two Q-DQ pairs, because ONNX Runtime
 * would quantize that layer's weights. */
static void check_qdq_spacing(const dc_model *model, dc_candidate_model *candidate)
{
    const char **barrier_errors = candidate->build.validation.barrier_errors;
    for (size_t j = 1; j < candidate->barrier_config.count; j++) {
        for (size_t i = 0; i < j; i++) {
            uint32_t a = candidate->specs[i].tensor, b = candidate->specs[j].tensor;
            if (!barrier_errors[i] &&
                (encloses_one_layer(model, a, b) || encloses_one_layer(model, b, a)))
                barrier_errors[j] = "it leaves a single Conv or Gemm between two Q-DQ pairs";
        }
    }
}

decrest_status dc_validator_compile(dc_validator *validator,
                                    const dc_barrier_config *barrier_configs, size_t count,
                                    dc_candidate_model **candidates, decrest_error *err)
{
    const dc_baseline *baseline = validator->baseline;
    DC_LIST(dc_split_build *) builds = {0};
    DC_CHECK_ALLOC(*candidates = DC_NEW(validator->pool, dc_candidate_model, count));
    for (size_t i = 0; i < count; i++) {
        dc_candidate_model *candidate = &(*candidates)[i];
        candidate->barrier_config = barrier_configs[i];
        DC_TRY(create_specs(validator, candidate, err));
        if (validator->form == DECREST_QDQ)
            check_qdq_spacing(baseline->model, candidate);
        if (!dc_candidate_model_has_passed(candidate))
            continue;
        DC_TRY(dc_barriers_insert(validator->pool, baseline->model, candidate->specs,
                                  barrier_configs[i].count, &candidate->build.model, err));
        DC_CHECK_ALLOC(DC_PUSH(validator->pool, builds, &candidate->build));
        if (!validator->first_candidate)
            validator->first_candidate = candidate;
        validator->compile_count++;
        dc_report_progress(baseline->observer, "compiling candidate %zu, with %zu barrier%s",
                           validator->compile_count, barrier_configs[i].count,
                           barrier_configs[i].count == 1 ? "" : "s");
    }
    return dc_split_builds_compile(validator->pool, baseline, &validator->criteria, builds.items,
                                   builds.count, err);
}

decrest_status dc_validator_check_outputs(dc_validator *validator, dc_candidate_model *candidate,
                                          decrest_error *err)
{
    if (validator->form == DECREST_QDQ)
        return DECREST_OK;
    return dc_split_build_check_outputs(validator->pool, validator->baseline, validator->test_data,
                                        &candidate->build, err);
}

decrest_status dc_validator_exclude_point(dc_validator *validator, uint32_t insertion_point_index,
                                          const char *reason, decrest_error *err)
{
    dc_rejection rejection = {.tensor_index =
                                  validator->points->list.items[insertion_point_index].fence.tensor,
                              .reason = reason};
    if (!validator->is_excluded[insertion_point_index])
        DC_CHECK_ALLOC(DC_PUSH(validator->pool, validator->rejections, rejection));
    validator->is_excluded[insertion_point_index] = true;
    return DECREST_OK;
}

bool dc_validator_has_excluded_point(const dc_validator *validator,
                                     const dc_barrier_config *barrier_config)
{
    for (size_t i = 0; i < barrier_config->count; i++)
        if (validator->is_excluded[barrier_config->items[i].insertion_point_index])
            return true;
    return false;
}

/* Finds the shortest prefix of the candidate's barriers that fails, as adding one barrier at a time
 * would. */
static decrest_status bisect_failure(dc_validator *validator, const dc_candidate_model *candidate,
                                     size_t max_compiles, decrest_error *err)
{
    const char *reason = candidate->build.validation.failure;
    bool has_compared_outputs = candidate->build.sample_count > 0;
    size_t passing_count = 0, failing_count = candidate->barrier_config.count;
    for (; failing_count - passing_count > 1 && max_compiles; max_compiles--) {
        dc_barrier_config prefix = candidate->barrier_config;
        dc_candidate_model *prefix_candidate;
        prefix.count = (passing_count + failing_count) / 2;
        DC_TRY(dc_validator_compile(validator, &prefix, 1, &prefix_candidate, err));
        const char *const *failure = &prefix_candidate->build.validation.failure;
        if (has_compared_outputs && prefix_candidate->build.model && !*failure)
            DC_TRY(dc_validator_check_outputs(validator, prefix_candidate, err));
        if (*failure) {
            reason = *failure;
            failing_count = prefix.count;
        } else {
            passing_count = prefix.count;
        }
    }
    if (failing_count - passing_count > 1)
        DC_CHECK_ALLOC(
            reason = dc_format(validator->pool, "together with the other barriers, %s", reason));
    for (size_t i = passing_count; i < failing_count; i++)
        DC_TRY(dc_validator_exclude_point(
            validator, candidate->barrier_config.items[i].insertion_point_index, reason, err));
    return DECREST_OK;
}

static decrest_status exclude_spill_causes(dc_validator *validator,
                                           const dc_candidate_model *candidate, decrest_error *err)
{
    double added_bytes[DC_MAX_BARRIERS], total_bytes = 0, max_bytes = 0;
    DC_TRY(dc_overhead_attribute(validator->pool, validator->baseline, &candidate->build,
                                 DC_DRAM_OVERHEAD, added_bytes, err));
    for (size_t i = 0; i < candidate->barrier_config.count; i++) {
        total_bytes += added_bytes[i];
        max_bytes = fmax(max_bytes, added_bytes[i]);
    }
    for (size_t i = 0; i < candidate->barrier_config.count; i++)
        if (added_bytes[i] >= fmin(max_bytes, MIN_SPILL_FRACTION * total_bytes))
            DC_TRY(dc_validator_exclude_point(
                validator, candidate->barrier_config.items[i].insertion_point_index,
                candidate->build.validation.violation_reason, err));
    return DECREST_OK;
}

decrest_status dc_validator_exclude_failing_points(dc_validator *validator,
                                                   const dc_candidate_model *candidate,
                                                   size_t max_compiles, decrest_error *err)
{
    const dc_validation *validation = &candidate->build.validation;
    for (size_t i = 0; i < candidate->barrier_config.count; i++)
        if (validation->barrier_errors[i])
            DC_TRY(dc_validator_exclude_point(
                validator, candidate->barrier_config.items[i].insertion_point_index,
                validation->barrier_errors[i], err));
    if (dc_validator_has_excluded_point(validator, &candidate->barrier_config))
        return DECREST_OK;
    if (validation->failure)
        return bisect_failure(validator, candidate, max_compiles, err);
    if (validation->violation == DC_SPILLS_TO_DRAM)
        return exclude_spill_causes(validator, candidate, err);
    return DECREST_OK;
}

decrest_status dc_rejections_add_from_validation(dc_pool *pool, dc_rejections *rejections,
                                                 const dc_validation *validation,
                                                 const uint32_t *tensors, size_t count,
                                                 decrest_error *err)
{
    bool has_barrier_errors = false;
    for (size_t i = 0; i < count; i++)
        has_barrier_errors |= validation->barrier_errors[i] != NULL;
    const char *shared_reason = has_barrier_errors ? NULL : dc_validation_get_reason(validation);
    if (shared_reason && count > 1)
        DC_CHECK_ALLOC(shared_reason =
                           dc_format(pool, "together with the other barriers, %s", shared_reason));
    for (size_t i = 0; i < count; i++) {
        dc_rejection rejection = {.tensor_index = tensors[i],
                                  .reason = shared_reason ? shared_reason
                                                          : validation->barrier_errors[i]};
        if (rejection.reason)
            DC_CHECK_ALLOC(DC_PUSH(pool, *rejections, rejection));
    }
    return DECREST_OK;
}
