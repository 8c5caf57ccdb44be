/* decrest calibrate: fits the parameters ("constants") of the latency and current estimator to
 * captures, which are recordings of a device's supply current. A barrier is a group of nodes that
 * idles the NPU to lower its peak current. PAPR is the peak-to-average power ratio. */
#include "schedule_text.h"
#include "shared_options.h"
#include "table.h"

#include <decrest/results.h>

#include <math.h>
#include <stdlib.h>

static decrest_calibrate_options options;
static const char *output_path;

static const cli_option_group calibrate_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--output",
         .short_flag = 'o',
         .value_name = "FILE",
         .help = "the device description to write",
         .field = "output_path",
         .string = &output_path,
         .is_required = true},
        {.flag = "--keep",
         .value_name = "KEY,...",
         .help = "hold these constants at their values from --device",
         .field = "kept",
         .list = &options.kept,
         .is_comma_separated = true},
        {.flag = "--name",
         .value_name = "TEXT",
         .help = "the device's name (default: the output's file name)",
         .field = "name",
         .string = &options.name},
        {0},
    },
};

static decrest_status run_calibrate(decrest_strings operands, void **result, decrest_error *err)
{
    if (operands.count % 2)
        return cli_fail(err, DECREST_BAD_ARGUMENT,
                        "%s has no capture; expected pairs of MODEL and CAPTURE",
                        operands.items[operands.count - 1]);
    size_t recording_count = operands.count / 2;
    decrest_recording *recordings = cli_check_alloc(calloc(recording_count, sizeof *recordings));
    for (size_t i = 0; i < recording_count; i++)
        recordings[i] = (decrest_recording){.model_path = operands.items[2 * i],
                                            .capture_path = operands.items[2 * i + 1]};
    options.target = cli_get_target();
    options.trace = cli_get_trace_options();

    decrest_calibration *calibration;
    decrest_status status =
        decrest_calibrate(recordings, recording_count, output_path, &options, &calibration, err);
    free(recordings);
    CLI_TRY(status);
    cli_log_warnings(calibration->warnings);
    *result = calibration;
    return DECREST_OK;
}

static void add_constant_cell(cli_table *table, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.3g", value);
    cli_table_add_right(table, text);
}

static void print_constants(const decrest_calibration *calibration)
{
    puts("\nConstants, estimated:");
    cli_table table = {0};
    cli_table_add_titles(&table, CLI_TITLES("", "fitted", "95% from", "to", "prior"));
    for (size_t i = 0; i < calibration->constant_count; i++) {
        const decrest_constant *constant = &calibration->constants[i];
        cli_table_add_left(&table, constant->key);
        if (isnan(constant->low)) {
            cli_table_add_right(&table, "kept");
            cli_table_add_right(&table, "");
            cli_table_add_right(&table, "");
        } else {
            add_constant_cell(&table, constant->value);
            add_constant_cell(&table, constant->low);
            add_constant_cell(&table, constant->high);
        }
        add_constant_cell(&table, constant->before);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void add_inference_row(cli_table *table, const char *title, decrest_outlook values)
{
    cli_table_add_left(table, title);
    cli_table_add_number(table, &cli_ms, values.latency_s);
    cli_table_add_number(table, &cli_amperes, values.peak_a);
    cli_table_add_number(table, &cli_unitless, values.papr);
    cli_table_end_row(table);
}

static void print_cpu_node_count(size_t count)
{
    if (count)
        printf("Nodes on the CPU: %zu. The fit attributes their time to the NPU.\n", count);
}

static void print_recording(const decrest_calibration_row *row)
{
    const decrest_inference *inference = row->trace.inference;
    decrest_outlook measured = {
        .latency_s = inference->latency_s.value,
        .peak_a = inference->peak.value,
        .papr = inference->papr.value,
    };
    putchar('\n');
    cli_print_line("%s, in %s:", row->model_path, row->trace.path);
    cli_table table = {0};
    cli_table_add_titles(&table, CLI_TITLES("", "latency ms", "peak A", "PAPR"));
    add_inference_row(&table, "measured", measured);
    add_inference_row(&table, "estimated, held out", row->held_out);
    add_inference_row(&table, "estimated, built in", row->built_in);
    cli_table_print(&table);
    if (!isnan(row->barrier_s))
        printf("Each barrier adds %.3g ms, measured.\n", row->barrier_s * 1e3);
    print_cpu_node_count(row->cpu_nodes);
    cli_print_notes(row->trace.notes);
}

static void print_ab_test(const decrest_ab_calibration_row *row)
{
    putchar('\n');
    cli_print_line("%s, in %s:", row->model_path, row->result_path);
    printf("Without barriers: %.3g ms measured; estimated %.3g ms before, and %.3g ms now.\n",
           row->latency_s * 1e3, row->prior_latency_s * 1e3, row->fitted_latency_s * 1e3);
    printf("Each barrier adds %.3g ms, +- %.2g ms, measured.\n", row->barrier_s * 1e3,
           row->barrier_margin_s * 1e3);
    print_cpu_node_count(row->cpu_node_count);
}

static void print_text(const void *result)
{
    const decrest_calibration *calibration = result;
    cli_print_paragraph(0, calibration->verdict);
    print_constants(calibration);
    for (size_t i = 0; i < calibration->row_count; i++)
        print_recording(&calibration->rows[i]);
    for (size_t i = 0; i < calibration->ab_test_count; i++)
        print_ab_test(&calibration->ab_tests[i]);
    cli_print_compile_counts(calibration->compiles, calibration->cache_hits);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_calibration_to_json(result, json, err);
}

const cli_command cli_calibrate = {
    .name = "calibrate",
    .operands = {"MODEL", "CAPTURE..."},
    .summary = "Fit the estimator's constants to captures of your device",
    .description = "Takes two or more models, each followed by a capture of its current, and "
                   "writes a device description for --device. Include a split model and its "
                   "original to measure the duration of a barrier. Reports each constant's "
                   "confidence interval, and the cross-validation error. If the captures do not "
                   "determine a constant, it fails and names the kind of model to add. A split "
                   "model's result file from ab-test may replace a capture. One is enough to fit "
                   "the latency and the duration of a pause, but no current.",
    .example = "decrest calibrate a.onnx a.jls b.onnx b.jls c.onnx c.jls -o lab.device",
    .groups = {&calibrate_group, &cli_target_group, &cli_capture_group},
    .run = run_calibrate,
    .print_text = print_text,
    .format_json = format_json,
};
