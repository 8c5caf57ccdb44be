/* A stateless model of how a SoC throttles itself when its supply voltage is low. */
#ifndef DC_SIM_SOC_H
#define DC_SIM_SOC_H

#include <stdbool.h>

typedef struct {
    /* The hardware starts to throttle inferences below onset_v + onset_v_per_a * peak current, and
     * throttles all of them at `onset_width_v` below that. */
    double onset_v, onset_v_per_a, onset_width_v;
    double throttled_latency_factor;
    double shutdown_v;

    /* At or below this state of charge, the operating system slows down every inference. */
    double software_threshold_percent;
    double software_latency_factor;
} dc_soc_protection;

/* The Snapdragon 8 Gen 3 phone of arXiv 2607.16555. `onset_width_v` and `throttled_latency_factor`
 * are assumed. */
extern const dc_soc_protection dc_default_soc_protection;

typedef struct {
    double voltage_v;      /* open-circuit */
    double resistance_ohm; /* 0 for a bench supply */
    double charge_percent; /* as the fuel gauge reports it */
} dc_soc_supply;

/* All values include the effect of the software throttle. */
typedef struct {
    double throttled_fraction; /* the inferences that the hardware throttles */
    double nominal_latency_s, throttled_latency_s, mean_latency_s;
    double peak_a;
    bool is_off;
} dc_soc_response;

/* `latency_s` and `peak_a` describe one unthrottled inference. */
dc_soc_response dc_soc_compute_response(const dc_soc_protection *protection, dc_soc_supply supply,
                                        double latency_s, double peak_a);

#endif
