/* decrest sweep: lowers a bench supply's voltage in steps, to find the onset: the voltage below
 * which the device throttles. A variant is one version of a model, and a pass (decrest_descent) is
 * one descending sequence of voltage steps for one variant. */
#include "command.h"
#include "observer.h"
#include "platform.h"
#include "table.h"

#include <decrest/results.h>

#include <stdlib.h>
#include <string.h>

static decrest_sweep_options options;

static const cli_option_group setup_group = {
    "Setup options (required; --dry-run needs only the four numeric ones)",
    (const cli_option[]){
        {.flag = "--supply",
         .value_name = "ADDRESS",
         .help = "a Rigol DP800 power supply: HOST, HOST:PORT or /dev/usbtmcN",
         .field = "address",
         .string = &options.address},
        {.flag = "--channel",
         .value_name = "N",
         .help = "the channel that powers the device",
         .field = "channel",
         .integer = &options.channel},
        {.flag = "--from",
         .value_name = "V",
         .help = "the start voltage, which is restored at the end; at most 4.4",
         .field = "from_v",
         .number = &options.from_v,
         .unit = &cli_volts},
        {.flag = "--to",
         .value_name = "V",
         .help = "the lowest voltage",
         .field = "to_v",
         .number = &options.to_v,
         .unit = &cli_volts},
        {.flag = "--limit",
         .value_name = "A",
         .help = "the supply's current limit",
         .field = "limit_a",
         .number = &options.limit_a,
         .unit = &cli_amperes},
        {.flag = "--cell-removed",
         .help = "confirm that the device's battery cell is removed",
         .field = "is_cell_removed",
         .is_set = &options.is_cell_removed},
        {.flag = "--command",
         .value_name = "COMMAND",
         .help = "the shell command that runs inferences on the device and prints their latencies, "
                 "unless the variant has its own; see examples/adb_probe.sh",
         .field = "command",
         .string = &options.command},
        {.flag = "--output",
         .short_flag = 'o',
         .value_name = "FILE.csv",
         .help = "the file to which each step is appended; an incomplete sweep in it is resumed",
         .field = "output_path",
         .string = &options.output_path},
        {0},
    },
};

