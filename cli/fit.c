/* decrest fit: fits a line to the onset (the supply voltage below which a device throttles) against
 * a model's peak current. A variant is one version of a model, measured by decrest sweep. */
#include "shared_options.h"
#include "table.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <math.h>

static decrest_fit_options options;

static const cli_option_group fit_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--output",
         .short_flag = 'o',
         .value_name = "FILE",
         .help = "write a device description with the onset line, if it is significant",
         .field = "output_path",
         .string = &options.output_path},
        {.flag = "--device",
         .value_name = "FILE",
         .help = "the device description from which --output copies its other keys",
         .field = "device_path",
         .string = &options.device_path},
        {0},
    },
};

static decrest_status run_fit(decrest_strings operands, void **result, decrest_error *err)
{
    if (options.device_path && !options.output_path)
        return cli_fail(err, DECREST_BAD_ARGUMENT,
                        "--device is only read; name the new description with -o");
    decrest_fit_result *fit;
    CLI_TRY(decrest_fit(operands, &options, &fit, err));
    *result = fit;
    return DECREST_OK;
}

static void print_variants(const decrest_fit_result *fit)
{
    cli_table table = {0};
    for (size_t i = 0; i < fit->variant_count; i++) {
        const decrest_fit_variant *variant = &fit->variants[i];
        cli_metrics metrics = {{
            CLI_METRIC("peak", &cli_amperes, fit->origin, variant->peak_a),
            CLI_METRIC("mean onset", &cli_volts, fit->origin, variant->onset_v),
            CLI_METRIC("onsets", &cli_integer, fit->origin, variant->onsets),
        }};
        if (i == 0) {
            cli_table_add_left(&table, "variant");
            cli_table_add_metric_header(&table, &metrics, NULL);
        }
        cli_table_add_left(&table, variant->name);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static cli_metrics get_line_metrics(double slope_v_per_a, double intercept_v, decrest_origin origin)
{
    static const cli_unit volts_per_ampere = {.symbol = "V/A", .scale = 1, .decimal_count = 4};
    return (cli_metrics){{
        CLI_METRIC("slope", &volts_per_ampere, origin, slope_v_per_a),
        CLI_METRIC("intercept", &cli_volts, origin, intercept_v),
    }};
}

static void print_onset_line(const decrest_fit_result *fit)
{
    decrest_origin origin = fit->origin == DECREST_MEASURED ? DECREST_ESTIMATED : fit->origin;
    decrest_statistic slope = fit->slope_v_per_a, intercept = fit->intercept_v;
    const cli_metrics columns[] = {
        get_line_metrics(slope.value, intercept.value, origin),
        get_line_metrics(slope.value - slope.margin, intercept.value - intercept.margin, origin),
        get_line_metrics(slope.value + slope.margin, intercept.value + intercept.margin, origin),
    };
    puts("\nOnset against peak current:");
    cli_table table = {0};
    cli_table_add_titles(&table, CLI_TITLES("", "value", "95% from", "to"));
    cli_table_add_metric_rows(&table, columns, CLI_ARRAY_SIZE(columns));
    cli_table_print(&table);
}

static void print_text(const void *result)
{
    const decrest_fit_result *fit = result;
    print_variants(fit);
    if (fit->line_count)
        print_onset_line(fit);
    if (!isnan(fit->shutdown_v))
        printf("\nThe device shut down at %.3f V, %s.\n", fit->shutdown_v,
               decrest_origin_name(fit->origin));
    if (fit->notes.count)
        putchar('\n');
    cli_print_notes(fit->notes);
    if (options.output_path)
        cli_print_line("Wrote %s.", options.output_path);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_fit_result_to_json(result, &options, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_fit_result_write_report(result, subject, path, err);
}

const cli_command cli_fit = {
    .name = "fit",
    .operands = {"CSV..."},
    .summary = "Fit the throttling onset voltage against the peak current",
    .description = "Reads the files that sweep writes, or tables with the columns peak_a and "
                   "onset_v. Finds the voltage at which throttling begins in each sweep pass, and "
                   "fits a line. Its 95% confidence interval requires three or more distinct "
                   "peaks. The JSON also has each variant's latency against voltage.",
    .example = "decrest fit sweep.csv -o phone.device",
    .groups = {&fit_group, &cli_report_group},
    .run = run_fit,
    .print_text = print_text,
    .format_json = format_json,
    .write_report = write_report,
};
