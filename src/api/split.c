/* decrest_split: selects barriers (inserted nodes that pause the NPU) and writes the model with
 * them. The baseline is the compiled model without barriers. decrest/split.h defines the other
 * terms. */
#include "autotune/autotune.h"
#include "base/options.h"
#include "onnx/write.h"
#include "split/feedback.h"
#include "split/measured_profile.h"
#include "split/metadata.h"
#include "split/options.h"
#include "split/output_files.h"
#include "split/result.h"
#include "split/tradeoffs.h"
#include "split/verdict.h"

typedef struct {
    const decrest_split_options *options;
    const char *output_path;
    const dc_model *input;
    const dc_model *unsplit_model; /* `input` without its barriers; equals it if it has none */
} split_request;

static decrest_status resolve_explicit_points(const dc_baseline *baseline, decrest_strings names,
                                              dc_explicit_point *points, decrest_error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        points[i] = (dc_explicit_point){0};
        DC_TRY(dc_baseline_find_tensor(baseline, names.items[i], &points[i].tensor, err));
        for (size_t j = 0; j < i; j++)
            if (points[j].tensor == points[i].tensor)
                return dc_fail(err, DECREST_BAD_ARGUMENT,
                               "%s has \"%s\" and \"%s\", which are the same tensor; omit one",
                               DC_OPTION(at), names.items[j], names.items[i]);
    }
    return DECREST_OK;
}

static decrest_status read_capture(const dc_result_builder *builder,
                                   const decrest_split_options *options,
                                   const decrest_trace_result **analysis, decrest_error *err)
{
    decrest_trace_options trace_options = options->trace;
    decrest_trace_result *trace;
    trace_options.gamma = options->gamma;
    DC_CHECK_ALLOC(*analysis = trace = DC_NEW(builder->result_pool, decrest_trace_result, 1));
    DC_TRY(dc_baseline_analyse_capture(builder->scratch_pool, builder->result_pool,
                                       &builder->context->baseline, options->trace_path,
                                       &trace_options, trace, err));
    return dc_capture_check_target_unit(trace, options->trace_path, options->measure.peak_a, err);
}

/* Selects barriers on the capture `trace`, or on the estimate if it is NULL. */
static decrest_status select_barriers(const dc_result_builder *builder,
                                      const decrest_split_options *options,
                                      const decrest_trace_result *trace, dc_goal *goal,
                                      dc_validator *validator, dc_selection *selection,
                                      decrest_error *err)
{
    dc_pool *pool = builder->scratch_pool;
    const dc_split_context *context = builder->context;
    dc_load_profile *measured_profile = NULL;
    if (trace) {
        DC_CHECK_ALLOC(measured_profile = DC_NEW(pool, dc_load_profile, 1));
        DC_TRY(dc_measured_profile_create(pool, context, trace, NULL, measured_profile, err));
    }
    DC_TRY(dc_goal_create(pool, context, options, measured_profile, goal, err));
    DC_TRY(dc_validator_create(pool, context, options, goal, validator, err));
    DC_TRY(
        dc_strategy_find_skip_reason(pool, context, options, goal, &selection->skip_reason, err));
    if (selection->skip_reason.cause)
        return DECREST_OK;
    return dc_strategy_run(validator, context, options, goal, true, selection, err);
}

static decrest_status write_unsplit_model(const dc_result_builder *builder,
                                          const split_request *request, dc_skip_reason reason,
                                          decrest_error *err)
{
    bool was_split = request->unsplit_model != request->input;
    DC_CHECK_ALLOC(builder->result->verdict = dc_verdict_describe_skip(
                       builder->result_pool, builder->result, request->options, reason,
                       was_split ? "The output is the model without its barriers."
                                 : "The output is an unchanged copy."));
    dc_outputs outputs = {.pool = builder->scratch_pool};
    if (was_split || request->input->source->data_files.count) {
        DC_TRY(dc_model_save(&outputs, request->unsplit_model, request->output_path, err));
    } else {
        dc_output *output;
        const dc_file *file = request->input->source->file;
        DC_TRY(dc_output_open(&outputs, request->output_path, &output, err));
        DC_TRY(dc_output_write(output, file->bytes, file, err));
    }
    return dc_output_files_commit(&outputs, builder, NULL, NULL, err);
}

/* The output keeps the input's dynamic dimensions, since the barriers are valid for any size. */
static decrest_status write_split_model(const dc_result_builder *builder,
                                        const split_request *request, const dc_goal *goal,
                                        const dc_validator *validator,
                                        const dc_candidate_model *candidate, decrest_error *err)
{
    dc_feedback feedback;
    DC_TRY(dc_feedback_create(validator, goal, candidate, &feedback, err));
    DC_TRY(dc_result_set_split(builder, goal, &candidate->build, &candidate->barrier_config,
                               &feedback.prediction, err));
    const dc_model *split;
    dc_outputs outputs = {.pool = builder->scratch_pool};
    DC_TRY(dc_barriers_insert(builder->scratch_pool, request->unsplit_model, candidate->specs,
                              candidate->barrier_config.count, &split, err));
    DC_TRY(dc_split_metadata_write(builder->scratch_pool, split, request->options,
                                   &validator->criteria, builder->result, &split, err));
    DC_TRY(dc_model_save(&outputs, split, request->output_path, err));
    return dc_output_files_commit(&outputs, builder, split, candidate->build.compiled, err);
}

