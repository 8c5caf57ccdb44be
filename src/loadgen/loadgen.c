/* decrest_loadgen_run and decrest_workload_run, the runtime's benchmarks: checks the options, opens
 * a runtime for each model, and runs the load test. */
#include "base/file.h"
#include "base/options.h"
#include "loadgen/load_test.h"

#include <decrest/results.h>

#include <math.h>
#include <string.h>

enum { DEFAULT_REQUEST_COUNT = 100, MAX_REQUEST_COUNT = 100000000 };

static const double DEFAULT_WORKLOAD_DURATION_S = 10;

static decrest_status check_timeline_path(const char *model_path,
                                          const decrest_loadgen_options *options,
                                          decrest_error *err)
{
    const char *path = options->timeline_path;
    DC_TRY(decrest_check_output_path(path, ".json", (decrest_strings){&model_path, 1}, err));
    for (size_t i = 0; i < options->runtime.inputs.count; i++) {
        /* An input is FILE or NAME=FILE. */
        const char *input = options->runtime.inputs.items[i], *separator = strchr(input, '=');
        const char *input_paths[] = {input, separator ? separator + 1 : NULL};
        DC_TRY(decrest_check_output_path(path, ".json", (decrest_strings){input_paths, 2}, err));
    }
    return DECREST_OK;
}

static decrest_status check_options(const char *model_path, const decrest_loadgen_options *options,
                                    decrest_error *err)
{
    bool drops_stale = options->runtime.drops_stale;
    DC_REQUIRE(options->request_count <= MAX_REQUEST_COUNT, "%s is %u; expected at most %d",
               DC_OPTION(request_count), options->request_count, MAX_REQUEST_COUNT);
    DC_REQUIRE_RANGE(DC_OPTION(rate_hz), options->rate_hz, 0, INFINITY, "Hz");
    DC_REQUIRE_RANGE(DC_OPTION(duration_s), options->duration_s, 0, INFINITY, "s");
    DC_REQUIRE(!drops_stale || options->rate_hz > 0, "%s requires %s", DC_OPTION(drops_stale),
               DC_OPTION(rate_hz));
    DC_REQUIRE(!drops_stale || !options->output_directory,
               "%s would leave gaps in the files of %s; set only one of them",
               DC_OPTION(drops_stale), DC_OPTION(output_directory));
    return options->timeline_path ? check_timeline_path(model_path, options, err) : DECREST_OK;
}

/* The length of the file's name without its extension. A name that starts with a dot has none. */
static size_t get_stem_length(const char *file_name)
{
    const char *dot = file_name[0] == '.' ? NULL : strrchr(file_name, '.');
    return dot ? (size_t)(dot - file_name) : strlen(file_name);
}

static size_t count_models_named(const dc_load_test *test, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < test->options->model_count; i++)
        count += strcmp(test->results[i].name, name) == 0;
    return count;
}

/* Gives each result a unique name. */
static decrest_status assign_names(const dc_load_test *test, decrest_error *err)
{
    dc_pool *pool = test->call->result_pool;
    size_t model_count = test->options->model_count;
    for (size_t i = 0; i < model_count; i++) {
        const char *path = test->options->models[i].path;
        DC_REQUIRE(path, "the path of model %zu is NULL; expected an ONNX file", i + 1);
        const char *file_name = dc_path_get_basename(path);
        DC_CHECK_ALLOC(test->results[i].name =
                           dc_format(pool, "%.*s", (int)get_stem_length(file_name), file_name));
    }

    /* A suffixed name can equal another file's name, so repeat until none is left. */
    bool *is_duplicate;
    DC_CHECK_ALLOC(is_duplicate = DC_NEW(test->call->scratch_pool, bool, model_count));
    for (bool has_duplicates = true; has_duplicates;) {
        has_duplicates = false;
        for (size_t i = 0; i < model_count; i++) {
            is_duplicate[i] = count_models_named(test, test->results[i].name) > 1;
            has_duplicates |= is_duplicate[i];
        }
        for (size_t i = 0; i < model_count; i++)
            if (is_duplicate[i])
                DC_CHECK_ALLOC(test->results[i].name =
                                   dc_format(pool, "%s-%zu", test->results[i].name, i + 1));
    }
    return DECREST_OK;
}

/* Checks the options of model `index`, and stores them in its driver with the defaults applied. */
static decrest_status configure_driver(const dc_load_test *test, size_t index, bool is_workload,
                                       decrest_error *err)
{
    const decrest_workload_model *model = &test->options->models[index];
    dc_load_driver *driver = &test->drivers[index];
    driver->model_path = model->path;
    driver->model_index = (uint32_t)index;
    driver->counts_failures = is_workload;
    DC_CHECK_ALLOC(driver->pool = dc_pool_new(test->call->scratch_pool));

    decrest_loadgen_options *options = &driver->options;
    *options = (decrest_loadgen_options){
        .runtime = model->runtime,
        .pinned_units = model->pinned_units,
        .request_count = model->request_count,
        .rate_hz = model->rate_hz,
        .output_directory = test->options->output_directory,
        .timeline_path = test->options->timeline_path,
        .duration_s = test->options->duration_s,
    };
    DC_TRY(check_options(model->path, options, err));
    if (!options->runtime.in_flight)
        options->runtime.in_flight = 1;
    if (options->rate_hz > 0)
        options->runtime.governor.rate_hz = options->rate_hz;
    if (is_workload && !options->request_count && options->duration_s == 0)
        options->duration_s = DEFAULT_WORKLOAD_DURATION_S;
    if (!options->request_count && options->duration_s > 0)
        options->request_count = MAX_REQUEST_COUNT;
    if (is_workload && options->output_directory)
        DC_CHECK_ALLOC(options->output_directory =
                           dc_format(driver->pool, "%s/%s", options->output_directory,
                                     test->results[index].name));
    return DECREST_OK;
}

