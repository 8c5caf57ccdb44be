/* decrest split and decrest verify, which share their result type. To split a model is to insert
 * barriers: nodes that idle the NPU's matrix unit to lower its peak current. A fence is a lossless
 * barrier, and its pause is the idle time. A burst is an interval whose peak-to-average power ratio
 * (PAPR) reaches the threshold gamma. A capture is a recording of supply current. */
#include "shared_options.h"
#include "split_text.h"

#include <decrest/report.h>
#include <decrest/results.h>

static decrest_split_options options;
static const char *output_path;
static uint32_t seed;
static bool requires_measure; /* set by the options that apply only with --measure */

static const cli_option_group split_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--output",
         .short_flag = 'o',
         .value_name = "FILE",
         .help = "the split model to write",
         .field = "output_path",
         .string = &output_path,
         .is_required = true},
        {.flag = "--max-barriers",
         .short_flag = 'k',
         .value_name = "K",
         .help =
             "insert at most K barriers (default: no limit, or 4 with --force or another strategy)",
         .field = "max_barriers",
         .integer = &options.max_barriers,
         .is_positive = true},
        {.flag = "--strategy",
         .value_name = "NAME",
         .help = "how to select the insertion points",
         .field = "strategy",
         .choice = &options.strategy,
         .get_choices = decrest_strategy_names},
        {.flag = "--seed",
         .value_name = "N",
         .help = "the seed of the random strategy",
         .field = "seed",
         .integer = &seed},
        {.flag = "--at",
         .value_name = "TENSOR",
         .help =
             "insert a barrier after this tensor or node, instead of using a strategy; repeatable",
         .field = "at",
         .list = &options.at},
        {.flag = "--barrier",
         .value_name = "FORM",
         .help = "a bit-exact fence, or an 8-bit quantize/dequantize pair calibrated on --inputs",
         .field = "form",
         .choice = &options.form,
         .get_choices = decrest_barrier_form_names},
        {.flag = "--pause",
         .value_name = "MS",
         .help = "the estimated duration of each fence (default: chosen by the search, or else "
                 "from the device description)",
         .field = "pause_s",
         .number = &options.pause_s,
         .unit = &cli_ms},
        {.flag = "--budget",
         .value_name = "PERCENT",
         .help = "the latency that the barriers may add, estimated or from --measure",
         .field = "latency_budget",
         .number = &options.latency_budget,
         .unit = &cli_percent},
        {.flag = "--max-latency",
         .value_name = "MS",
         .help = "the maximum latency of the split model; replaces --budget",
         .field = "max_latency_s",
         .number = &options.max_latency_s,
         .unit = &cli_ms,
         .is_positive = true},
        {.flag = "--peak",
         .value_name = "AMPERES",
         .help = "the target peak current above idle; add only the latency needed to reach it",
         .field = "peak_a",
         .number = &options.measure.peak_a,
         .unit = &cli_amperes,
         .is_positive = true},
        {.flag = "--max-compiles",
         .value_name = "N",
         .help =
             "compile at most N candidates (default: 8, or 32 with --force or another strategy)",
         .field = "max_compiles",
         .integer = &options.max_compiles,
         .is_positive = true},
        {.flag = "--gamma",
         .value_name = "PAPR",
         .help = "the peak-to-average threshold of a burst; if this option is given, a model with "
                 "a lower estimated ratio is not split",
         .field = "gamma",
         .number = &options.gamma,
         .unit = &cli_unitless,
         .is_positive = true,
         .is_set = &options.gamma_decides},
        {.flag = "--trace",
         .value_name = "CAPTURE",
         .help =
             "select barriers from this capture of the model's current, instead of the estimate",
         .field = "trace_path",
         .string = &options.trace_path},
        {.flag = "--measure",
         .value_name = "COMMAND",
         .help =
             "select by measuring each candidate: this shell command runs $DECREST_MODEL on the "
             "device with $DECREST_INPUTS, and writes $DECREST_CAPTURE and $DECREST_OUTPUTS",
         .field = "command",
         .string = &options.measure.command},
        {.flag = "--rounds",
         .value_name = "N",
         .help = "with --measure: measure at most N candidates",
         .field = "rounds",
         .integer = &options.measure.rounds,
         .is_positive = true,
         .is_set = &requires_measure},
        {.flag = "--measure-limit",
         .value_name = "SECONDS",
         .help = "with --measure: the timeout of one run of its command",
         .field = "measure.time_limit_s",
         .number = &options.measure.time_limit_s,
         .unit = &cli_seconds,
         .is_positive = true,
         .is_set = &requires_measure},
        {.flag = "--force",
         .help = "ignore gamma and the latency budget",
         .field = "force",
         .is_set = &options.force},
        {0},
    },
};

static void set_defaults(void)
{
    options = decrest_split_defaults();
    seed = (uint32_t)options.seed;
}

static decrest_status run_split(decrest_strings operands, void **result, decrest_error *err)
{
    if (requires_measure && !options.measure.command)
        return cli_fail(err, DECREST_BAD_ARGUMENT, "--rounds and --measure-limit need --measure");
    options.verify = cli_get_verify_options();
    options.trace = cli_get_trace_options();
    options.seed = seed;
    decrest_split_result *split;
    decrest_status status = decrest_split(operands.items[0], output_path, &options, &split, err);
    if (split)
        cli_log_warnings(split->warnings);
    *result = split;
    return status;
}

static decrest_status run_verify(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_verify_options verify_options = cli_get_verify_options();
    decrest_split_result *split;
    decrest_status status = decrest_verify(operands.items[0], &verify_options, &split, err);
    if (split)
        cli_log_warnings(split->warnings);
    *result = split;
    return status;
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_split_result_to_json(result, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_split_result_write_report(result, &options, subject, path, err);
}

const cli_command cli_split = {
    .name = "split",
    .operands = {"MODEL"},
    .summary = "Lower a model's peak current with verified barriers",
    .description = "Writes an ONNX model whose barriers minimize the estimated peak current within "
                   "the latency budget. Each barrier must appear in the compiled schedule, and "
                   "fences must leave the outputs bit-identical. A barrier that fails verification "
                   "is replaced, unless --at specified it; then the command fails. If the peak "
                   "would not decrease, decrest prints the reason and writes an unchanged copy. "
                   "Barriers from an earlier split are removed first.",
    .example = "decrest split model.onnx -o model.split.onnx --soc sm8650",
    .groups = {&split_group, &cli_verify_group, &cli_target_group, &cli_layers_group,
               &cli_capture_group, &cli_report_group},
    .set_defaults = set_defaults,
    .run = run_split,
    .print_text = cli_print_split_result,
    .format_json = format_json,
    .write_report = write_report,
};

const cli_command cli_verify = {
    .name = "verify",
    .operands = {"MODEL"},
    .summary = "Check a split model again, for any SoC or compiler",
    .description = "Compiles the model with and without its barriers, and applies every check of "
                   "split: the barriers in the schedule, DRAM traffic, latency, peak and outputs. "
                   "A model without barriers passes if split would leave it unchanged. --soc, "
                   "--dim and --qnn-option default to the values that the model was split with.",
    .example = "decrest verify model.split.onnx --soc sm8750",
    .groups = {&cli_verify_group, &cli_target_group},
    .run = run_verify,
    .print_text = cli_print_split_result,
    .format_json = format_json,
};
