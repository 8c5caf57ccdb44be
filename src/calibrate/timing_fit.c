#include "calibrate/timing_fit.h"

#include "abtest/analysis.h"
#include "abtest/local_device.h"
#include "base/options.h"
#include "calibrate/dataset.h"
#include "device/performance_modes.h"
#include "htp/estimate.h"
#include "onnx/barriers.h"

#include <math.h>

/* The range that a device description accepts. */
static const double min_pause_factor = 0.001, max_pause_factor = 1000;

static decrest_status check_settings(dc_pool *pool, const decrest_recording *recording,
                                     const dc_model *model, const dc_ab_settings *settings,
                                     decrest_error *err)
{
    const char *path = recording->capture_path, *mode = dc_performance_modes[0].name, *digest;
    DC_TRY(dc_ab_compute_model_digest(pool, model, &digest, err));
    if (strcmp(settings->model_digest, digest) != 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: it was recorded with another model (%s) than %s, or with other sizes; "
                       "list the split model that was tested, with the same %s",
                       path, settings->model, recording->model_path, DC_OPTION(dims));
    if (strcmp(settings->hardware, "npu") != 0 || strcmp(settings->npu_mode, mode) != 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: its hardware is %s and its npu_mode is %s; the estimate is for npu and "
                       "%s; repeat the test with those",
                       path, settings->hardware, settings->npu_mode, mode);
    return DECREST_OK;
}

static decrest_status read_row(dc_pool *pool, const decrest_recording *recording,
                               const dc_model *model, decrest_ab_calibration_row *row,
                               decrest_error *err)
{
    dc_ab_record record;
    decrest_ab_test_result test = {0};
    DC_TRY(dc_ab_record_read(pool, recording->capture_path, &record, err));
    DC_TRY(check_settings(pool, recording, model, &record.settings, err));
    DC_TRY(dc_ab_record_analyse(pool, pool, &record, &test, err));
    if (isnan(test.added_latency_margin_s))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: it has fewer than 2 pairs without throttling; resume the test at a "
                       "higher charge",
                       recording->capture_path);
    row->barrier_count = test.barrier_count;
    row->latency_s = test.original_latency_s;
    row->barrier_s = test.added_latency_s / (double)test.barrier_count;
    row->barrier_margin_s = test.added_latency_margin_s / (double)test.barrier_count;
    return DECREST_OK;
}

static decrest_status load_row(dc_pool *pool, dc_pool *result_pool,
                               const decrest_recording *recording, const char *output_path,
                               dc_timing_dataset *dataset, size_t index, decrest_error *err)
{
    decrest_ab_calibration_row *row = &dataset->rows[index];
    const dc_model *original, *split;
    uint32_t soc = dataset->toolchain.socs.items[0];
    DC_TRY(dc_calibration_open_model(pool, recording, output_path, dataset->toolchain.target->dims,
                                     &split, err));
    DC_TRY(read_row(pool, recording, split, row, err));
    DC_TRY(dc_barriers_remove(pool, split, &original, err));
    dataset->compilations[2 * index] = (dc_compilation){.model = original, .soc = soc};
    dataset->compilations[2 * index + 1] = (dc_compilation){.model = split, .soc = soc};
    DC_CHECK_ALLOC(row->model_path = dc_format(result_pool, "%s", recording->model_path));
    DC_CHECK_ALLOC(row->result_path = dc_format(result_pool, "%s", recording->capture_path));
    return DECREST_OK;
}

decrest_status dc_timing_dataset_load(dc_pool *pool, dc_pool *result_pool,
                                      const decrest_recording *recordings, size_t count,
                                      const char *output_path, const decrest_target *target,
                                      dc_timing_dataset *dataset, decrest_error *err)
{
    *dataset = (dc_timing_dataset){.count = count};
    DC_CHECK_ALLOC(dataset->compilations = DC_NEW(pool, dc_compilation, 2 * count));
    DC_CHECK_ALLOC(dataset->rows = DC_NEW(result_pool, decrest_ab_calibration_row, count));
    DC_TRY(dc_calibration_open_toolchain(pool, target, output_path, &dataset->toolchain, err));
    for (size_t i = 0; i < count; i++)
        DC_TRY(load_row(pool, result_pool, &recordings[i], output_path, dataset, i, err));
    dc_report_progress(&target->observer, "compiling %zu models", 2 * count);
    DC_TRY(dc_compile_models(pool, &dataset->toolchain, dataset->compilations, 2 * count, err));
    for (size_t i = 0; i < 2 * count; i++)
        DC_TRY(dc_calibration_check_compiled(&dataset->compilations[i], err));
    for (size_t i = 0; i < count; i++)
        dataset->rows[i].cpu_node_count = dataset->compilations[2 * i].cpu_nodes.count;
    return DECREST_OK;
}

