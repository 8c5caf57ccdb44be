/* decrest_verify: recompiles a split model, one with barriers (inserted nodes that pause the NPU),
 * and validates it against the baseline, the same model without them. decrest/split.h defines the
 * other terms. */
#include "base/options.h"
#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "onnx/signature.h"
#include "split/metadata.h"
#include "split/output_files.h"
#include "split/result.h"
#include "split/verdict.h"

/* A model without barriers passes if decrest_split would skip it with the default options. */
static decrest_status verify_unsplit_model(const dc_result_builder *builder,
                                           const decrest_split_options *options,
                                           const dc_goal *goal, decrest_error *err)
{
    const dc_split_context *context = builder->context;
    decrest_split_result *result = builder->result;
    dc_validator validator;
    dc_selection selection = {0};
    DC_TRY(dc_validator_create(builder->scratch_pool, context, options, goal, &validator, err));
    DC_TRY(dc_strategy_find_skip_reason(builder->scratch_pool, context, options, goal,
                                        &selection.skip_reason, err));
    if (!selection.skip_reason.cause)
        DC_TRY(dc_strategy_run(&validator, context, options, goal, false, &selection, err));
    DC_TRY(dc_result_set_totals(builder, err));
    if (selection.candidate) {
        result->verdict =
            "Not verified: the model has no barriers, and a split would lower its peak.";
        return dc_fail(
            err, DECREST_UNVERIFIED,
            "%s: the model has no barriers, and %zu would lower its peak from %.2f to %.2f A "
            "within the default budget (estimated); run `decrest split`",
            context->baseline.model->path, selection.candidate->barrier_config.count,
            goal->objective.baseline_peaks.items[DC_NOMINAL_SET_INDEX],
            selection.candidate->build.loads->peaks.items[DC_NOMINAL_SET_INDEX]);
    }
    DC_CHECK_ALLOC(result->verdict = dc_verdict_describe_skip(
                       builder->result_pool, result, options, selection.skip_reason,
                       "The model passes without barriers."));
    return dc_output_files_commit(&(dc_outputs){.pool = builder->scratch_pool}, builder, NULL, NULL,
                                  err);
}

/* The recorded limits on peak and latency are valid only for the device description of the split.
 * If that was a file and the target has none, they are disabled with a warning. */
static decrest_status read_criteria(const dc_baseline *baseline, const dc_model *split_model,
                                    dc_criteria *criteria, decrest_error *err)
{
    dc_toolchain *toolchain = baseline->toolchain;
    dc_str device_name = dc_metadata_get(split_model, "device");
    DC_TRY(dc_split_metadata_read_criteria(split_model, criteria, err));
    if (!device_name.size || toolchain->target->device_path ||
        !(criteria->limits_latency || criteria->requires_lower_peak))
        return DECREST_OK;
    criteria->limits_latency = criteria->requires_lower_peak = false;
    const char *warning = dc_format(toolchain->pool,
                                    "the model was split with the device description \"%.*s\", so "
                                    "its peak and latency were not checked; set %s to that file",
                                    DC_STR_ARG(device_name), DC_OPTION(device_path));
    DC_CHECK_ALLOC(warning && DC_PUSH(toolchain->pool, toolchain->warnings, warning));
    return DECREST_OK;
}

static decrest_status report_failure(const dc_result_builder *builder, const dc_split_build *build,
                                     const dc_explicit_point *points, decrest_error *err)
{
    const dc_validation *validation = &build->validation;
    uint32_t tensors[DC_MAX_BARRIERS];
    dc_rejections rejections = {0};
    for (size_t i = 0; i < build->barriers.count; i++)
        tensors[i] = points[i].tensor;
    DC_TRY(dc_rejections_add_from_validation(builder->scratch_pool, &rejections, validation,
                                             tensors, build->barriers.count, err));
    DC_TRY(dc_result_set_rejections(builder, &rejections, err));
    return dc_result_fail(builder, "split the model again for this SoC, compiler and options", err);
}

