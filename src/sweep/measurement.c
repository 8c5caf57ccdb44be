#include "sweep/measurement.h"

#include "base/clock.h"
#include "base/options.h"
#include "base/quantile.h"
#include "host/sleep.h"

#include <math.h>

/* Within this margin above its shutdown voltage, an unresponsive device counts as off at any
 * current. */
enum { NEAR_SHUTDOWN_MV = 100 };

/* At or below this state of charge, the operating system throttles every inference. */
static const double software_throttle_percent = 5;

/* A step is throttled if at least this fraction of its inferences is. */
static const double min_throttled_fraction = 0.1;

/* A device that draws more current than this is still on. */
static const double max_off_current_a = 0.005;

typedef struct {
    dc_pool *pool;
    dc_psu *psu;
    const dc_sweep_settings *settings;
    const decrest_sweep_variant *variant;
    dc_sweep_step *step;
    dc_dut_report report;   /* from the most recent device command */
    dc_psu_reading reading; /* from the supply, after the inferences */
} step_measurement;

static decrest_status run_dut_command(step_measurement *state, uint32_t inference_count,
                                      decrest_error *err)
{
    return dc_dut_run_command(state->pool, state->settings, state->variant, state->step,
                              inference_count, &state->report, err);
}

static decrest_status wait_until_cool(step_measurement *state, decrest_error *err)
{
    const decrest_sweep_options *options = state->settings->options;
    DC_TRY(dc_sleep_cancellable(options->cool_s, &options->observer, err));
    double deadline_s = dc_now_s() + options->time_limit_s;
    for (;;) {
        DC_TRY(run_dut_command(state, 0, err));
        double temperature_c = state->report.step.temperature_c;
        if (state->report.failure || options->cool_c == 0 || temperature_c <= options->cool_c)
            return DECREST_OK;
        if (isnan(temperature_c))
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s requires the device command to print temperature_c",
                           DC_OPTION(cool_c));
        if (dc_now_s() > deadline_s)
            return dc_fail(err, DECREST_BUSY,
                           "the device is still at %g degrees C; expected at most %g; cool it, or "
                           "raise %s",
                           temperature_c, options->cool_c, DC_OPTION(time_limit_s));
        DC_TRY(dc_sleep_cancellable(fmax(0.1, options->cool_s), &options->observer, err));
    }
}

/* After a failed command, records a shutdown only if the other causes are excluded: a bug in the
 * command, the current limit and a lost connection. Each of those is an error. */
static decrest_status confirm_shutdown(step_measurement *state, decrest_error *err)
{
    const decrest_sweep_options *options = state->settings->options;
    const char *failure = state->report.failure;
    DC_TRY(dc_sleep_cancellable(options->cool_s, &options->observer, err));
    DC_TRY(run_dut_command(state, 0, err));
    DC_TRY(dc_psu_read(state->psu, &state->reading, err));
    if (!state->report.failure)
        return dc_fail(err, DECREST_REFUSED, "the device is on, but its command failed: %s",
                       failure);
    if (state->reading.is_current_limited)
        return dc_fail(err, DECREST_REFUSED,
                       "the supply limited its current and the device stopped responding; raise "
                       "%s, or add capacitance",
                       DC_OPTION(limit_a));
    if (state->reading.current_a > max_off_current_a &&
        state->psu->set_mv > state->settings->shutdown_mv + NEAR_SHUTDOWN_MV)
        return dc_fail(err, DECREST_IO,
                       "the device stopped responding (%s) but draws %.3f A; check the connection "
                       "to it",
                       failure, state->reading.current_a);
    state->step->state = DC_STEP_SHUTDOWN;
    return DECREST_OK;
}

