/* decrest_sweep: lowers a device's supply voltage to find the onset, the voltage below which it
 * throttles. A step runs one model variant at one voltage, and a pass (decrest_descent) is a
 * variant's steps by descending voltage. The settings and the previous results determine each next
 * step, so a resumed sweep runs the same loop, and replays the steps saved in the journal (the
 * output file) before it measures new ones. */
#include "base/clock.h"
#include "base/options.h"
#include "base/warnings.h"
#include "host/sleep.h"
#include "sweep/journal.h"
#include "sweep/measurement.h"
#include "sweep/pass.h"

#include <math.h>

typedef struct {
    dc_pool *scratch_pool, *result_pool;
    const decrest_sweep_options *options;
    dc_sweep_settings settings;
    dc_psu psu;
    dc_journal *journal;
    dc_sweep_step_list steps;
    DC_LIST(decrest_descent) passes; /* in result_pool */
    dc_warnings warnings;
    int min_mv;    /* settings.min_mv, raised after an unexpected shutdown */
    bool is_ready; /* the device has responded, and the supply is configured */
    decrest_sweep_result *result;
} sweep_runner;

/* Fails at the first failed command, unless the previous step was a shutdown. In that case it
 * polls until the user has switched the device on. */
static decrest_status wait_for_device(sweep_runner *state, dc_pool *pool,
                                      const decrest_sweep_variant *variant,
                                      const dc_sweep_step *step, decrest_error *err)
{
    const decrest_sweep_options *options = state->options;
    bool is_off =
        state->steps.count && state->steps.items[state->steps.count - 1].state == DC_STEP_SHUTDOWN;
    double deadline_s = dc_now_s() + (is_off ? options->time_limit_s : 0);
    if (is_off)
        dc_report_progress(&options->observer, "The device is off. Switch it on.");
    for (;;) {
        dc_dut_report report;
        DC_TRY(dc_dut_run_command(pool, &state->settings, variant, step, 0, &report, err));
        if (!report.failure)
            return DECREST_OK;
        if (dc_now_s() >= deadline_s)
            return dc_fail(err, DECREST_IO,
                           "the device does not respond (%s); switch it on, and check its command",
                           report.failure);
        DC_TRY(dc_sleep_cancellable(fmin(2, options->time_limit_s / 100), &options->observer, err));
    }
}

/* A new sweep modifies neither the supply nor the file until both the supply and the device have
 * passed their checks. */
static decrest_status prepare_hardware(sweep_runner *state, dc_pool *pool,
                                       const decrest_sweep_variant *variant,
                                       const dc_sweep_step *step, decrest_error *err)
{
    dc_psu_reading reading;
    DC_TRY(dc_psu_read(&state->psu, &reading, err));
    DC_TRY(wait_for_device(state, pool, variant, step, err));
    DC_TRY(dc_journal_begin(state->journal, err));
    DC_TRY(dc_psu_configure(&state->psu, err));
    state->is_ready = true;
    return DECREST_OK;
}

/* The median latency of the variant's first step, or 0 if it has none yet. */
static double get_baseline_latency_s(const sweep_runner *state,
                                     const decrest_sweep_variant *variant)
{
    for (size_t i = 0; i < state->steps.count; i++)
        if (strcmp(state->steps.items[i].variant, variant->name) == 0)
            return state->steps.items[i].median_latency_s;
    return 0;
}

static void report_step(const decrest_observer *observer, const dc_sweep_step *step)
{
    if (step->state == DC_STEP_SHUTDOWN)
        dc_report_progress(observer, "%s, repeat %.0f, %.3f V: shutdown", step->variant,
                           step->repeat, step->set_v);
    else
        dc_report_progress(observer,
                           "%s, repeat %.0f, %.3f V: %.2f ms, %.0f%% of inferences slow, %s",
                           step->variant, step->repeat, step->set_v, step->mean_latency_s * 1e3,
                           step->throttled_fraction * 100, dc_step_state_names[step->state]);
}

static decrest_status measure_step(sweep_runner *state, const decrest_sweep_variant *variant,
                                   dc_sweep_step *step, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(pool = dc_pool_new(state->scratch_pool));
    DC_TRY(dc_check_cancelled(&state->options->observer, err));
    if (!state->is_ready)
        DC_TRY(prepare_hardware(state, pool, variant, step, err));
    DC_TRY(dc_sweep_step_measure(pool, &state->psu, variant, get_baseline_latency_s(state, variant),
                                 step, err));
    DC_TRY(dc_journal_append_step(pool, state->journal, step, err));
    dc_pool_free(pool);
    state->result->steps++;
    report_step(&state->options->observer, step);
    state->is_ready = step->state != DC_STEP_SHUTDOWN;
    return state->is_ready ? DECREST_OK : dc_psu_restore_voltage(&state->psu, err);
}

