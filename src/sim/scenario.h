/* A scenario: the parameters of a simulated device, its workload, and the specifications that the
 * governor (the power and thermal controller) is given. The workload is a model of up to four
 * stages: subgraphs that run in sequence, each on any compute unit. Barriers are nodes that can be
 * added to the model to pause the NPU, which lowers its peak current. A performance level is an NPU
 * clock setting, 0 being the fastest. scenario.c maps the JSON keys to the fields. */
#ifndef DC_SIM_SCENARIO_H
#define DC_SIM_SCENARIO_H

#include "governor/unit_specs.h"
#include "sim/soc.h"

#include <decrest/simulate.h>

enum {
    DC_SCENARIO_FORMAT_VERSION = 1,
    DC_SIM_MAX_STAGES = 4,
    DC_SIM_MAX_MODELS = 8,
    DC_SIM_MAX_MODEL_REQUESTS = 8, /* in flight */
    DC_SIM_MAX_CURVE_POINTS = 64,
    DC_SIM_MAX_SENSOR_DELAY_S = 15
};

/* A piecewise-linear function. x never decreases; a repeated x is a step. In a scenario, x is the
 * time in seconds. */
typedef struct {
    size_t point_count;
    struct {
        double x, y;
    } points[DC_SIM_MAX_CURVE_POINTS];
} dc_curve;

/* Returns the nearest end point's y outside the curve's range, and NAN for an empty curve. */
double dc_curve_interpolate(const dc_curve *curve, double x);

/* One value per stage, or one per NPU performance level. */
typedef struct {
    size_t count;
    double items[4];
} dc_sim_array;

typedef struct {
    dc_sim_array stage_latencies_s; /* empty if the unit is absent */
    double power_w, peak_a;         /* while it is active */

    /* A first-order thermal model of the die, relative to the heat sink. */
    double resistance_c_per_w, time_constant_s;
    double trip_c;

    dc_curve external_load; /* utilization by other processes, 0 to 0.9 */
} dc_sim_unit;

/* One of several models that share the device. Its fields replace those of dc_scenario. */
typedef struct {
    const char *name;
    double priority, rate_hz, deadline_s, max_concurrent_requests;
    dc_sim_array stage_latencies_s[DECREST_UNIT_KINDS];
    double npu_peak_a;
    double barrier_latency_factor, barrier_peak_a;
} dc_sim_model;

/* An optional number that has no default is NAN, and such a curve is empty. */
typedef struct {
    const char *name;
    double duration_s, seed;

    dc_sim_unit cpu, gpu, npu;
    double transfer_latency_s; /* of a stage's outputs, from one unit to another */
    double latency_sigma;      /* the standard deviation of the logarithm of the latency */
    double session_creation_s; /* the delay before a stage can move to another unit */
    struct {
        double latency_factor, peak_a;
    } barriers; /* the model with barriers, on the NPU; there is none if peak_a is NAN */
    struct {
        dc_sim_array latency_factors, peak_factors, power_factors;
    } performance_levels; /* relative to level 0 */
    dc_soc_protection protection;
    struct {
        double capacity_wh, initial_percent, temperature_c;
        double resistance_ohm;            /* at 25 C and full charge */
        dc_curve charge_override_percent; /* replaces the simulated state of charge */
        dc_curve bench_supply_v;          /* replaces the cell */
        dc_curve on_mains;                /* true from 0.5 up */
    } battery;
    struct {
        double resistance_c_per_w, time_constant_s;
        double board_fraction; /* of the heat sink's temperature rise, at the board sensor */
        double board_trip_c;
        dc_curve ambient_c;
    } heat_sink;
    dc_curve base_power_w; /* drawn by everything but the compute units */

    struct {
        double rate_hz; /* 0 for back-to-back requests */
        double deadline_s, max_concurrent_requests, current_limit_a, power_limit_w;
        decrest_mode governor_mode;
    } app;
    struct {
        double noise_factor, delay_s;
        bool reports_resistance;
    } sensors;

    /* The specifications that the governor would read from a device description file and the
     * model's metadata. They may differ from the true values above. */
    struct {
        double onset_v, onset_v_per_a; /* the throttling threshold; see dc_soc_protection */
        double battery_ohm;
        double cpu_peak_a, gpu_peak_a;
        double npu_peak_without_barriers_a, npu_peak_with_barriers_a;
        bool peaks_are_measured;  /* false if those two are estimates */
        double peak_error_factor; /* the top of an estimate's interval, relative to it */
    } specs;

    /* If there are any, the workload above is the first of them. */
    dc_sim_model models[DC_SIM_MAX_MODELS];
    size_t model_count;
} dc_scenario;

static inline const dc_sim_unit *dc_scenario_get_unit(const dc_scenario *scenario, size_t kind)
{
    return kind == DECREST_NPU   ? &scenario->npu
           : kind == DECREST_GPU ? &scenario->gpu
                                 : &scenario->cpu;
}

/* Defaults to one frame period. Returns 0 if there is neither a deadline nor a frame rate. */
static inline double dc_scenario_get_deadline_s(const dc_scenario *scenario)
{
    double rate_hz = scenario->app.rate_hz;
    return scenario->app.deadline_s > 0 || rate_hz == 0 ? scenario->app.deadline_s : 1 / rate_hz;
}

/* Sets the defaults, in which every unit is absent. */
void dc_scenario_init(dc_scenario *scenario);

/* Sets *result, which may be `scenario`, to that scenario with one of its models as the workload.
 * The governor is given the model's true NPU peaks. */
void dc_scenario_select_model(const dc_scenario *scenario, size_t model_index, dc_scenario *result);

/* `path_or_name` is a file's path or, if there is no such file, the name of a built-in scenario.
 * scenario->name is allocated from `pool`. */
decrest_status dc_scenario_read(dc_pool *pool, const char *path_or_name, dc_scenario *scenario,
                                decrest_error *err);

#endif
