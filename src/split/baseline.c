#include "split/baseline.h"

#include "base/options.h"
#include "htp/soc.h"
#include "onnx/context_model.h"
#include "onnx/signature.h"
#include "ort/shapes.h"

static decrest_status select_device(dc_pool *pool, dc_toolchain *toolchain, uint32_t soc,
                                    dc_device *device, decrest_error *err)
{
    DC_TRY(dc_device_select(pool, toolchain->target->device_path, soc, device, err));
    if (device->soc == soc)
        return DECREST_OK;
    const char *soc_name, *described_soc_name, *warning;
    DC_CHECK_ALLOC(soc_name = dc_soc_format_name(pool, soc));
    DC_CHECK_ALLOC(described_soc_name = dc_soc_format_name(pool, device->soc));
    DC_CHECK_ALLOC(
        warning = dc_format(
            pool,
            "the estimates for SoC %s use the device description of %s (%s), and their intervals "
            "do not cover the difference; fit a description with `decrest calibrate` and set %s",
            soc_name, described_soc_name, device->name, DC_OPTION(device_path)));
    DC_CHECK_ALLOC(DC_PUSH(toolchain->pool, toolchain->warnings, warning));
    return DECREST_OK;
}

decrest_status dc_baseline_open(dc_pool *pool, const dc_model *model, const decrest_target *target,
                                dc_baseline *baseline, decrest_error *err)
{
    *baseline = (dc_baseline){.observer = &target->observer};
    DC_TRY(dc_model_reject_context(model, err));
    DC_TRY(dc_model_bind_dims(pool, model, target->dims, &baseline->model, err));
    DC_CHECK_ALLOC(baseline->toolchain = DC_NEW(pool, dc_toolchain, 1));
    DC_TRY(dc_toolchain_open(pool, target, baseline->toolchain, err));
    baseline->soc_count = baseline->toolchain->socs.count;
    DC_CHECK_ALLOC(baseline->devices = DC_NEW(pool, dc_device, baseline->soc_count));
    for (size_t i = 0; i < baseline->soc_count; i++)
        DC_TRY(select_device(pool, baseline->toolchain, baseline->toolchain->socs.items[i],
                             &baseline->devices[i], err));
    return dc_types_infer(pool, baseline->model, &baseline->types, err);
}

decrest_status dc_baseline_compile(dc_pool *pool, dc_baseline *baseline, decrest_error *err)
{
    dc_report_progress(baseline->observer, "compiling %s",
                       dc_path_get_basename(baseline->model->path));
    DC_CHECK_ALLOC(baseline->compiled = DC_NEW(pool, dc_compilation, baseline->soc_count));
    DC_CHECK_ALLOC(baseline->loads = DC_NEW(pool, dc_load_estimate, baseline->soc_count));
    for (size_t i = 0; i < baseline->soc_count; i++)
        baseline->compiled[i] =
            (dc_compilation){.model = baseline->model, .soc = baseline->toolchain->socs.items[i]};
    DC_TRY(
        dc_compile_models(pool, baseline->toolchain, baseline->compiled, baseline->soc_count, err));
    for (size_t i = 0; i < baseline->soc_count; i++) {
        const dc_compilation *compiled = &baseline->compiled[i];
        const char *soc_name;
        DC_CHECK_ALLOC(soc_name = dc_soc_format_name(pool, compiled->soc));
        if (compiled->failure)
            return dc_fail(err, DECREST_REFUSED,
                           "%s: the HTP compiler failed for SoC %s: %.700s; check %s, %s and %s, "
                           "and that the NPU supports the model",
                           baseline->model->path, soc_name, compiled->failure, DC_OPTION(socs),
                           DC_OPTION(qnn_options), DC_OPTION(time_limit_s));
        DC_TRY(dc_load_estimate_create(pool, &compiled->schedule, &baseline->devices[i],
                                       &baseline->loads[i], err));
    }
    return DECREST_OK;
}