/* Computes the step's latency statistics and its state. */
static void classify_step(step_measurement *state, double baseline_latency_s)
{
    dc_sweep_step *step = state->step;
    double *latencies_s = state->report.latencies_s.items;
    size_t count = state->report.latencies_s.count, throttled_count = 0;
    dc_sort_doubles(latencies_s, count);
    *step = state->report.step;
    step->median_latency_s = latencies_s[dc_get_quantile_index(count, 0.5, DC_QUANTILE_LOWER)];
    step->max_latency_s = latencies_s[count - 1];
    double threshold_s = (baseline_latency_s > 0 ? baseline_latency_s : step->median_latency_s) *
                         (1 + state->settings->options->slowdown);
    double sum_s = 0;
    for (size_t i = 0; i < count; i++) {
        sum_s += latencies_s[i];
        throttled_count += latencies_s[i] > threshold_s;
    }
    step->mean_latency_s = sum_s / (double)count;
    step->throttled_fraction = (double)throttled_count / (double)count;
    step->state = state->reading.is_current_limited                    ? DC_STEP_CURRENT_LIMITED
                  : step->battery_percent <= software_throttle_percent ? DC_STEP_SOFTWARE_THROTTLED
                  : step->throttled_fraction >= min_throttled_fraction ? DC_STEP_THROTTLED
                                                                       : DC_STEP_STEADY;
}

/* The step at the maximum voltage is the reference for its pass, so it must be unthrottled, and its
 * latency must fit in the period between inference starts. */
static decrest_status check_reference_step(const step_measurement *state, decrest_error *err)
{
    const dc_sweep_step *step = state->step;
    double period_s = dc_sweep_get_period_s(state->settings, state->variant);
    switch (step->state) {
    case DC_STEP_THROTTLED:
        return dc_fail(err, DECREST_REFUSED,
                       "%.0f%% of the inferences are slow; check for overheating and background "
                       "load, or raise %s or %s",
                       100 * step->throttled_fraction, DC_OPTION(from_v), DC_OPTION(slowdown));
    case DC_STEP_SOFTWARE_THROTTLED:
        return dc_fail(err, DECREST_REFUSED,
                       "the device's fuel gauge reads %g%% or less, so its software throttles "
                       "every inference; restart the device at this voltage",
                       software_throttle_percent);
    case DC_STEP_CURRENT_LIMITED:
        return dc_fail(err, DECREST_REFUSED,
                       "the supply limited its current; raise %s, or add capacitance",
                       DC_OPTION(limit_a));
    case DC_STEP_SHUTDOWN:
        return dc_fail(err, DECREST_REFUSED, "the device shut down; check the wiring, or raise %s",
                       DC_OPTION(from_v));
    default:
        if (step->median_latency_s > period_s)
            return dc_fail(err, DECREST_REFUSED,
                           "the latency of %.4g ms exceeds the period of %.4g ms that the mean "
                           "power requires; lower %s",
                           step->median_latency_s * 1e3, period_s * 1e3, DC_OPTION(power_w));
        return DECREST_OK;
    }
}

decrest_status dc_sweep_step_measure(dc_pool *pool, dc_psu *psu,
                                     const decrest_sweep_variant *variant,
                                     double baseline_latency_s, dc_sweep_step *step,
                                     decrest_error *err)
{
    const dc_sweep_settings *settings = psu->settings;
    step_measurement state = {
        .pool = pool, .psu = psu, .settings = settings, .variant = variant, .step = step};
    DC_TRY(dc_psu_set_voltage(psu, (int)lround(step->set_v * 1e3), err));
    DC_TRY(dc_psu_wait_until_settled(psu, err));
    DC_TRY(wait_until_cool(&state, err));
    step->is_simulated |= state.report.step.is_simulated;
    if (!state.report.failure)
        DC_TRY(run_dut_command(&state, settings->options->runs, err));
    if (state.report.failure) {
        DC_TRY(confirm_shutdown(&state, err));
    } else {
        DC_TRY(dc_psu_read(psu, &state.reading, err));
        classify_step(&state, baseline_latency_s);
    }
    step->measured_v = state.reading.voltage_v;
    step->idle_a = state.reading.current_a;
    if (psu->set_mv == settings->max_mv && check_reference_step(&state, err) != DECREST_OK)
        return dc_fail(err, DECREST_REFUSED, "%s at %.3f V: %s", variant->name, step->set_v,
                       err->message);
    return DECREST_OK;
}
