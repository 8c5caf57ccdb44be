/* Standard normal variates, for the tests that simulate measurement noise. */
#ifndef NORMAL_DISTRIBUTION_H
#define NORMAL_DISTRIBUTION_H

#include "base/random.h"

#include <math.h>

/* The Box-Muller transform. */
static inline double draw_normal(dc_random *random)
{
    double radius = sqrt(-2 * log(1 - dc_random_uniform(random)));
    return radius * cos(2 * M_PI * dc_random_uniform(random));
}

#endif
