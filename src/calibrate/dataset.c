#include "calibrate/dataset.h"

#include "base/options.h"
#include "onnx/barriers.h"
#include "onnx/signature.h"
#include "onnx/write.h"
#include "power/analyse.h"

#include <math.h>

/* Hashes the input types and the nodes without barriers, so a split model matches its original. */
static decrest_status compute_network_digest(dc_pool *pool, const dc_model *model,
                                             dc_digest *digest, decrest_error *err)
{
    dc_tensor_info_list inputs;
    DC_TRY(dc_barriers_remove(pool, model, &model, err));
    DC_TRY(dc_model_list_inputs(pool, model, &inputs, err));
    for (size_t i = 0; i < inputs.count; i++) {
        const char *type;
        DC_CHECK_ALLOC(type = dc_type_format(pool, &inputs.items[i].type));
        dc_digest_add(digest, dc_str_from_cstr(type));
    }
    /* A sum is independent of the node order. */
    for (size_t i = 0; i < model->nodes.count; i++) {
        dc_digest node_digest = {0};
        dc_digest_add(&node_digest, model->nodes.items[i].op);
        dc_digest_add(&node_digest, model->nodes.items[i].name);
        digest->low += node_digest.low;
    }
    return DECREST_OK;
}

decrest_status dc_calibration_open_model(dc_pool *pool, const decrest_recording *recording,
                                         const char *output_path, decrest_strings dims,
                                         const dc_model **model, decrest_error *err)
{
    dc_tensor_info_list inputs;
    bool is_static = true;
    DC_TRY(dc_model_open(pool, recording->model_path, model, err));
    DC_TRY(dc_model_check_output_path(pool, *model, output_path, err));
    DC_TRY(dc_output_check_not_input(pool, output_path, recording->capture_path, err));
    DC_TRY(dc_model_list_inputs(pool, *model, &inputs, err));
    for (size_t i = 0; i < inputs.count; i++)
        is_static &= dc_type_is_static(&inputs.items[i].type);
    return dc_model_bind_dims(pool, *model, is_static ? (decrest_strings){0} : dims, model, err);
}

static decrest_status open_models(dc_pool *pool, dc_pool *result_pool,
                                  const decrest_recording *recordings, const char *output_path,
                                  dc_calibration_dataset *dataset, decrest_error *err)
{
    dc_digest *digests;
    DC_CHECK_ALLOC(digests = DC_NEW(pool, dc_digest, dataset->count));
    for (size_t i = 0; i < dataset->count; i++) {
        const dc_model *model;
        dc_barriers barriers;
        DC_TRY(dc_calibration_open_model(pool, &recordings[i], output_path,
                                         dataset->toolchain.target->dims, &model, err));
        DC_TRY(dc_barriers_find(pool, model, &barriers, err));
        DC_TRY(compute_network_digest(pool, model, &digests[i], err));
        while (!dc_digest_is_equal(digests[dataset->network_ids[i]], digests[i]))
            dataset->network_ids[i]++;
        dataset->compilations[i] =
            (dc_compilation){.model = model, .soc = dataset->toolchain.socs.items[0]};
        dataset->rows[i].barriers = barriers.count;
        DC_CHECK_ALLOC(dataset->rows[i].model_path =
                           dc_format(result_pool, "%s", recordings[i].model_path));
    }
    return DECREST_OK;
}

static decrest_status check_capture(const decrest_trace_result *trace,
                                    const decrest_trace_options *options, decrest_error *err)
{
    DC_TRY(dc_trace_require_inference(trace, err));
    if (strcmp(trace->capture.unit, "A") != 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the signal is in %s; expected a current in A; set %s to select one",
                       trace->path, trace->capture.unit, DC_OPTION(column));
    if (trace->inference->idle_source == DECREST_IDLE_KEPT && !options->has_idle)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the capture shows no idle level, and the constants are currents above "
                       "idle; record some idle time, or set %s",
                       trace->path, DC_OPTION(idle));
    if (!(trace->inference->mean.value > 0))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the mean current above idle is %g A; expected a value > 0; check the "
                       "meter's polarity",
                       trace->path, trace->inference->mean.value);
    return DECREST_OK;
}

