#include "run_text.h"

#include "advice_text.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_REJECTIONS = 5 };

static void print_plan(const decrest_runtime_report *runtime)
{
    static const cli_unit error_percent = {.symbol = "%", .scale = 0.01, .decimal_count = 4};
    puts("Plan, for the last request:");
    cli_table table = {0};
    cli_table_add_left(&table, "unit");
    for (size_t i = 0; i < runtime->plan_count; i++) {
        const decrest_segment *segment = &runtime->plan[i];
        cli_metrics metrics = {{
            CLI_COMPILED("stages", &cli_integer, segment->stage_count),
            CLI_MEASURED("time", &cli_precise_ms, segment->time_s),
            CLI_MEASURED("error", &error_percent, segment->error),
            CLI_COMPILED("nodes left to CPU", &cli_integer, segment->cpu_nodes),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("first", "last"));
        cli_table_add_left(&table, segment->unit);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, segment->first_node);
        cli_table_add_left(&table, segment->last_node);
        if (segment->has_barriers)
            cli_table_add_left(&table, "with barriers");
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    if (runtime->cpu_worker_count)
        printf("  Replicas: %u CPU worker%s, with %u thread%s each\n", runtime->cpu_worker_count,
               runtime->cpu_worker_count == 1 ? "" : "s", runtime->cpu_thread_count,
               runtime->cpu_thread_count == 1 ? "" : "s");
}

static void print_units(const decrest_runtime_report *runtime)
{
    puts("\nUnit usage:");
    cli_table table = {0};
    cli_table_add_left(&table, "unit");

    /* Absent units, which have no provider, are listed last. */
    for (size_t i = 0; i < runtime->unit_count && runtime->units[i].provider; i++) {
        const decrest_unit_report *unit = &runtime->units[i];
        cli_metrics metrics = {{
            CLI_MEASURED("runs", &cli_integer, unit->runs),
            CLI_MEASURED("failures", &cli_integer, unit->failures),
            CLI_MEASURED("busy", &cli_seconds, unit->busy_s),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("provider"));
        cli_table_add_left(&table, unit->name);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, unit->provider);
        if (unit->is_software)
            cli_table_add_left(&table, "emulated: its timings do not reflect hardware");
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    for (size_t i = 0; i < runtime->unit_count; i++)
        if (runtime->units[i].trouble)
            cli_print_line("  %s: %s", runtime->units[i].name, runtime->units[i].trouble);
}

/* Skips a segment whose reason repeats that of the previous line. */
static void print_rejected_segments(const decrest_runtime_report *runtime)
{
    size_t rejected_count = 0, listed_count = 0;
    const char *previous_reason = "";
    for (size_t i = 0; i < runtime->tried_count; i++) {
        const decrest_segment *segment = &runtime->tried[i];
        if (!segment->refusal)
            continue;
        rejected_count++;
        if (listed_count == MAX_LISTED_REJECTIONS || strcmp(segment->refusal, previous_reason) == 0)
            continue;
        if (listed_count == 0)
            puts("\nRejected segments:");
        cli_print_line("  %s, from %s to %s: %s", segment->unit, segment->first_node,
                       segment->last_node, segment->refusal);
        previous_reason = segment->refusal;
        listed_count++;
    }
    if (rejected_count > listed_count)
        printf("  and %zu more, which --json lists\n", rejected_count - listed_count);
}

/* Rows that only some models need are included if `is_workload`. */
static cli_metrics get_statistics(const decrest_loadgen_result *load, bool is_workload)
{
    bool has_rate = load->rate_hz > 0, has_deadline = load->deadline_s > 0;
    return (cli_metrics){{
        CLI_MEASURED("latency p50", &cli_precise_ms, load->p50_latency_s),
        CLI_MEASURED("latency p90", &cli_precise_ms, load->p90_latency_s),
        CLI_MEASURED("latency p99", &cli_precise_ms, load->p99_latency_s),
        CLI_MEASURED("latency max", &cli_precise_ms, load->max_latency_s),
        CLI_MEASURED("throughput", &cli_per_second, load->throughput_per_s),
        CLI_MEASURED("served", &cli_integer, load->served_count),
        CLI_MEASURED("dropped", &cli_integer, load->dropped_count),
        CLI_MEASURED(is_workload ? "failed" : NULL, &cli_integer, load->failed_count),
        CLI_MEASURED(is_workload || has_rate ? "delayed" : NULL, &cli_integer,
                     has_rate ? (double)load->delayed_count : NAN),
        CLI_MEASURED(is_workload || has_deadline ? "missed deadline" : NULL, &cli_integer,
                     has_deadline ? (double)load->missed_deadline_count : NAN),
        CLI_MEASURED("plan changes", &cli_integer, load->runtime.plan_changes),
        CLI_MEASURED("copied", &cli_megabytes, load->runtime.copied_bytes),
        CLI_ESTIMATED("weight memory", &cli_megabytes, load->runtime.weight_bytes),
    }};
}

static void print_current_check(const decrest_current_check *check)
{
    bool has_limit = isfinite(check->min_limit_a);
    cli_metrics metrics = {{
        CLI_ESTIMATED("lowest limit", &cli_amperes, has_limit ? check->min_limit_a : NAN),
        CLI_ESTIMATED("max peak", &cli_amperes, check->max_peak_a),
        CLI_ESTIMATED("max peak in an overlap", &cli_amperes,
                      check->overlap_count ? check->max_overlap_peak_a : NAN),
        CLI_MEASURED("overlaps", &cli_integer, check->overlap_count),
        CLI_ESTIMATED(has_limit ? "overlaps over the limit" : NULL, &cli_integer,
                      check->over_limit_count),
        CLI_ESTIMATED(has_limit ? "single runs over the limit" : NULL, &cli_integer,
                      check->solo_over_limit_count),
    }};
    puts("\nSummed peak current of concurrent runs:");
    cli_table table = {0};
    cli_table_add_metric_rows(&table, &metrics, 1);
    cli_table_print(&table);
}

static void print_runtime(const decrest_loadgen_result *load)
{
    print_plan(&load->runtime);
    print_units(&load->runtime);
    print_rejected_segments(&load->runtime);
    putchar('\n');
    cli_print_advice(&load->advice);
}

void cli_print_loadgen_result(const decrest_loadgen_result *load)
{
    print_runtime(load);
    printf("\nWith %u in flight:\n", load->in_flight);
    cli_metrics metrics = get_statistics(load, false);
    cli_table table = {0};
    cli_table_add_metric_rows(&table, &metrics, 1);
    cli_table_print(&table);
    if (isfinite(load->current->min_limit_a))
        print_current_check(load->current);
}

static void print_workload_statistics(const decrest_workload_result *workload)
{
    printf("All models, %zu requests in %.2f s:\n", workload->served_count, workload->elapsed_s);
    cli_metrics *columns = cli_check_alloc(calloc(workload->model_count + 1, sizeof *columns));
    cli_table table = {0};
    cli_table_add_left(&table, "");
    for (size_t i = 0; i < workload->model_count; i++) {
        cli_table_add_right(&table, workload->models[i].name);
        columns[i] = get_statistics(&workload->models[i], true);
    }
    cli_table_end_row(&table);
    cli_table_add_metric_rows(&table, columns, workload->model_count);
    cli_table_print(&table);
    free(columns);
}

void cli_print_workload_result(const decrest_workload_result *workload)
{
    for (size_t i = 0; i < workload->model_count; i++) {
        const decrest_loadgen_result *load = &workload->models[i];
        cli_print_line("== %s: priority %d, %u in flight ==", load->name, load->priority,
                       load->in_flight);
        print_runtime(load);
        putchar('\n');
    }
    print_workload_statistics(workload);
    print_current_check(&workload->current);
}
