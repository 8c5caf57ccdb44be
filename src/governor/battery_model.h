/* The peak current that the battery can supply before the device throttles. The onset line gives
 * the supply voltage at which throttling starts: onset_v + onset_v_per_a * peak current. */
#ifndef DC_GOVERNOR_BATTERY_MODEL_H
#define DC_GOVERNOR_BATTERY_MODEL_H

#include "device/device.h"

#include <decrest/conditions.h>

typedef struct {
    double onset_v, onset_v_per_a, nominal_ohm; /* NAN if the device description lacks them */

    double shutdown_v; /* the description's, or else assumed */

    double voltage_v, current_a; /* the latest readings */
    double resistance_ohm;       /* the latest estimate */
    double sum_va, sum_aa; /* least-squares sums over steps of the current, for the resistance */
    double source_v;       /* the voltage behind that resistance */

    bool has_battery, is_on_battery; /* true if unknown */
    bool is_system_throttled;
    bool has_charge_reading;
    bool is_low, is_cold; /* low includes an unknown state of charge */
    double limit_a;       /* the peak current available to inference; INFINITY if unknown */
    double limit_a_per_w; /* the increase of limit_a per watt less of mean power */
} dc_battery_model;

void dc_battery_model_init(dc_battery_model *model, const dc_device *device);

/* `base_power_w` is the power of everything but inference. */
void dc_battery_model_observe(dc_battery_model *model, const decrest_conditions *conditions,
                              double base_power_w, double elapsed_s);

/* The terminal voltage in excess of the shutdown voltage, if the mean power rises by `added_w`.
 * It is INFINITY on mains, or without a voltage reading. */
double dc_battery_model_predict_margin_v(const dc_battery_model *model, double added_w);

#endif
