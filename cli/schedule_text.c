#include "schedule_text.h"

#include "table.h"
#include "text.h"

#include <math.h>

static cli_metrics get_schedule_metrics(const decrest_schedule *schedule)
{
    const decrest_profile *profile = &schedule->profile;
    decrest_origin origin = profile->origin;
    double longest_macs = schedule->superlayer_count ? schedule->superlayers[0].macs : 0;
    return (cli_metrics){{
        CLI_COMPILED("longest superlayer", &cli_gmac, longest_macs),
        CLI_COMPILED("total matrix work", &cli_gmac, schedule->macs),
        CLI_COMPILED("DRAM traffic", &cli_megabytes, schedule->dram_bytes),
        CLI_COMPILED("NPU graphs", &cli_integer, schedule->graphs),
        CLI_METRIC_WITH_FACTOR("latency", &cli_ms, origin, profile->latency_s,
                               schedule->latency_error_factor),
        CLI_METRIC_WITH_FACTOR("peak current", &cli_amperes, origin, profile->peak,
                               schedule->peak_error_factor),
        CLI_METRIC_WITH_FACTOR("peak-to-average (PAPR)", &cli_unitless, origin, profile->papr,
                               schedule->peak_error_factor),
        CLI_METRIC(isnan(schedule->onset_v) ? NULL : "throttles below", &cli_volts, origin,
                   schedule->onset_v),
    }};
}

void cli_print_schedule(const decrest_schedule *schedule, const decrest_schedule *split_schedule)
{
    cli_print_line("On %s (compiler %s):", schedule->soc_name, schedule->compiler);
    cli_table table = {0};
    cli_metrics columns[2] = {get_schedule_metrics(schedule)};
    if (split_schedule) {
        columns[1] = get_schedule_metrics(split_schedule);
        cli_table_add_titles(&table, CLI_TITLES("", "before", "after"));
    }
    cli_table_add_metric_rows(&table, columns, split_schedule ? 2 : 1);
    cli_table_print(&table);
}

static void add_tradeoff_cell(cli_table *table, const decrest_tradeoff *tradeoff)
{
    char text[64];
    snprintf(text, sizeof text, "%.2f (%.2f) %.2f", tradeoff->peak_a, tradeoff->bound_a,
             tradeoff->latency_s * 1e3);
    cli_table_add_right(table, text);
}

void cli_print_tradeoffs(const decrest_tradeoff *tradeoffs, size_t count,
                         decrest_strings diagnostics)
{
    size_t budget_count = 0;
    while (budget_count < count && tradeoffs[budget_count].mode == tradeoffs[0].mode)
        budget_count++;
    puts("\nPeak A (its bound) and latency ms by NPU mode, estimated without compiling barriers:");
    cli_table table = {0};
    cli_table_add_right(&table, "budget %");
    cli_table_add_right(&table, "barriers");
    for (size_t i = 0; i < count; i += budget_count)
        cli_table_add_right(&table, tradeoffs[i].mode);
    cli_table_end_row(&table);
    for (size_t row = 0; row < budget_count; row++) {
        cli_table_add_number(&table, &cli_integer, 100 * tradeoffs[row].latency_budget);
        cli_table_add_count(&table, tradeoffs[row].barrier_count);
        for (size_t i = row; i < count; i += budget_count)
            add_tradeoff_cell(&table, &tradeoffs[i]);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    for (size_t i = 0; i < diagnostics.count; i++) {
        putchar('\n');
        cli_print_paragraph(0, diagnostics.items[i]);
    }
}

void cli_print_estimate_sources(const decrest_schedule *schedules, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char text[512];
        snprintf(
            text, sizeof text,
            "Estimates for %s use the constants of %s. Their 95%% intervals, in brackets, span a "
            "factor of %.2f either way for each time, and %.2f for each current.",
            schedules[i].soc_name, schedules[i].device, schedules[i].latency_error_factor,
            schedules[i].peak_error_factor);
        putchar('\n');
        cli_print_paragraph(0, text);
    }
}

void cli_print_compile_counts(size_t compile_count, size_t cache_hit_count)
{
    printf("\nCompiles: %zu run, %zu from the cache.\n", compile_count, cache_hit_count);
}