/* Measures the accuracy for each barrier count, as in Table 2 of arXiv 2607.16555. */
static decrest_status measure_accuracy(const dc_result_builder *builder,
                                       const dc_candidate_model *candidate, decrest_error *err)
{
    const dc_model *models[DC_MAX_BARRIERS + 1];
    for (size_t count = 0; count <= candidate->barrier_config.count; count++)
        DC_TRY(dc_barriers_insert(builder->scratch_pool, builder->context->baseline.model,
                                  candidate->specs, count, &models[count], err));
    return dc_result_set_accuracy(builder, models, candidate->barrier_config.count + 1, err);
}

/* Returns NULL if out of memory. */
static const char *format_failure_remedy(dc_pool *pool, const decrest_split_options *options)
{
    if (options->form == DECREST_QDQ)
        return dc_format(pool, "set %s to fence", DC_OPTION(form));
    if (options->at.count)
        return "choose among the insertion points that `decrest scan` finds";
    return dc_format(pool, "lower %s, or name other tensors in %s", DC_OPTION(max_barriers),
                     DC_OPTION(at));
}

static decrest_status write_selection(const dc_result_builder *builder,
                                      const split_request *request, const dc_goal *goal,
                                      const dc_validator *validator, const dc_selection *selection,
                                      decrest_error *err)
{
    const decrest_split_options *options = request->options;
    const dc_candidate_model *accuracy_candidate =
        selection->candidate ? selection->candidate : validator->first_candidate;
    bool is_qdq = options->form == DECREST_QDQ, has_inputs = options->verify.inputs.count > 0;
    if (selection->skip_reason.cause)
        return write_unsplit_model(builder, request, selection->skip_reason, err);
    if (is_qdq && selection->candidate && !has_inputs)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s is qdq and the compiler kept the barriers, but ranges calibrated on "
                       "noise would clip real data; set %s to real samples",
                       DC_OPTION(form), DC_OPTION(inputs));
    if (accuracy_candidate && has_inputs && (is_qdq || builder->context->test_data.labels.data))
        DC_TRY(measure_accuracy(builder, accuracy_candidate, err));
    if (selection->candidate)
        return write_split_model(builder, request, goal, validator, selection->candidate, err);
    const char *remedy = format_failure_remedy(builder->scratch_pool, options);
    DC_CHECK_ALLOC(remedy);
    return dc_result_fail(builder, remedy, err);
}

static decrest_status split_model(const dc_call *call, const char *model_path,
                                  split_request *request, decrest_error *err)
{
    const decrest_split_options *options = request->options;
    dc_pool *pool = call->scratch_pool;
    decrest_split_result *result = call->result;
    dc_split_context context;
    dc_result_builder builder = {.scratch_pool = pool,
                                 .result_pool = call->result_pool,
                                 .context = &context,
                                 .options = options,
                                 .result = result};
    dc_explicit_point explicit_points[DC_MAX_BARRIERS];
    const decrest_trace_result *trace = NULL;
    DC_TRY(dc_split_options_check(options, err));
    DC_TRY(dc_model_open(pool, model_path, &request->input, err));
    DC_TRY(dc_output_paths_check(pool, request->input, options, request->output_path, err));
    DC_TRY(dc_barriers_remove(pool, request->input, &request->unsplit_model, err));
    DC_TRY(dc_split_context_open(pool, request->unsplit_model, &options->verify, &context, err));
    DC_TRY(resolve_explicit_points(&context.baseline, options->at, explicit_points, err));
    if (options->trace_path)
        DC_TRY(read_capture(&builder, options, &trace, err));
    result->trace = trace;
    DC_TRY(dc_split_context_compile(pool, &context, explicit_points, options->at.count, err));

    dc_goal goal;
    dc_validator validator;
    dc_selection selection = {0};
    DC_TRY(options->measure.command
               ? dc_autotune_run(&builder, options, &goal, &validator, &selection, err)
               : select_barriers(&builder, options, trace, &goal, &validator, &selection, err));

    result->target_a = options->measure.peak_a;
    DC_TRY(dc_result_set_baseline(&builder, &goal, err));
    DC_TRY(dc_result_set_rejections(&builder, &validator.rejections, err));
    DC_TRY(dc_result_set_totals(&builder, err));
    DC_TRY(dc_strategy_estimates_create(pool, call->result_pool, &context, options, &goal,
                                        &result->prospects, &result->prospect_count, err));
    return write_selection(&builder, request, &goal, &validator, &selection, err);
}

decrest_status decrest_split(const char *model_path, const char *output_path,
                             const decrest_split_options *options, decrest_split_result **result,
                             decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    split_request request = {.options = options, .output_path = output_path};
    decrest_status status = split_model(&call, model_path, &request, err);
    *result = dc_call_end(&call, status == DECREST_OK || status == DECREST_UNVERIFIED);
    return status;
}
