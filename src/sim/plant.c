#include "sim/plant.h"

#include <math.h>

/* Li-ion cell characteristics, from the battery profiles in published phone kernels. */
static const dc_curve OPEN_CIRCUIT_V_BY_PERCENT = {
    8,
    {{0, 3}, {2, 3.457}, {5, 3.641}, {10, 3.68}, {20, 3.729}, {50, 3.839}, {80, 4.1}, {100, 4.33}}};
static const dc_curve RESISTANCE_FACTOR_BY_PERCENT = {
    6, {{2, 1.3}, {5, 1.11}, {20, 1.11}, {50, 1.01}, {80, 1.11}, {100, 1}}};
static const dc_curve RESISTANCE_FACTOR_BY_TEMPERATURE = {
    5, {{-20, 8.7}, {-10, 4.2}, {0, 2.3}, {12, 1.45}, {25, 1}}};

/* Assumed: one RC polarization branch, whose resistance is a fraction of the series resistance,
 * and a charger that fills the cell in two hours. */
static const double POLARIZATION_FRACTION = 0.4, POLARIZATION_TIME_CONSTANT_S = 25;
static const double CHARGE_PERCENT_PER_S = 100.0 / 7200, CHARGER_V = 5;
static const double JOULES_PER_WH_PERCENT = 36;

/* A zone above its trip point gains one throttle step per second. A unit's zone throttles that
 * unit, and the board's throttles all units. The latency factor per step was published for a
 * Snapdragon X2 Elite. Energy per inference scales as latency_factor ^ ENERGY_EXPONENT. */
static const double THROTTLE_STEP_FACTOR = 1.15, THROTTLE_HYSTERESIS_C = 2, ENERGY_EXPONENT = -0.6;
enum { MAX_THROTTLE_STEPS = 8 };

/* Standard deviations of the sensor noise, before sensors.noise_factor. */
static const double NOISE_PERCENT = 0.3, NOISE_V = 0.002, NOISE_C = 0.3, NOISE_FRACTION = 0.02;

/* Advances a first-order lag by one second. */
static double step_first_order(double value, double target, double time_constant_s)
{
    return target + (value - target) * exp(-1 / time_constant_s);
}

static double get_zone_temperature_c(const dc_plant *plant, size_t zone)
{
    return plant->ambient_c + (zone == DC_SIM_BOARD_ZONE
                                   ? plant->sink_rise_c * plant->scenario->heat_sink.board_fraction
                                   : plant->sink_rise_c + plant->die_rise_c[zone]);
}

static double get_zone_trip_c(const dc_plant *plant, size_t zone)
{
    return zone == DC_SIM_BOARD_ZONE ? plant->scenario->heat_sink.board_trip_c
                                     : dc_scenario_get_unit(plant->scenario, zone)->trip_c;
}

static double get_external_power_w(const dc_plant *plant, size_t kind)
{
    return plant->external_loads[kind] * dc_scenario_get_unit(plant->scenario, kind)->power_w *
           plant->thermal_energy_factors[kind] / plant->thermal_latency_factors[kind];
}

static dc_soc_supply compute_supply(const dc_plant *plant)
{
    const dc_scenario *scenario = plant->scenario;
    double percent = plant->charge_percent;
    double bench_supply_v = dc_curve_interpolate(&scenario->battery.bench_supply_v, plant->time_s);
    if (plant->is_on_mains)
        return (dc_soc_supply){.voltage_v = CHARGER_V, .charge_percent = 100};
    if (!isnan(bench_supply_v))
        return (dc_soc_supply){.voltage_v = bench_supply_v, .charge_percent = percent};
    return (dc_soc_supply){
        .voltage_v =
            dc_curve_interpolate(&OPEN_CIRCUIT_V_BY_PERCENT, percent) - plant->polarization_v,
        .resistance_ohm = scenario->battery.resistance_ohm *
                          dc_curve_interpolate(&RESISTANCE_FACTOR_BY_PERCENT, percent) *
                          dc_curve_interpolate(&RESISTANCE_FACTOR_BY_TEMPERATURE,
                                               scenario->battery.temperature_c),
        .charge_percent = percent,
    };
}

