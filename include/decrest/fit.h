/* Linear regression of the throttling onset, the supply voltage below which a device throttles, on
 * the peak current. The data are from voltage sweeps (sweep.h): a step runs one model variant at
 * one voltage, and a pass ("descent") is a variant's steps from the highest voltage down. An
 * unknown value is NAN. */
#ifndef DECREST_FIT_H
#define DECREST_FIT_H

#include <decrest/trace.h>

/* A zeroed struct selects the defaults. */
typedef struct {
    const char *device_path; /* a device description that provides the output's other keys */
    const char *output_path; /* the device description to write; none by default */
} decrest_fit_options;

/* One sweep pass, from the highest voltage down with one variant, or one row of an onset table. */
typedef struct {
    const char *variant;  /* the name of the model variant; may be empty */
    uint32_t repeat;      /* the pass number, from 1; 0 in an onset table */
    double peak_a;        /* the variant's peak current */
    double onset_v;       /* the midpoint of the last unthrottled and the first throttled step */
    const char *no_onset; /* the reason if onset_v is NAN; otherwise NULL */
} decrest_descent;

/* A point of a variant's latency curve: the mean of its steps at one voltage. It excludes the steps
 * with a shutdown, software throttling or a limited current. */
typedef struct {
    double supply_v, latency_s;
    double throttled_share; /* the fraction of inferences that were throttled */
    size_t steps;           /* the number of steps averaged */
} decrest_curve_point;

/* The results of all passes with one model variant. */
typedef struct {
    const char *name;
    double peak_a;
    double onset_v;                   /* the mean over its passes that have an onset */
    size_t onsets, descents;          /* the numbers of passes with an onset, and of all passes */
    const decrest_curve_point *curve; /* by descending voltage; empty for an onset table */
    size_t curve_count;
} decrest_fit_variant;

/* A point on the regression line, with its 95% confidence band. */
typedef struct {
    double peak_a;
    decrest_statistic onset_v;
} decrest_line_point;

enum { DECREST_LINE_POINTS = 21 };

typedef struct {
    decrest_origin origin; /* DECREST_SIMULATED if any input is simulated, else DECREST_MEASURED */
    const decrest_descent *descents; /* by ascending peak_a */
    size_t descent_count;
    const decrest_fit_variant *variants; /* by ascending peak_a */
    size_t variant_count;

    /* The device throttles below intercept_v + slope_v_per_a * peak current. Without onsets at two
     * or more peak currents, both are NAN and line_count is 0. The margins, including those of
     * `line`, are NAN with fewer than three distinct peaks. */
    decrest_statistic slope_v_per_a, intercept_v;
    decrest_line_point line[DECREST_LINE_POINTS]; /* from the lowest peak to the highest */
    size_t line_count;

    double shutdown_v;     /* the highest voltage at which the device shut down */
    decrest_strings notes; /* warnings */
    /* The slope's interval is above 0. If it is not, the last note has the cause and the remedy. */
    bool is_significant;
} decrest_fit_result;

/**
 * @brief Fit the onset voltage against the peak current, and optionally write a device description.
 * @param paths One or more distinct files. Each is an output of decrest_sweep, or an onset table:
 *        a CSV file with the columns peak_a and onset_v.
 * @param options Not NULL.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK or an error status. Too few onsets for a line give DECREST_BAD_INPUT, unless
 *         an input is a sweep. So does options->output_path, unless the slope is significant.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_fit(decrest_strings paths, const decrest_fit_options *options,
                                       decrest_fit_result **result, decrest_error *err);

#endif
