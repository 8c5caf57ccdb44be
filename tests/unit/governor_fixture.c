#include "governor_fixture.h"

const dc_device described_device = {.onset_v = 2.99136, .onset_v_per_a = 0.147, .battery_ohm = NAN};
const dc_device undescribed_device = {.onset_v = NAN, .onset_v_per_a = NAN, .battery_ohm = NAN};

governor_harness *create_harness(fixture *f, decrest_governor_options options,
                                 const dc_device *device, decrest_origin npu_peak_origin)
{
    static const struct {
        decrest_unit_kind kind;
        double peak_a, stage_ms[STAGE_COUNT];
    } configs[CONFIG_COUNT] = {
        [CPU_CONFIG] = {DECREST_CPU, 4, {90, 90}},
        [GPU_CONFIG] = {DECREST_GPU, 1.5, {70, 8}},
        [NPU_CONFIG] = {DECREST_NPU, 3.12, {10, 10}},
        [NPU_BARRIER_CONFIG] = {DECREST_NPU, 1.94, {10.8, 10.8}},
    };
    governor_harness *harness = DC_NEW(f->pool, governor_harness, 1);
    *harness = (governor_harness){
        .f = f,
        .costs = {.stage_count = STAGE_COUNT,
                  .config_count = CONFIG_COUNT,
                  .latencies_s = harness->latencies_s},
        .objective = {.in_flight_count = 1, .config_mask = ALL_CONFIGS_MASK},
    };
    harness->workload = (dc_workload){
        .config_count = CONFIG_COUNT, .rate_hz = options.rate_hz, .deadline_s = options.deadline_s};
    for (uint32_t i = 0; i < CONFIG_COUNT; i++) {
        decrest_unit_kind kind = configs[i].kind;
        const double *stage_ms = configs[i].stage_ms;
        harness->workload.configs[i] = (dc_config_spec){
            .unit_index = kind,
            .kind = kind,
            .has_barriers = i == NPU_BARRIER_CONFIG,
            .peak_a = configs[i].peak_a,
            .peak_origin = kind == DECREST_NPU ? npu_peak_origin : DECREST_ESTIMATED,
            .peak_error_fraction =
                kind == DECREST_NPU && npu_peak_origin == DECREST_ESTIMATED ? 0.5 : 0,
        };
        harness->costs.configs[i].unit_index = kind;
        set_segment_latency(harness, 0, 1, i, 1e-3 * stage_ms[0]);
        set_segment_latency(harness, 1, 2, i, 1e-3 * stage_ms[1]);
        set_segment_latency(harness, 0, 2, i, 1e-3 * (stage_ms[0] + stage_ms[1]));
    }
    assert_ok(f, dc_governor_resolve_options(&options, &options, &f->err));
    dc_governor_init(&harness->governor, &options, device);
    return harness;
}

governor_harness *create_default_harness(fixture *f)
{
    return create_harness(f, (decrest_governor_options){0}, &described_device, DECREST_MEASURED);
}

void set_segment_latency(governor_harness *harness, uint32_t first_stage, uint32_t end_stage,
                         uint32_t config_index, double latency_s)
{
    *dc_cost_table_get_entry(&harness->costs,
                             dc_segment_make(first_stage, end_stage, config_index)) = latency_s;
}

const dc_decision *step_governor(governor_harness *harness, decrest_conditions conditions,
                                 double elapsed_s)
{
    fixture *f = harness->f;
    const dc_placement active_placement = harness->decision.placement;
    harness->now_s += elapsed_s;
    dc_activity total = harness->activity;
    total.served_count += harness->other_activity.served_count;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        total.busy_s[kind] += harness->other_activity.busy_s[kind];
    dc_governor_observe(&harness->governor, harness->now_s, &conditions, &total);
    dc_usage_observe(&harness->workload.usage, harness->now_s, &harness->activity);
    assert_ok(f, dc_governor_decide(f->pool, &harness->governor, &harness->workload,
                                    &harness->costs, &harness->objective, &active_placement,
                                    &harness->decision, &f->err));
    return &harness->decision;
}

const char *format_placement(fixture *f, const dc_placement *placement)
{
    char *text = DC_NEW(f->pool, char, STAGE_COUNT + 1);
    for (uint32_t i = 0; i < placement->segment_count; i++)
        text[i] = "CGNB"[placement->segments[i].config_index];
    return text;
}

const char *decide_placement(governor_harness *harness, decrest_conditions conditions,
                             double elapsed_s)
{
    return format_placement(harness->f, &step_governor(harness, conditions, elapsed_s)->placement);
}

decrest_conditions make_mains_conditions(void)
{
    decrest_conditions conditions = decrest_conditions_unknown();
    conditions.on_mains = conditions.has_battery = DECREST_YES;
    return conditions;
}

decrest_conditions make_battery_conditions(double percent, double voltage_v)
{
    decrest_conditions conditions = make_mains_conditions();
    conditions.on_mains = DECREST_NO;
    conditions.battery.percent = percent;
    conditions.battery.voltage_v = voltage_v;
    conditions.battery.resistance_ohm = 0;
    return conditions;
}

decrest_conditions make_limited_conditions(double limit_a)
{
    return make_battery_conditions(90, described_device.onset_v +
                                           described_device.onset_v_per_a * limit_a);
}

decrest_conditions add_temperature(decrest_conditions conditions, decrest_unit_kind kind,
                                   double temperature_c)
{
    conditions.units[kind].temperature_c = temperature_c;
    conditions.units[kind].trip_c = 95;
    return conditions;
}

decrest_advice compute_advice(fixture *f, const char *model_path, decrest_governor_options options,
                              decrest_conditions conditions)
{
    decrest_advice advice;
    assert_ok(f, decrest_advise(model_path, &options, &conditions, &advice, &f->err));
    return advice;
}
