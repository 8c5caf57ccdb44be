/* Fuzzes the inputs of the governor, the run-time policy that selects a power mode and a current
 * limit (its "advice") from sensor readings. The input is a simulation scenario in JSON if it
 * begins with "{", a script that edits a sysfs tree if it begins with "/", and otherwise a device
 * description (`key = value` constants). */
#include "driver/target.h"

#include "base/directory.h"
#include "base/text.h"
#include "governor/decision.h"
#include "sensors/sensors.h"
#include "sim/simulate.h"

#include <stdio.h>

enum { MAX_DURATION_S = 6, MAX_LINE_COUNT = 80, MAX_PATH_BYTES = 100 };

static void check_advice(const decrest_advice *advice)
{
    FUZZ_CHECK(advice->mode >= DECREST_PERFORMANCE && advice->mode <= DECREST_SAVER);
    FUZZ_CHECK(advice->current_limit_a >= 0 && advice->peak_a > 0 && isfinite(advice->peak_a));
    FUZZ_CHECK(advice->interval_s >= 0 && isfinite(advice->interval_s));
    FUZZ_CHECK(!(advice->energy_j < 0) && !isinf(advice->energy_j));
}

static decrest_status fuzz_scenario(dc_pool *pool, const char *path, decrest_error *err)
{
    dc_scenario scenario;
    decrest_simulation result;
    DC_TRY(dc_scenario_read(pool, path, &scenario, err));
    scenario.duration_s = fmin(scenario.duration_s, MAX_DURATION_S);
    /* The oracle policy, DECREST_CLAIRVOYANT, searches exhaustively, which is fast only if the
     * model has one stage (partition). */
    uint32_t excluded_policy_mask =
        scenario.npu.stage_latencies_s.count > 1 ? 1u << DECREST_CLAIRVOYANT : 0;
    DC_TRY(dc_simulate(pool, &scenario, ~excluded_policy_mask, NULL, &result, err));
    for (size_t i = 0; i < result.change_count; i++)
        check_advice(&result.changes[i].advice);
    for (const decrest_simulated_run *run = result.runs; run < result.runs + DECREST_POLICIES;
         run++) {
        /* `missed` is the deadline miss fraction, and `percent` the battery's state of charge. */
        FUZZ_CHECK(!(run->missed < -1e-9 || run->missed > 1 + 1e-9));
        FUZZ_CHECK(run->rate_hz >= 0 && isfinite(run->rate_hz) && isfinite(run->hottest_c));
        FUZZ_CHECK(run->percent >= 0 && run->percent <= 100);
        FUZZ_CHECK(run->rate_hz == 0 || (run->latency_s > 0 && isfinite(run->energy_j)));
    }
    return DECREST_OK;
}

/* A simulated application with 50% NPU utilization. */
typedef struct {
    dc_governor governor;
    dc_workload workload;
    dc_activity activity;
    dc_decision decision;
} simulated_app;

static decrest_status start_app(simulated_app *app, const dc_device *device, decrest_error *err)
{
    /* The NPU without and with barriers, the pauses that lower its peak current. */
    *app = (simulated_app){
        .workload = {.configs = {dc_config_spec_make(0, DECREST_NPU, false, NULL, device),
                                 dc_config_spec_make(0, DECREST_NPU, true, NULL, device)},
                     .config_count = 2}};
    decrest_governor_options options;
    DC_TRY(dc_governor_resolve_options(NULL, &options, err));
    dc_governor_init(&app->governor, &options, device);
    return DECREST_OK;
}

