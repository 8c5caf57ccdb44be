#include "trace_text.h"

#include "text.h"

#include <math.h>
#include <string.h>

const cli_unit *cli_select_signal_unit(const decrest_inference *inference)
{
    return cli_select_unit(inference->profile.unit, inference->peak.value);
}

const cli_unit *cli_select_time_unit(const decrest_inference *inference)
{
    return cli_select_unit("s", inference->latency_s.value);
}

cli_summary_statistics cli_get_summary_statistics(const decrest_inference *inference)
{
    return (cli_summary_statistics){{
        [CLI_SUMMARY_LATENCY] = inference->latency_s,
        [CLI_SUMMARY_PEAK] = inference->peak,
        [CLI_SUMMARY_MEAN] = inference->mean,
        [CLI_SUMMARY_POWER] = inference->power_w,
        [CLI_SUMMARY_PAPR] = inference->papr,
        [CLI_SUMMARY_ENERGY] = inference->energy_j,
    }};
}

cli_summary cli_build_summary(const cli_summary_statistics *statistics,
                              const decrest_inference *reference)
{
    bool is_power = strcmp(reference->profile.unit, "W") == 0; /* then "mean" repeats the power */
    const struct {
        const char *label;
        const cli_unit *unit;
    } formats[CLI_SUMMARY_METRIC_COUNT] = {
        [CLI_SUMMARY_LATENCY] = {"latency", cli_select_time_unit(reference)},
        [CLI_SUMMARY_PEAK] = {"peak", cli_select_signal_unit(reference)},
        [CLI_SUMMARY_MEAN] = {is_power ? NULL : "mean", cli_select_signal_unit(reference)},
        [CLI_SUMMARY_POWER] = {"mean power", cli_select_unit("W", reference->power_w.value)},
        [CLI_SUMMARY_PAPR] = {"PAPR", &cli_unitless},
        [CLI_SUMMARY_ENERGY] = {"energy", cli_select_unit("J", reference->energy_j.value)},
    };
    cli_summary_statistics reference_statistics = cli_get_summary_statistics(reference);
    cli_summary summary = {0};
    for (size_t i = 0; i < CLI_SUMMARY_METRIC_COUNT; i++) {
        const char *label = isnan(reference_statistics.items[i].value) ? NULL : formats[i].label;
        decrest_statistic statistic = statistics->items[i];
        summary.values.items[i] = (cli_metric)CLI_MEASURED(label, formats[i].unit, statistic.value);
        summary.relative_margins.items[i] =
            (cli_metric)CLI_MEASURED(label, &cli_percent, statistic.margin / fabs(statistic.value));
    }
    return summary;
}

void cli_print_window_and_idle(const decrest_inference *inference)
{
    const cli_unit *unit = cli_select_unit(inference->profile.unit, inference->idle);
    printf("Peaks are means over %.3g ms. ", inference->profile.window_s * 1e3);
    if (inference->idle_source == DECREST_IDLE_KEPT)
        puts("Idle is not subtracted.");
    else
        printf("Idle is subtracted: %.*f %s, %s.\n", unit->decimal_count,
               inference->idle / unit->scale, unit->symbol,
               inference->idle_source == DECREST_IDLE_GIVEN ? "from --idle" : "measured");
}
