#include "sweep/dut_command.h"

#include "base/directory.h"
#include "base/number.h"
#include "base/text.h"
#include "host/subprocess.h"

#include <math.h>

enum { MAX_REPORT_BYTES = 16 << 20 };

/* The numeric keys of a report. A key may appear once per sensor, and select_worst combines the
 * values. A value must lie between `min` and `max`, and is then multiplied by `scale`. */
static const struct {
    const char *key;
    size_t offset;
    double (*select_worst)(double, double);
    double scale, min, max;
    bool is_required;
} readings[] = {
    {"external_power", offsetof(dc_dut_report, external_power), fmax, 1, 0, 2, true},
    {"battery_percent", offsetof(dc_dut_report, step.battery_percent), fmin, 1, 0, 200, true},
    {"temperature_c", offsetof(dc_dut_report, step.temperature_c), fmax, 1, -50, 200},
    {"npu_mhz", offsetof(dc_dut_report, step.npu_hz), fmin, 1e6, 0, 1e5},
    {"gpu_mhz", offsetof(dc_dut_report, step.gpu_hz), fmin, 1e6, 0, 1e5},
    {"cpu_mhz", offsetof(dc_dut_report, step.cpu_hz), fmin, 1e6, 0, 1e5},
    {"dram_mhz", offsetof(dc_dut_report, step.dram_hz), fmin, 1e6, 0, 1e5},
};

static double *get_reading(dc_dut_report *report, size_t index)
{
    return (double *)((char *)report + readings[index].offset);
}

static decrest_status parse_value(dc_str key, dc_str value, double min, double max, double *number,
                                  decrest_error *err)
{
    if (dc_parse_double(value, number) && *number >= min && *number <= max)
        return DECREST_OK;
    return dc_fail(err, DECREST_BAD_INPUT,
                   "the device command printed %.*s as \"%.*s\"; expected a number from %g to %g",
                   DC_STR_ARG(key), DC_CELL_ARG(value), min, max);
}

/* A line with an unknown key is ignored, so the command may print other output. */
static decrest_status parse_line(dc_pool *pool, dc_str line, dc_dut_report *report,
                                 decrest_error *err)
{
    dc_str key = dc_str_trim(dc_str_consume_token(&line, '=')), value = dc_str_trim(line);
    double number;
    if (dc_str_equal_ignore_case(key, "origin"))
        report->step.is_simulated |= dc_str_equal_ignore_case(value, "simulated");
    if (dc_str_equal_ignore_case(key, "latency_ms")) {
        DC_TRY(parse_value(key, value, 1e-6, 1e7, &number, err));
        DC_CHECK_ALLOC(DC_PUSH(pool, report->latencies_s, number / 1e3));
    }
    for (size_t i = 0; i < DC_ARRAY_SIZE(readings); i++)
        if (value.size && dc_str_equal_ignore_case(key, readings[i].key)) {
            DC_TRY(parse_value(key, value, readings[i].min, readings[i].max, &number, err));
            double *reading = get_reading(report, i);
            *reading = readings[i].select_worst(*reading, number * readings[i].scale);
        }
    return DECREST_OK;
}

decrest_status dc_dut_read_report(dc_pool *pool, const char *path, uint32_t inference_count,
                                  dc_dut_report *report, decrest_error *err)
{
    dc_str text;
    DC_TRY(dc_text_read(pool, path, MAX_REPORT_BYTES, &text, err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(readings); i++)
        *get_reading(report, i) = NAN;
    decrest_status status = DECREST_OK;
    while (text.size && status == DECREST_OK)
        status = parse_line(pool, dc_consume_line(&text), report, err);
    if (report->external_power > 0)
        return dc_fail(err, DECREST_REFUSED,
                       "the device reports external power, which would feed current back into the "
                       "supply; unplug it, and connect to it over Wi-Fi");
    if (report->failure) /* a shutdown can truncate the output, so parse errors are ignored */
        return DECREST_OK;
    DC_TRY(status);
    for (size_t i = 0; i < DC_ARRAY_SIZE(readings); i++)
        if (readings[i].is_required && isnan(*get_reading(report, i)))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "the device command printed no line \"%s = NUMBER\"; see docs/bench.md "
                           "for the required output",
                           readings[i].key);
    if (report->latencies_s.count != inference_count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "the device command printed %zu latency_ms lines for DECREST_RUNS=%u; "
                       "expected one per inference",
                       report->latencies_s.count, inference_count);
    return DECREST_OK;
}

decrest_status dc_dut_run_command(dc_pool *pool, const dc_sweep_settings *settings,
                                  const decrest_sweep_variant *variant, const dc_sweep_step *step,
                                  uint32_t inference_count, dc_dut_report *report,
                                  decrest_error *err)
{
    const char *directory;
    DC_TRY(dc_directory_create_temporary(pool, NULL, "decrest-dut-", &directory, err));
    const char *environment[] = {
        dc_format(pool, "DECREST_RUNS=%u", inference_count),
        dc_format(pool, "DECREST_PERIOD_US=%.0f", 1e6 * dc_sweep_get_period_s(settings, variant)),
        dc_format(pool, "DECREST_VARIANT=%s", variant->name),
        dc_format(pool, "DECREST_REPEAT=%.0f", step->repeat),
        dc_format(pool, "DECREST_SUPPLY_MV=%.0f", 1e3 * step->set_v),
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(environment); i++)
        DC_CHECK_ALLOC(environment[i]);
    const char *arguments[] = {"/bin/sh", "-c", "--", dc_sweep_get_command(settings, variant),
                               NULL};
    dc_subprocess process = {.arguments = arguments,
                             .timeout_s = settings->options->time_limit_s,
                             .environment = {environment, DC_ARRAY_SIZE(environment)}};
    DC_CHECK_ALLOC(process.log_path = dc_format(pool, "%s/log", directory));
    DC_CHECK_ALLOC(process.stdout_path = dc_format(pool, "%s/report", directory));
    DC_TRY(dc_subprocesses_run(pool, &process, 1, &settings->options->observer, err));

    *report = (dc_dut_report){.failure = process.failure, .step = *step};
    return dc_dut_read_report(pool, process.stdout_path, inference_count, report, err);
}
