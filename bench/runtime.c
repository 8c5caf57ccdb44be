/* Times several configurations of one model in interleaved trials, and prints JSON for runtime.py.
 *
 *     bench_runtime MODEL ROUNDS SECONDS RATE CONFIG...
 *
 * Each round runs every CONFIG for SECONDS, at RATE requests per second (0 for no pacing). A CONFIG
 * is KIND:UNITS:IN_FLIGHT:PINS:UNIT_OPTIONS. Only KIND is required, and lists are comma-separated.
 * PINS fixes the unit of each stage (subgraph). Consecutive stages on one unit form a segment.
 *
 *     ort       one session with ONNX Runtime's defaults
 *     tuned     one WebGPU session with graph capture, device buffers and no validation
 *     chain     one session per pinned segment, with the tensors copied between them
 *     decrest   the runtime, with no cache
 *     cached    the runtime, with the user's cache
 */
#include "clocks.h"
#include "closed_loop.h"

#include "base/clock.h"
#include "base/quantile.h"
#include "model/partition.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *spec;  /* the CONFIG argument */
    closed_loop *loop; /* NULL if `chain` runs the model */
    DC_LIST(const dc_runner *) chain;
    dc_tensor_table *tensors;
    bool copies_outputs;

    DC_LIST(double) latencies_s;
    double open_s, settle_s; /* the time to load the model, and then to finish profiling */
    double wall_s, cpu_s;
} run_config;

/* Consumes `spec` up to the next colon, and appends its comma-separated items to `strings`. */
static decrest_status consume_list(dc_pool *pool, dc_str *spec, dc_string_list *strings,
                                   decrest_error *err)
{
    for (dc_str list_text = dc_str_consume_token(spec, ':'); list_text.size;)
        DC_CHECK_ALLOC(
            DC_PUSH(pool, *strings, dc_str_copy(pool, dc_str_consume_token(&list_text, ','))));
    return DECREST_OK;
}

static decrest_status create_inputs(dc_pool *pool, const dc_ort *ort, const dc_model *model,
                                    run_config *config, decrest_error *err)
{
    dc_samples samples;
    DC_TRY(dc_samples_open(pool, model, (decrest_strings){0}, &samples, err));
    DC_CHECK_ALLOC(config->tensors = dc_tensor_table_new(pool, ort, model->tensors.count));
    for (size_t i = 0; i < samples.inputs.count; i++) {
        const dc_tensor_info *info = &samples.inputs.items[i];
        dc_ort_value *input;
        DC_CHECK_ALLOC(input = dc_ort_value_new(pool, ort));
        DC_TRY(dc_ort_value_allocate(input, NULL, &info->type, err));
        dc_samples_fill(&samples, i, 0, input->data);
        config->tensors->values[dc_map_get(&model->tensor_ids, dc_str_from_cstr(info->name))] =
            input->handle;
    }
    return DECREST_OK;
}

/* Like dc_runner_open, but ONNX Runtime loads the file itself, with only the device option set. */
static decrest_status open_default_runner(dc_pool *pool, const dc_ort *ort,
                                          const dc_runner_options *options,
                                          const dc_runner **runner, decrest_error *err)
{
    dc_runner *default_runner;
    DC_CHECK_ALLOC(default_runner = DC_NEW(pool, dc_runner, 1));
    *runner = default_runner;
    default_runner->unit = options->unit;
    DC_TRY(dc_runner_list_tensors(pool, options, default_runner, err));
    return dc_session_open(pool, ort, options->full_model->path, (dc_str){0},
                           &(dc_session_options){.device = options->unit->session_options.device},
                           &default_runner->session, err);
}

static decrest_status open_session(dc_pool *pool, const char *path, const char *unit_name,
                                   bool is_tuned, run_config *config, decrest_error *err)
{
    static const char *const tuned_options[] = {
        "gpu.validationMode=disabled", "gpu.enableRobustness=0", "gpu.maxNumPendingDispatches=64"};
    const dc_ort *ort;
    const dc_model *model;
    const dc_runner *runner;
    dc_unit *unit;
    DC_CHECK_ALLOC(unit = DC_NEW(pool, dc_unit, 1));
    DC_TRY(dc_model_open(pool, path, &model, err));
    double start_s = dc_now_s();
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    DC_TRY(dc_unit_open(pool, ort, unit_name,
                        (decrest_strings){tuned_options, DC_ARRAY_SIZE(tuned_options)}, true, unit,
                        err));
    dc_runner_options options = {.subgraph = model, .full_model = model, .unit = unit};
    DC_TRY((is_tuned ? dc_runner_open : open_default_runner)(pool, ort, &options, &runner, err));
    config->open_s = dc_now_s() - start_s;
    DC_CHECK_ALLOC(DC_PUSH(pool, config->chain, runner));
    return create_inputs(pool, ort, model, config, err);
}

