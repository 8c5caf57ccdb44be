/* The calls by which an application directs a runtime's optimizer and governor. */
#include "base/options.h"
#include "engine/engine.h"
#include "engine/state.h"
#include "model/samples.h"

#include <math.h>

static void report_change_locked(decrest_runtime *runtime)
{
    runtime->optimizer.has_settled = false;
    dc_runtime_request_decision_locked(runtime);
}

decrest_status decrest_settle(decrest_runtime *runtime, double timeout_s, decrest_error *err)
{
    decrest_engine *engine = runtime->engine;
    dc_runtime_optimizer_state *state = &runtime->optimizer;
    double deadline_s = dc_now_s() + timeout_s;
    DC_TRY(dc_runtime_check_process(runtime, err));
    dc_runtime_lock(runtime);
    /* An application may poll, which must not restart the work each time. */
    if (!state->is_settling && !state->has_settled) {
        state->is_settling = state->is_settle_new = true;
        dc_runtime_request_decision_locked(runtime);
    }
    while (state->is_settling &&
           dc_cond_wait_until(&engine->runtime_changed, &engine->mutex, deadline_s))
        continue;
    bool is_settled = !state->is_settling;
    state->has_settled = false;
    dc_runtime_unlock(runtime);
    if (!is_settled)
        return dc_fail(err, DECREST_BUSY, "%s: the units are still being profiled; wait longer",
                       runtime->info.model->path);
    return DECREST_OK;
}

decrest_status decrest_pin(decrest_runtime *runtime, decrest_strings units, decrest_error *err)
{
    uint32_t unit_indices[DC_MAX_STAGES], count = 0;
    DC_TRY(dc_runtime_check_process(runtime, err));
    for (; count < units.count && count < DC_MAX_STAGES; count++) {
        unit_indices[count] = dc_unit_set_find(&runtime->units, units.items[count]);
        DC_REQUIRE(unit_indices[count] != DC_NONE,
                   "cannot put a stage on \"%s\": no such unit is open; add it to %s",
                   units.items[count], DC_OPTION(units));
        DC_REQUIRE(unit_indices[count] != DC_CPU_INDEX || runtime->info.has_source,
                   "cannot put a stage on the CPU: " DC_NO_SOURCE_REASON "; set %s",
                   DC_OPTION(fallback_path));
    }
    dc_runtime_lock(runtime);
    memcpy(runtime->pinned_units, unit_indices, count * sizeof *unit_indices);
    runtime->pinned_count = count;
    report_change_locked(runtime);
    dc_runtime_unlock(runtime);
    return DECREST_OK;
}

decrest_status decrest_govern(decrest_runtime *runtime, decrest_mode mode, double current_limit_a,
                              double power_limit_w, decrest_error *err)
{
    decrest_governor_options *options = &runtime->governor.options;
    DC_TRY(dc_runtime_check_process(runtime, err));
    DC_REQUIRE((unsigned)mode <= DECREST_SAVER, "mode is %d; expected a decrest_mode", (int)mode);
    DC_REQUIRE(current_limit_a >= 0 && power_limit_w >= 0 &&
                   isfinite(current_limit_a + power_limit_w),
               "current_limit_a is %g and power_limit_w is %g; expected finite limits above 0, or "
               "0 for none",
               current_limit_a, power_limit_w);
    dc_runtime_lock(runtime);
    options->mode = mode;
    options->current_limit_a = current_limit_a;
    options->power_limit_w = power_limit_w;
    runtime->engine->governor.needs_poll = true;
    report_change_locked(runtime);
    dc_runtime_unlock(runtime);
    return DECREST_OK;
}

void decrest_supply_conditions(decrest_runtime *runtime, const decrest_conditions *conditions)
{
    dc_governor_thread *governor = &runtime->engine->governor;
    if (dc_engine_is_inherited(runtime->engine))
        return;
    dc_runtime_lock(runtime);
    governor->overrides = *conditions;
    governor->needs_poll = true;
    report_change_locked(runtime);
    dc_runtime_unlock(runtime);
}

decrest_advice decrest_runtime_advice(decrest_runtime *runtime, decrest_conditions *conditions)
{
    /* In a forked child, no thread can write these, and the mutex may be locked forever. */
    bool needs_lock = !dc_engine_is_inherited(runtime->engine);
    if (needs_lock)
        dc_runtime_lock(runtime);
    decrest_advice advice = runtime->governor.advice;
    if (conditions)
        *conditions = runtime->engine->governor.conditions;
    if (needs_lock)
        dc_runtime_unlock(runtime);
    return advice;
}

decrest_status decrest_sample_inputs(decrest_runtime *runtime, decrest_samples **samples,
                                     decrest_error *err)
{
    return dc_model_info_get_sample_inputs(&runtime->info, samples, err);
}

decrest_status decrest_save_outputs(decrest_runtime *runtime, const char *directory,
                                    const decrest_samples *outputs, decrest_error *err)
{
    return dc_model_info_save_outputs(&runtime->info, directory, outputs, err);
}