static decrest_status run_governor(dc_pool *pool, simulated_app *app, double now_s,
                                   const decrest_conditions *conditions, decrest_error *err)
{
    const dc_cost_table costs = {
        .stage_count = 1, .config_count = 2, .latencies_s = (double[]){0.02, 0.021}};
    const dc_placement current_placement = app->decision.placement;
    app->activity =
        (dc_activity){.busy_s[DECREST_NPU] = now_s / 2, .served_count = (uint64_t)now_s * 25};
    dc_governor_observe(&app->governor, now_s, conditions, &app->activity);
    dc_usage_observe(&app->workload.usage, now_s, &app->activity);
    const dc_objective objective = {.in_flight_count = 1,
                                    .config_mask = 3 /* a mask of both configurations */};
    DC_TRY(dc_governor_decide(pool, &app->governor, &app->workload, &costs, &objective,
                              &current_placement, &app->decision, err));
    check_advice(&app->decision.advice);
    return DECREST_OK;
}

static decrest_status fuzz_device_description(dc_pool *pool, const char *path, decrest_error *err)
{
    simulated_app app;
    dc_device device;
    dc_str text;
    decrest_conditions low_battery = decrest_conditions_unknown();
    low_battery.battery = (decrest_battery){.percent = 15,
                                            .voltage_v = 3.5,
                                            .open_circuit_v = NAN,
                                            .resistance_ohm = NAN,
                                            .temperature_c = 10,
                                            .draw_w = 4};
    DC_TRY(dc_device_read(pool, path, &device, err));
    decrest_status status = dc_device_serialize(pool, &device, &text, err);
    FUZZ_CHECK(status == DECREST_OK || status == DECREST_NO_MEMORY);
    DC_TRY(status);
    DC_TRY(start_app(&app, &device, err));
    return run_governor(pool, &app, 0, &low_battery, err);
}

/* "/PATH=CONTENTS" writes a file, and "/PATH" removes it. A path with a dot is ignored,
 * so that no path escapes `root`. */
static decrest_status apply_script_line(dc_pool *pool, const char *root, dc_str line,
                                        decrest_error *err)
{
    bool is_write = dc_str_contains(line, "=");
    dc_str name = dc_str_consume_token(&line, '=');
    const char *path, *directory;
    if (name.size < 2 || name.size > MAX_PATH_BYTES || dc_str_contains(name, "."))
        return DECREST_OK;
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/%.*s", root, DC_STR_ARG(name)));
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, path));
    if (!is_write) {
        dc_directory_remove(path);
        return DECREST_OK;
    }
    DC_TRY(dc_directory_create(pool, directory, err));
    FILE *file = fopen(path, "w");
    if (file) {
        fwrite(line.data, 1, line.size, file);
        fclose(file);
    }
    return DECREST_OK;
}

/* The sensors are read at each empty line, and at the end. */
static decrest_status fuzz_sysfs(dc_pool *pool, dc_str text, decrest_error *err)
{
    /* The device throttles below a supply voltage of onset_v + onset_v_per_a * peak current. */
    const dc_device device = {.onset_v = 3, .onset_v_per_a = 0.147, .battery_ohm = NAN};
    const char *root;
    dc_sensors *sensors;
    simulated_app app;
    DC_TRY(dc_directory_create_temporary(pool, ".", "sys-", &root, err));
    DC_TRY(dc_sensors_open(pool, root, &sensors, err));
    DC_TRY(start_app(&app, &device, err));
    for (int line_count = 0, now_s = 0; text.size && line_count < MAX_LINE_COUNT; line_count++) {
        dc_str line = dc_consume_line(&text);
        DC_TRY(apply_script_line(pool, root, line, err));
        if (line.size && text.size)
            continue;
        const decrest_conditions *conditions =
            decrest_readings_conditions(dc_sensors_read(sensors, now_s));
        FUZZ_CHECK(!(conditions->battery.percent < 0 || conditions->battery.percent > 100 + 1e-9));
        DC_TRY(run_governor(pool, &app, now_s, conditions, err));
        now_s += 2;
    }
    return DECREST_OK;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    dc_str text;
    DC_TRY(dc_text_read(pool, path, SIZE_MAX, &text, err));
    return dc_str_has_prefix(text, "{")   ? fuzz_scenario(pool, path, err)
           : dc_str_has_prefix(text, "/") ? fuzz_sysfs(pool, text, err)
                                          : fuzz_device_description(pool, path, err);
}
