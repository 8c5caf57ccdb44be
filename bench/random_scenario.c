/* The ranges bracket the Snapdragon 8 Gen 3 phone and the Snapdragon X2 Elite laptop of the
 * built-in scenarios. The order of the samples defines the test set, and must not change. */
#include "random_scenario.h"

#include "base/random.h"

#include <math.h>

enum { STAGE_COUNT = 3 };

static const double NOMINAL_V = 3.7, DURATION_S = 1800;

typedef struct {
    double min_power_w, max_power_w, min_papr, max_papr;
    double external_load_probability;
} unit_distribution;

static const unit_distribution NPU_DISTRIBUTION = {
    .min_power_w = 2.5,
    .max_power_w = 5.5,
    .min_papr = 1.6,
    .max_papr = 2.7,
    .external_load_probability = 0.15,
};
static const unit_distribution CPU_GPU_DISTRIBUTION = {
    .min_power_w = 3,
    .max_power_w = 8,
    .min_papr = 1.2,
    .max_papr = 1.7,
    .external_load_probability = 0.4,
};

static double sample_uniform(dc_random *random, double min, double max)
{
    return min + (max - min) * dc_random_uniform(random);
}

static double sample_log_uniform(dc_random *random, double min, double max)
{
    return min * pow(max / min, dc_random_uniform(random));
}

static bool sample_bernoulli(dc_random *random, double probability)
{
    return dc_random_uniform(random) < probability;
}

static double sample_error_factor(dc_random *random, double max_error_fraction)
{
    return sample_uniform(random, 1 - max_error_fraction, 1 + max_error_fraction);
}

static void append_point(dc_curve *curve, double time_s, double value)
{
    curve->points[curve->point_count].x = time_s;
    curve->points[curve->point_count].y = value;
    curve->point_count++;
}

/* Rectangular pulses of one to five minutes over `baseline`, with levels from `min` to `max`. */
static void generate_pulses(dc_random *random, dc_curve *curve, double baseline, double min,
                            double max)
{
    curve->point_count = 0;
    append_point(curve, 0, baseline);
    for (double start_s = sample_uniform(random, 60, 900); start_s < DURATION_S;) {
        double level = sample_uniform(random, min, max);
        double end_s = start_s + sample_uniform(random, 60, 300);
        append_point(curve, start_s, baseline);
        append_point(curve, start_s, level);
        append_point(curve, end_s, level);
        append_point(curve, end_s, baseline);
        start_s = end_s + sample_uniform(random, 120, 900);
    }
}

static void generate_unit(dc_random *random, const unit_distribution *distribution,
                          dc_sim_unit *unit)
{
    unit->power_w = sample_uniform(random, distribution->min_power_w, distribution->max_power_w);
    unit->peak_a = unit->power_w / NOMINAL_V *
                   sample_uniform(random, distribution->min_papr, distribution->max_papr);
    unit->resistance_c_per_w = sample_uniform(random, 3, 9);
    unit->time_constant_s = sample_uniform(random, 3, 15);
    unit->trip_c = sample_uniform(random, 80, 100);
    if (sample_bernoulli(random, distribution->external_load_probability))
        generate_pulses(random, &unit->external_load, 0, 0.2, 0.7);
}

/* Returns the full model's latency on the NPU. */
static double generate_units(dc_random *random, dc_scenario *scenario)
{
    generate_unit(random, &NPU_DISTRIBUTION, &scenario->npu);
    generate_unit(random, &CPU_GPU_DISTRIBUTION, &scenario->gpu);
    generate_unit(random, &CPU_GPU_DISTRIBUTION, &scenario->cpu);
    double scale_s = sample_log_uniform(random, 2e-3, 12e-3), npu_latency_s = 0;
    for (size_t i = 0; i < STAGE_COUNT; i++) {
        double time_s = scale_s * sample_log_uniform(random, 0.5, 2);
        scenario->npu.stage_latencies_s.items[i] = time_s;
        scenario->gpu.stage_latencies_s.items[i] = time_s * sample_log_uniform(random, 0.6, 4);
        scenario->cpu.stage_latencies_s.items[i] = time_s * sample_log_uniform(random, 2, 10);
        npu_latency_s += time_s;
    }
    scenario->npu.stage_latencies_s.count = scenario->cpu.stage_latencies_s.count = STAGE_COUNT;
    scenario->gpu.stage_latencies_s.count = sample_bernoulli(random, 0.85) ? STAGE_COUNT : 0;
    scenario->transfer_latency_s = sample_log_uniform(random, 50e-6, 1e-3);
    scenario->latency_sigma = sample_uniform(random, 0.01, 0.04);
    scenario->barriers.latency_factor = sample_uniform(random, 1.02, 1.14);
    scenario->barriers.peak_a = scenario->npu.peak_a * sample_uniform(random, 0.6, 0.85);

    dc_sim_array *factors[] = {&scenario->performance_levels.latency_factors,
                               &scenario->performance_levels.peak_factors,
                               &scenario->performance_levels.power_factors};
    for (size_t i = 0; i < DC_ARRAY_SIZE(factors); i++) {
        double exponent = sample_error_factor(random, 0.2);
        for (size_t level = 0; level < DC_PERFORMANCE_MODE_COUNT; level++)
            factors[i]->items[level] = pow(factors[i]->items[level], exponent);
    }
    return npu_latency_s;
}