static void update_derived_state(dc_plant *plant)
{
    const dc_scenario *scenario = plant->scenario;
    double time_s = plant->time_s;
    if (scenario->battery.charge_override_percent.point_count)
        plant->charge_percent =
            dc_curve_interpolate(&scenario->battery.charge_override_percent, time_s);
    plant->is_on_mains = dc_curve_interpolate(&scenario->battery.on_mains, time_s) >= 0.5;
    plant->ambient_c = dc_curve_interpolate(&scenario->heat_sink.ambient_c, time_s);
    plant->supply = compute_supply(plant);

    plant->background_power_w = dc_curve_interpolate(&scenario->base_power_w, time_s);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double step_count =
            fmax(plant->throttle_steps[kind], plant->throttle_steps[DC_SIM_BOARD_ZONE]);
        double latency_factor = pow(THROTTLE_STEP_FACTOR, step_count);
        plant->thermal_latency_factors[kind] = latency_factor;
        plant->thermal_energy_factors[kind] = pow(latency_factor, ENERGY_EXPONENT);
        plant->external_loads[kind] =
            dc_curve_interpolate(&dc_scenario_get_unit(scenario, kind)->external_load, time_s);
        plant->background_power_w += get_external_power_w(plant, kind);
    }
}

static void record_conditions(dc_plant *plant, const dc_plant_output *output)
{
    const dc_scenario *scenario = plant->scenario;
    decrest_conditions *conditions = &plant->history[plant->time_s % DC_ARRAY_SIZE(plant->history)];
    *conditions = decrest_conditions_unknown();
    conditions->has_battery = DECREST_YES;
    conditions->on_mains = plant->is_on_mains ? DECREST_YES : DECREST_NO;
    conditions->battery.percent = plant->charge_percent;
    conditions->battery.voltage_v = output->voltage_v;
    conditions->battery.temperature_c = scenario->battery.temperature_c;
    if (!plant->is_on_mains)
        conditions->battery.draw_w = output->total_power_w;
    if (scenario->sensors.reports_resistance)
        conditions->battery.resistance_ohm = plant->supply.resistance_ohm;
    for (size_t zone = 0; zone < DC_SIM_ZONE_COUNT; zone++) {
        if (zone != DC_SIM_BOARD_ZONE && !(plant->config_mask >> zone & 1))
            continue;
        decrest_unit_conditions *reading =
            zone == DC_SIM_BOARD_ZONE ? &conditions->board : &conditions->units[zone];
        reading->temperature_c = get_zone_temperature_c(plant, zone);
        reading->trip_c = get_zone_trip_c(plant, zone);
        if (zone < DECREST_NPU) /* no operating system reports a Hexagon NPU's utilization */
            reading->load = output->total_utilization[zone];
    }
}

const decrest_conditions *dc_plant_get_true_conditions(const dc_plant *plant)
{
    return &plant->history[plant->time_s % DC_ARRAY_SIZE(plant->history)];
}

/* Sets the total power P of `output`, and its terminal voltage V from V = V_source - R * P / V. */
static void solve_terminal_voltage(const dc_plant *plant, dc_plant_output *output)
{
    double source_v = plant->supply.voltage_v;
    output->total_power_w = output->inference_power_w + plant->background_power_w;
    double discriminant =
        source_v * source_v - 4 * plant->supply.resistance_ohm * output->total_power_w;
    output->voltage_v = (source_v + sqrt(fmax(discriminant, 0))) / 2;
    output->is_off |= output->voltage_v <= plant->scenario->protection.shutdown_v;
}

void dc_plant_complete_output(const dc_plant *plant, dc_plant_output *output)
{
    output->inference_power_w = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double external_load = plant->external_loads[kind];
        output->total_utilization[kind] =
            external_load + output->utilization[kind] * (1 - external_load);
        output->inference_power_w += output->unit_power_w[kind];
    }
    solve_terminal_voltage(plant, output);
}

static void record_idle_conditions(dc_plant *plant)
{
    dc_plant_output output = {0};
    dc_plant_complete_output(plant, &output);
    record_conditions(plant, &output);
}

void dc_plant_init(dc_plant *plant, const dc_scenario *scenario)
{
    *plant = (dc_plant){
        .scenario = scenario,

        .random = {(uint64_t)scenario->seed},
        .charge_percent = scenario->battery.initial_percent,
    };
    for (uint32_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        size_t stage_count = dc_scenario_get_unit(scenario, kind)->stage_latencies_s.count;
        if (!stage_count)
            continue;
        plant->stage_count = (uint32_t)stage_count;
        plant->config_mask |= 1u << kind;
    }
    if (!isnan(scenario->barriers.peak_a))
        plant->config_mask |= 1u << DC_SIM_NPU_BARRIER_CONFIG;
    update_derived_state(plant);
    plant->sink_rise_c = plant->background_power_w * scenario->heat_sink.resistance_c_per_w;
    record_idle_conditions(plant);
}

void dc_plant_add_units(dc_plant *plant, uint32_t config_mask)
{
    plant->config_mask |= config_mask;
    record_idle_conditions(plant);
}

