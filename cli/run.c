/* decrest run: benchmarks one model, or several at once. The runtime partitions each into stages
 * (subgraphs that run in sequence), and its planner selects a plan: the compute unit (NPU, GPU or
 * CPU) for each stage. The governor restricts the plans according to the battery's state and the
 * temperatures. */
#include "model_options.h"
#include "observer.h"
#include "parser.h"
#include "platform.h"
#include "run_text.h"
#include "shared_options.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <stdlib.h>
#include <string.h>

extern const cli_command cli_run;

static decrest_loadgen_options options = {.runtime.in_flight = 1};

static decrest_strings fallback_paths; /* the last one applies */

/* Set only with several models. The result is then a decrest_workload_result. */
static decrest_workload_model *workload_models;

static const cli_option_group load_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--runs",
         .value_name = "N",
         .help = "the number of requests (default for one model without --duration: 100, or the "
                 "number of samples if that is larger)",
         .field = "request_count",
         .model_values = CLI_PER_MODEL,
         .integer = &options.request_count,
         .is_positive = true},
        {.flag = "--duration",
         .value_name = "SECONDS",
         .help =
             "submit no request after this time (default for several models without --runs: 10)",
         .field = "duration_s",
         .number = &options.duration_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {.flag = "--rate",
         .value_name = "N",
         .help = "requests per second (default: as fast as they are served)",
         .field = "rate_hz",
         .model_values = CLI_PER_MODEL,
         .number = &options.rate_hz,
         .unit = &cli_unitless,
         .is_positive = true},
        {.flag = "--in-flight",
         .value_name = "N",
         .help = "the maximum number of concurrent requests",
         .field = "in_flight",
         .model_values = CLI_PER_MODEL,
         .integer = &options.runtime.in_flight,
         .is_positive = true},
        {.flag = "--priority",
         .value_name = "N",
         .help = "where models compete for a unit or for current, the higher goes first; may be "
                 "negative (default: 0)",
         .field = "priority",
         .model_values = CLI_PER_MODEL,
         .signed_integer = &options.runtime.priority},
        {.flag = "--drop-stale",
         .help = "with --rate: on overload, drop the oldest queued request instead of waiting",
         .field = "drops_stale",
         .is_set = &options.runtime.drops_stale},
        {.flag = "--cold",
         .help = "skip the warm-up, and measure while the units are still being profiled",
         .field = "skips_warmup",
         .is_set = &options.skips_warmup},
        {.flag = "--inputs",
         .value_name = "[NAME=]FILE",
         .help = "a .npy file of stacked samples for an input; repeatable (default: seeded noise)",
         .field = "inputs",
         .model_values = CLI_PER_MODEL,
         .list = &options.runtime.inputs},
        {.flag = "--dim",
         .value_name = "NAME=N,...",
         .help = "the sizes of a dynamic dimension to compile for the NPU; noise inputs cycle "
                 "through them; repeatable",
         .field = "dims",
         .model_values = CLI_PER_MODEL,
         .list = &options.runtime.dims},
        {.flag = "--save-outputs",
         .value_name = "DIRECTORY",
         .help = "write each output as a .npy file, with the samples stacked; each of several "
                 "models has a subdirectory",
         .field = "output_directory",
         .string = &options.output_directory},
        {.flag = "--timeline",
         .value_name = "FILE.json",
         .help = "write trace events for Perfetto, or for trace --layers",
         .field = "timeline_path",
         .string = &options.timeline_path},
        {0},
    },
};

