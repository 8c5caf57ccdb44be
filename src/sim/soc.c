#include "sim/soc.h"

#include <math.h>

const dc_soc_protection dc_default_soc_protection = {
    .onset_v = 2.99136,
    .onset_v_per_a = 0.147,
    .onset_width_v = 0.05,
    .throttled_latency_factor = 1.72,
    .shutdown_v = 3.22,
    .software_threshold_percent = 5,
    .software_latency_factor = 1.72,
};

dc_soc_response dc_soc_compute_response(const dc_soc_protection *protection, dc_soc_supply supply,
                                        double latency_s, double peak_a)
{
    if (supply.charge_percent <= protection->software_threshold_percent) {
        latency_s *= protection->software_latency_factor;
        peak_a /= protection->software_latency_factor;
    }
    double undervoltage_v = protection->onset_v +
                            (protection->onset_v_per_a + supply.resistance_ohm) * peak_a -
                            supply.voltage_v;
    double throttled_fraction = fmin(fmax(undervoltage_v / protection->onset_width_v, 0), 1);
    double throttled_latency_s = latency_s * protection->throttled_latency_factor;
    return (dc_soc_response){
        .throttled_fraction = throttled_fraction,
        .nominal_latency_s = latency_s,
        .throttled_latency_s = throttled_latency_s,
        .mean_latency_s = latency_s + throttled_fraction * (throttled_latency_s - latency_s),
        .peak_a = peak_a,
        .is_off = supply.voltage_v <= protection->shutdown_v,
    };
}
