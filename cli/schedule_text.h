/* The text that scan, split and verify print about the NPU compiler's schedule of a model. A
 * superlayer is an uninterrupted sequence of matrix-unit operations, and a barrier is a group of
 * nodes that interrupts one to lower the peak current. A tradeoff is the estimated peak and latency
 * for one NPU performance mode and one latency budget (the fraction that barriers may add). */
#ifndef CLI_SCHEDULE_TEXT_H
#define CLI_SCHEDULE_TEXT_H

#include <decrest/scan.h>

/* Prints the metrics of `schedule`, beside those of `split_schedule` unless that is NULL. */
void cli_print_schedule(const decrest_schedule *schedule, const decrest_schedule *split_schedule);

/* Prints a row for each latency budget and a column for each NPU mode, then the diagnostics. */
void cli_print_tradeoffs(const decrest_tradeoff *tradeoffs, size_t count,
                         decrest_strings diagnostics);

/* Prints the device description and the error factors behind each schedule's estimates. */
void cli_print_estimate_sources(const decrest_schedule *schedules, size_t count);

void cli_print_compile_counts(size_t compile_count, size_t cache_hit_count);

#endif
