/* decrest simulate: compares power-management policies on a simulated device. One is decrest's
 * governor, whose advice is a power mode, an NPU performance mode, and whether to run the model's
 * barriers (nodes that idle the NPU to lower its peak current). A plan is a placement of the model
 * on the NPU, GPU and CPU. The onset voltage is the one below which the device throttles. */
#include "observer.h"
#include "shared_options.h"
#include "table.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <math.h>

enum { MAX_LISTED_CHANGES = 20 };

static decrest_status run_simulate(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_observer observer = cli_get_observer();
    decrest_simulation *simulation;
    CLI_TRY(decrest_simulate(operands.items[0], &observer, &simulation, err));
    *result = simulation;
    return DECREST_OK;
}

static cli_metrics get_policy_metrics(const decrest_simulated_run *run)
{
    static const cli_unit seconds = {.symbol = "s", .scale = 1};
    static const cli_unit millijoules = {.symbol = "mJ", .scale = 1e-3, .decimal_count = 1};
    return (cli_metrics){{
        CLI_SIMULATED("frames missed", &cli_percent, run->missed),
        CLI_SIMULATED("throughput", &cli_per_second, run->rate_hz),
        CLI_SIMULATED("latency", &cli_ms, run->latency_s),
        CLI_SIMULATED("jitter", &cli_percent, run->jitter),
        CLI_SIMULATED("energy per inference", &millijoules, run->energy_j),
        CLI_SIMULATED("max temperature", &cli_celsius, run->hottest_c),
        CLI_SIMULATED("thermal throttling", &seconds, run->heat_throttled_s),
        CLI_SIMULATED("current throttling", &seconds, run->current_throttled_s),
        CLI_SIMULATED("onset voltage", &cli_volts, run->onset_v),
        CLI_SIMULATED("shut down after", &seconds, run->off_s),
        CLI_SIMULATED("final charge", &cli_charge_percent, run->percent),
        CLI_SIMULATED("mode changes", &cli_integer, run->mode_changes),
        CLI_SIMULATED("plan changes", &cli_integer, run->plan_changes),
    }};
}

static void print_advice_changes(const decrest_simulation *simulation)
{
    size_t change_count = simulation->change_count;
    size_t row_count = change_count < MAX_LISTED_CHANGES ? change_count : MAX_LISTED_CHANGES;
    printf("\nChanges in the governor's advice (%zu of %zu):\n", row_count, change_count);
    cli_table table = {0};
    for (size_t i = 0; i < row_count; i++) {
        const decrest_advice *advice = &simulation->changes[i].advice;
        unsigned time_s = (unsigned)simulation->changes[i].time_s;
        char timestamp[32], reason[256];
        snprintf(timestamp, sizeof timestamp, "%u:%02u", time_s / 60, time_s % 60);
        snprintf(reason, sizeof reason, "%s%s%s%s", advice->reason, advice->restraint ? "; " : "",
                 advice->restraint ? advice->restraint : "",
                 advice->is_system_throttled ? "; the system throttles all units" : "");
        cli_table_add_right(&table, timestamp);
        cli_table_add_left(&table, decrest_mode_names()[advice->mode]);
        cli_table_add_left(&table, advice->npu_mode);
        cli_table_add_left(&table, advice->keeps_barriers ? "barriers" : "no barriers");
        cli_table_add_left(&table, reason);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static cli_metrics get_current_metrics(const decrest_multi_model_run *run)
{
    static const cli_unit seconds = {.symbol = "s", .scale = 1};
    return (cli_metrics){{
        CLI_SIMULATED("max summed peak", &cli_amperes, run->max_peak_a),
        CLI_SIMULATED("limit at that time", &cli_amperes,
                      isinf(run->limit_at_max_peak_a) ? NAN : run->limit_at_max_peak_a),
        CLI_SIMULATED("min margin to the limit", &cli_amperes,
                      isinf(run->min_margin_a) ? NAN : run->min_margin_a),
        CLI_SIMULATED("over the limit", &seconds, run->over_limit_s),
        CLI_SIMULATED("current throttling", &seconds, run->current_throttled_s),
        CLI_SIMULATED("shut down after", &seconds, run->off_s),
    }};
}

static cli_metrics get_model_metrics(const decrest_simulated_model *model)
{
    return (cli_metrics){{
        CLI_SIMULATED("  frames missed", &cli_percent, model->missed_fraction),
        CLI_SIMULATED("  throughput", &cli_per_second, model->rate_hz),
        CLI_SIMULATED("  mean latency", &cli_ms, model->mean_latency_s),
        CLI_SIMULATED("  max latency", &cli_ms, model->max_latency_s),
    }};
}

static void print_models(const decrest_simulation *simulation)
{
    const decrest_multi_model_run *shared = &simulation->shared_engine;
    const decrest_multi_model_run *independent = &simulation->independent_sessions;
    const cli_metrics columns[] = {get_current_metrics(shared), get_current_metrics(independent)};
    cli_table table = {0};
    cli_table_add_left(&table, "");
    cli_table_add_titles(&table, CLI_TITLES("shared engine", "independent sessions"));
    cli_table_add_metric_rows(&table, columns, 2);
    for (size_t i = 0; i < shared->model_count; i++) {
        const cli_metrics model_columns[] = {get_model_metrics(&shared->models[i]),
                                             get_model_metrics(&independent->models[i])};
        cli_table_add_left(&table, shared->models[i].name);
        cli_table_end_row(&table);
        cli_table_add_metric_rows(&table, model_columns, 2);
    }
    cli_table_print(&table);
    printf("\nThe first model alone:\n");
}

static void print_text(const void *result)
{
    const decrest_simulation *simulation = result;
    cli_metrics columns[DECREST_POLICIES];
    for (size_t policy = 0; policy < DECREST_POLICIES; policy++)
        columns[policy] = get_policy_metrics(&simulation->runs[policy]);
    cli_print_line("%s, for %.0f s:", simulation->name, simulation->duration_s);
    if (simulation->shared_engine.model_count)
        print_models(simulation);
    cli_table table = {0};
    cli_table_add_left(&table, "");
    cli_table_add_titles(&table, decrest_policy_names());
    cli_table_add_metric_rows(&table, columns, DECREST_POLICIES);
    cli_table_print(&table);
    print_advice_changes(simulation);
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    return decrest_simulation_to_json(result, json, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    return decrest_simulation_write_report(result, subject, path, err);
}

const cli_command cli_simulate = {
    .name = "simulate",
    .operands = {"SCENARIO"},
    .summary = "Simulate hours of battery discharge and heating in seconds",
    .description = "Runs the real planner and governor on a virtual clock, against a simulated "
                   "SoC, battery and heat sink, and compares them with four other policies. "
                   "SCENARIO is a JSON file, or one of voltage-sweep, discharge, heat, "
                   "cold-battery and three-models. The last runs several models through the "
                   "engine's admission control. Nothing is measured.",
    .example = "decrest simulate cold-battery",
    .groups = {&cli_report_group},
    .run = run_simulate,
    .print_text = print_text,
    .format_json = format_json,
    .write_report = write_report,
};