static decrest_status verify_barriers(const dc_result_builder *builder, const dc_model *split_model,
                                      const dc_explicit_point *points,
                                      const decrest_verify_options *options, const dc_goal *goal,
                                      decrest_error *err)
{
    dc_pool *pool = builder->scratch_pool;
    const dc_split_context *context = builder->context;
    const dc_baseline *baseline = &context->baseline;
    dc_criteria criteria;
    dc_split_build build = {0};
    DC_TRY(read_criteria(baseline, split_model, &criteria, err));
    DC_TRY(dc_model_bind_dims(pool, split_model, options->target.dims, &build.model, err));
    dc_report_progress(baseline->observer, "compiling the model with its barriers");
    DC_TRY(dc_split_builds_compile(pool, baseline, &criteria, &(dc_split_build *){&build}, 1, err));
    DC_TRY(dc_result_set_totals(builder, err));

    bool is_exact = true;
    for (uint32_t i = 0; i < build.barriers.count; i++)
        is_exact &= build.barriers.items[i].is_fence;
    if (is_exact && !dc_validation_get_reason(&build.validation))
        DC_TRY(dc_split_build_check_outputs(pool, baseline, &context->test_data, &build, err));
    if (!is_exact || context->test_data.labels.data)
        DC_TRY(dc_result_set_accuracy(builder, (const dc_model *[]){baseline->model, build.model},
                                      2, err));
    if (dc_validation_get_reason(&build.validation))
        return report_failure(builder, &build, points, err);

    dc_prediction prediction = {.peaks = build.loads->peaks, .latency_s = build.loads->latency_s};
    DC_TRY(dc_result_set_split(builder, goal, &build, goal->required_barrier_config, &prediction,
                               err));
    return dc_output_files_commit(&(dc_outputs){.pool = pool}, builder, split_model, build.compiled,
                                  err);
}

static decrest_status verify_model(const dc_call *call, const char *path,
                                   decrest_split_options *options, decrest_error *err)
{
    dc_pool *pool = call->scratch_pool;
    const dc_model *split_model, *unsplit_model;
    dc_barriers barriers;
    dc_split_context context;
    DC_TRY(dc_model_open(pool, path, &split_model, err));
    DC_TRY(dc_model_reject_context(split_model, err));
    DC_TRY(dc_barriers_find(pool, split_model, &barriers, err));
    DC_TRY(dc_split_metadata_check(pool, split_model, &barriers, err));
    DC_TRY(dc_split_metadata_read_target(pool, split_model, &options->verify.target, err));
    DC_TRY(dc_output_paths_check(pool, split_model, options, NULL, err));
    DC_TRY(dc_barriers_remove(pool, split_model, &unsplit_model, err));
    DC_TRY(dc_split_context_open(pool, unsplit_model, &options->verify, &context, err));

    dc_explicit_point points[DC_MAX_BARRIERS];
    for (uint32_t i = 0; i < barriers.count; i++)
        points[i] = (dc_explicit_point){
            .tensor = dc_map_get(&context.baseline.model->tensor_ids,
                                 split_model->tensors.items[barriers.items[i].tensor].name),
            .first_row = barriers.items[i].first_row,
            .first_channel = barriers.items[i].first_channel};
    DC_TRY(dc_split_context_compile(pool, &context, points, barriers.count, err));

    dc_goal goal;
    dc_result_builder builder = {.scratch_pool = pool,
                                 .result_pool = call->result_pool,
                                 .context = &context,
                                 .options = options,
                                 .result = call->result};
    DC_TRY(dc_goal_create(pool, &context, options, NULL, &goal, err));
    DC_TRY(dc_result_set_baseline(&builder, &goal, err));
    if (!barriers.count)
        return verify_unsplit_model(&builder, options, &goal, err);
    return verify_barriers(&builder, split_model, points, &options->verify, &goal, err);
}

decrest_status decrest_verify(const char *model_path, const decrest_verify_options *options,
                              decrest_split_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_split_options split_options = decrest_split_defaults();
    split_options.verify = *options;
    decrest_status status = verify_model(&call, model_path, &split_options, err);
    *result = dc_call_end(&call, status == DECREST_OK || status == DECREST_UNVERIFIED);
    return status;
}
