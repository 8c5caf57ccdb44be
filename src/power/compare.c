/* decrest_compare: the ratios of each capture's metrics to those of the first capture, the
 * baseline. A capture is a power meter's recording, and a trace is the result of its analysis. A
 * statistic's `margin` is the half-width of its 95% confidence interval. */
#include "power/analyse.h"

#include "base/options.h"
#include "power/droop.h"

#include <math.h>
#include <string.h>

decrest_status dc_traces_check_comparable(const decrest_trace_result *baseline,
                                          const decrest_trace_result *trace, decrest_error *err)
{
    const decrest_inference *a = baseline->inference, *b = trace->inference;
    if (strcmp(a->profile.unit, b->profile.unit) != 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s is in %s, but %s is in %s; set %s to select the same quantity in both",
                       baseline->path, a->profile.unit, trace->path, b->profile.unit,
                       DC_OPTION(column));
    if (fabs(a->profile.window_s / b->profile.window_s - 1) > 0.02)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s has a window of %.3g ms, but %s has one of %.3g ms, and the peak "
                       "depends on it; set %s to %.3g ms",
                       baseline->path, a->profile.window_s * 1e3, trace->path,
                       b->profile.window_s * 1e3, DC_OPTION(window_s),
                       fmax(a->profile.window_s, b->profile.window_s) * 1e3);
    if (a->idle_source != b->idle_source) {
        bool baseline_has_idle = a->idle_source != DECREST_IDLE_KEPT;
        const decrest_trace_result *with_idle = baseline_has_idle ? baseline : trace;
        const decrest_trace_result *without_idle = baseline_has_idle ? trace : baseline;
        return dc_fail(err, DECREST_BAD_INPUT,
                       "an idle level is subtracted from %s, but %s shows none; set %s to %.4g to "
                       "subtract it from both, or set %s to 0 to subtract nothing",
                       with_idle->path, without_idle->path, DC_OPTION(idle),
                       with_idle->inference->idle, DC_OPTION(idle));
    }
    if (baseline->capture.holds_means != trace->capture.holds_means)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "only one of %s and %s has averaged samples, which hide peaks; export both "
                       "with the same settings",
                       baseline->path, trace->path);
    return DECREST_OK;
}

/* The operands are independent, so their relative margins add in quadrature. */
static decrest_statistic divide_statistics(decrest_statistic numerator,
                                           decrest_statistic denominator)
{
    double value = numerator.value / denominator.value;
    return (decrest_statistic){value, fabs(value) * hypot(numerator.margin / numerator.value,
                                                          denominator.margin / denominator.value)};
}

static decrest_ratios compute_ratios(const decrest_trace_result *baseline,
                                     const decrest_trace_result *trace, const dc_device *device)
{
    const decrest_inference *a = baseline->inference, *b = trace->inference;
    return (decrest_ratios){
        .latency = divide_statistics(b->latency_s, a->latency_s),
        .peak = divide_statistics(b->peak, a->peak),
        .mean = divide_statistics(b->mean, a->mean),
        .papr = divide_statistics(b->papr, a->papr),
        .power = divide_statistics(b->power_w, a->power_w),
        .energy = divide_statistics(b->energy_j, a->energy_j),
        .margin_gained_v = dc_compute_margin_gain(baseline, trace, device),
    };
}

static decrest_status compare_captures(dc_pool *pool, dc_pool *result_pool, decrest_strings paths,
                                       const decrest_trace_options *options,
                                       decrest_compare_result *result, decrest_error *err)
{
    DC_REQUIRE(paths.count >= 2, "the number of captures is %zu; expected at least 2", paths.count);
    DC_TRY(dc_trace_options_check_shareable(options, "a comparison", err));
    dc_device device;
    decrest_trace_result *traces;
    decrest_ratios *ratios;
    DC_CHECK_ALLOC(traces = DC_NEW(result_pool, decrest_trace_result, paths.count));
    DC_CHECK_ALLOC(ratios = DC_NEW(result_pool, decrest_ratios, paths.count));
    DC_TRY(dc_device_read(pool, options->device_path, &device, err));
    for (size_t i = 0; i < paths.count; i++) {
        decrest_trace_result *trace = &traces[i];
        dc_pool *scratch_pool;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_trace_analyse(scratch_pool, result_pool, paths.items[i], options, NULL, &device,
                                &options->observer, trace, err));
        dc_pool_free(scratch_pool);
        DC_TRY(dc_trace_require_inference(trace, err));
        DC_TRY(dc_traces_check_comparable(&traces[0], trace, err));
        ratios[i] = compute_ratios(&traces[0], trace, &device);
    }
    *result = (decrest_compare_result){.traces = traces, .ratios = ratios, .count = paths.count};
    return DECREST_OK;
}

decrest_status decrest_compare(decrest_strings capture_paths, const decrest_trace_options *options,
                               decrest_compare_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status = compare_captures(call.scratch_pool, call.result_pool, capture_paths,
                                             options, call.result, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
