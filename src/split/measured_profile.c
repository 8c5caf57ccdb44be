#include "split/measured_profile.h"

#include "base/options.h"
#include "power/analyse.h"

#include <math.h>

/* Layer timings are rejected if more than this fraction of their time matches no node. */
static const double MAX_UNMATCHED_FRACTION = 0.5;

decrest_status dc_baseline_analyse_capture(dc_pool *pool, dc_pool *result_pool,
                                           const dc_baseline *baseline, const char *path,
                                           const decrest_trace_options *options,
                                           decrest_trace_result *trace, decrest_error *err)
{
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_trace_analyse(pool, result_pool, path, options, baseline->model, baseline->devices,
                            baseline->observer, trace, err));
    dc_pool_free(pool);
    DC_TRY(dc_trace_require_inference(trace, err));
    const decrest_alignment *alignment = trace->alignment;
    if (alignment && alignment->is_doubtful)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the alignment with %s is too uncertain to locate insertion points: %s",
                       path, options->layers_path, alignment->reason);
    if (alignment && alignment->unmatched_share > MAX_UNMATCHED_FRACTION)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: %.0f%% of the profiled time matches no node of %s; profile this model "
                       "layer by layer, or omit %s",
                       options->layers_path, 100 * alignment->unmatched_share,
                       baseline->model->path, DC_OPTION(layers_path));
    return DECREST_OK;
}

decrest_status dc_capture_check_target_unit(const decrest_trace_result *trace, const char *name,
                                            double target_a, decrest_error *err)
{
    if (target_a > 0 && !dc_is_current_unit(trace->capture.unit))
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: the signal is a power, but %s is a current; set %s to the current's column", name,
            DC_OPTION(peak_a), DC_OPTION(column));
    return DECREST_OK;
}

/* The smallest timed layer or module that contains the node, or else the last one before it, or
 * NULL. */
static const decrest_layer *find_timed_layer(const decrest_profile *profile, uint32_t node_index)
{
    const decrest_layer *container = NULL, *previous_layer = NULL;
    for (const decrest_layer *layer = profile->layers;
         layer < profile->layers + profile->layer_count; layer++) {
        if (layer->node > node_index)
            continue;
        if (layer->last_node < node_index &&
            (!previous_layer || layer->last_node > previous_layer->last_node))
            previous_layer = layer;
        if (layer->last_node >= node_index &&
            (!container || layer->last_node - layer->node < container->last_node - container->node))
            container = layer;
    }
    return container ? container : previous_layer;
}

/* The time of `point` in the capture, or NAN. Within a timed module it is interpolated by MACs.
 * cumulative_macs[n] is the sum over the nodes before node n. */
static double compute_point_time_s(const decrest_profile *profile, const double *cumulative_macs,
                                   const dc_insertion_point *point)
{
    uint32_t node_index = point->layers.count ? point->layers.items[0] : DC_NONE;
    const decrest_layer *layer =
        node_index == DC_NONE ? NULL : find_timed_layer(profile, node_index);
    if (!layer || layer->last_node < node_index)
        return layer && dc_barrier_spec_is_boundary(&point->fence) ? layer->end_s : NAN;
    double begin = cumulative_macs[layer->node], end = cumulative_macs[layer->last_node + 1];
    double macs =
        cumulative_macs[node_index] +
        point->work_fraction * (cumulative_macs[node_index + 1] - cumulative_macs[node_index]);
    return layer->start_s + (macs - begin) / (end - begin) * (layer->end_s - layer->start_s);
}

static decrest_status locate_by_layers(dc_pool *pool, const dc_split_context *context,
                                       const decrest_profile *captured_profile, double **times_s,
                                       decrest_error *err)
{
    const dc_insertion_points *points = &context->points;
    size_t node_count = context->baseline.model->nodes.count;
    double *cumulative_macs;
    DC_CHECK_ALLOC(cumulative_macs = DC_NEW(pool, double, node_count + 1));
    DC_CHECK_ALLOC(*times_s = DC_NEW(pool, double, points->list.count));
    for (size_t n = 0; n < node_count; n++)
        cumulative_macs[n + 1] = cumulative_macs[n] + points->layer_index.layers[n].macs;
    for (size_t i = 0; i < points->list.count; i++)
        (*times_s)[i] =
            compute_point_time_s(captured_profile, cumulative_macs, &points->list.items[i]);
    return DECREST_OK;
}

static decrest_status locate_by_estimate(dc_pool *pool, const dc_split_context *context,
                                         const decrest_profile *captured_profile,
                                         const dc_capture_fit *fit, double **times_s,
                                         decrest_error *err)
{
    const dc_baseline *baseline = &context->baseline;
    dc_estimate estimate;
    DC_TRY(dc_estimate_compute(pool, &baseline->compiled->schedule, NULL,
                               fit ? &fit->device : baseline->devices, &estimate, err));
    DC_TRY(dc_insertion_points_locate(pool, &context->points, &context->points.layer_index,
                                      estimate.op_spans, times_s, err));
    for (double *time_s = *times_s; time_s < *times_s + context->points.list.count; time_s++)
        *time_s = fit ? *time_s - fit->lead_s
                      : *time_s * captured_profile->latency_s / estimate.profile.latency_s;
    return DECREST_OK;
}

decrest_status dc_measured_profile_create(dc_pool *pool, const dc_split_context *context,
                                          const decrest_trace_result *trace,
                                          const dc_capture_fit *fit, dc_load_profile *profile,
                                          decrest_error *err)
{
    const decrest_profile *captured_profile = &trace->inference->profile;
    const dc_device *device = fit ? &fit->device : context->baseline.devices;

    /* The capture may be of power, so the pause current is scaled by the ratio of the measured mean
     * to the estimated mean. */
    double pause_current = dc_device_compute_pause_current_a(device);
    if (!fit)
        pause_current *= captured_profile->mean / dc_load_profile_compute_mean(&context->profile);
    *profile = (dc_load_profile){0};
    for (size_t i = 0; i < DC_TIME_CONSTANT_SET_COUNT; i++)
        DC_TRY(dc_load_profile_add_waveform(pool, profile, captured_profile,
                                            dc_parameter_set_apply(device, i).smoothing_s,
                                            pause_current, err));
    if (trace->alignment)
        return locate_by_layers(pool, context, captured_profile, &profile->insertion_point_times_s,
                                err);
    return locate_by_estimate(pool, context, captured_profile, fit,
                              &profile->insertion_point_times_s, err);
}