static decrest_status read_captures(dc_pool *pool, dc_pool *result_pool,
                                    const decrest_recording *recordings,
                                    const decrest_trace_options *options, const dc_device *device,
                                    dc_calibration_dataset *dataset, decrest_error *err)
{
    for (size_t i = 0; i < dataset->count; i++) {
        decrest_trace_result *trace = &dataset->rows[i].trace;
        dc_pool *scratch_pool;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_trace_analyse(scratch_pool, result_pool, recordings[i].capture_path, options,
                                NULL, device, &dataset->toolchain.target->observer, trace, err));
        DC_TRY(check_capture(trace, options, err));
        DC_TRY(dc_observation_create(scratch_pool, &dataset->compilations[i].schedule,
                                     trace->inference, &dataset->observations[i], err));
        dc_pool_free(scratch_pool);
    }
    return DECREST_OK;
}

decrest_status dc_calibration_check_compiled(const dc_compilation *compilation, decrest_error *err)
{
    if (compilation->failure)
        return dc_fail(err, DECREST_REFUSED, "%s: the HTP compiler failed: %.700s; check %s and %s",
                       compilation->model->path, compilation->failure, DC_OPTION(socs),
                       DC_OPTION(qnn_options));
    return DECREST_OK;
}

static decrest_status check_compilation(const dc_calibration_dataset *dataset, size_t index,
                                        decrest_error *err)
{
    const dc_compilation *compilation = &dataset->compilations[index];
    const char *path = compilation->model->path;
    DC_TRY(dc_calibration_check_compiled(compilation, err));
    /* A duplicate would repeat the same residuals, and falsely narrow the confidence intervals. */
    for (size_t i = 0; i < index; i++)
        if (memcmp(&dataset->compilations[i].key, &compilation->key, sizeof compilation->key) == 0)
            return dc_fail(
                err, DECREST_BAD_ARGUMENT,
                "%s: this is the same model as %s; list each model once, with one capture", path,
                dataset->compilations[i].model->path);
    return DECREST_OK;
}

/* The measured latency that each barrier adds. NAN unless the dataset has the unsplit model too. */
static double compute_barrier_latency_s(const dc_calibration_dataset *dataset, size_t index)
{
    const decrest_calibration_row *split_row = &dataset->rows[index];
    for (size_t i = 0; split_row->barriers && i < dataset->count; i++)
        if (dataset->network_ids[i] == dataset->network_ids[index] && !dataset->rows[i].barriers)
            return (split_row->trace.inference->latency_s.value -
                    dataset->rows[i].trace.inference->latency_s.value) /
                   (double)split_row->barriers;
    return NAN;
}

decrest_status dc_calibration_open_toolchain(dc_pool *pool, const decrest_target *target,
                                             const char *output_path, dc_toolchain *toolchain,
                                             decrest_error *err)
{
    DC_TRY(dc_output_check_not_input(pool, output_path, target->device_path, err));
    DC_TRY(dc_toolchain_open(pool, target, toolchain, err));
    DC_REQUIRE(toolchain->socs.count <= 1,
               "%s lists %zu SoCs; expected only that of the measured device", DC_OPTION(socs),
               toolchain->socs.count);
    return DECREST_OK;
}

decrest_status dc_calibration_dataset_load(dc_pool *pool, dc_pool *result_pool,
                                           const decrest_recording *recordings, size_t count,
                                           const char *output_path,
                                           const decrest_calibrate_options *options,
                                           const dc_device *device, dc_calibration_dataset *dataset,
                                           decrest_error *err)
{
    *dataset = (dc_calibration_dataset){.count = count};
    DC_CHECK_ALLOC(dataset->compilations = DC_NEW(pool, dc_compilation, count));
    DC_CHECK_ALLOC(dataset->observations = DC_NEW(pool, dc_observation, count));
    DC_CHECK_ALLOC(dataset->network_ids = DC_NEW(pool, size_t, count));
    DC_CHECK_ALLOC(dataset->rows = DC_NEW(result_pool, decrest_calibration_row, count));
    DC_TRY(dc_calibration_open_toolchain(pool, &options->target, output_path, &dataset->toolchain,
                                         err));
    DC_TRY(open_models(pool, result_pool, recordings, output_path, dataset, err));
    DC_TRY(read_captures(pool, result_pool, recordings, &options->trace, device, dataset, err));

    dc_report_progress(&options->target.observer, "compiling %zu models", count);
    DC_TRY(dc_compile_models(pool, &dataset->toolchain, dataset->compilations, count, err));
    for (size_t i = 0; i < count; i++) {
        DC_TRY(check_compilation(dataset, i, err));
        dataset->rows[i].cpu_nodes = dataset->compilations[i].cpu_nodes.count;
        dataset->rows[i].barrier_s = compute_barrier_latency_s(dataset, i);
    }
    return DECREST_OK;
}
