#include "split/context.h"

#include "base/options.h"

decrest_status dc_split_context_open(dc_pool *pool, const dc_model *unsplit_model,
                                     const decrest_verify_options *options,
                                     dc_split_context *context, decrest_error *err)
{
    *context = (dc_split_context){0};
    DC_TRY(dc_baseline_open(pool, unsplit_model, &options->target, &context->baseline, err));
    if (options->context_path && context->baseline.soc_count > 1)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s is set and %s has %zu SoCs, but a context model is for one SoC; verify "
                       "the model for each SoC separately",
                       DC_OPTION(context_path), DC_OPTION(socs), context->baseline.soc_count);
    return dc_test_data_open(pool, context->baseline.model, options, &context->test_data, err);
}

decrest_status dc_split_context_compile(dc_pool *pool, dc_split_context *context,
                                        const dc_explicit_point *explicit_points,
                                        size_t explicit_count, decrest_error *err)
{
    dc_baseline *baseline = &context->baseline;
    dc_insertion_points *points = &context->points;
    DC_TRY(dc_baseline_compile(pool, baseline, err));
    DC_TRY(dc_insertion_points_find(pool, baseline, points, err));
    context->first_explicit_index = points->list.count;
    for (size_t i = 0; i < explicit_count; i++)
        DC_TRY(dc_insertion_points_add(pool, baseline, explicit_points[i], points, err));
    context->profile = baseline->loads->profile;
    return dc_insertion_points_locate(pool, points, &points->layer_index, baseline->loads->spans,
                                      &context->profile.insertion_point_times_s, err);
}
