/* The A/B test behind `decrest ab-test`: it measures, with no power meter, whether a split model
 * is throttled less than its original on this device. A split model is an output of decrest_split:
 * the original plus barriers, which pause the NPU to lower its peak current. A block runs one of
 * these two variants at a fixed rate, and a pair is one block of each, in random order.
 * docs/ab-test.md has the method. In the library decrest-tools. */
#ifndef DECREST_AB_TEST_H
#define DECREST_AB_TEST_H

#include <decrest/conditions.h>

/* A zero-initialized struct selects the defaults. */
typedef struct {
    /* The result file. If it exists, the test resumes it. The default is the model's file name
     * followed by ".abtest", in the working directory. */
    const char *output_path;

    double rate_hz;       /* inferences per second; default 30 */
    double block_s;       /* the measured duration of a block; default 5 */
    uint32_t seed;        /* of the order within the pairs */
    const char *npu_mode; /* QNN's performance mode; default "burst" */

    /* Stop when the file has this many pairs. The default is 30 on external power or without a
     * state of charge, and otherwise no limit. If the power source is unknown, the test then stops
     * when the charge has not fallen for 30 minutes. */
    uint32_t max_pair_count;

    /* Stop at this state of charge, from 5 to 100. The default is 10, or 1 above the charge at
     * which the system throttles everything, if that is higher. */
    double min_charge_percent;

    /* One entry of decrest_runtime_options.units. The default is the NPU, never emulated. */
    const char *unit;

    /* As in decrest_runtime_options. `dims` must describe one shape, and `tolerance` applies to the
     * split model's outputs against the original's. */
    decrest_strings unit_options, dims, inputs;
    double tolerance;
    const char *cache_folder;
    bool no_cache;

    const char *sysfs; /* as for decrest_conditions_read */
    decrest_observer observer;
} decrest_ab_test_options;

/* What is measured in a block. A value without a sensor is NAN. */
typedef struct {
    double p50_latency_s, p90_latency_s, p99_latency_s; /* by nearest rank */
    double slow_fraction;       /* of the runs: those over 15% above the variant's baseline */
    double throttled_fraction;  /* of the sensor readings: those with a limit on the NPU's clock */
    double bcl_interrupt_count; /* the battery current limiter's (BCL) alarms */
    double min_voltage_v;       /* of the battery */
    double max_temperature_c;   /* over all units and the board */
} decrest_ab_metrics;

typedef struct {
    uint32_t pair_index;
    bool is_split;
    size_t run_count;
    double charge_percent; /* at its end */
    decrest_answer on_mains;
    decrest_ab_metrics metrics;
} decrest_ab_block;

typedef enum {
    DECREST_AB_TOO_FEW_PAIRS,
    DECREST_AB_NO_THROTTLING, /* no throttling signal, and under 5% of slow runs */
    DECREST_AB_NO_DIFFERENCE, /* throttling or slow runs, but no significant difference */
    DECREST_AB_SPLIT_BETTER,  /* the split model was throttled significantly less */
    DECREST_AB_SPLIT_WORSE,
} decrest_ab_outcome;

/**
 * @brief Get the names of the outcomes, as JSON results spell them.
 * @return A static NULL-terminated array, indexed by decrest_ab_outcome.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_ab_outcome_names(void);

/* The comparison of the pairs in a range of the state of charge. */
typedef struct {
    double min_charge_percent, max_charge_percent; /* of its pairs; NAN without a sensor */
    size_t pair_count;
    decrest_ab_metrics original, split; /* the means over the blocks */
    decrest_ab_metrics difference;      /* the mean of split - original */
    decrest_ab_metrics margin;          /* the half-width of its 95% confidence interval */

    /* Of the randomization test, adjusted for all bands and metrics. At most 0.01 is significant.
     */
    double p_value;
    decrest_ab_outcome outcome;
} decrest_ab_band;

/* All values are measured. */
typedef struct {
    const char *verdict;        /* a summary for the user */
    decrest_ab_outcome outcome; /* of the most significant band, or of all pairs */
    const char *stop_reason;    /* for display; NULL if a file was only analysed */
    const char *path;           /* the result file */

    /* The settings in that file. */
    const char *model_name, *unit, *npu_mode;
    size_t barrier_count;
    double rate_hz, block_s;
    double output_error; /* as defined for options.tolerance; 0 if equal, NAN if inconclusive */

    /* From the pairs in which neither variant's median was slow; NAN if there are none. */
    double original_latency_s;
    double added_latency_s, added_latency_margin_s; /* by all barriers; its 95% half-width */

    decrest_ab_band overall;
    const decrest_ab_band *bands; /* 5 percentage points of charge each, highest first */
    size_t band_count;
    const decrest_ab_block *blocks; /* in order of execution */
    size_t block_count;
    decrest_strings notes; /* limits of this result */
} decrest_ab_test_result;

/**
 * @brief Run or resume the test of a split model, or analyse a result file.
 *
 * Each block is flushed to the result file before the next one starts. Besides the limits in the
 * options, the test stops when the battery reaches 45 degrees C.
 *
 * @param path A split model. If it is a result file instead, nothing runs and `options` is ignored.
 * @param options The options, or NULL for the defaults.
 * @param[out] result To be freed with decrest_free. It is also set if the test is cancelled after
 *        it has begun, and is NULL on any other failure.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT; DECREST_BAD_INPUT if the model has no barriers, or the
 *         result file is corrupt or is from another model or other settings; DECREST_UNVERIFIED if
 *         the variants' outputs differ; DECREST_BUSY if another test is writing the file;
 *         DECREST_MISSING without the unit; DECREST_REFUSED if the unit rejects the model;
 *         DECREST_CANCELLED; DECREST_IO; or DECREST_NO_MEMORY.
 * @note Thread-safe, but any other load distorts the timings.
 */
DECREST_API decrest_status decrest_ab_test(const char *path, const decrest_ab_test_options *options,
                                           decrest_ab_test_result **result, decrest_error *err);

#endif
