/* decrest trace: analyzes a capture, which is a recording of supply current or power. An
 * inference's profile is its waveform, averaged over the repetitions. A burst is an interval of it
 * whose peak-to-average power ratio (PAPR) reaches the threshold gamma. */
#include "shared_options.h"
#include "trace_text.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *model_path, *device_path;
static double papr_threshold = 2;
static uint32_t max_row_count = 10;

static const cli_option_group trace_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--model",
         .value_name = "FILE",
         .help = "the ONNX model, to match the layers to its nodes",
         .field = "model_path",
         .string = &model_path},
        {.flag = "--device",
         .value_name = "FILE",
         .help = "a device description, for the voltage droop and the margin to throttling",
         .field = "device_path",
         .string = &device_path},
        {.flag = "--gamma",
         .value_name = "PAPR",
         .help = "the peak-to-average threshold of a burst",
         .field = "gamma",
         .number = &papr_threshold,
         .unit = &cli_unitless,
         .is_positive = true},
        {.flag = "--top",
         .value_name = "N",
         .help = "list at most N layers and bursts in text",
         .integer = &max_row_count,
         .is_positive = true},
        {.flag = "--waveform",
         .value_name = "FILE.csv",
         .help = "write the averaged inference, with its 10th and 90th percentiles and its PAPR, "
                 "over time",
         .string = &cli_waveform_path},
        {0},
    },
};

static decrest_status run_trace(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_trace_options options = cli_get_trace_options();
    options.model_path = model_path;
    options.device_path = device_path;
    options.gamma = papr_threshold;
    options.capture.keeps_outline = cli_report_path != NULL;
    const char *input_paths[] = {operands.items[0], options.layers_path, options.capture.marks_path,
                                 model_path, device_path};
    if (cli_waveform_path)
        CLI_TRY(decrest_check_output_path(
            cli_waveform_path, ".csv", (decrest_strings){input_paths, CLI_ARRAY_SIZE(input_paths)},
            err));
    decrest_trace_result *trace;
    CLI_TRY(decrest_trace(operands.items[0], &options, &trace, err));
    *result = trace;
    return DECREST_OK;
}

/* Prints a row for each metric that is not NAN. */
static void print_available_metrics(cli_metrics metrics)
{
    for (size_t i = 0; i < CLI_MAX_METRICS; i++)
        if (isnan(metrics.items[i].value))
            metrics.items[i].label = NULL;
    cli_table table = {0};
    cli_table_add_metric_rows(&table, &metrics, 1);
    cli_table_print(&table);
}

static void print_capture(const decrest_trace_result *trace)
{
    const decrest_capture *capture = &trace->capture;
    const cli_unit *signal_unit = cli_select_unit(capture->unit, capture->peak);
    cli_print_line("Raw samples of %s (%s, %s), idle included:", trace->path, capture->format,
                   capture->column ? capture->column : capture->unit);
    print_available_metrics((cli_metrics){{
        CLI_MEASURED("samples", &cli_integer, capture->samples),
        CLI_MEASURED(capture->missing ? "missing" : NULL, &cli_integer, capture->missing),
        CLI_MEASURED("rate", &cli_hertz, capture->rate_hz),
        CLI_MEASURED("duration", cli_select_unit("s", capture->duration_s), capture->duration_s),
        CLI_MEASURED("mean", signal_unit, capture->mean),
        CLI_MEASURED("highest sample", signal_unit, capture->peak),
        CLI_MEASURED("highest over mean", &cli_unitless, capture->papr),
    }});
}

static void print_populations(const decrest_trace_result *trace)
{
    const cli_unit *signal_unit = cli_select_unit(trace->capture.unit, trace->capture.peak);
    puts("\nPopulations of activity, idle included:");
    cli_table table = {0};
    for (size_t i = 0; i < trace->population_count; i++) {
        const decrest_population *population = &trace->populations[i];
        cli_metrics metrics = {{
            CLI_MEASURED("count", &cli_integer, population->count),
            CLI_MEASURED("duration", &cli_ms, population->duration_s),
            CLI_MEASURED("mean", signal_unit, population->mean),
            CLI_MEASURED("first at", &cli_seconds, population->spans[0].start_s),
        }};
        char label[64];
        snprintf(label, sizeof label, "%zu %s%s", i + 1, population->name,
                 population->is_selected ? " (averaged)" : "");
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("population"));
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, label);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_inference(const decrest_inference *inference)
{
    cli_summary_statistics statistics = cli_get_summary_statistics(inference);
    cli_summary summary = cli_build_summary(&statistics, inference);
    printf("\nOne inference, averaged over %zu of the %zu found by the %s%s:\n", inference->folded,
           inference->count, inference->found_by,
           inference->ambiguity ? " (ambiguous: see the last note)" : "");
    cli_table table = {0};
    cli_table_add_titles(&table, CLI_TITLES("", "", "95% CI, +-%"));
    cli_table_add_metric_rows(&table, (cli_metrics[]){summary.values, summary.relative_margins}, 2);
    cli_table_print(&table);
    cli_print_window_and_idle(inference);
}