void dc_plant_copy_state(dc_plant *plant, const dc_plant *source)
{
    dc_plant copy = *source;
    copy.scenario = plant->scenario;
    copy.stage_count = plant->stage_count;
    copy.config_mask = plant->config_mask;
    copy.random = plant->random;
    *plant = copy;
}

double dc_plant_get_nominal_latency_s(const dc_plant *plant, dc_segment segment)
{
    const dc_scenario *scenario = plant->scenario;
    const dc_sim_unit *unit =
        dc_scenario_get_unit(scenario, dc_sim_get_unit_kind(segment.config_index));
    double latency_s = plant->config_mask >> segment.config_index & 1 ? 0 : INFINITY;
    for (uint32_t stage = segment.first_stage; stage < segment.end_stage; stage++)
        latency_s += unit->stage_latencies_s.items[stage];
    return latency_s * (segment.config_index == DC_SIM_NPU_BARRIER_CONFIG
                            ? scenario->barriers.latency_factor
                            : 1);
}

/* Only the NPU has performance levels. */
static double get_level_factor(const dc_sim_array *factors, decrest_unit_kind kind, uint32_t level)
{
    return kind == DECREST_NPU ? factors->items[level] : 1;
}

double dc_plant_get_latency_s(const dc_plant *plant, dc_segment segment, uint32_t performance_level)
{
    decrest_unit_kind kind = dc_sim_get_unit_kind(segment.config_index);
    return dc_plant_get_nominal_latency_s(plant, segment) *
           get_level_factor(&plant->scenario->performance_levels.latency_factors, kind,
                            performance_level) *
           plant->thermal_latency_factors[kind] / (1 - plant->external_loads[kind]);
}

/* The cost of one request before low-voltage throttling. */
typedef struct {
    double busy_s[DECREST_UNIT_KINDS], energy_j[DECREST_UNIT_KINDS], peak_a[DECREST_UNIT_KINDS];
    double latency_s;
    double period_s; /* the reciprocal of the maximum throughput */
} plant_request_cost;

static plant_request_cost compute_request_cost(const dc_plant *plant, const dc_plant_input *input)
{
    const dc_scenario *scenario = plant->scenario;
    uint32_t level = input->performance_level;
    plant_request_cost cost = {0};
    double pause_s = 0; /* after the previous segment */
    for (uint32_t i = 0; i < input->segment_count; i++) {
        dc_segment segment = input->segments[i];
        decrest_unit_kind kind = dc_sim_get_unit_kind(segment.config_index);
        const dc_sim_unit *unit = dc_scenario_get_unit(scenario, kind);
        double latency_s = dc_plant_get_latency_s(plant, segment, level);
        double peak_a = segment.config_index == DC_SIM_NPU_BARRIER_CONFIG
                            ? scenario->barriers.peak_a
                            : unit->peak_a;
        double thermal_factor = plant->thermal_latency_factors[kind];
        cost.latency_s += latency_s + pause_s + (i ? scenario->transfer_latency_s : 0);
        pause_s = input->pause_config_mask >> segment.config_index & 1 ? input->pause_s : 0;
        cost.busy_s[kind] += latency_s;
        cost.period_s = fmax(cost.period_s, cost.busy_s[kind]);
        cost.energy_j[kind] +=
            latency_s * (1 - plant->external_loads[kind]) / thermal_factor * unit->power_w *
            get_level_factor(&scenario->performance_levels.power_factors, kind, level) *
            plant->thermal_energy_factors[kind];
        cost.peak_a[kind] = fmax(
            cost.peak_a[kind],
            peak_a * get_level_factor(&scenario->performance_levels.peak_factors, kind, level) /
                thermal_factor);
    }
    double concurrent_request_count =
        input->is_pipelined ? scenario->app.max_concurrent_requests : 1;
    cost.period_s = fmax(cost.period_s, cost.latency_s / concurrent_request_count) + pause_s;
    return cost;
}

/* The probability of meeting the deadline, for a log-normal latency with the median `latency_s`. */
static double compute_on_time_fraction(const dc_scenario *scenario, double latency_s)
{
    double deadline_s = dc_scenario_get_deadline_s(scenario);
    return deadline_s > 0
               ? erfc(log(latency_s / deadline_s) / scenario->latency_sigma / M_SQRT2) / 2
               : 1;
}

