/* A fake device under test for `decrest sweep`, which lowers the supply voltage in steps. It
 * simulates DECREST_RUNS inferences on a SoC, and prints their latencies and its sensor readings.
 * The SoC throttles below the onset, a voltage that rises by SLOPE_V_PER_A with the peak current.
 *
 *     sweep_device DIRECTORY LATENCY_MS PEAK_A SLOPE_V_PER_A
 *
 * It shares state with the fake supply through files in DIRECTORY. It reads "terminals" (voltage,
 * state of charge, external power). It writes "peak" (the current in A), and creates "off" on
 * shutdown. The report of a step is deterministic. */
#include "base/random.h"
#include "sim/soc.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const double onset_jitter_v = 0.02;          /* between repeats of the sweep, peak to peak */
static const double latency_jitter_fraction = 0.02; /* between inferences */

static uint64_t get_environment_integer(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static bool write_number(const char *path, double value)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    bool is_written = fprintf(file, "%g\n", value) > 0;
    return fclose(file) == 0 && is_written;
}

static bool read_terminals(dc_soc_supply *supply, double *external_power)
{
    char line[80] = "", *cursor = line;
    FILE *file = fopen("terminals", "r");
    if (!file)
        return false;
    bool is_read = fgets(line, sizeof line, file);
    fclose(file);
    supply->voltage_v = strtod(cursor, &cursor);
    supply->charge_percent = strtod(cursor, &cursor);
    *external_power = strtod(cursor, &cursor);
    return is_read;
}

int main(int argc, char **argv)
{
    dc_soc_supply supply = {0};
    double external_power;
    if (argc != 5 || chdir(argv[1]) != 0 || !read_terminals(&supply, &external_power))
        return 2;
    double latency_s = strtod(argv[2], NULL) / 1e3, peak_a = strtod(argv[3], NULL);
    dc_random random = {(uint64_t)(peak_a * 1e3) << 8 | get_environment_integer("DECREST_REPEAT")};
    dc_soc_protection protection = dc_default_soc_protection;
    protection.onset_v_per_a = strtod(argv[4], NULL);
    protection.onset_v += onset_jitter_v * (dc_random_uniform(&random) - 0.5);
    random.state += (uint64_t)(supply.voltage_v * 1e3);

    dc_soc_response response = dc_soc_compute_response(&protection, supply, latency_s, peak_a);
    if (response.is_off)
        write_number("off", 1);
    if (access("off", F_OK) == 0) {
        fputs("error: device offline\n", stderr);
        return 1;
    }
    uint64_t inference_count = get_environment_integer("DECREST_RUNS");
    if (inference_count && !write_number("peak", response.peak_a))
        return 2;
    for (uint64_t i = 0; i < inference_count; i++) {
        bool is_throttled = dc_random_uniform(&random) < response.throttled_fraction;
        double time_s = is_throttled ? response.throttled_latency_s : response.nominal_latency_s;
        printf("latency_ms = %.4f\n",
               time_s * 1e3 * (1 + latency_jitter_fraction * dc_random_uniform(&random)));
    }
    printf("origin = simulated\nexternal_power = %g\nbattery_percent = %g\ntemperature_c = 25\n"
           "npu_mhz = %.0f\n",
           external_power, supply.charge_percent, 1000 * latency_s / response.mean_latency_s);
    return 0;
}