static const cli_option_group safety_group = {
    "Safety options",
    (const cli_option[]){
        {.flag = "--dry-run",
         .help = "print the supply commands, without contacting the supply or the device",
         .field = "is_dry_run",
         .is_set = &options.is_dry_run},
        {.flag = "--shutdown",
         .value_name = "V",
         .help = "the device's shutdown voltage; the sweep stays 30 mV above it (default: from "
                 "--device, or 3.22)",
         .field = "shutdown_v",
         .number = &options.shutdown_v,
         .unit = &cli_volts,
         .is_positive = true},
        {.flag = "--device",
         .value_name = "FILE",
         .help = "a device description, for its shutdown_v",
         .field = "device_path",
         .string = &options.device_path},
        {.flag = "--allow-shutdown",
         .help = "go down to --to even if the device may shut down",
         .field = "allows_shutdown",
         .is_set = &options.allows_shutdown},
        {.flag = "--timeout",
         .value_name = "S",
         .help = "the timeout for a reply from the supply",
         .field = "timeout_s",
         .number = &options.timeout_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {.flag = "--pace",
         .value_name = "MS",
         .help = "the delay after each setting",
         .field = "pace_s",
         .number = &options.pace_s,
         .unit = &cli_ms},
        {.flag = "--time-limit",
         .value_name = "S",
         .help = "the timeout for the device to run a step, cool down or reboot",
         .field = "time_limit_s",
         .number = &options.time_limit_s,
         .unit = &cli_seconds,
         .is_positive = true},
        {0},
    },
};

static const cli_option_group protocol_group = {
    "Protocol options",
    (const cli_option[]){
        {.flag = "--step",
         .value_name = "MV",
         .help = "the voltage step",
         .field = "step_v",
         .number = &options.step_v,
         .unit = &cli_millivolts,
         .is_positive = true},
        {.flag = "--runs",
         .value_name = "N",
         .help = "the number of inferences per step",
         .field = "runs",
         .integer = &options.runs,
         .is_positive = true},
        {.flag = "--repeats",
         .value_name = "N",
         .help = "the number of sweep passes per variant",
         .field = "repeats",
         .integer = &options.repeats,
         .is_positive = true},
        {.flag = "--power",
         .value_name = "W",
         .help = "the mean power of every variant, set by the delay between inferences",
         .field = "power_w",
         .number = &options.power_w,
         .unit = &cli_watts,
         .is_positive = true},
        {.flag = "--slowdown",
         .value_name = "PERCENT",
         .help = "the latency increase over the first step that counts as throttling",
         .field = "slowdown",
         .number = &options.slowdown,
         .unit = &cli_percent,
         .is_positive = true},
        {.flag = "--cool",
         .value_name = "S",
         .help = "the cool-down time before each step",
         .field = "cool_s",
         .number = &options.cool_s,
         .unit = &cli_seconds},
        {.flag = "--cool-to",
         .value_name = "C",
         .help = "after --cool, also wait until the device cools to this temperature",
         .field = "cool_c",
         .number = &options.cool_c,
         .unit = &cli_celsius,
         .is_positive = true},
        {.flag = "--curve",
         .help = "continue below the onset, to record latency against voltage",
         .field = "wants_curve",
         .is_set = &options.wants_curve},
        {0},
    },
};

static void set_defaults(void)
{
    options = decrest_sweep_defaults();
}

/* Parses ",NUMBER" at the start of *text, and advances past it. */
static bool consume_number(const char **text, double *number)
{
    char *end;
    if (**text != ',')
        return false;
    *number = strtod(*text + 1, &end);
    bool is_number = end != *text + 1 && (!*end || *end == ',');
    *text = end;
    return is_number;
}

static bool has_leading_number(const char *text)
{
    double number;
    return consume_number(&text, &number);
}

/* The caller frees variant->name, even on failure. */
static decrest_status parse_variant(const char *operand, decrest_sweep_variant *variant,
                                    decrest_error *err)
{
    size_t name_length = strcspn(operand, ",");
    const char *remaining = operand + name_length;
    variant->name = cli_check_alloc(strndup(operand, name_length));

    /* A third number indicates a decimal comma, so it is not accepted as the command. */
    double energy_mj;
    if (!consume_number(&remaining, &variant->peak_a) || !consume_number(&remaining, &energy_mj) ||
        has_leading_number(remaining))
        return cli_fail(err, DECREST_BAD_ARGUMENT,
                        "invalid variant \"%s\"; expected NAME,PEAK_A,ENERGY_MJ[,COMMAND], as in "
                        "base,3.12,88.6",
                        operand);
    variant->energy_j = energy_mj / 1e3;
    variant->command = *remaining && remaining[1] ? remaining + 1 : NULL;
    return DECREST_OK;
}

static decrest_status run_sweep(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_sweep_variant *variants = cli_check_alloc(calloc(operands.count, sizeof *variants));
    decrest_status status = DECREST_OK;
    for (size_t i = 0; i < operands.count && status == DECREST_OK; i++)
        status = parse_variant(operands.items[i], &variants[i], err);
    options.variants = variants;
    options.variant_count = operands.count;
    options.observer = cli_get_observer();
    cli_cancel_on_all_signals(); /* only cancellation restores the voltage */

    decrest_sweep_result *sweep = NULL;
    if (status == DECREST_OK)
        status = decrest_sweep(&options, &sweep, err);
    *result = sweep;
    for (size_t i = 0; i < operands.count; i++)
        free((void *)variants[i].name);
    free(variants);
    return status;
}

static void print_dry_run(const decrest_sweep_result *sweep)
{
    puts("Dry run. The longest pass would send these settings, and read each back:");
    for (size_t i = 0; i < sweep->commands.count; i++)
        cli_print_line("  %s", sweep->commands.items[i]);
    printf("In total, at most %zu steps down to %.3f V, and %.0f minutes (estimated).\n",
           sweep->most_steps, sweep->lowest_v, sweep->most_s / 60);
}

static void print_passes(const decrest_sweep_result *sweep)
{
    cli_table table = {0};
    for (size_t i = 0; i < sweep->descent_count; i++) {
        const decrest_descent *pass = &sweep->descents[i];
        cli_metrics metrics = {{
            CLI_METRIC("peak", &cli_amperes, sweep->origin, pass->peak_a),
            CLI_METRIC("onset", &cli_volts, sweep->origin, pass->onset_v),
        }};
        if (i == 0) {
            cli_table_add_left(&table, "variant");
            cli_table_add_right(&table, "repeat");
            cli_table_add_metric_header(&table, &metrics, NULL);
        }
        cli_table_add_left(&table, pass->variant);
        cli_table_add_count(&table, pass->repeat);
        cli_table_add_metric_values(&table, &metrics);
        if (pass->no_onset)
            cli_table_add_left(&table, pass->no_onset);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    putchar('\n');
    cli_print_line("%s has %zu steps, for decrest fit. The supply is set to %.3f V again.",
                   options.output_path, sweep->steps, options.from_v);
}

static void print_text(const void *result)
{
    const decrest_sweep_result *sweep = result;
    if (options.is_dry_run)
        print_dry_run(sweep);
    else
        print_passes(sweep);
    if (sweep->notes.count)
        putchar('\n');
    cli_print_notes(sweep->notes);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_sweep_result_to_json(result, &options, json, err);
}

const cli_command cli_sweep = {
    .name = "sweep",
    .operands = {"VARIANT..."},
    .summary = "Lower a device's supply voltage until it throttles",
    .description = "A bench power supply replaces the battery: read docs/bench.md first. Each "
                   "VARIANT is NAME,PEAK_A,ENERGY_MJ[,COMMAND], with the peak current and the "
                   "energy per inference that trace measured. After an error or a signal, the "
                   "supply returns to --from. SIGKILL, a crash or a power failure leaves the "
                   "voltage low; repeat the command to restore it and resume.",
    .example = "decrest sweep base,3.1,89 --channel 1 --from 3.8 --to 3.3 --limit 3 --dry-run",
    .groups = {&setup_group, &safety_group, &protocol_group},
    .set_defaults = set_defaults,
    .run = run_sweep,
    .print_text = print_text,
    .format_json = format_json,
};
