/* The plant that a policy controls: simulated compute units, battery and heat sink, in steps of one
 * second. Requests are modelled as a continuous flow. No constant is shared with the governor, so
 * that the governor's model errors show in the results. A segment is a run of consecutive model
 * stages on one unit; scenario.h defines stages, barriers and performance levels. */
#ifndef DC_SIM_PLANT_H
#define DC_SIM_PLANT_H

#include "base/random.h"
#include "planner/planner.h"
#include "sim/scenario.h"

/* Execution configurations . The first are indexed by decrest_unit_kind and run
 * the original model; the last runs the model with barriers on the NPU. */
enum { DC_SIM_NPU_BARRIER_CONFIG = DECREST_UNIT_KINDS, DC_SIM_CONFIG_COUNT };

/* Thermal zones: one per decrest_unit_kind, and then the board. */
enum { DC_SIM_BOARD_ZONE = DECREST_UNIT_KINDS, DC_SIM_ZONE_COUNT };

static inline decrest_unit_kind dc_sim_get_unit_kind(uint32_t config_index)
{
    return config_index < DC_SIM_NPU_BARRIER_CONFIG ? (decrest_unit_kind)config_index : DECREST_NPU;
}

/* A policy's control input for one step. */
typedef struct {
    dc_segment segments[DC_SIM_MAX_STAGES];
    uint32_t segment_count;
    uint32_t performance_level; /* the NPU's clock setting; 0 is the fastest */
    bool is_pipelined;          /* segments of different requests may run concurrently */
    double interval_s;          /* the minimum time between request starts */
    double pause_s;             /* idle time after each segment that `pause_config_mask` selects */
    uint32_t pause_config_mask;
} dc_plant_input;

/* The plant's response to an input during one step. Arrays are indexed by decrest_unit_kind. */
typedef struct {
    double rate_hz, latency_s, peak_a;
    double missed_fraction; /* frames that are dropped or late */

    /* Low-voltage throttling: the fraction of inferences that the hardware throttles, and the ratio
     * of the mean latency to the unthrottled latency. */
    double throttled_fraction, throttling_factor;

    double utilization[DECREST_UNIT_KINDS];       /* inference only */
    double total_utilization[DECREST_UNIT_KINDS]; /* inference plus the external load */
    double unit_power_w[DECREST_UNIT_KINDS];      /* inference only */
    double inference_power_w;                     /* the sum of unit_power_w */
    double total_power_w;                         /* inference plus the background power */
    double voltage_v;                             /* at the battery's terminals */
    bool is_off;                                  /* the device has shut down on undervoltage */
    bool is_thermally_throttled;
} dc_plant_output;

typedef struct {
    const dc_scenario *scenario;
    uint32_t stage_count;
    uint32_t config_mask; /* the configurations that the scenario defines */
    dc_random random;

    /* State variables. */
    uint32_t time_s;
    double charge_percent, polarization_v;
    double sink_rise_c;                    /* above ambient */
    double die_rise_c[DECREST_UNIT_KINDS]; /* above the heat sink */
    uint32_t throttle_steps[DC_SIM_ZONE_COUNT];
    bool is_off; /* a shutdown is permanent */

    /* Derived from the state and the scenario at each step. */
    dc_soc_supply supply;
    bool is_on_mains;
    double ambient_c;
    double background_power_w; /* the base power plus that of the external loads */
    double external_loads[DECREST_UNIT_KINDS];
    double thermal_latency_factors[DECREST_UNIT_KINDS], thermal_energy_factors[DECREST_UNIT_KINDS];

    decrest_conditions history[DC_SIM_MAX_SENSOR_DELAY_S + 1]; /* a ring buffer of true values */
} dc_plant;

/* `scenario` must outlive `plant`. */
void dc_plant_init(dc_plant *plant, const dc_scenario *scenario);

/* For several models on one device. The first adds the sensors of another model's units before the
 * first step. The second copies the device's state to the plant of one model's scenario. */
void dc_plant_add_units(dc_plant *plant, uint32_t config_mask);
void dc_plant_copy_state(dc_plant *plant, const dc_plant *source);

/* The latency of `segment` at performance level 0 with no throttling or external load, or INFINITY
 * if the scenario lacks its configuration. */
double dc_plant_get_nominal_latency_s(const dc_plant *plant, dc_segment segment);

/* The latency of `segment` under the current thermal throttling and external load. It excludes
 * low-voltage throttling, which depends on the complete input. */
double dc_plant_get_latency_s(const dc_plant *plant, dc_segment segment,
                              uint32_t performance_level);

/* Computes the response to `input` in the current state. */
dc_plant_output dc_plant_evaluate(const dc_plant *plant, const dc_plant_input *input);

/* One run of a segment. The first two fields include low-voltage throttling. */
typedef struct {
    double latency_s, power_w, peak_a;
    double throttled_fraction, throttling_factor; /* as in dc_plant_output */
} dc_plant_run;

/* `other_peak_a` is the summed peak of the concurrent runs. */
dc_plant_run dc_plant_evaluate_run(const dc_plant *plant, dc_segment segment,
                                   uint32_t performance_level, double other_peak_a);

/* Derives the total utilization, the total powers, the voltage and is_off from output->utilization
 * and output->unit_power_w. */
void dc_plant_complete_output(const dc_plant *plant, dc_plant_output *output);

/* The largest factor by which the inference power of `output` can be scaled without any zone
 * reaching its trip point in the next step. */
double dc_plant_compute_thermal_headroom(const dc_plant *plant, const dc_plant_output *output);

/* Advances the state by one second, during which the plant ran at `output`. */
void dc_plant_step(dc_plant *plant, const dc_plant_output *output);

const decrest_conditions *dc_plant_get_true_conditions(const dc_plant *plant);

/* The true conditions with the scenario's sensor delay and noise applied. */
decrest_conditions dc_plant_read_sensors(dc_plant *plant);

/* Returns an approximately standard normal sample. */
double dc_plant_sample_noise(dc_plant *plant);

#endif
