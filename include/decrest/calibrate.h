/* Calibration: decrest estimates an ONNX model's latency and current on an NPU from device
 * constants, such as throughputs and currents. This fits them to captures (a current meter's
 * recordings) of one device, and writes them to a device description, a `key = value` file. A
 * barrier is a group of ops that decrest inserts to keep the NPU compiler from fusing layers; a
 * model with barriers is "split". */
#ifndef DECREST_CALIBRATE_H
#define DECREST_CALIBRATE_H

#include <decrest/scan.h>
#include <decrest/trace.h>

/* A model, which may contain barriers, and a current capture of its inferences. The capture may
 * instead be the result file of decrest_ab_test for that model. */
typedef struct {
    const char *model_path, *capture_path;
} decrest_recording;

/* A zeroed struct selects the defaults. */
typedef struct {
    /* At most one SoC. Its device description is the prior of the fit, and provides every value
     * that is not fitted. */
    decrest_target target;

    /* The analysis of each capture. layers_path and capture.marks_path must be NULL; model_path,
     * device_path and observer are ignored. */
    decrest_trace_options trace;

    decrest_strings kept; /* the keys of the constants to hold fixed; none by default */
    const char *name;     /* of the device; the output's file name by default */
} decrest_calibrate_options;

/* A device constant: a parameter of the latency and current estimate. */
typedef struct {
    const char *key;  /* in a device description; its suffix is the unit */
    double value;     /* the fitted value */
    double low, high; /* its 95% confidence interval; NAN if the constant was held fixed */
    double before;    /* the prior value */
} decrest_constant;

/* The metrics of one inference, or the relative errors of their estimates. */
typedef struct {
    double latency_s, peak_a;
    double papr; /* the peak-to-average power ratio */
} decrest_outlook;

/* The results for one recording. */
typedef struct {
    const char *model_path;
    decrest_trace_result trace; /* the analysis of its capture */
    size_t cpu_nodes; /* the number of CPU fallback nodes; the fit counts them as NPU load */
    size_t barriers;  /* the number of barriers in the model */
    double barrier_s; /* the measured latency per barrier; NAN without the unsplit model */

    /* Estimates, with the same moving mean as the capture. held_out is from a cross-validation fit
     * that excluded this recording, and built_in is from the built-in constants. */
    decrest_outlook held_out, built_in;
} decrest_calibration_row;

/* The results for one result file of decrest_ab_test. */
typedef struct {
    const char *model_path, *result_path;
    size_t barrier_count;
    size_t cpu_node_count;              /* the fit counts their time as the NPU's */
    double latency_s;                   /* measured, without barriers */
    double prior_latency_s;             /* its estimate from the prior constants */
    double fitted_latency_s;            /* and from the fitted ones; not held out */
    double barrier_s, barrier_margin_s; /* the measured latency per barrier; its 95% half-width */
} decrest_ab_calibration_row;

typedef struct {
    const char *verdict; /* a summary for the user */
    const decrest_constant *constants;
    size_t constant_count;
    const decrest_calibration_row *rows; /* one per capture, in the same order */
    size_t row_count;

    /* The number of distinct networks. A network is a model and its split variants; if there are
     * several, cross-validation holds out all recordings of a network together. */
    size_t networks;
    decrest_outlook held_out_error, built_in_error; /* mean absolute relative errors of the rows */

    size_t compiles, cache_hits; /* the numbers of compiler runs and of cached compilations */
    decrest_strings warnings;    /* about the target's options and the models */

    /* One per result file. With only those, `rows` is empty and the two errors are NAN. */
    const decrest_ab_calibration_row *ab_tests;
    size_t ab_test_count;
} decrest_calibration;

/**
 * @brief Fit a device's constants to captures, and write a device description.
 * @param recordings The models and their captures. Each model may appear once.
 * @param count The number of recordings, up to 64. There must be at least 2 captures, or none.
 *        Result files of decrest_ab_test determine pause_factor and, without captures, one factor
 *        on the three rates.
 * @param output_path The device description to write. Nothing is written on failure.
 * @param options Not NULL.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK; DECREST_BAD_INPUT, with a message that lists the captures to add, unless the
 *         captures determine every constant not in options->kept to within a factor of 2;
 *         DECREST_REFUSED if a model does not compile; or another error status.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_calibrate(const decrest_recording *recordings, size_t count,
                                             const char *output_path,
                                             const decrest_calibrate_options *options,
                                             decrest_calibration **result, decrest_error *err);

#endif
