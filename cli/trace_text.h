/* The text that trace, compare and split print about a measured inference. Its profile is its
 * averaged current or power waveform, and PAPR is the peak-to-average power ratio. */
#ifndef CLI_TRACE_TEXT_H
#define CLI_TRACE_TEXT_H

#include "table.h"

#include <decrest/trace.h>

/* The summary metrics of an inference, as in Table 1 of arXiv 2607.16555. */
enum {
    CLI_SUMMARY_LATENCY,
    CLI_SUMMARY_PEAK,
    CLI_SUMMARY_MEAN,
    CLI_SUMMARY_POWER,
    CLI_SUMMARY_PAPR,
    CLI_SUMMARY_ENERGY,
    CLI_SUMMARY_METRIC_COUNT,
};

typedef struct {
    decrest_statistic items[CLI_SUMMARY_METRIC_COUNT];
} cli_summary_statistics;

typedef struct {
    cli_metrics values;
    cli_metrics relative_margins; /* the half-width of each 95% interval, divided by the value */
} cli_summary;

cli_summary_statistics cli_get_summary_statistics(const decrest_inference *inference);

/* Labels `statistics` with units that suit `reference`, and omits the metrics that it lacks. */
cli_summary cli_build_summary(const cli_summary_statistics *statistics,
                              const decrest_inference *reference);

/* The units for the current or power of `inference`, and for its times. */
const cli_unit *cli_select_signal_unit(const decrest_inference *inference);
const cli_unit *cli_select_time_unit(const decrest_inference *inference);

/* Prints the averaging window and the subtracted idle level, on which a peak depends. */
void cli_print_window_and_idle(const decrest_inference *inference);

#endif
