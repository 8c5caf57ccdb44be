/* The portable parts of the API in decrest/conditions.h: unknown values, and merging. */
#include <decrest/conditions.h>

#include <math.h>

const char *const *decrest_unit_kind_names(void)
{
    static const char *const names[] = {"cpu", "gpu", "npu", NULL};
    return names;
}

decrest_conditions decrest_conditions_unknown(void)
{
    const decrest_unit_conditions unit = {
        .temperature_c = NAN, .trip_c = NAN, .load = NAN, .power_w = NAN, .energy_j = NAN};
    return (decrest_conditions){
        .battery = {.percent = NAN,
                    .voltage_v = NAN,
                    .open_circuit_v = NAN,
                    .resistance_ohm = NAN,
                    .temperature_c = NAN,
                    .draw_w = NAN},
        .units = {unit, unit, unit},
        .board = unit,
        .thermal_headroom = NAN,
        .throttling = {.npu_cooling_state = NAN,
                       .bcl_interrupt_count = NAN,
                       .threshold_percent = NAN},
    };
}

static void merge_answer(decrest_answer *field, decrest_answer value)
{
    if (value != DECREST_UNSURE)
        *field = value;
}

static void merge_value(double *field, double value)
{
    if (isfinite(value))
        *field = value;
}

static void merge_battery(decrest_battery *battery, const decrest_battery *overrides)
{
    merge_value(&battery->percent, overrides->percent);
    merge_value(&battery->voltage_v, overrides->voltage_v);
    merge_value(&battery->open_circuit_v, overrides->open_circuit_v);
    merge_value(&battery->resistance_ohm, overrides->resistance_ohm);
    merge_value(&battery->temperature_c, overrides->temperature_c);
    merge_value(&battery->draw_w, overrides->draw_w);
}

static void merge_unit(decrest_unit_conditions *unit, const decrest_unit_conditions *overrides)
{
    merge_value(&unit->temperature_c, overrides->temperature_c);
    merge_value(&unit->trip_c, overrides->trip_c);
    merge_value(&unit->load, overrides->load);
    merge_value(&unit->power_w, overrides->power_w);
    merge_value(&unit->energy_j, overrides->energy_j);
}

static void merge_throttling(decrest_throttling *throttling, const decrest_throttling *overrides)
{
    merge_value(&throttling->npu_cooling_state, overrides->npu_cooling_state);
    merge_value(&throttling->bcl_interrupt_count, overrides->bcl_interrupt_count);
    merge_value(&throttling->threshold_percent, overrides->threshold_percent);
}

decrest_conditions decrest_conditions_merge(const decrest_conditions *base,
                                            const decrest_conditions *overrides)
{
    decrest_conditions result = *base;
    if (overrides->has_battery == DECREST_YES || !isnan(overrides->battery.percent)) {
        /* The sensors inferred external power from a battery that they failed to detect. */
        if (base->has_battery == DECREST_NO)
            result.on_mains = DECREST_UNSURE;
        result.has_battery = DECREST_YES;
    }
    merge_answer(&result.on_mains, overrides->on_mains);
    merge_answer(&result.has_battery, overrides->has_battery);
    merge_answer(&result.saves_power, overrides->saves_power);
    merge_battery(&result.battery, &overrides->battery);
    for (size_t i = 0; i < DECREST_UNIT_KINDS; i++)
        merge_unit(&result.units[i], &overrides->units[i]);
    merge_unit(&result.board, &overrides->board);
    merge_value(&result.thermal_headroom, overrides->thermal_headroom);
    merge_throttling(&result.throttling, &overrides->throttling);
    return result;
}