static decrest_status open_driver(dc_load_driver *driver, decrest_error *err)
{
    decrest_loadgen_options *options = &driver->options;
    DC_TRY(decrest_open(&(decrest_source){.path = driver->model_path}, &options->runtime,
                        &driver->runtime, err));
    decrest_samples *inputs;
    DC_TRY(decrest_sample_inputs(driver->runtime, &inputs, err));
    DC_CHECK_ALLOC(dc_pool_adopt_result(driver->pool, inputs));
    driver->inputs = inputs;
    if (!options->request_count)
        options->request_count =
            inputs->count > DEFAULT_REQUEST_COUNT ? (uint32_t)inputs->count : DEFAULT_REQUEST_COUNT;
    return decrest_pin(driver->runtime, options->pinned_units, err);
}

/* With no samples, decrest_save_outputs only checks the file names. */
static decrest_status check_output_directories(const dc_load_test *test, decrest_error *err)
{
    for (size_t i = 0; test->options->output_directory && i < test->options->model_count; i++) {
        const dc_load_driver *driver = &test->drivers[i];
        DC_TRY(decrest_save_outputs(driver->runtime, driver->options.output_directory,
                                    &(decrest_samples){0}, err));
    }
    return DECREST_OK;
}

static decrest_status run_phases(dc_load_test *test, bool is_workload, decrest_error *err)
{
    DC_TRY(assign_names(test, err));
    for (size_t i = 0; i < test->options->model_count; i++) {
        test->failed_driver = &test->drivers[i];
        DC_TRY(configure_driver(test, i, is_workload, err));
    }
    for (size_t i = 0; i < test->options->model_count; i++) {
        test->failed_driver = &test->drivers[i];
        DC_TRY(open_driver(&test->drivers[i], err));
    }
    test->failed_driver = NULL;
    DC_TRY(check_output_directories(test, err));
    if (!test->options->skips_warmup)
        DC_TRY(dc_load_test_warm_up(test, err));
    return dc_load_test_measure(test, err);
}

static void prefix_model_path(const char *path, decrest_error *err)
{
    if (strncmp(err->message, path, strlen(path)) != 0)
        dc_error_set(err, err->status, "%s: %s", path, err->message);
}

/* The caller sets test->call, test->options and test->result. */
static decrest_status run_load_test(dc_load_test *test, bool is_workload, decrest_error *err)
{
    size_t model_count = test->options->model_count;
    DC_CHECK_ALLOC(test->drivers = DC_NEW(test->call->scratch_pool, dc_load_driver, model_count));
    DC_CHECK_ALLOC(test->results =
                       DC_NEW(test->call->result_pool, decrest_loadgen_result, model_count));
    test->result->models = test->results;
    test->result->model_count = model_count;

    decrest_status status = run_phases(test, is_workload, err);
    if (status != DECREST_OK && is_workload && test->failed_driver)
        prefix_model_path(test->failed_driver->model_path, err);
    for (size_t i = 0; i < model_count; i++)
        decrest_close(test->drivers[i].runtime); /* before its inputs, which may be in flight */
    return status;
}

static decrest_status run_one_model(const dc_call *call, const char *model_path,
                                    const decrest_loadgen_options *options, decrest_error *err)
{
    decrest_workload_model model = {
        .runtime = options->runtime,
        .path = model_path,
        .pinned_units = options->pinned_units,
        .request_count = options->request_count,
        .rate_hz = options->rate_hz,
    };
    decrest_workload_options workload = {
        .models = &model,
        .model_count = 1,
        .duration_s = options->duration_s,
        .skips_warmup = options->skips_warmup,
        .records_history = options->records_history,
        .output_directory = options->output_directory,
        .timeline_path = options->timeline_path,
        .observer = options->observer,
    };
    dc_load_test test = {.call = call, .options = &workload};
    DC_CHECK_ALLOC(test.result = DC_NEW(call->result_pool, decrest_workload_result, 1));
    DC_TRY(run_load_test(&test, false, err));
    decrest_loadgen_result *result = call->result;
    *result = test.results[0];
    result->current = &test.result->current;
    return DECREST_OK;
}

decrest_status decrest_loadgen_run(const char *model_path, const decrest_loadgen_options *options,
                                   decrest_loadgen_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status =
        run_one_model(&call, model_path, options ? options : &(decrest_loadgen_options){0}, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}

/* Returns the error of the first model that had failed requests, if any had. */
static decrest_status report_failed_requests(const dc_load_test *test, decrest_error *err)
{
    for (size_t i = 0; i < test->options->model_count; i++) {
        const dc_load_driver *driver = &test->drivers[i];
        if (driver->counts.failed)
            return dc_fail(err, DECREST_REFUSED, "%s: %zu of %zu requests failed; the first: %s",
                           driver->model_path, driver->counts.failed, driver->counts.offered,
                           driver->first_failure.message);
    }
    return DECREST_OK;
}

decrest_status decrest_workload_run(const decrest_workload_options *options,
                                    decrest_workload_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_REQUIRE(options && options->models && options->model_count,
               "the workload has no models; expected at least 1");
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    dc_load_test test = {.call = &call, .options = options, .result = call.result};
    decrest_status status = run_load_test(&test, true, err);
    bool is_measured = status == DECREST_OK;
    if (is_measured)
        status = report_failed_requests(&test, err);
    *result = dc_call_end(&call, is_measured);
    return status;
}
