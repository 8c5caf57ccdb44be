#include "governor/battery_model.h"

#include "governor/kalman.h"

/* The phone of arXiv 2607.16555 throttles all inference at and below this state of charge. It
 * applies if the system reports no threshold. */
static const double SYSTEM_THROTTLE_PERCENT = 5, SYSTEM_THROTTLE_HYSTERESIS_PERCENT = 1;

/* At or below these, a cell is assumed to be at risk of throttling if its limit is unknown. */
static const double LOW_PERCENT = 60, LOW_HYSTERESIS_PERCENT = 3;
static const double COLD_C = 10, COLD_HYSTERESIS_C = 2;

/* That phone shuts down at this voltage. A device that runs far below it has another kind of cell.
 */
static const double ASSUMED_SHUTDOWN_V = 3.22, MAX_SHUTDOWN_ERROR_V = 0.25;

/* The prior resistance is that of an aged phone cell. One step of the current outweighs it. */
static const double ASSUMED_OHM = 0.15, PRIOR_WEIGHT_AA = 0.03;
static const double MIN_STEP_A = 0.15, FORGETTING_FACTOR = 0.9;

/* The cell's polarization resistance, which a sustained load adds, relative to its resistance. */
static const double POLARIZATION_FRACTION = 0.5;

/* The source voltage is low-pass filtered, but never exceeds the reading by more than this. */
static const double SOURCE_TIME_CONSTANT_S = 3, MAX_FILTER_EXCESS_V = 0.03;

void dc_battery_model_init(dc_battery_model *model, const dc_device *device)
{
    *model = (dc_battery_model){.onset_v = device->onset_v,
                                .onset_v_per_a = device->onset_v_per_a,
                                .nominal_ohm = device->battery_ohm,
                                .shutdown_v = device->shutdown_v > 0 ? device->shutdown_v
                                                                     : ASSUMED_SHUTDOWN_V,
                                .voltage_v = NAN,
                                .current_a = NAN,
                                .source_v = NAN,
                                .limit_a = INFINITY};
}

/* The resistance relative to 25 C, fitted to a Li-ion cell's published table: 2.3 at 0 C, and 8.6
 * at -20 C. It is 1 if `temperature_c` is NAN. */
static double compute_temperature_factor(double temperature_c)
{
    double deficit_c = fmin(fmax(25 - temperature_c, 0), 50);
    return exp(0.015 * deficit_c + 0.00073 * deficit_c * deficit_c);
}

/* Returns the fuel gauge's resistance, or else a least-squares estimate from steps of the current,
 * whose prior is the device description's. */
static double update_resistance(dc_battery_model *model, const decrest_battery *battery,
                                double current_a)
{
    double temperature_factor = compute_temperature_factor(battery->temperature_c);
    double step_a = current_a - model->current_a;
    if (fabs(step_a) > MIN_STEP_A) {
        double step_v = model->voltage_v - battery->voltage_v;
        model->sum_va = FORGETTING_FACTOR * model->sum_va + step_v / temperature_factor * step_a;
        model->sum_aa = FORGETTING_FACTOR * model->sum_aa + step_a * step_a;
    }
    model->voltage_v = battery->voltage_v;
    model->current_a = current_a;
    if (battery->resistance_ohm >= 0)
        return battery->resistance_ohm;
    if (model->sum_aa == 0 && current_a > MIN_STEP_A &&
        battery->open_circuit_v > battery->voltage_v)
        return (battery->open_circuit_v - battery->voltage_v) / current_a;
    double prior_ohm = isnan(model->nominal_ohm) ? ASSUMED_OHM : model->nominal_ohm;
    return temperature_factor * fmax(model->sum_va + prior_ohm * PRIOR_WEIGHT_AA, 0) /
           (model->sum_aa + PRIOR_WEIGHT_AA);
}

void dc_battery_model_observe(dc_battery_model *model, const decrest_conditions *conditions,
                              double base_power_w, double elapsed_s)
{
    const decrest_battery *battery = &conditions->battery;
    double hysteresis_percent = model->is_system_throttled ? SYSTEM_THROTTLE_HYSTERESIS_PERCENT : 0;
    double threshold_percent = isnan(conditions->throttling.threshold_percent)
                                   ? SYSTEM_THROTTLE_PERCENT
                                   : conditions->throttling.threshold_percent;
    model->has_battery = conditions->has_battery != DECREST_NO;
    model->is_on_battery = model->has_battery && conditions->on_mains != DECREST_YES;
    model->is_system_throttled =
        model->is_on_battery && battery->percent <= threshold_percent + hysteresis_percent;
    bool was_low = model->is_low && model->has_charge_reading;
    model->has_charge_reading = !isnan(battery->percent);
    model->is_low = !(battery->percent > LOW_PERCENT + (was_low ? LOW_HYSTERESIS_PERCENT : 0));
    model->is_cold = battery->temperature_c <= COLD_C + (model->is_cold ? COLD_HYSTERESIS_C : 0);
    model->limit_a = INFINITY;
    model->limit_a_per_w = 0;
    if (!model->is_on_battery || !(battery->voltage_v > 0)) {
        model->source_v = model->current_a = NAN;
        return;
    }

    double current_a = battery->draw_w / battery->voltage_v;
    double ohm = update_resistance(model, battery, current_a);
    model->resistance_ohm = ohm;
    double source_v = isnan(current_a) ? fmax(battery->open_circuit_v, battery->voltage_v)
                                       : battery->voltage_v + ohm * current_a;
    model->source_v =
        fmin(dc_update_average(model->source_v, source_v, elapsed_s, SOURCE_TIME_CONSTANT_S),
             source_v + MAX_FILTER_EXCESS_V);
    if (isnan(model->onset_v) || isnan(model->onset_v_per_a))
        return;

    /* At the peak current I, source_v - ohm * I must exceed onset_v + onset_v_per_a * I. */
    double v_per_a = fmax(model->onset_v_per_a + ohm, 1e-3);
    model->limit_a =
        fmax((model->source_v - model->onset_v) / v_per_a - base_power_w / battery->voltage_v, 0);
    model->limit_a_per_w = POLARIZATION_FRACTION * ohm / v_per_a / battery->voltage_v;
}

double dc_battery_model_predict_margin_v(const dc_battery_model *model, double added_w)
{
    if (isnan(model->source_v) || model->voltage_v < model->shutdown_v - MAX_SHUTDOWN_ERROR_V)
        return INFINITY;
    return model->voltage_v - model->resistance_ohm * added_w / model->voltage_v -
           model->shutdown_v;
}
