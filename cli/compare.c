/* decrest compare: compares the inferences in captures, which are recordings of supply current or
 * power. PAPR is the peak-to-average power ratio. The voltage margin is the distance from the
 * supply voltage down to the voltage at which the device throttles. */
#include "shared_options.h"
#include "trace_text.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <math.h>

static const char *device_path;

static const cli_option_group compare_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--device",
         .value_name = "FILE",
         .help = "a device description, for the voltage margin gained",
         .field = "device_path",
         .string = &device_path},
        {0},
    },
};

static decrest_status run_compare(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_trace_options options = cli_get_trace_options();
    options.device_path = device_path;
    decrest_compare_result *comparison;
    CLI_TRY(decrest_compare(operands, &options, &comparison, err));
    *result = comparison;
    return DECREST_OK;
}

static cli_summary build_ratio_summary(const decrest_ratios *ratios,
                                       const decrest_inference *baseline)
{
    static const cli_unit ratio_unit = {.symbol = "", .scale = 1, .decimal_count = 3};
    const cli_summary_statistics statistics = {{
        [CLI_SUMMARY_LATENCY] = ratios->latency,
        [CLI_SUMMARY_PEAK] = ratios->peak,
        [CLI_SUMMARY_MEAN] = ratios->mean,
        [CLI_SUMMARY_POWER] = ratios->power,
        [CLI_SUMMARY_PAPR] = ratios->papr,
        [CLI_SUMMARY_ENERGY] = ratios->energy,
    }};
    cli_summary summary = cli_build_summary(&statistics, baseline);
    for (size_t i = 0; i < CLI_SUMMARY_METRIC_COUNT; i++)
        summary.values.items[i].unit = &ratio_unit;
    return summary;
}

static void add_summary_rows(cli_table *table, const char *title, const cli_summary *summary)
{
    cli_table_add_left(table, title);
    cli_table_add_metric_values(table, &summary->values);
    cli_table_end_row(table);
    cli_table_add_right(table, "95% CI, +-%");
    cli_table_add_metric_values(table, &summary->relative_margins);
    cli_table_end_row(table);
}

static void print_summaries(const decrest_compare_result *comparison)
{
    const decrest_inference *baseline = comparison->traces[0].inference;
    cli_table table = {0};
    cli_table_add_left(&table, "");
    for (size_t i = 0; i < comparison->count; i++) {
        const decrest_trace_result *trace = &comparison->traces[i];
        cli_summary_statistics statistics = cli_get_summary_statistics(trace->inference);
        cli_summary summary = cli_build_summary(&statistics, baseline);
        if (i == 0)
            cli_table_add_metric_header(&table, &summary.values, NULL);
        add_summary_rows(&table, trace->path, &summary);
        if (i > 0) {
            summary = build_ratio_summary(&comparison->ratios[i], baseline);
            add_summary_rows(&table, "ratio to the first", &summary);
        }
    }
    cli_table_print(&table);
}

static void print_margin_gain(const decrest_ratios *ratios)
{
    decrest_statistic gain_v = ratios->margin_gained_v;
    if (isnan(gain_v.value)) {
        puts("The voltage margin gained needs --device, or a voltage in both captures.");
        return;
    }
    printf("Voltage margin gained: %.0f mV", gain_v.value * 1e3);
    if (!isnan(gain_v.margin))
        printf(" +- %.1f, estimated.\n", gain_v.margin * 1e3);
    else if (isnan(ratios->peak.margin))
        puts(", estimated. For an interval, record more inferences.");
    else
        puts(", estimated, with no interval: the device description has none.\n"
             "decrest fit writes a description with the slope's interval.");
}

static void print_text(const void *result)
{
    const decrest_compare_result *comparison = result;
    print_summaries(comparison);
    for (size_t i = 0; i < comparison->count; i++) {
        const decrest_trace_result *trace = &comparison->traces[i];
        putchar('\n');
        cli_print_line("%s, averaged over %zu of %zu inferences:", trace->path,
                       trace->inference->folded, trace->inference->count);
        cli_print_window_and_idle(trace->inference);
        if (i > 0)
            print_margin_gain(&comparison->ratios[i]);
        cli_print_notes(trace->notes);
    }
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_compare_result_to_json(result, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_compare_result_write_report(result, subject, path, err);
}

const cli_command cli_compare = {
    .name = "compare",
    .operands = {"BEFORE", "AFTER..."},
    .summary = "Compare the inferences in two or more captures",
    .description = "Analyzes each capture as trace does. Prints latency, peak, power, PAPR and "
                   "energy, their ratios to the first capture's, and the voltage margin gained. "
                   "Fails if the captures differ in averaging window, unit or idle subtraction.",
    .example = "decrest compare before.jls after.jls --device devices/xperia-1-vi.device",
    .groups = {&compare_group, &cli_capture_group, &cli_report_group},
    .run = run_compare,
    .print_text = print_text,
    .format_json = format_json,
    .write_report = write_report,
};
