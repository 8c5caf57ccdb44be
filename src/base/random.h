/* A seeded pseudo-random generator (SplitMix64) with the same sequence on every platform. */
#ifndef DC_BASE_RANDOM_H
#define DC_BASE_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} dc_random;

static inline uint64_t dc_random_next(dc_random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* Uniform in [0, limit). */
static inline uint32_t dc_random_below(dc_random *random, uint32_t limit)
{
    return (uint32_t)((dc_random_next(random) >> 32) * limit >> 32);
}

/* Uniform in [0, 1). */
static inline double dc_random_uniform(dc_random *random)
{
    return (double)(dc_random_next(random) >> 11) * 0x1p-53;
}

#endif
