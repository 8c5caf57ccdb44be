/* decrest_ab_test: checks the options, runs the experiment on this machine, and analyses it. */
#include "abtest/analysis.h"
#include "abtest/local_device.h"
#include "base/options.h"
#include "device/performance_modes.h"

#include <math.h>

static const double DEFAULT_RATE_HZ = 30, DEFAULT_BLOCK_S = 5;

/* Below this, a phone may shut down under load. */
static const double MIN_SAFE_CHARGE_PERCENT = 5;

static decrest_status select_npu_mode(dc_pool *pool, const char *name, dc_ab_settings *settings,
                                      decrest_error *err)
{
    const char *names[DC_PERFORMANCE_MODE_COUNT], *name_list;
    for (size_t i = 0; i < DC_PERFORMANCE_MODE_COUNT; i++) {
        settings->npu_mode = names[i] = dc_performance_modes[i].name;
        if (!name || dc_str_equal_ignore_case(dc_str_from_cstr(name), names[i]))
            return DECREST_OK;
    }
    DC_CHECK_ALLOC(name_list =
                       dc_join_strings(pool, (decrest_strings){names, DC_ARRAY_SIZE(names)}, ", "));
    return dc_fail(err, DECREST_BAD_ARGUMENT, "%s is \"%s\"; expected one of %s",
                   DC_OPTION(npu_mode), name, name_list);
}

static decrest_status read_options(dc_pool *pool, const decrest_ab_test_options *options,
                                   dc_ab_settings *settings, decrest_error *err)
{
    *settings = (dc_ab_settings){
        .rate_hz = options->rate_hz == 0 ? DEFAULT_RATE_HZ : options->rate_hz,
        .block_s = options->block_s == 0 ? DEFAULT_BLOCK_S : options->block_s,
        .seed = options->seed,
    };
    DC_REQUIRE_RANGE(DC_OPTION(rate_hz), settings->rate_hz, 0.01, DC_AB_MAX_RATE_HZ, "Hz");
    DC_REQUIRE_RANGE(DC_OPTION(block_s), settings->block_s, 0.01, DC_AB_MAX_BLOCK_S, "s");
    DC_REQUIRE_RANGE(DC_OPTION(max_pair_count), options->max_pair_count, 0, DC_AB_MAX_PAIR_COUNT,
                     "");
    DC_REQUIRE_RANGE(DC_OPTION(tolerance), options->tolerance, 0, INFINITY, "");
    if (options->min_charge_percent != 0)
        DC_REQUIRE_RANGE(DC_OPTION(min_charge_percent), options->min_charge_percent,
                         MIN_SAFE_CHARGE_PERCENT, 100, "%");
    return select_npu_mode(pool, options->npu_mode, settings, err);
}

/* Sets record->settings once the result file is open. */
static decrest_status run_test(const dc_call *call, const char *model_path,
                               const decrest_ab_test_options *options, dc_ab_record *record,
                               decrest_error *err)
{
    dc_pool *pool = call->scratch_pool;
    decrest_ab_test_result *result = call->result;
    dc_ab_settings settings;
    dc_ab_experiment experiment = {.pool = pool,
                                   .record = record,
                                   .max_pair_count = options->max_pair_count,
                                   .min_charge_percent = options->min_charge_percent,
                                   .observer = &options->observer};
    DC_TRY(read_options(pool, options, &settings, err));
    result->path = options->output_path ? dc_format(call->result_pool, "%s", options->output_path)
                                        : dc_format(call->result_pool, "%s.abtest",
                                                    dc_path_get_basename(model_path));
    DC_CHECK_ALLOC(result->path);
    DC_TRY(dc_ab_local_device_open(pool, model_path, options, &settings, &experiment.device, err));
    DC_TRY(dc_ab_writer_open(pool, result->path, &settings, record, &experiment.writer, err));
    decrest_status status = dc_ab_experiment_run(&experiment, err);
    result->stop_reason = status == DECREST_OK ? experiment.stop_reason : "it was cancelled";
    return status;
}

static decrest_status read_test(const dc_call *call, const char *path, dc_ab_record *record,
                                decrest_error *err)
{
    decrest_ab_test_result *result = call->result;
    DC_CHECK_ALLOC(result->path = dc_format(call->result_pool, "%s", path));
    return dc_ab_record_read(call->scratch_pool, path, record, err);
}

decrest_status decrest_ab_test(const char *path, const decrest_ab_test_options *options,
                               decrest_ab_test_result **result, decrest_error *err)
{
    static const decrest_ab_test_options default_options;
    dc_call call;
    dc_ab_record record = {0};
    *result = NULL;
    DC_REQUIRE(path, "path is NULL; expected a split model or a result file");
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status =
        dc_ab_is_result_file(path)
            ? read_test(&call, path, &record, err)
            : run_test(&call, path, options ? options : &default_options, &record, err);
    bool has_result =
        status == DECREST_OK || (status == DECREST_CANCELLED && record.settings.model);
    if (has_result && dc_ab_record_analyse(call.scratch_pool, call.result_pool, &record,
                                           call.result, err) != DECREST_OK) {
        has_result = false;
        status = err->status;
    }
    *result = dc_call_end(&call, has_result);
    return status;
}
