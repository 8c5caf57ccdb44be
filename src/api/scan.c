/* decrest_scan: compiles a model unchanged (the baseline), and reports its schedules and the points
 * at which barriers, which pause the NPU, can be inserted. decrest/scan.h defines the result. */
#include "split/diagnostics.h"
#include "split/summary.h"
#include "split/tradeoffs.h"

/* Lists the insertion points between layers, so that each tensor appears once. */
static decrest_status list_boundary_points(dc_pool *result_pool, const dc_split_context *context,
                                           decrest_scan_result *result, decrest_error *err)
{
    decrest_place *places;
    DC_CHECK_ALLOC(result->places = places =
                       DC_NEW(result_pool, decrest_place, context->points.list.count));
    for (size_t i = 0; i < context->points.list.count; i++) {
        const dc_barrier_spec *fence = &context->points.list.items[i].fence;
        if (!dc_barrier_spec_is_boundary(fence))
            continue;
        DC_TRY(dc_tensor_describe(result_pool, context->baseline.model, fence->tensor,
                                  &places[result->place_count], err));
        result->place_count++;
    }
    return DECREST_OK;
}

static decrest_status scan_model(dc_pool *pool, dc_pool *result_pool, const char *path,
                                 const decrest_target *target, decrest_scan_result *result,
                                 decrest_error *err)
{
    const dc_model *model;
    dc_split_context context = {0};
    const dc_baseline *baseline = &context.baseline;
    DC_TRY(dc_model_open(pool, path, &model, err));
    DC_TRY(dc_baseline_open(pool, model, target, &context.baseline, err));
    DC_TRY(dc_split_context_compile(pool, &context, NULL, 0, err));

    *result = (decrest_scan_result){
        .device_soc = baseline->devices->soc,
        .schedule_count = baseline->soc_count,
        .compiles = baseline->toolchain->compile_count,
        .cache_hits = baseline->toolchain->cache_hit_count,
    };
    DC_TRY(
        dc_schedules_summarize(result_pool, baseline, baseline->compiled, &result->schedules, err));
    result->device = result->schedules->device;
    DC_TRY(list_boundary_points(result_pool, &context, result, err));
    DC_TRY(dc_tradeoffs_create(pool, result_pool, &context, NULL, &result->tradeoffs,
                               &result->tradeoff_count, err));
    DC_TRY(dc_diagnostics_create(result_pool, &context, &result->diagnostics, err));
    return dc_toolchain_copy_warnings(result_pool, baseline->toolchain, &result->warnings, err);
}

decrest_status decrest_scan(const char *model_path, const decrest_target *target,
                            decrest_scan_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status =
        scan_model(call.scratch_pool, call.result_pool, model_path, target, call.result, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