dc_plant_output dc_plant_evaluate(const dc_plant *plant, const dc_plant_input *input)
{
    const dc_scenario *scenario = plant->scenario;
    const dc_plant_output off_output = {
        .latency_s = NAN, .missed_fraction = 1, .voltage_v = NAN, .is_off = true};
    if (plant->is_off)
        return off_output;
    plant_request_cost cost = compute_request_cost(plant, input);
    double frame_period_s = scenario->app.rate_hz > 0 ? 1 / scenario->app.rate_hz : 0;
    double min_interval_s = fmax(frame_period_s, input->interval_s), peak_a = 0;
    bool requests_overlap = cost.latency_s > fmax(cost.period_s, min_interval_s) * (1 + 1e-9);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        peak_a = requests_overlap ? peak_a + cost.peak_a[kind] : fmax(peak_a, cost.peak_a[kind]);

    double background_a = plant->background_power_w / plant->supply.voltage_v;
    dc_soc_response soc = dc_soc_compute_response(&scenario->protection, plant->supply,
                                                  cost.latency_s, peak_a + background_a);
    double throttling_factor = soc.mean_latency_s / cost.latency_s;
    double rate_hz = 1 / fmax(cost.period_s * throttling_factor, min_interval_s);
    double served_fraction = frame_period_s > 0 ? rate_hz * frame_period_s : 1;
    double on_time_fraction =
        (1 - soc.throttled_fraction) * compute_on_time_fraction(scenario, soc.nominal_latency_s) +
        soc.throttled_fraction * compute_on_time_fraction(scenario, soc.throttled_latency_s);
    dc_plant_output output = {
        .rate_hz = rate_hz,
        .latency_s = soc.mean_latency_s,
        .peak_a = peak_a,
        .missed_fraction = fmax(1 - on_time_fraction * served_fraction, 0),
        .throttled_fraction = soc.throttled_fraction,
        .throttling_factor = throttling_factor,
        .is_off = soc.is_off,
    };

    double energy_factor = throttling_factor > 1 ? pow(throttling_factor, ENERGY_EXPONENT) : 1;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        output.utilization[kind] = cost.busy_s[kind] * throttling_factor * rate_hz;
        output.unit_power_w[kind] = cost.energy_j[kind] * energy_factor * rate_hz;
        output.is_thermally_throttled |=
            cost.busy_s[kind] > 0 && plant->thermal_latency_factors[kind] > 1;
    }
    dc_plant_complete_output(plant, &output);
    return output.is_off ? off_output : output;
}

dc_plant_run dc_plant_evaluate_run(const dc_plant *plant, dc_segment segment,
                                   uint32_t performance_level, double other_peak_a)
{
    const dc_plant_input input = {
        .segments = {segment}, .segment_count = 1, .performance_level = performance_level};
    plant_request_cost cost = compute_request_cost(plant, &input);
    decrest_unit_kind kind = dc_sim_get_unit_kind(segment.config_index);
    double background_a = plant->background_power_w / plant->supply.voltage_v;
    dc_soc_response soc =
        dc_soc_compute_response(&plant->scenario->protection, plant->supply, cost.latency_s,
                                cost.peak_a[kind] + other_peak_a + background_a);
    double throttling_factor = soc.mean_latency_s / cost.latency_s;
    return (dc_plant_run){
        .latency_s = soc.mean_latency_s,
        .power_w =
            cost.energy_j[kind] * pow(throttling_factor, ENERGY_EXPONENT) / soc.mean_latency_s,
        .peak_a = cost.peak_a[kind],
        .throttled_fraction = soc.throttled_fraction,
        .throttling_factor = throttling_factor,
    };
}

double dc_plant_compute_thermal_headroom(const dc_plant *plant, const dc_plant_output *output)
{
    const dc_scenario *scenario = plant->scenario;
    double sink_c_per_w = scenario->heat_sink.resistance_c_per_w;
    double sink_gain = 1 - exp(-1 / scenario->heat_sink.time_constant_s);
    double idle_sink_step_c =
        sink_gain * (plant->background_power_w * sink_c_per_w - plant->sink_rise_c);
    double inference_sink_step_c = sink_gain * output->inference_power_w * sink_c_per_w;
    double headroom = INFINITY;
    for (size_t zone = 0; zone < DC_SIM_ZONE_COUNT; zone++) {
        /* The zone's next temperature is idle_c + scale * inference_step_c. */
        double coupling = zone == DC_SIM_BOARD_ZONE ? scenario->heat_sink.board_fraction : 1;
        double idle_c = get_zone_temperature_c(plant, zone) + coupling * idle_sink_step_c;
        double inference_step_c = coupling * inference_sink_step_c;
        if (zone != DC_SIM_BOARD_ZONE) {
            const dc_sim_unit *unit = dc_scenario_get_unit(scenario, zone);
            double power_w = output->unit_power_w[zone];
            double gain = power_w > 0 ? 1 - exp(-1 / unit->time_constant_s) : NAN;
            idle_c += gain * (get_external_power_w(plant, zone) * unit->resistance_c_per_w -
                              plant->die_rise_c[zone]);
            inference_step_c += gain * power_w * unit->resistance_c_per_w;
        }
        /* fmin() ignores the NAN of an unused unit, and of a zone without a trip point. */
        headroom =
            fmin(headroom, (get_zone_trip_c(plant, zone) - 1e-6 - idle_c) / inference_step_c);
    }
    return fmax(headroom, 0);
}

