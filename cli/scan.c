/* decrest scan: compiles a model for the NPU, and summarizes the compiler's schedule. A superlayer
 * is an uninterrupted sequence of operations on the NPU's matrix unit, which the compiler divides
 * into tiles. A barrier is a group of nodes that would interrupt it to lower the peak current. */
#include "schedule_text.h"
#include "shared_options.h"
#include "table.h"

#include <decrest/report.h>
#include <decrest/results.h>

#include <stdlib.h>

enum { DEFAULT_TEXT_ROW_COUNT = 10 };

static uint32_t max_row_count; /* 0 without --top */
static bool lists_insertion_points;

static const cli_option_group scan_group = {
    "Options",
    (const cli_option[]){
        {.flag = "--top",
         .value_name = "N",
         .help = "list at most N superlayers, and in text N CPU nodes (default: 10 in text, all in "
                 "JSON)",
         .integer = &max_row_count,
         .is_positive = true},
        {.flag = "--places",
         .help = "list the barrier insertion points for split --at: the tensors that matrix layers "
                 "read",
         .is_set = &lists_insertion_points},
        {.flag = "--waveform",
         .value_name = "FILE.csv",
         .help = "write the estimated current over time, for the first SoC",
         .string = &cli_waveform_path},
        {0},
    },
};

static decrest_status run_scan(decrest_strings operands, void **result, decrest_error *err)
{
    decrest_target target = cli_get_target();
    const char *input_paths[] = {operands.items[0], target.device_path};
    if (cli_waveform_path)
        CLI_TRY(decrest_check_output_path(
            cli_waveform_path, ".csv", (decrest_strings){input_paths, CLI_ARRAY_SIZE(input_paths)},
            err));
    decrest_scan_result *scan;
    CLI_TRY(decrest_scan(operands.items[0], &target, &scan, err));
    cli_log_warnings(scan->warnings);
    *result = scan;
    return DECREST_OK;
}

static size_t limit_text_rows(size_t count)
{
    size_t limit = max_row_count ? max_row_count : DEFAULT_TEXT_ROW_COUNT;
    return count < limit ? count : limit;
}

static void print_superlayers(const decrest_schedule *schedule)
{
    size_t row_count = limit_text_rows(schedule->superlayer_count);
    if (row_count == 0) {
        puts("\nNo layer uses the matrix unit, so there are no superlayers.");
        return;
    }
    printf("\nSuperlayers, longest first (%zu of %zu):\n", row_count, schedule->superlayer_count);
    cli_table table = {0};
    for (size_t i = 0; i < row_count; i++) {
        const decrest_superlayer *superlayer = &schedule->superlayers[i];
        cli_metrics metrics = {{
            CLI_COMPILED("", &cli_gmac, superlayer->macs),
            CLI_COMPILED("tiles", &cli_integer, superlayer->tiles),
            CLI_COMPILED("DRAM", &cli_megabytes, superlayer->dram_bytes),
            CLI_ESTIMATED("start", &cli_ms, superlayer->start_s),
            CLI_ESTIMATED("peak", &cli_amperes, superlayer->peak_a),
        }};
        if (i == 0)
            cli_table_add_metric_header(&table, &metrics, CLI_TITLES("first", "last"));
        cli_table_add_metric_values(&table, &metrics);
        cli_table_add_left(&table, superlayer->first);
        cli_table_add_left(&table, superlayer->last);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_cpu_nodes(const decrest_schedule *schedule)
{
    size_t row_count = limit_text_rows(schedule->cpu_node_count);
    if (row_count == 0) {
        puts("\nNo node is left on the CPU.");
        return;
    }
    printf("\nNodes left on the CPU (%zu of %zu):\n", row_count, schedule->cpu_node_count);
    cli_table table = {0};
    for (size_t i = 0; i < row_count; i++) {
        cli_table_add_left(&table, schedule->cpu_nodes[i].op);
        cli_table_add_left(&table, schedule->cpu_nodes[i].name);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_insertion_points(const decrest_scan_result *scan)
{
    printf("\nBarrier insertion points (%zu):\n", scan->place_count);
    cli_table table = {0};
    for (size_t i = 0; i < scan->place_count; i++) {
        cli_table_add_left(&table, scan->places[i].tensor);
        cli_table_add_left(&table, "after");
        cli_table_add_left(&table, scan->places[i].after);
        cli_table_end_row(&table);
    }
    cli_table_print(&table);
}

static void print_text(const void *result)
{
    const decrest_scan_result *scan = result;
    for (size_t i = 0; i < scan->schedule_count; i++) {
        if (i > 0)
            putchar('\n');
        cli_print_schedule(&scan->schedules[i], NULL);
        print_superlayers(&scan->schedules[i]);
        print_cpu_nodes(&scan->schedules[i]);
    }
    cli_print_tradeoffs(scan->tradeoffs, scan->tradeoff_count, scan->diagnostics);
    if (lists_insertion_points)
        print_insertion_points(scan);
    else if (scan->place_count)
        printf("\nBarrier insertion points: %zu. --places lists them.\n", scan->place_count);
    cli_print_estimate_sources(scan->schedules, scan->schedule_count);
    cli_print_compile_counts(scan->compiles, scan->cache_hits);
}

/* Returns a shallow copy with --top applied. The caller frees its `schedules`. */
static decrest_scan_result truncate_superlayers(const decrest_scan_result *scan)
{
    decrest_schedule *schedules = cli_check_alloc(calloc(scan->schedule_count, sizeof *schedules));
    for (size_t i = 0; i < scan->schedule_count; i++) {
        schedules[i] = scan->schedules[i];
        if (max_row_count && schedules[i].superlayer_count > max_row_count)
            schedules[i].superlayer_count = max_row_count;
    }
    decrest_scan_result truncated_scan = *scan;
    truncated_scan.schedules = schedules;
    return truncated_scan;
}

static decrest_status format_json(const void *result, char **json, decrest_error *err)
{
    decrest_scan_result truncated_scan = truncate_superlayers(result);
    decrest_status status = decrest_scan_result_to_json(&truncated_scan, json, err);
    free((void *)truncated_scan.schedules);
    return status;
}

static decrest_status write_waveform(const void *result, const char *path, decrest_error *err)
{
    return decrest_scan_result_write_waveform(result, path, err);
}

static decrest_status write_report(const void *result, const char *subject, const char *path,
                                   decrest_error *err)
{
    decrest_scan_result truncated_scan = truncate_superlayers(result);
    decrest_status status = decrest_scan_result_write_report(&truncated_scan, subject, path, err);
    free((void *)truncated_scan.schedules);
    return status;
}

const cli_command cli_scan = {
    .name = "scan",
    .operands = {"MODEL"},
    .summary = "List a model's superlayers and estimate its current",
    .description = "Compiles an ONNX model for Qualcomm's NPU, the Hexagon Tensor Processor (HTP), "
                   "and reads the schedule. A superlayer is a sequence of matrix-unit operations "
                   "that no vector operation interrupts, so it draws current in one burst. Latency "
                   "and current are estimated from the schedule; nothing is measured.",
    .example = "decrest scan model.onnx --soc sm8650 --top 5",
    .groups = {&scan_group, &cli_target_group, &cli_report_group},
    .run = run_scan,
    .print_text = print_text,
    .format_json = format_json,
    .write_waveform = write_waveform,
    .write_report = write_report,
};
