/* The clairvoyant (oracle) control policy. It evaluates every control input on the true state of
 * the plant (the simulated device), and switches between inputs at no cost. An input includes a
 * placement: the compute unit of each model stage. The simulator reports the best variant. */
#ifndef DC_SIM_CLAIRVOYANT_H
#define DC_SIM_CLAIRVOYANT_H

#include "sim/plant.h"

/* Three weights on power in the cost function, each without and with pacing (delaying requests to
 * stay below the thermal trip points). */
enum { DC_CLAIRVOYANT_VARIANT_COUNT = 6 };

typedef struct {
    uint32_t variant_index;
    bool respects_limit; /* like the governor, it exceeds the battery's limit as little as it can */
    double last_search_cost;
} dc_clairvoyant;

/* Replaces *input, which holds the previous step's input, with the one for the next step. */
void dc_clairvoyant_decide(dc_clairvoyant *clairvoyant, const dc_plant *plant,
                           dc_plant_input *input);

#endif
