#include "split/diagnostics.h"

#include "base/warnings.h"
#include "device/performance_modes.h"
#include "onnx/weights.h"

#include <math.h>

/* Below this peak-to-average ratio, pauses lower the peak little more than they lower the mean. */
static const double FLAT_PAPR = 1.15;

/* The mean current is high if it exceeds base_a, the NPU's current with no unit busy, by this
 * fraction of the smallest of the matrix-unit, vector-unit and DRAM currents. */
static const double HIGH_LOAD_FRACTION = 0.5;

/* DRAM traffic is abnormal above this multiple of writing and reading every tensor once. */
static const double ABNORMAL_TRAFFIC_FACTOR = 2;

static decrest_status check_flat_current(const dc_split_context *context, dc_warnings *diagnostics,
                                         decrest_error *err)
{
    const dc_device *device = context->baseline.devices;
    const dc_performance_mode *slower_mode = &dc_performance_modes[1];
    double peak_a = context->baseline.loads->peaks.items[DC_NOMINAL_SET_INDEX];
    double mean_a = dc_load_profile_compute_mean(&context->profile);
    double min_unit_a = fmin(device->matrix_a, fmin(device->vector_a, device->dram_a));
    if (peak_a < FLAT_PAPR * mean_a && mean_a > device->base_a + HIGH_LOAD_FRACTION * min_unit_a)
        DC_WARN(diagnostics,
                "The current is high and flat: the mean is %.2f A and the peak %.2f A, so barriers "
                "lower the peak only about as much as they add latency. The NPU mode %s would "
                "lower the peak to %.2f A, for %+.0f%% latency (estimated).",
                mean_a, peak_a, slower_mode->name, slower_mode->peak_factor * peak_a,
                100 * (slower_mode->latency_factor - 1));
    return DECREST_OK;
}

/* The DRAM traffic of a schedule that keeps no tensor in on-chip memory. */
static double compute_uncached_bytes(const dc_baseline *baseline)
{
    const dc_model *model = baseline->model;
    double bytes = 0;
    for (size_t i = 0; i < model->tensors.count; i++)
        if (dc_type_is_static(&baseline->types[i]))
            bytes += 2 * dc_type_compute_npu_bytes(&baseline->types[i]);
    for (size_t i = 0; i < model->graph_fields.count; i++)
        if (model->graph_fields.items[i].number == DC_GRAPH_INITIALIZER)
            bytes += dc_tensor_proto_compute_bytes(model->graph_fields.items[i].payload);
    return bytes;
}

static decrest_status check_dram_traffic(const dc_split_context *context, dc_warnings *diagnostics,
                                         decrest_error *err)
{
    const dc_model *model = context->baseline.model;
    const dc_layer_work *layers = context->points.layer_index.layers;
    double dram_bytes = context->baseline.compiled->schedule.dram_bytes;
    double uncached_bytes = compute_uncached_bytes(&context->baseline);
    size_t worst_index = 0;
    for (size_t n = 0; n < model->nodes.count; n++)
        if (layers[n].dram_bytes > layers[worst_index].dram_bytes)
            worst_index = n;
    if (dram_bytes >
        ABNORMAL_TRAFFIC_FACTOR * uncached_bytes + context->baseline.devices->on_chip_bytes)
        DC_WARN(diagnostics,
                "The DRAM traffic is abnormal: %.0f MB, which is %.0f times that of writing and "
                "reading every tensor once, and %.0f MB of it is at %.*s (compiled). Change that "
                "layer's shape or dilation.",
                dram_bytes / 1e6, dram_bytes / uncached_bytes, layers[worst_index].dram_bytes / 1e6,
                DC_STR_ARG(dc_node_get_layer_name(&model->nodes.items[worst_index])));
    return DECREST_OK;
}

decrest_status dc_diagnostics_create(dc_pool *result_pool, const dc_split_context *context,
                                     decrest_strings *diagnostics, decrest_error *err)
{
    dc_warnings warnings = {.pool = result_pool};
    DC_TRY(check_flat_current(context, &warnings, err));
    DC_TRY(check_dram_traffic(context, &warnings, err));
    *diagnostics = DC_STRINGS(warnings.messages);
    return DECREST_OK;
}