static decrest_status fail_unexpected_step(const sweep_runner *state, decrest_error *err)
{
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: step %zu does not match the sweep's sequence; undo any edits to the file, "
                   "or change %s",
                   state->journal->path, state->steps.count + 1, DC_OPTION(output_path));
}

/* Replaces *step with the next saved step, which must have the same variant, repeat and voltage. */
static decrest_status replay_step(const sweep_runner *state, dc_sweep_step *step,
                                  decrest_error *err)
{
    const dc_sweep_step *saved_step = &state->journal->saved_steps.items[state->steps.count];
    if (strcmp(saved_step->variant, step->variant) != 0 || saved_step->repeat != step->repeat ||
        !(fabs(saved_step->set_v - step->set_v) < 1e-6))
        return fail_unexpected_step(state, err);
    *step = *saved_step;
    return DECREST_OK;
}

static decrest_status record_step(sweep_runner *state, dc_sweep_step step, decrest_error *err)
{
    DC_CHECK_ALLOC(DC_PUSH(state->scratch_pool, state->steps, step));
    if (step.is_simulated)
        state->result->origin = DECREST_SIMULATED;
    if (step.state == DC_STEP_SHUTDOWN && !state->options->allows_shutdown) {
        state->min_mv = (int)lround(step.set_v * 1e3) + DC_SHUTDOWN_MARGIN_MV;
        DC_WARN(&state->warnings,
                "The device shut down at %.3f V, so later passes stayed %d mV above that.",
                step.set_v, DC_SHUTDOWN_MARGIN_MV);
    }
    return DECREST_OK;
}

static decrest_status run_pass(sweep_runner *state, const decrest_sweep_variant *variant,
                               uint32_t repeat, decrest_error *err)
{
    dc_sweep_step_list *steps = &state->steps;
    size_t first_index = steps->count;
    int voltage_mv = state->settings.max_mv;
    do {
        dc_sweep_step step = dc_sweep_step_create(variant, repeat, voltage_mv);
        step.is_simulated = state->result->origin == DECREST_SIMULATED;
        DC_TRY(steps->count < state->journal->saved_steps.count
                   ? replay_step(state, &step, err)
                   : measure_step(state, variant, &step, err));
        DC_TRY(record_step(state, step, err));
        voltage_mv -= state->settings.step_mv;
    } while (voltage_mv >= state->min_mv &&
             !dc_sweep_pass_is_complete(steps->items + first_index, steps->count - first_index,
                                        state->options->wants_curve));

    decrest_descent pass =
        dc_sweep_pass_find_onset(steps->items + first_index, steps->count - first_index);
    DC_CHECK_ALLOC(pass.variant = dc_format(state->result_pool, "%s", variant->name));
    DC_CHECK_ALLOC(DC_PUSH(state->result_pool, state->passes, pass));
    state->result->descents = state->passes.items;
    state->result->descent_count = state->passes.count;
    return DECREST_OK;
}

/* Restores the voltage first, because the previous process may have been killed at a low one. */
static decrest_status prepare_resume(sweep_runner *state, decrest_error *err)
{
    decrest_status status = dc_psu_identify(&state->psu, err);
    if (status != DECREST_OK)
        return dc_fail(err, status, "%s. If this sweep was killed, the voltage is still low",
                       err->message);
    DC_TRY(dc_psu_restore_voltage(&state->psu, err));
    dc_report_progress(&state->options->observer, "Restored %.3f V. Resuming after step %zu.",
                       state->settings.max_mv / 1e3, state->journal->saved_steps.count);
    return DECREST_OK;
}

/* The variants are interleaved, so that drift over time does not bias the onset slope. */
static decrest_status run_passes(sweep_runner *state, decrest_error *err)
{
    DC_TRY(dc_journal_open(state->scratch_pool, &state->settings, &state->journal, err));
    size_t saved_count = state->journal->saved_steps.count;
    state->result->steps = state->result->resumed_steps = saved_count;
    DC_TRY(saved_count ? prepare_resume(state, err) : dc_psu_identify(&state->psu, err));
    state->min_mv = state->settings.min_mv;
    for (uint32_t repeat = 1; repeat <= state->options->repeats; repeat++)
        for (size_t i = 0; i < state->options->variant_count; i++)
            DC_TRY(run_pass(state, &state->options->variants[i], repeat, err));
    return state->steps.count < saved_count ? fail_unexpected_step(state, err) : DECREST_OK;
}

/* Runs the passes, then restores the voltage whatever their status. An error message also states
 * whether the voltage was restored. */