static void generate_heat_sink_and_supply(dc_random *random, dc_scenario *scenario)
{
    bool is_cold = sample_bernoulli(random, 0.25);
    double ambient_c = is_cold ? sample_uniform(random, -5, 15) : sample_uniform(random, 15, 35);
    scenario->heat_sink.ambient_c.points[0].y = ambient_c;
    scenario->heat_sink.resistance_c_per_w = sample_uniform(random, 2.5, 6);
    scenario->heat_sink.time_constant_s = sample_log_uniform(random, 200, 900);
    scenario->heat_sink.board_fraction = sample_uniform(random, 0.6, 0.9);
    if (sample_bernoulli(random, 0.6))
        scenario->heat_sink.board_trip_c = sample_uniform(random, 43, 50);
    generate_pulses(random, &scenario->base_power_w, sample_uniform(random, 0.3, 1.2), 1, 2.5);

    scenario->protection.onset_v = sample_uniform(random, 2.9, 3.05);
    scenario->protection.onset_v_per_a = sample_uniform(random, 0.1, 0.19);
    scenario->protection.throttled_latency_factor = sample_uniform(random, 1.2, 1.72);
    scenario->protection.shutdown_v = sample_uniform(random, 3, 3.22);
    scenario->battery.capacity_wh = sample_uniform(random, 12, 20);
    scenario->battery.initial_percent = sample_uniform(random, 15, 100);
    scenario->battery.resistance_ohm = sample_log_uniform(random, 0.05, 0.2);
    scenario->battery.temperature_c = ambient_c + 5;
    if (sample_bernoulli(random, 0.15))
        append_point(&scenario->battery.on_mains, 0, 1);
}

/* The specifications have errors, and a quarter of the devices have no description. */
static void generate_specs_and_sensors(dc_random *random, dc_scenario *scenario)
{
    if (sample_bernoulli(random, 0.75)) {
        scenario->specs.onset_v =
            scenario->protection.onset_v + sample_uniform(random, -0.015, 0.015);
        scenario->specs.onset_v_per_a =
            scenario->protection.onset_v_per_a * sample_error_factor(random, 0.08);
        scenario->specs.cpu_peak_a = scenario->cpu.peak_a * sample_error_factor(random, 0.15);
        scenario->specs.gpu_peak_a = scenario->gpu.peak_a * sample_error_factor(random, 0.15);
    }
    scenario->specs.peaks_are_measured = sample_bernoulli(random, 0.6);
    double max_error = scenario->specs.peaks_are_measured ? 0.04 : 0.2;
    scenario->specs.npu_peak_without_barriers_a =
        scenario->npu.peak_a * sample_error_factor(random, max_error);
    scenario->specs.npu_peak_with_barriers_a =
        scenario->barriers.peak_a * sample_error_factor(random, max_error);
    scenario->sensors.noise_factor = sample_log_uniform(random, 0.5, 2);
    scenario->sensors.delay_s = 1 + dc_random_below(random, 2);
    scenario->sensors.reports_resistance = sample_bernoulli(random, 0.2);
}

void generate_random_scenario(uint64_t seed, dc_scenario *scenario)
{
    /* The seed is hashed, because the plant seeds its noise with the same value. */
    dc_random seed_hasher = {seed}, random = {dc_random_next(&seed_hasher)};
    dc_scenario_init(scenario);
    scenario->name = "random";
    scenario->seed = (double)seed;
    scenario->duration_s = DURATION_S;
    double npu_latency_s = generate_units(&random, scenario);
    generate_heat_sink_and_supply(&random, scenario);
    generate_specs_and_sensors(&random, scenario);

    /* An unthrottled NPU can sustain this frame rate. */
    scenario->app.rate_hz = sample_uniform(&random, 0.4, 0.92) / npu_latency_s;
    scenario->app.max_concurrent_requests = sample_bernoulli(&random, 0.4) ? 2 : 1;
    scenario->app.deadline_s = scenario->app.max_concurrent_requests / scenario->app.rate_hz;
}