static const cli_option_group planning_group = {
    "Planning options",
    (const cli_option[]){
        {.flag = "--units",
         .value_name = "UNIT,...",
         .help = "cpu, gpu, npu, adreno, NAME=PLUGIN_PATH or NAME=cpu; a listed unit may be "
                 "emulated in software (default: all detected hardware)",
         .field = "units",
         .model_values = CLI_PER_MODEL,
         .list = &options.runtime.units,
         .is_comma_separated = true},
        {.flag = "--unit-option",
         .value_name = "UNIT.KEY=VALUE",
         .help = "an option for a unit's execution provider, or UNIT.threads=N; repeatable",
         .field = "unit_options",
         .model_values = CLI_PER_MODEL,
         .list = &options.runtime.unit_options},
        {.flag = "--goal",
         .value_name = "GOAL",
         .help = "the planner's objective",
         .field = "goal",
         .model_values = CLI_PER_MODEL,
         .choice = &options.runtime.goal,
         .get_choices = decrest_goal_names},
        {.flag = "--deadline",
         .value_name = "MS",
         .help = "prefer plans that serve a request within this time",
         .field = "deadline_s",
         .model_values = CLI_PER_MODEL,
         .number = &options.runtime.deadline_s,
         .unit = &cli_ms,
         .is_positive = true},
        {.flag = "--place",
         .value_name = "UNIT,...",
         .help = "bypass the planner, and assign the stages to these units round-robin",
         .field = "pinned_units",
         .model_values = CLI_PER_MODEL,
         .list = &options.pinned_units,
         .is_comma_separated = true},
        {.flag = "--tolerance",
         .value_name = "PERCENT",
         .help = "the maximum RMS error of a unit's output relative to the CPU's (default: 0.1, or "
                 "3 with 16-bit floats, or 15 if quantized)",
         .field = "tolerance",
         .model_values = CLI_PER_MODEL,
         .number = &options.runtime.tolerance,
         .unit = &cli_percent,
         .is_positive = true},
        {.flag = "--fallback",
         .value_name = "SOURCE.onnx",
         .help = "for a precompiled context model: its source model, which the CPU and GPU can run",
         .field = "fallback_path",
         .model_values = CLI_PER_MODEL,
         .list = &fallback_paths},
        {.flag = "--move-quantized",
         .help = "let a quantized model change units, which changes its results",
         .field = "moves_quantized",
         .is_set = &options.runtime.moves_quantized},
        {.flag = "--max-memory",
         .value_name = "MB",
         .help = "the memory limit for the weights of all sessions (default: about 3 times the "
                 "model's weights)",
         .field = "max_weight_bytes",
         .model_values = CLI_PER_MODEL,
         .number = &options.runtime.max_weight_bytes,
         .unit = &cli_megabytes,
         .is_positive = true},
        {.flag = "--cache",
         .value_name = "DIRECTORY",
         .help = "the cache of timings and compiled models (default: $XDG_CACHE_HOME/decrest)",
         .field = "cache_folder",
         .string = &options.runtime.cache_folder},
        {.flag = "--no-cache",
         .help = "neither read nor write the cache",
         .field = "no_cache",
         .is_set = &options.runtime.no_cache},
        {0},
    },
};

static void log_advice_change(void *context, const decrest_advice *advice)
{
    const char *model_path = context; /* NULL with a single model */
    if (!cli_general.is_quiet)
        cli_log("%s%s%s mode (%s)%s%s", model_path ? model_path : "", model_path ? ": " : "",
                decrest_mode_names()[advice->mode], advice->reason, advice->restraint ? "; " : "",
                advice->restraint ? advice->restraint : "");
}

static decrest_status apply_model_options(decrest_strings model_paths, size_t model_index,
                                          decrest_error *err)
{
    size_t earlier_count = fallback_paths.count;
    CLI_TRY(cli_apply_model_options(&cli_run, model_paths, model_index, err));
    if (fallback_paths.count > earlier_count)
        options.runtime.fallback_path = fallback_paths.items[fallback_paths.count - 1];
    return DECREST_OK;
}

static decrest_status parse_workload_models(decrest_strings model_paths, decrest_error *err)
{
    const decrest_loadgen_options common_options = options;
    workload_models = cli_check_alloc(calloc(model_paths.count, sizeof *workload_models));
    bool has_rate = false;
    for (size_t i = 0; i < model_paths.count; i++) {
        options = common_options;
        options.runtime.governor.context = (void *)model_paths.items[i];
        CLI_TRY(apply_model_options(model_paths, i, err));
        workload_models[i] = (decrest_workload_model){
            .runtime = options.runtime,
            .path = model_paths.items[i],
            .pinned_units = options.pinned_units,
            .request_count = options.request_count,
            .rate_hz = options.rate_hz,
        };
        has_rate |= options.rate_hz > 0;
    }

    /* --drop-stale applies to the models that have a rate. With none, the library rejects it. */
    for (size_t i = 0; has_rate && i < model_paths.count; i++)
        workload_models[i].runtime.drops_stale &= workload_models[i].rate_hz > 0;
    return DECREST_OK;
}

