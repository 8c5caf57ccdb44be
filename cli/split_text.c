#include "split_text.h"

#include "schedule_text.h"
#include "text.h"
#include "trace_text.h"

#include <decrest/split.h>

static void print_barriers(const decrest_split_result *split)
{
    puts("\nBarriers, each found in the compiled schedule:");
    cli_table table = {0};
    for (size_t i = 0; i < split->barrier_count; i++) {
        const decrest_barrier *barrier = &split->barriers[i];
        cli_metrics metrics = {{
            CLI_ESTIMATED("idle", &cli_precise_ms, barrier->pause_s),
            CLI_ESTIMATED("at", &cli_ms, barrier->at_s),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("after", "tensor"));
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, barrier->place.after);
        cli_table_add_left(&table, barrier->place.tensor);
        if (barrier->first_row || barrier->first_channel) {
            char offset[32];
            snprintf(offset, sizeof offset, "from %s %u", barrier->first_row ? "row" : "channel",
                     barrier->first_row + barrier->first_channel);
            cli_table_add_left(&table, offset);
        }
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_rounds(const decrest_split_result *split)
{
    static const char *const outcome_labels[] = {
        [DECREST_ORIGINAL] = "the original",       [DECREST_BETTER] = "better",
        [DECREST_NO_BETTER] = "no better",         [DECREST_TOO_SLOW] = "over the budget",
        [DECREST_WRONG_OUTPUTS] = "wrong outputs",
    };
    const decrest_inference *original_inference = split->rounds[0].trace.inference;
    const cli_unit *peak_unit =
        cli_select_unit(original_inference->profile.unit, original_inference->peak.value);
    puts("\nRounds:");
    cli_table table = {0};
    cli_table_add_right(&table, "round");
    cli_table_add_right(&table, "barriers");
    for (size_t i = 0; i < split->round_count; i++) {
        const decrest_round *round = &split->rounds[i];
        const decrest_inference *inference = round->trace.inference;
        double added_fraction =
            inference->latency_s.value / original_inference->latency_s.value - 1;
        cli_metrics metrics = {{
            CLI_MEASURED("peak", peak_unit, inference->peak.value),
            CLI_MEASURED("+-", peak_unit, inference->peak.margin),
            CLI_MEASURED("latency", &cli_ms, inference->latency_s.value),
            CLI_MEASURED("added", &cli_percent, added_fraction),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, NULL);
        cli_table_add_count(&table, i);
        cli_table_add_count(&table, round->barrier_count);
        cli_table_add_metric_values(&table, &metrics);
        bool is_chosen = i > 0 && i == split->chosen_round;
        cli_table_add_left(&table, is_chosen ? "chosen" : outcome_labels[round->outcome]);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
    cli_print_window_and_idle(split->trace->inference);
}

static void print_rejections(const decrest_split_result *split)
{
    puts("\nRejected barriers:");
    cli_table table = {0};
    for (size_t i = 0; i < split->rejection_count; i++) {
        cli_table_add_left(&table, split->rejections[i].place.tensor);
        cli_table_add_left(&table, split->rejections[i].reason);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_strategies(const decrest_split_result *split)
{
    puts("\nStrategies relative to the original, estimated without compiling barriers:");
    cli_table table = {0};
    cli_table_add_left(&table, "");
    cli_table_add_right(&table, "barriers");
    for (size_t i = 0; i < split->prospect_count; i++) {
        const decrest_prospect *estimate = &split->prospects[i];
        cli_metrics metrics = {{
            CLI_ESTIMATED("peak", &cli_percent, estimate->peak_fraction),
            CLI_ESTIMATED("latency", &cli_percent, estimate->latency_fraction),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, NULL);
        cli_table_add_left(&table, decrest_strategy_names()[estimate->strategy]);
        cli_table_add_count(&table, estimate->barriers);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_accuracy(const decrest_split_result *split)
{
    static const cli_unit error_unit = {.symbol = "", .scale = 1, .decimal_count = 5};
    puts("\nThe first output on the CPU, compared with the original's:");
    cli_table table = {0};
    cli_table_add_right(&table, "barriers");
    for (size_t i = 0; i < split->accuracy_count; i++) {
        const decrest_accuracy *accuracy = &split->accuracy[i];
        cli_metrics metrics = {{
            CLI_MEASURED("max error", &error_unit, accuracy->max_error),
            CLI_MEASURED("RMS error", &cli_percent, accuracy->relative_error),
            CLI_MEASURED("same top-1", &cli_percent, accuracy->top1_agreement),
            CLI_MEASURED("top-1", &cli_percent, accuracy->top1),
            CLI_MEASURED("top-5", &cli_percent, accuracy->top5),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, NULL);
        cli_table_add_count(&table, accuracy->barriers);
        cli_table_add_metric_values(&table, &metrics);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

void cli_print_split_result(const void *result)
{
    const decrest_split_result *split = result;
    if (split->verdict)
        cli_print_paragraph(0, split->verdict);
    if (split->barrier_count)
        print_barriers(split);
    if (split->round_count)
        print_rounds(split);
    if (split->rejection_count)
        print_rejections(split);
    for (size_t i = 0; split->before && i < split->schedule_count; i++) {
        putchar('\n');
        cli_print_schedule(&split->before[i], split->after ? &split->after[i] : NULL);
    }
    if (split->effect)
        printf("  Ideal pauses would reach %.2f %s (the bound, estimated).\n", split->effect->bound,
               split->effect->unit);
    cli_print_tradeoffs(split->tradeoffs, split->tradeoff_count, split->diagnostics);
    if (split->prospect_count)
        print_strategies(split);
    if (split->accuracy_count)
        print_accuracy(split);
    if (split->trace)
        cli_print_notes(split->trace->notes);
    cli_print_estimate_sources(split->before, split->schedule_count);
    cli_print_compile_counts(split->compiles, split->cache_hits);
}
