/* decrest ab-test: compares a split model, which has barriers that pause the NPU, with its original
 * on this device. A block runs one of the two variants, and a pair is one block of each. */
#include "observer.h"
#include "platform.h"
#include "shared_options.h"
#include "table.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <math.h>

static decrest_ab_test_options options;

static const cli_option_group test_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--output",
         .short_flag = 'o',
         .value_name = "FILE",
         .help = "the result file, which is resumed if it exists (default: the model's file name "
                 "plus .abtest)",
         .field = "output_path",
         .string = &options.output_path},
        {.flag = "--rate",
         .value_name = "N",
         .help = "inferences per second (default: 30)",
         .field = "rate_hz",
         .number = &options.rate_hz,
         .unit = &cli_unitless,
         .is_positive = true},
        {.flag = "--block",
         .value_name = "SECONDS",
         .help = "the measured duration of a block (default: 5)",
         .field = "block_s",
         .number = &options.block_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {.flag = "--pairs",
         .value_name = "N",
         .help = "stop when the file has N pairs (default: no limit on a discharging battery, and "
                 "otherwise 30)",
         .field = "max_pair_count",
         .integer = &options.max_pair_count,
         .is_positive = true},
        {.flag = "--min-charge",
         .value_name = "PERCENT",
         .help = "stop at this state of charge, which must be at least 5 (default: 10, or just "
                 "above the system's own throttling)",
         .field = "min_charge_percent",
         .number = &options.min_charge_percent,
         .unit = &cli_charge_percent,
         .is_positive = true},
        {.flag = "--npu-mode",
         .value_name = "MODE",
         .help = "burst (the default), high_performance, power_saver or low_power_saver",
         .field = "npu_mode",
         .string = &options.npu_mode},
        {.flag = "--seed",
         .value_name = "N",
         .help = "the seed of the order within the pairs (default: 0)",
         .field = "seed",
         .integer = &options.seed},
        {.flag = "--sysfs",
         .value_name = "DIRECTORY",
         .help = "read the sensors from this directory instead of /sys",
         .field = "sysfs",
         .string = &options.sysfs},
        {0},
    },
};

static const cli_option_group session_group = {
    "Session options",
    (const cli_option[]){
        {.flag = "--unit",
         .value_name = "UNIT",
         .help = "cpu for a dry run, or any other unit of run --units (default: the hardware NPU)",
         .field = "unit",
         .string = &options.unit},
        {.flag = "--unit-option",
         .value_name = "UNIT.KEY=VALUE",
         .help = "an option for the unit's execution provider; repeatable",
         .field = "unit_options",
         .list = &options.unit_options},
        {.flag = "--inputs",
         .value_name = "[NAME=]FILE",
         .help = "a .npy file of stacked samples for an input; repeatable (default: seeded noise)",
         .field = "inputs",
         .list = &options.inputs},
        {.flag = "--dim",
         .value_name = "NAME=N",
         .help = "the size of a dynamic dimension; repeatable",
         .field = "dims",
         .list = &options.dims},
        {.flag = "--tolerance",
         .value_name = "PERCENT",
         .help = "the maximum RMS error of the split model's output relative to the original's "
                 "(default: as for run)",
         .field = "tolerance",
         .number = &options.tolerance,
         .unit = &cli_percent,
         .is_positive = true},
        {.flag = "--cache",
         .value_name = "DIRECTORY",
         .help = "the cache of compiled models (default: $XDG_CACHE_HOME/decrest)",
         .field = "cache_folder",
         .string = &options.cache_folder},
        {.flag = "--no-cache",
         .help = "neither read nor write the cache",
         .field = "no_cache",
         .is_set = &options.no_cache},
        {0},
    },
};

static decrest_status run_ab_test(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_ab_test_result *test;
    options.observer = cli_get_observer();
    int saved_stdout = cli_redirect_stdout_to_stderr();
    decrest_status status = decrest_ab_test(operands.items[0], &options, &test, err);
    cli_restore_stdout(saved_stdout);
    *result = test;
    return status;
}

