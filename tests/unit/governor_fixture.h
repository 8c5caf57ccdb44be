/* A governor on a virtual clock, and builders for the conditions (sensor readings) that it
 * observes. The governor selects a placement: the compute unit of each stage (subgraph) of a model,
 * in which consecutive stages on one unit form a segment. A split model has barriers: nodes that
 * pause the NPU to lower its peak current.
 *
 * In the advice, `restraint` describes the active constraint, and `nothing_fits` means that no
 * placement meets the limits. */
#ifndef TESTS_UNIT_GOVERNOR_FIXTURE_H
#define TESTS_UNIT_GOVERNOR_FIXTURE_H

#include "support.h"

#include "governor/decision.h"

/* Execution configurations . The last two run on the NPU: the original model,
 * and the split model with its barriers. Unit indices are the values of decrest_unit_kind. */
enum { CPU_CONFIG, GPU_CONFIG, NPU_CONFIG, NPU_BARRIER_CONFIG, CONFIG_COUNT };
enum { ALL_CONFIGS_MASK = (1 << CONFIG_COUNT) - 1, STAGE_COUNT = 2 };

/* The model's first stage is fastest on the NPU, and its second on the GPU. */
typedef struct {
    fixture *f;
    dc_governor governor;
    double now_s;
    double latencies_s[STAGE_COUNT * STAGE_COUNT * CONFIG_COUNT]; /* the storage of `costs` */
    dc_cost_table costs;
    dc_objective objective;
    dc_workload workload;
    dc_activity activity;       /* of this model */
    dc_activity other_activity; /* of the engine's other models */
    dc_decision decision;
} governor_harness;

/* Device descriptions with and without an onset line: the voltage at which throttling starts, as a
 * function of the peak current. The line is that of the phone in arXiv 2607.16555. */
extern const dc_device described_device, undescribed_device;

/* `npu_peak_origin` says whether both NPU peak currents count as measured or as estimated. The
 * top of an estimate's interval is 1.5 times its value. */
governor_harness *create_harness(fixture *f, decrest_governor_options options,
                                 const dc_device *device, decrest_origin npu_peak_origin);

/* With the default options, described_device and measured peaks. */
governor_harness *create_default_harness(fixture *f);

/* Sets the latency of stages [first_stage, end_stage) as one segment. */
void set_segment_latency(governor_harness *harness, uint32_t first_stage, uint32_t end_stage,
                         uint32_t config_index, double latency_s);

/* Advances the clock by `elapsed_s`, observes `conditions`, and returns the new decision. */
const dc_decision *step_governor(governor_harness *harness, decrest_conditions conditions,
                                 double elapsed_s);

/* One letter per segment: C (CPU), G (GPU), N (NPU) or B (NPU with barriers). */
const char *format_placement(fixture *f, const dc_placement *placement);

/* Calls step_governor(), and formats the placement that it selected. */
const char *decide_placement(governor_harness *harness, decrest_conditions conditions,
                             double elapsed_s);

decrest_conditions make_mains_conditions(void);

/* The battery has no internal resistance. */
decrest_conditions make_battery_conditions(double percent, double voltage_v);

/* A battery at the voltage at which described_device has the current limit `limit_a`. */
decrest_conditions make_limited_conditions(double limit_a);

/* Returns `conditions` with the unit at `temperature_c`, and a trip point of 95 C. */
decrest_conditions add_temperature(decrest_conditions conditions, decrest_unit_kind kind,
                                   double temperature_c);

/* Calls decrest_advise(), which must succeed. */
decrest_advice compute_advice(fixture *f, const char *model_path, decrest_governor_options options,
                              decrest_conditions conditions);

#endif
