/* Random devices and workloads, on which bench_governor compares the control policies. A unit's
 * PAPR is its peak-to-average power ratio; sim/scenario.h defines the other terms. */
#ifndef BENCH_RANDOM_SCENARIO_H
#define BENCH_RANDOM_SCENARIO_H

#include "sim/scenario.h"

/* Seeds 1 to TEST_SEED_COUNT are the published test set. Never tune the governor on them. */
enum { TEST_SEED_COUNT = 200 };

void generate_random_scenario(uint64_t seed, dc_scenario *scenario);

#endif
