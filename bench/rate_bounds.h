/* Upper bounds on the throughput of each SoC's NPU: matrix unit, vector unit and DRAM.
 * docs/estimate.md derives them. */
#ifndef BENCH_RATE_BOUNDS_H
#define BENCH_RATE_BOUNDS_H

#include <stdint.h>

enum { SM8650_INDEX, SOC_COUNT = 4 };

static const struct {
    const char *name;
    uint32_t number;             /* QNN's `soc_model` */
    double max_int8_macs_per_s;  /* half the advertised operations per second */
    double max_dram_bytes_per_s; /* the memory bus's peak rate */
} socs[SOC_COUNT] = {
    {.name = "sm8650",
     .number = 57,
     .max_int8_macs_per_s = 22.5e12,
     .max_dram_bytes_per_s = 76.8e9},
    {.name = "sm8750",
     .number = 69,
     .max_int8_macs_per_s = 32.6e12,
     .max_dram_bytes_per_s = 84.8e9},
    {.name = "sc8380xp",
     .number = 60,
     .max_int8_macs_per_s = 22.5e12,
     .max_dram_bytes_per_s = 135e9},
    {.name = "sc8480xp", .number = 88, .max_int8_macs_per_s = 40e12, .max_dram_bytes_per_s = 152e9},
};

/* One 128-byte load and one store per cycle, at 2 GHz. */
static const double max_vector_bytes_per_s = 512e9;

#endif