static decrest_status run_passes_and_restore(sweep_runner *state, decrest_error *err)
{
    decrest_status status = run_passes(state, err);
    if (!state->psu.is_modified)
        return status;
    decrest_error restore_error;
    double max_v = state->settings.max_mv / 1e3;
    const char *cause = status == DECREST_OK          ? "the sweep is complete"
                        : status == DECREST_CANCELLED ? "interrupted"
                                                      : err->message;
    if (dc_psu_restore_voltage(&state->psu, &restore_error) != DECREST_OK)
        return dc_fail(err, DECREST_IO,
                       "THE VOLTAGE MAY NOT BE RESTORED: set channel %u to %.3f V by hand. Sweep "
                       "status: %s. Restore error: %s",
                       state->options->channel, max_v, cause, restore_error.message);
    if (status == DECREST_OK)
        return DECREST_OK;
    return dc_fail(err, status,
                   "%s. The supply is set to %.3f V again. Steps saved: %zu; rerun with the same "
                   "options to resume",
                   cause, max_v, state->result->steps);
}

/* Sets result->commands to the settings of one complete pass. */
static decrest_status list_dry_run_commands(sweep_runner *state, decrest_error *err)
{
    const dc_sweep_settings *settings = &state->settings;
    dc_psu *psu = &state->psu;
    DC_TRY(dc_psu_configure(psu, err));
    for (int voltage_mv = settings->max_mv; voltage_mv >= settings->min_mv;
         voltage_mv -= settings->step_mv)
        DC_TRY(dc_psu_set_voltage(psu, voltage_mv, err));
    DC_TRY(dc_psu_restore_voltage(psu, err));
    const char **commands;
    size_t count = psu->dry_run_commands.count;
    DC_CHECK_ALLOC(commands = DC_NEW(state->result_pool, const char *, count));
    for (size_t i = 0; i < count; i++)
        DC_CHECK_ALLOC(commands[i] =
                           dc_format(state->result_pool, "%s", psu->dry_run_commands.items[i]));
    state->result->commands = (decrest_strings){commands, count};
    return DECREST_OK;
}

/* Sets the result's lowest voltage, maximum step count and maximum duration, and warns about
 * settings that limit the sweep. */
static decrest_status compute_bounds(sweep_runner *state, decrest_error *err)
{
    const decrest_sweep_options *options = state->options;
    const dc_sweep_settings *settings = &state->settings;
    decrest_sweep_result *result = state->result;
    size_t steps_per_variant =
        options->repeats * (size_t)((settings->max_mv - settings->min_mv) / settings->step_mv + 1);
    result->lowest_v = settings->min_mv / 1e3;
    result->most_steps = steps_per_variant * options->variant_count;
    if (result->lowest_v - options->to_v > options->step_v - 1e-6)
        DC_WARN(&state->warnings,
                "The sweep stops at %.3f V, above the expected shutdown at %.3f V. Set %s to "
                "continue below that.",
                result->lowest_v, settings->shutdown_mv / 1e3, DC_OPTION(allows_shutdown));
    for (size_t i = 0; i < options->variant_count; i++) {
        const decrest_sweep_variant *variant = &options->variants[i];
        double step_duration_s = options->pace_s + options->cool_s +
                                 options->runs * dc_sweep_get_period_s(settings, variant);
        result->most_s += (double)steps_per_variant * step_duration_s;
        if (variant->peak_a >= options->limit_a)
            DC_WARN(&state->warnings,
                    "%s peaks at %g A, and the current limit is %g A. Unless capacitors supply its "
                    "bursts, its steps will be invalid (state \"void\").",
                    variant->name, variant->peak_a, options->limit_a);
    }
    return DECREST_OK;
}

static decrest_status run_sweep(sweep_runner *state, decrest_error *err)
{
    DC_TRY(dc_sweep_settings_create(state->scratch_pool, state->options, &state->settings, err));
    DC_TRY(dc_psu_init(state->scratch_pool, &state->settings, &state->psu, err));
    DC_TRY(compute_bounds(state, err));
    DC_TRY(state->options->is_dry_run ? list_dry_run_commands(state, err)
                                      : run_passes_and_restore(state, err));
    state->result->notes = DC_STRINGS(state->warnings.messages);
    return DECREST_OK;
}

decrest_status decrest_sweep(const decrest_sweep_options *options, decrest_sweep_result **result,
                             decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    sweep_runner state = {.scratch_pool = call.scratch_pool,
                          .result_pool = call.result_pool,
                          .options = options,
                          .warnings = {.pool = call.result_pool},
                          .result = call.result};
    decrest_status status = run_sweep(&state, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