static void step_thermal_state(dc_plant *plant, const dc_plant_output *output)
{
    const dc_scenario *scenario = plant->scenario;
    double total_power_w =
        output->is_off ? 0 : output->inference_power_w + plant->background_power_w;
    plant->sink_rise_c =
        step_first_order(plant->sink_rise_c, total_power_w * scenario->heat_sink.resistance_c_per_w,
                         scenario->heat_sink.time_constant_s);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        const dc_sim_unit *unit = dc_scenario_get_unit(scenario, kind);
        double power_w =
            output->is_off ? 0 : output->unit_power_w[kind] + get_external_power_w(plant, kind);
        plant->die_rise_c[kind] = step_first_order(
            plant->die_rise_c[kind], power_w * unit->resistance_c_per_w, unit->time_constant_s);
    }
    for (size_t zone = 0; zone < DC_SIM_ZONE_COUNT; zone++) {
        double excess_c = get_zone_temperature_c(plant, zone) - get_zone_trip_c(plant, zone);
        if (excess_c > 0 && plant->throttle_steps[zone] < MAX_THROTTLE_STEPS)
            plant->throttle_steps[zone]++;
        else if (excess_c < -THROTTLE_HYSTERESIS_C && plant->throttle_steps[zone] > 0)
            plant->throttle_steps[zone]--;
    }
}

static void step_battery_state(dc_plant *plant, const dc_plant_output *output)
{
    const dc_scenario *scenario = plant->scenario;
    double current_a = output->is_off ? 0 : output->total_power_w / output->voltage_v;
    plant->polarization_v = step_first_order(
        plant->polarization_v, POLARIZATION_FRACTION * plant->supply.resistance_ohm * current_a,
        POLARIZATION_TIME_CONSTANT_S);
    if (plant->is_on_mains) {
        plant->charge_percent = fmin(plant->charge_percent + CHARGE_PERCENT_PER_S, 100);
    } else if (!scenario->battery.bench_supply_v.point_count) {
        double energy_j =
            current_a * dc_curve_interpolate(&OPEN_CIRCUIT_V_BY_PERCENT, plant->charge_percent);
        double joules_per_percent = JOULES_PER_WH_PERCENT * scenario->battery.capacity_wh;
        plant->charge_percent = fmax(plant->charge_percent - energy_j / joules_per_percent, 0);
    }
}

void dc_plant_step(dc_plant *plant, const dc_plant_output *output)
{
    plant->is_off = output->is_off;
    step_thermal_state(plant, output);
    step_battery_state(plant, output);
    plant->time_s++;
    record_conditions(plant, output);
    update_derived_state(plant);
}

double dc_plant_sample_noise(dc_plant *plant)
{
    /* Each uniform sample on [-1, 1) has a variance of 1/3. */
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += 2 * dc_random_uniform(&plant->random) - 1;
    return sum;
}

decrest_conditions dc_plant_read_sensors(dc_plant *plant)
{
    double scale = plant->scenario->sensors.noise_factor;
    uint32_t sample_time_s = (uint32_t)fmax(plant->time_s - plant->scenario->sensors.delay_s, 0);
    decrest_conditions readings = plant->history[sample_time_s % DC_ARRAY_SIZE(plant->history)];
    decrest_battery *battery = &readings.battery;
    battery->percent =
        round(battery->percent + scale * NOISE_PERCENT * dc_plant_sample_noise(plant));
    battery->voltage_v += scale * NOISE_V * dc_plant_sample_noise(plant);
    battery->draw_w *= 1 + scale * NOISE_FRACTION * dc_plant_sample_noise(plant);
    battery->resistance_ohm *= 1 + scale * NOISE_FRACTION * dc_plant_sample_noise(plant);
    readings.board.temperature_c += scale * NOISE_C / 3 * dc_plant_sample_noise(plant);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        readings.units[kind].temperature_c += scale * NOISE_C * dc_plant_sample_noise(plant);
        readings.units[kind].load += scale * NOISE_FRACTION * dc_plant_sample_noise(plant);
    }
    return readings;
}