/* Adds no row if neither variant has a value. */
static void add_metric_row(cli_table *table, const decrest_ab_band *band, const char *label,
                           const cli_unit *unit, size_t offset)
{
    const decrest_ab_metrics *columns[] = {&band->original, &band->split, &band->difference,
                                           &band->margin};
    double values[CLI_ARRAY_SIZE(columns)];
    for (size_t i = 0; i < CLI_ARRAY_SIZE(columns); i++)
        values[i] = *(const double *)((const char *)columns[i] + offset);
    if (isnan(values[0]) && isnan(values[1]))
        return;
    cli_table_add_left(table, label);
    for (size_t i = 0; i < CLI_ARRAY_SIZE(columns); i++)
        cli_table_add_number(table, unit, values[i]);
    cli_table_add_left(table, unit->symbol);
    cli_table_end_row(table);
}

static void print_band(const char *title, const decrest_ab_band *band)
{
    static const struct {
        const char *label;
        const cli_unit *unit;
        size_t offset;
    } rows[] = {
        {"median latency", &cli_precise_ms, offsetof(decrest_ab_metrics, p50_latency_s)},
        {"90th percentile", &cli_precise_ms, offsetof(decrest_ab_metrics, p90_latency_s)},
        {"99th percentile", &cli_precise_ms, offsetof(decrest_ab_metrics, p99_latency_s)},
        {"slow runs", &cli_percent, offsetof(decrest_ab_metrics, slow_fraction)},
        {"NPU clock limited", &cli_percent, offsetof(decrest_ab_metrics, throttled_fraction)},
        {"current limiter alarms", &cli_unitless,
         offsetof(decrest_ab_metrics, bcl_interrupt_count)},
        {"minimum voltage", &cli_volts, offsetof(decrest_ab_metrics, min_voltage_v)},
        {"temperature", &cli_celsius, offsetof(decrest_ab_metrics, max_temperature_c)},
    };
    printf("\n%s, measured; pairs: %zu, p: %.3f, outcome: %s\n", title, band->pair_count,
           band->p_value, decrest_ab_outcome_names()[band->outcome]);
    cli_table table = {0};
    cli_table_add_titles(&table, CLI_TITLES("", "original", "split", "difference", "+- 95%"));
    for (size_t i = 0; i < CLI_ARRAY_SIZE(rows); i++)
        add_metric_row(&table, band, rows[i].label, rows[i].unit, rows[i].offset);
    cli_table_print(&table);
}

static void print_text(const void *result)
{
    const decrest_ab_test_result *test = result;
    cli_print_paragraph(0, test->verdict);
    if (test->overall.pair_count)
        print_band("Overall", &test->overall);
    for (size_t i = 0; test->band_count > 1 && i < test->band_count; i++) {
        char title[32];
        snprintf(title, sizeof title, "%.0f%% to %.0f%% charge", test->bands[i].max_charge_percent,
                 test->bands[i].min_charge_percent);
        print_band(title, &test->bands[i]);
    }
    putchar('\n');
    if (test->output_error == 0)
        puts("The variants' outputs are equal.");
    cli_print_notes(test->notes);
    if (test->stop_reason) {
        cli_print_labeled_paragraph("Stopped: ", test->stop_reason);
        cli_print_line("The blocks are in %s.", test->path);
    }
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_ab_test_result_to_json(result, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_ab_test_result_write_report(result, subject, path, err);
}

const cli_command cli_ab_test = {
    .name = "ab-test",
    .operands = {"MODEL"},
    .summary = "Test on this device whether a split reduces throttling",
    .description =
        "Runs a split model with and without its barriers, in pairs of blocks in random order, at "
        "a fixed rate and NPU mode, while the battery discharges. Needs no power meter. Checks "
        "that the outputs are equal, and reports the paired differences in latency, slow runs and "
        "throttling signals by state of charge. Each block is saved at once, and the same command "
        "resumes an interrupted test. If MODEL is a result file, it is only analysed.",
    .example = "decrest ab-test out.onnx --rate 30 --report ab.html",
    .groups = {&test_group, &session_group, &cli_report_group},
    .run = run_ab_test,
    .print_text = print_text,
    .format_json = format_json,
    .write_report = write_report,
};