static decrest_status run_workload(decrest_strings model_paths, void **result, decrest_error *err)
{
    CLI_TRY(parse_workload_models(model_paths, err));
    decrest_workload_options workload_options = {
        .models = workload_models,
        .model_count = model_paths.count,
        .duration_s = options.duration_s,
        .skips_warmup = options.skips_warmup,
        .records_history = options.records_history,
        .output_directory = options.output_directory,
        .timeline_path = options.timeline_path,
        .observer = options.observer,
    };
    decrest_workload_result *workload;
    decrest_status status = decrest_workload_run(&workload_options, &workload, err);
    *result = workload;
    return status;
}

static decrest_status run_one_model(decrest_strings model_paths, void **result, decrest_error *err)
{
    CLI_TRY(apply_model_options(model_paths, 0, err));
    decrest_loadgen_result *load;
    decrest_status status = decrest_loadgen_run(model_paths.items[0], &options, &load, err);
    *result = load;
    return status;
}

static decrest_status run_load(decrest_strings operands, void **result, decrest_error *err)
{
    options.runtime.governor = cli_get_governor_options();
    options.runtime.governor.on_change = log_advice_change;
    options.records_history = cli_report_path != NULL;
    options.observer = cli_get_observer();

    int saved_stdout = cli_redirect_stdout_to_stderr();
    decrest_status status = operands.count > 1 ? run_workload(operands, result, err)
                                               : run_one_model(operands, result, err);
    cli_restore_stdout(saved_stdout);
    return status;
}

static void print_text(const void *result)
{
    if (workload_models)
        cli_print_workload_result(result);
    else
        cli_print_loadgen_result(result);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return workload_models ? decrest_workload_result_to_json(result, json, err)
                           : decrest_loadgen_result_to_json(result, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    if (!workload_models)
        return decrest_loadgen_result_write_report(result, subject, path, err);
    const decrest_workload_result *workload = result;
    size_t size = 1;
    for (size_t i = 0; i < workload->model_count; i++)
        size += strlen(workload->models[i].name) + strlen(", ");
    char *names = cli_check_alloc(malloc(size)), *end = names;
    for (size_t i = 0; i < workload->model_count; i++)
        end += snprintf(end, size - (size_t)(end - names), "%s%s", i ? ", " : "",
                        workload->models[i].name);
    decrest_status status = decrest_workload_result_write_report(workload, names, path, err);
    free(names);
    return status;
}

const cli_command cli_run = {
    .name = "run",
    .operands = {"MODEL..."},
    .summary = "Run models across the NPU, GPU and CPU, and time them",
    .description =
        "Partitions an ONNX model into stages, profiles them on each unit, checks each "
        "unit's output against the CPU's, and serves requests with the best plan. With "
        "several requests in flight, the units run concurrently. Prints the plan, each "
        "unit's usage, and the latency from submission to result. Several models run at once, "
        "under one current limit. Then --runs, --rate, --in-flight, --priority, "
        "--deadline, --goal, --tolerance and --max-memory take one value for all, or a "
        "comma-separated value for each, where \"none\" selects the default. A value of "
        "--inputs, --dim, --units, --unit-option, --place or --fallback applies to one model if it "
        "begins with that model's file name or position and a colon, as in "
        "--dim 2:batch=1.",
    .example = "decrest run a.onnx b.onnx --rate 30,2 --priority 1,0 --timeline run.json",
    .groups = {&load_group, &planning_group, &cli_governor_group, &cli_report_group},
    .run = run_load,
    .print_text = print_text,
    .format_json = format_json,
    .write_report = write_report,
};