/* Opens one session per segment. Stage i is on the unit pins[i % pins.count]. */
static decrest_status open_chain(dc_pool *pool, const char *path, decrest_strings pins,
                                 run_config *config, decrest_error *err)
{
    const dc_ort *ort;
    dc_model_info *info;
    dc_partition partition;
    if (!pins.count)
        return dc_fail(err, DECREST_BAD_ARGUMENT, "CONFIG is \"%s\"; expected PINS for a chain",
                       config->spec);
    DC_CHECK_ALLOC(info = DC_NEW(pool, dc_model_info, 1));
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    DC_TRY(dc_model_info_open(pool, &(decrest_source){.path = path}, &(decrest_runtime_options){0},
                              info, err));
    DC_TRY(dc_partition_create(pool, info, true, &partition, err));
    for (dc_subgraph_spec spec = {0}; spec.end_stage < partition.stages.count;) {
        spec.first_stage = spec.end_stage;
        const char *unit_name = pins.items[spec.first_stage % pins.count];
        while (spec.end_stage < partition.stages.count &&
               strcmp(pins.items[spec.end_stage % pins.count], unit_name) == 0)
            spec.end_stage++;
        dc_unit *unit;
        const dc_runner *runner;
        DC_CHECK_ALLOC(unit = DC_NEW(pool, dc_unit, 1));
        DC_TRY(dc_unit_open(pool, ort, unit_name, (decrest_strings){0}, true, unit, err));
        unit->has_command_queue = false;
        dc_runner_options options = {.full_model = info->model, .unit = unit};
        DC_TRY(
            dc_partition_extract_subgraph(pool, info, &partition, &spec, &options.subgraph, err));
        DC_TRY(dc_runner_open(pool, ort, &options, &runner, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, config->chain, runner));
    }
    config->copies_outputs = true;
    return create_inputs(pool, ort, info->model, config, err);
}

static decrest_status open_config(dc_pool *pool, const char *path, run_config *config,
                                  decrest_error *err)
{
    dc_str spec = dc_str_from_cstr(config->spec), kind = dc_str_consume_token(&spec, ':');
    dc_string_list units = {0}, pins = {0}, unit_options = {0};
    DC_TRY(consume_list(pool, &spec, &units, err));
    uint32_t in_flight = (uint32_t)fmax(1, (double)strtol(spec.data, NULL, 10));
    dc_str_consume_token(&spec, ':');
    DC_TRY(consume_list(pool, &spec, &pins, err));
    DC_TRY(consume_list(pool, &spec, &unit_options, err));
    if (dc_str_is_one_of(kind, "ort tuned"))
        return open_session(pool, path, units.count ? units.items[0] : "cpu",
                            dc_str_equal_cstr(kind, "tuned"), config, err);
    if (dc_str_equal_cstr(kind, "chain"))
        return open_chain(pool, path, DC_STRINGS(pins), config, err);

    decrest_runtime_options options = {.units = DC_STRINGS(units),
                                       .unit_options = DC_STRINGS(unit_options),
                                       .in_flight = in_flight,
                                       .no_cache = !dc_str_equal_cstr(kind, "cached")};
    DC_TRY(closed_loop_open(pool, path, &options, &config->loop, err));
    config->open_s = config->loop->open_s;
    DC_TRY(decrest_pin(config->loop->runtime, DC_STRINGS(pins), err));
    return closed_loop_settle(config->loop, INFINITY, &config->settle_s, err);
}

static decrest_status copy_outputs(const dc_runner *runner, dc_tensor_table *tensors,
                                   decrest_error *err)
{
    for (size_t i = runner->input_count; i < runner->tensor_count; i++) {
        dc_ort_value output, copy = {.ort = tensors->ort};
        DC_TRY(dc_tensor_table_get_view(tensors, runner->tensors[i], &output, err));
        DC_TRY(dc_ort_value_allocate(&copy, NULL, &output.type, err));
        memcpy(copy.data, output.data,
               dc_type_count_elements(&output.type) * dc_element_get_size(output.type.element));
        tensors->ort->api->ReleaseValue(output.handle);
        tensors->values[runner->tensors[i]] = copy.handle;
    }
    return DECREST_OK;
}

static decrest_status run_chain(run_config *config, decrest_error *err)
{
    dc_tensor_table_release_owned(config->tensors);
    for (size_t i = 0; i < config->chain.count; i++) {
        DC_TRY(dc_runner_run(config->chain.items[i], config->tensors, err));
        if (config->copies_outputs)
            DC_TRY(copy_outputs(config->chain.items[i], config->tensors, err));
    }
    return DECREST_OK;
}

