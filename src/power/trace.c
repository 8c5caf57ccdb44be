/* decrest_trace: loads the device description (a file of device parameters) and the model, and
 * analyses one capture (a power meter's recording). */
#include "power/analyse.h"

#include "base/options.h"

static decrest_status run_trace(dc_pool *scratch_pool, dc_pool *result_pool, const char *path,
                                const decrest_trace_options *options, decrest_trace_result *result,
                                decrest_error *err)
{
    dc_device device;
    const dc_model *model = NULL;
    DC_REQUIRE(!options->model_path || options->layers_path,
               "%s is used only to match layer timings to nodes; also set %s",
               DC_OPTION(model_path), DC_OPTION(layers_path));
    DC_TRY(dc_device_read(scratch_pool, options->device_path, &device, err));
    if (options->model_path)
        DC_TRY(dc_model_open(scratch_pool, options->model_path, &model, err));
    return dc_trace_analyse(scratch_pool, result_pool, path, options, model, &device,
                            &options->observer, result, err);
}

decrest_status decrest_trace(const char *capture_path, const decrest_trace_options *options,
                             decrest_trace_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status =
        run_trace(call.scratch_pool, call.result_pool, capture_path, options, call.result, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