static decrest_status estimate_latency(dc_pool *pool, const dc_compilation *compilation,
                                       const dc_device *device, double *latency_s,
                                       decrest_error *err)
{
    dc_time_span *spans;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(spans = DC_NEW(pool, dc_time_span, compilation->schedule.ops.count));
    *latency_s = dc_estimate_simulate_schedule(&compilation->schedule, device, spans);
    dc_pool_free(pool);
    return DECREST_OK;
}

decrest_status dc_timing_estimate_latency(dc_pool *pool, const dc_timing_dataset *dataset,
                                          size_t row_index, const dc_device *device,
                                          double *latency_s, decrest_error *err)
{
    return estimate_latency(pool, &dataset->compilations[2 * row_index], device, latency_s, err);
}

static void set_constant(dc_device *device, decrest_constant *constants, size_t index, double value,
                         double low, double high)
{
    *dc_device_get_constant(device, index) = constants[index].value = value;
    constants[index].low = low;
    constants[index].high = high;
}

/* Dividing the rates by a factor, and multiplying the graph's overhead, scales every latency. */
decrest_status dc_timing_fit_rates(dc_pool *pool, const dc_timing_dataset *dataset,
                                   dc_device *device, decrest_constant *constants,
                                   decrest_error *err)
{
    double log_sum = 0, log_error_sum = 0, count = (double)dataset->count;
    for (size_t i = 0; i < dataset->count; i++) {
        double estimate_s;
        DC_TRY(dc_timing_estimate_latency(pool, dataset, i, device, &estimate_s, err));
        log_sum += log(dataset->rows[i].latency_s / estimate_s);
        log_error_sum += log(
            dc_estimate_get_latency_error_factor(&dataset->compilations[2 * i].schedule, device));
    }
    /* The estimate's own error for each network dominates that of the measurement. Several splits
     * may be of one network, so the interval does not narrow with their number. */
    double time_factor = exp(log_sum / count), interval_factor = exp(log_error_sum / count);
    device->graph_overhead_s *= time_factor;
    for (size_t k = 0; k < DC_RATE_COUNT; k++) {
        double rate = *dc_device_get_constant(device, k) / time_factor;
        set_constant(device, constants, k, rate, rate / interval_factor, rate * interval_factor);
    }
    return DECREST_OK;
}

static decrest_status estimate_added_latency(dc_pool *pool, const dc_timing_dataset *dataset,
                                             const dc_device *device, double *added_s,
                                             decrest_error *err)
{
    *added_s = 0;
    for (size_t i = 0; i < 2 * dataset->count; i++) {
        double latency_s;
        DC_TRY(estimate_latency(pool, &dataset->compilations[i], device, &latency_s, err));
        *added_s += i % 2 ? latency_s : -latency_s;
    }
    return DECREST_OK;
}

/* Bisection on the logarithm. If `added_s` is out of reach, the result is an end of the range. */
static decrest_status solve_pause_factor(dc_pool *pool, const dc_timing_dataset *dataset,
                                         const dc_device *device, double added_s, double *factor,
                                         decrest_error *err)
{
    dc_device trial = *device;
    double low = min_pause_factor, high = max_pause_factor, estimate_s;
    while (high > low * (1 + 1e-6)) {
        trial.pause_factor = sqrt(low * high);
        DC_TRY(estimate_added_latency(pool, dataset, &trial, &estimate_s, err));
        *(estimate_s < added_s ? &low : &high) = trial.pause_factor;
    }
    *factor = high == max_pause_factor ? high : low;
    return DECREST_OK;
}

decrest_status dc_timing_fit_pause(dc_pool *pool, const dc_timing_dataset *dataset,
                                   dc_device *device, decrest_constant *constants,
                                   decrest_error *err)
{
    double added_s = 0, margin_s = 0, factor, low, high;
    for (size_t i = 0; i < dataset->count; i++) {
        const decrest_ab_calibration_row *row = &dataset->rows[i];
        added_s += row->barrier_s * (double)row->barrier_count;
        margin_s = hypot(margin_s, row->barrier_margin_s * (double)row->barrier_count);
    }
    DC_TRY(solve_pause_factor(pool, dataset, device, added_s, &factor, err));
    DC_TRY(solve_pause_factor(pool, dataset, device, added_s - margin_s, &low, err));
    DC_TRY(solve_pause_factor(pool, dataset, device, added_s + margin_s, &high, err));
    if (low == min_pause_factor || high == max_pause_factor)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: the barriers add %.3g ms, +- %.2g ms, which does not determine the "
            "duration of a pause; test more pairs or a model with longer pauses, or keep "
            "the prior value with %s pause_factor",
            dataset->rows[0].result_path, 1e3 * added_s, 1e3 * margin_s, DC_OPTION(kept));
    set_constant(device, constants, DC_PAUSE_FACTOR, factor, low, high);
    return DECREST_OK;
}