static void store_latency(void *latency_s, const decrest_request *request)
{
    *(double *)latency_s = request->latency_s;
}

/* Runs requests for `duration_s`, and then completes those in flight. */
static decrest_status run_trial(dc_pool *pool, run_config *config, double duration_s,
                                double rate_per_s, decrest_error *err)
{
    closed_loop *loop = config->loop;
    bool is_queued = loop && loop->in_flight > 1;
    double start_s = dc_now_s(), start_cpu_s = get_cpu_time_s(), latency_s = 0;
    if (is_queued) {
        loop->on_completion = store_latency;
        loop->context = &latency_s;
    }
    for (uint32_t run_count = 1; run_count == 1 || dc_now_s() < start_s + duration_s; run_count++) {
        double run_start_s = dc_now_s();
        DC_TRY(loop ? closed_loop_step(loop, err) : run_chain(config, err));
        if (!is_queued)
            latency_s = dc_now_s() - run_start_s;
        DC_CHECK_ALLOC(DC_PUSH(pool, config->latencies_s, latency_s));
        if (rate_per_s > 0)
            sleep_until(start_s + run_count / rate_per_s);
    }
    while (loop && loop->pending_count > 0) {
        DC_TRY(closed_loop_collect(loop, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, config->latencies_s, latency_s));
    }
    config->wall_s += dc_now_s() - start_s;
    config->cpu_s += get_cpu_time_s() - start_cpu_s;
    /* Lets spinning worker threads go idle before the next trial. */
    sleep_until(dc_now_s() + 0.2);
    return DECREST_OK;
}

/* Returns a new JSON object, and sorts config->latencies_s. The latency is the median, and the CPU
 * time is the mean per request. */
static json_t *build_metrics(const run_config *config)
{
    double *latencies_s = config->latencies_s.items;
    size_t count = config->latencies_s.count;
    dc_sort_doubles(latencies_s, count);
    double median_s = latencies_s[dc_get_quantile_index(count, 0.5, DC_QUANTILE_NEAREST)];
    double run_count = (double)count;
    json_t *plan = json_array();
    decrest_runtime_report *report = NULL;
    if (config->loop &&
        decrest_inspect(config->loop->runtime, &report, &(decrest_error){0}) == DECREST_OK)
        for (size_t i = 0; i < report->plan_count; i++)
            json_array_append_new(plan, json_string(report->plan[i].unit));
    decrest_free(report);
    return json_pack("{sf sf sf sf sf so}", "open_s", config->open_s, "settle_s", config->settle_s,
                     "latency_s", median_s, "throughput_per_s", run_count / config->wall_s, "cpu_s",
                     config->cpu_s / run_count, "plan", plan);
}

static decrest_status run_benchmark(dc_pool *pool, int argc, char **argv, json_t *result,
                                    decrest_error *err)
{
    enum { FIRST_CONFIG_INDEX = 5 };
    if (argc <= FIRST_CONFIG_INDEX)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "usage: bench_runtime MODEL ROUNDS SECONDS RATE CONFIG...");
    long round_count = strtol(argv[2], NULL, 10);
    double duration_s = strtod(argv[3], NULL), rate_per_s = strtod(argv[4], NULL);
    size_t config_count = (size_t)argc - FIRST_CONFIG_INDEX;
    run_config *configs;
    DC_CHECK_ALLOC(configs = DC_NEW(pool, run_config, config_count));
    for (size_t i = 0; i < config_count; i++) {
        configs[i].spec = argv[FIRST_CONFIG_INDEX + i];
        DC_TRY(open_config(pool, argv[1], &configs[i], err));
        run_config warm_up = configs[i]; /* a copy, so that its measurements are discarded */
        DC_TRY(run_trial(pool, &warm_up, duration_s / 2, 0, err));
    }
    for (long round = 0; round < round_count || round == 0; round++)
        for (size_t i = 0; i < config_count; i++)
            DC_TRY(run_trial(pool, &configs[i], duration_s, rate_per_s, err));

    for (size_t i = 0; i < config_count; i++)
        json_object_set_new(result, configs[i].spec, build_metrics(&configs[i]));
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    decrest_error err;
    dc_pool *pool = dc_pool_new(NULL);
    json_t *result = json_object();
    if (!pool || run_benchmark(pool, argc, argv, result, &err) != DECREST_OK) {
        fprintf(stderr, "%s\n", pool ? err.message : "out of memory");
        return 1;
    }
    json_dumpf(result, stdout, JSON_INDENT(1));
    json_decref(result);
    dc_pool_free(pool);
    return 0;
}