static void print_timing_and_supply(const decrest_inference *inference,
                                    const decrest_supply *supply)
{
    static const cli_unit milliohms = {.symbol = "mohm", .scale = 1e-3, .decimal_count = 1};
    static const cli_unit nanohenries = {.symbol = "nH", .scale = 1e-9};
    const cli_unit *time_unit = cli_select_time_unit(inference);
    decrest_origin impedance_origin = supply->is_fitted ? DECREST_MEASURED : DECREST_ESTIMATED;
    putchar('\n');
    print_available_metrics((cli_metrics){{
        CLI_MEASURED("peak at", time_unit, inference->profile.peak_at_s),
        CLI_MEASURED("highest single peak", cli_select_signal_unit(inference), inference->highest),
        CLI_MEASURED("period", time_unit, inference->period_s),
        CLI_MEASURED("throttled runs", &cli_percent, inference->throttled_fraction),
        CLI_METRIC("supply resistance", &milliohms, impedance_origin, supply->resistance_ohm.value),
        CLI_METRIC("supply inductance", &nanohenries, impedance_origin, supply->inductance_h.value),
        CLI_MEASURED("supply", &cli_volts, supply->source_v),
        CLI_ESTIMATED("max droop", &cli_millivolts, supply->droop_v),
        CLI_ESTIMATED("throttles below", &cli_volts, supply->onset_v),
        CLI_ESTIMATED("margin to throttling", &cli_millivolts, supply->margin_v),
    }});
}

static size_t limit_row_count(size_t count)
{
    return count < max_row_count ? count : max_row_count;
}

static void print_bursts(const decrest_inference *inference)
{
    size_t row_count = limit_row_count(inference->hot_count);
    if (row_count == 0) {
        printf("\nThe PAPR never reaches gamma, %g.\n", inference->gamma);
        return;
    }
    printf("\nBursts, with a PAPR of %g or more (%zu of %zu):\n", inference->gamma, row_count,
           inference->hot_count);
    cli_table table = {0};
    for (size_t i = 0; i < row_count; i++) {
        const decrest_hot_interval *burst = &inference->hot[i];
        cli_metrics metrics = {{
            CLI_MEASURED("start", cli_select_time_unit(inference), burst->start_s),
            CLI_MEASURED("end", cli_select_time_unit(inference), burst->end_s),
            CLI_MEASURED("peak", cli_select_signal_unit(inference), burst->peak),
            CLI_MEASURED("PAPR", &cli_unitless, burst->peak / inference->profile.mean),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, NULL);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_alignment(const decrest_alignment *alignment)
{
    static const cli_unit ppm = {.symbol = "ppm", .scale = 1e-6};
    putchar('\n');
    cli_print_line("Alignment of the layers (%s):", alignment->format);
    print_available_metrics((cli_metrics){{
        CLI_ESTIMATED("confidence", &cli_percent, alignment->confidence),
        CLI_MEASURED("first run at", &cli_seconds, alignment->offset_s),
        CLI_MEASURED("clock drift", &ppm, alignment->drift),
        CLI_MEASURED("sensor lag", &cli_ms, alignment->lag_s),
        CLI_MEASURED("unmatched layer time", &cli_percent, alignment->unmatched_share),
    }});
    if (alignment->is_doubtful)
        cli_print_labeled_paragraph("Unreliable: ", alignment->reason);
}

/* By decreasing mean, then by start time. */
static int compare_layers(const void *left, const void *right)
{
    const decrest_layer *a = left, *b = right;
    if (a->mean != b->mean)
        return a->mean > b->mean ? -1 : 1;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

static void print_layers(const decrest_inference *inference, decrest_origin origin)
{
    size_t layer_count = inference->profile.layer_count, row_count = limit_row_count(layer_count);
    decrest_layer *layers = cli_check_alloc(calloc(layer_count + 1, sizeof *layers));
    memcpy(layers, inference->profile.layers, layer_count * sizeof *layers);
    qsort(layers, layer_count, sizeof *layers, compare_layers);

    printf("\nLayers, highest mean first (%zu of %zu):\n", row_count, layer_count);
    cli_table table = {0};
    for (size_t i = 0; i < row_count; i++) {
        cli_metrics metrics = {{
            CLI_METRIC("start", cli_select_time_unit(inference), origin, layers[i].start_s),
            CLI_METRIC("end", cli_select_time_unit(inference), origin, layers[i].end_s),
            CLI_METRIC("mean", cli_select_signal_unit(inference), origin, layers[i].mean),
            CLI_METRIC("peak", cli_select_signal_unit(inference), origin, layers[i].peak),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("name"));
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, layers[i].name);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    free(layers);
}

static void print_text(const void *result)
{
    const decrest_trace_result *trace = result;
    print_capture(trace);
    if (trace->population_count)
        print_populations(trace);
    if (trace->inference) {
        print_inference(trace->inference);
        print_timing_and_supply(trace->inference, &trace->supply);
        print_bursts(trace->inference);
    }
    if (trace->inference && trace->alignment) {
        print_alignment(trace->alignment);
        print_layers(trace->inference, trace->alignment->origin);
    }
    if (trace->notes.count)
        putchar('\n');
    cli_print_notes(trace->notes);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_trace_result_to_json(result, json, err);
}

static decrest_status write_waveform(const void *result, const char *path, decrest_error *err)
{
    return decrest_trace_result_write_waveform(result, path, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_trace_result_write_report(result, subject, path, err);
}

const cli_command cli_trace = {
    .name = "trace",
    .operands = {"CAPTURE"},
    .summary = "Find the inferences in a capture, and their bursts",
    .description = "Reads a capture of current or power: Joulescope JLS, EnergyRunner, or an "
                   "instrument's CSV; \"-\" is standard input. Detects the inferences, subtracts "
                   "the idle level and averages them into one profile. With a profiler's timings "
                   "it attributes the bursts to layers.",
    .example = "decrest trace capture.jls --layers profile.csv",
    .groups = {&trace_group, &cli_layers_group, &cli_capture_group, &cli_report_group},
    .run = run_trace,
    .print_text = print_text,
    .format_json = format_json,
    .write_waveform = write_waveform,
    .write_report = write_report,
};
