/* Runs the user's shell command that executes inferences on the device under test (DUT), and parses
 * its report, the `key = value` lines that it prints. A step runs one model variant at one supply
 * voltage. docs/bench.md specifies the environment variables and the output format. */
#ifndef DC_SWEEP_DUT_COMMAND_H
#define DC_SWEEP_DUT_COMMAND_H

#include "sweep/settings.h"
#include "sweep/step.h"

typedef struct {
    const char *failure;   /* the cause if the command failed; otherwise NULL */
    dc_sweep_step step;    /* the requested step, with the device's sensor readings */
    double external_power; /* above 0 if a charger is connected */
    DC_LIST(double) latencies_s;
} dc_dut_report;

/* Runs `inference_count` inferences; 0 only reads the sensors. If the command fails, this sets
 * report->failure and returns DECREST_OK. A report of external power is an error. */
decrest_status dc_dut_run_command(dc_pool *pool, const dc_sweep_settings *settings,
                                  const decrest_sweep_variant *variant, const dc_sweep_step *step,
                                  uint32_t inference_count, dc_dut_report *report,
                                  decrest_error *err);

/* Parses the command's output in `path`. The caller sets report->failure and report->step, and
 * zeroes the other fields. */
decrest_status dc_dut_read_report(dc_pool *pool, const char *path, uint32_t inference_count,
                                  dc_dut_report *report, decrest_error *err);

#endif
