/* The voltage sweep: lowers the voltage of a bench supply that replaces a device's battery, to find
 * the onset, the voltage below which the device throttles. A step runs one model variant at one
 * voltage, through the "device command", a shell command that the user provides. A pass is a
 * variant's steps by descending voltage. docs/bench.md describes the wiring, the safety rules and
 * the command's output format. */
#ifndef DECREST_SWEEP_H
#define DECREST_SWEEP_H

#include <decrest/fit.h>

/* The voltage range of one lithium cell. A sweep never leaves it. */
#define DECREST_CELL_MIN_V 2.5
#define DECREST_CELL_MAX_V 4.4

/* One model to test. Variants should differ in peak current. */
typedef struct {
    const char *name;    /* unique; 1 to 40 letters, digits and . _ @ + -, the first alphanumeric */
    double peak_a;       /* its peak current */
    double energy_j;     /* of one inference */
    const char *command; /* its device command; NULL selects decrest_sweep_options.command */
} decrest_sweep_variant;

/* Initialize with decrest_sweep_defaults. A field with no stated default is 0, false or NULL. */
typedef struct {
    /* Required. */
    const char *address;  /* of a Rigol DP800 supply: HOST, HOST:PORT or /dev/usbtmcN */
    uint32_t channel;     /* from 1 to 3 */
    double from_v, to_v;  /* the highest and the lowest voltage; the supply is restored to from_v */
    double limit_a;       /* the supply's current limit */
    bool is_cell_removed; /* confirms that the device's battery cell is removed */
    const decrest_sweep_variant *variants;
    size_t variant_count;    /* from 1 to 32 */
    const char *command;     /* the /bin/sh device command of each variant that has none */
    const char *output_path; /* a CSV file; if it holds a part of this sweep, that is resumed */

    double step_v;    /* the voltage decrement between steps; default 0.01 */
    uint32_t runs;    /* inferences per step; default 100 */
    uint32_t repeats; /* passes per variant; default 5 */
    double power_w;   /* the mean power; inferences start energy_j / power_w apart; default 1 */

    /* An inference is throttled if it exceeds the median latency of the variant's first step by
     * more than this fraction. The default is 0.1. */
    double slowdown;

    double cool_s;    /* the idle time before each step; default 10 */
    double cool_c;    /* then wait for this device temperature, in degrees C; 0 disables that */
    bool wants_curve; /* continue below the onset, to record latency against voltage */

    double shutdown_v;       /* the expected shutdown voltage; 0 selects the device's, or 3.22 */
    const char *device_path; /* a device description, for its shutdown_v; may be NULL */
    bool allows_shutdown;    /* continue to to_v, instead of stopping 30 mV above shutdown_v */

    double timeout_s;    /* for the supply to reply, and for its voltage to settle; default 5 */
    double pace_s;       /* the delay after each setting sent to the supply; default 0.12 */
    double time_limit_s; /* the timeout for the device to run a step, cool or boot; default 300 */
    bool is_dry_run;     /* only list the commands: needs no address, command, output or device */

    /* Cancel on every signal that would end the process, so that the voltage is restored. */
    decrest_observer observer;
} decrest_sweep_options;

/**
 * @brief Get the default options.
 * @return Options in which the caller must still set the required fields.
 * @note Thread-safe.
 */
DECREST_API decrest_sweep_options decrest_sweep_defaults(void);

typedef struct {
    double lowest_v;          /* the lowest voltage that the sweep may set */
    size_t most_steps;        /* the maximum number of steps */
    double most_s;            /* their estimated duration, without the device command's overhead */
    decrest_strings commands; /* of a dry run: the SCPI settings of the longest pass */

    decrest_origin origin;           /* DECREST_SIMULATED if the device command reports so */
    size_t steps;                    /* the number of steps in the output file */
    size_t resumed_steps;            /* the number of those that were already there */
    const decrest_descent *descents; /* the passes, in the order of execution */
    size_t descent_count;
    decrest_strings notes; /* warnings */
} decrest_sweep_result;

/**
 * @brief Run or resume a voltage sweep.
 *
 * Each step is flushed to options->output_path before the next begins. Once the call has changed
 * the supply, it restores from_v before it returns, on failure too; the error message states
 * whether that succeeded.
 *
 * @param options Not NULL.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT for an invalid or unsafe option; DECREST_REFUSED if the
 *         supply or the device fails a safety check; DECREST_IO if either does not respond, or
 *         after an overvoltage; DECREST_CANCELLED; or another error status.
 * @note Thread-safe, provided that concurrent calls use different supplies and output files.
 */
DECREST_API decrest_status decrest_sweep(const decrest_sweep_options *options,
                                         decrest_sweep_result **result, decrest_error *err);

#endif
