/* Analysis of captures, which are a meter's recordings of current or power: finds the inferences in
 * a capture, averages them into one profile (the waveform of one inference), and compares captures.
 * PAPR is the peak-to-average power ratio. A value is measured unless it is marked as estimated. An
 * unknown value is NAN. */
#ifndef DECREST_TRACE_H
#define DECREST_TRACE_H

#include <decrest/capture.h>
#include <decrest/profile.h>

/* A zeroed struct selects the defaults. Each string may be NULL. */
typedef struct {
    decrest_capture_options capture;
    const char *layers_path; /* a profiler's layer timings */
    const char *layers_unit; /* their time unit, such as "ms", if the file specifies none */
    const char *model_path;  /* the model to match the layers to; requires layers_path */
    const char *device_path; /* a device description file, for decrest_supply's R, L and onset_v */
    double window_s;         /* of the moving mean, from 1e-6 to 10; the default is 1e-4 */
    double period_s;         /* the approximate time between starts; detected by default */
    double gamma;            /* the burst threshold, as a multiple of the mean; the default is 2 */
    double supply_v;         /* converts current to power if the capture has no voltage */
    bool has_idle;           /* subtract `idle` instead of the measured idle level */
    double idle;             /* in the capture's unit */
    decrest_observer observer;
    uint32_t population; /* the 1-based number of the population to average; 0 selects it */
} decrest_trace_options;

/* An estimate whose 95% confidence interval is value +- margin. */
typedef struct {
    double value, margin;
} decrest_statistic;

/* A burst: an interval in which the profile is at least gamma times its mean. */
typedef struct {
    double start_s, end_s; /* from the start of the inference */
    double peak;           /* in the profile's unit */
} decrest_hot_interval;

typedef enum {
    DECREST_IDLE_KEPT,     /* no idle level is subtracted */
    DECREST_IDLE_MEASURED, /* between the inferences */
    DECREST_IDLE_GIVEN,    /* options.idle */
} decrest_idle_source;

/* The source of the inferences' start and end times. */
typedef enum {
    DECREST_SEGMENTED_BY_MARKER,   /* the pulses of a digital pin */
    DECREST_SEGMENTED_BY_MARKS,    /* timestamps from a marks file or from annotations */
    DECREST_SEGMENTED_BY_LAYERS,   /* the runs (inferences) in the layer timings */
    DECREST_SEGMENTED_BY_WAVEFORM, /* the matches of a template */
} decrest_segmentation_method;

typedef enum {
    DECREST_POPULATION_INFERENCE,  /* the unthrottled runs of one model */
    DECREST_POPULATION_THROTTLED,  /* longer runs of a model, at a lower current */
    DECREST_POPULATION_SLOW,       /* longer runs of a model, at no lower current */
    DECREST_POPULATION_WARM_UP,    /* longer runs of a model, before its first regular one */
    DECREST_POPULATION_UNMARKED,   /* runs of a model outside the marker's pulses or the marks */
    DECREST_POPULATION_INCOMPLETE, /* activity that a gap or an end of the capture cuts */
    DECREST_POPULATION_LOADING,    /* activity before the first inference that does not repeat */
    DECREST_POPULATION_OTHER,      /* any other activity */
} decrest_population_kind;

typedef struct {
    double start_s, end_s; /* from the start of the capture */
} decrest_time_span;

/* The spans of activity in a capture that have one shape and duration, or that fit no other
 * population. */
typedef struct {
    decrest_population_kind kind;
    const char *name; /* `kind` as text, such as "throttled" */
    bool is_selected; /* decrest_trace_result.inference describes this population */

    const decrest_time_span *spans; /* sorted by start_s */
    size_t count;
    double duration_s; /* the median */
    double mean;       /* of the median span, in the capture's unit; idle is not subtracted */
} decrest_population;

/* The ensemble average of one population's inferences. Levels are in the profile's unit. */
typedef struct {
    const char *found_by; /* segmentation_method as "marker", "marks", "layers" or "waveform" */
    size_t count;         /* the number of inferences in the population */
    size_t folded;        /* the number averaged: an evenly spaced subset of at most 64 */
    double first_start_s; /* approximate, from the start of the capture */
    double period_s;      /* the mean time between starts; NAN for one inference */

    decrest_idle_source idle_source;
    double idle; /* the level that is subtracted from all the levels below */

    decrest_profile profile; /* each value is a 25% trimmed mean across the inferences */
    const float *low, *high; /* the 10th and 90th percentiles at each of profile.values */
    double own_peak;         /* the median of the individual inferences' maxima */
    double highest;          /* the largest of those maxima, which may be a glitch */

    /* Per inference. For a current, power_w and energy_j need a voltage channel or supply_v. */
    decrest_statistic latency_s, peak, mean, papr, power_w, energy_j;

    double gamma;                    /* the burst threshold that was applied */
    const decrest_hot_interval *hot; /* the bursts, sorted by start_s */
    size_t hot_count;

    decrest_segmentation_method segmentation_method;
    double throttled_fraction; /* of this model's complete runs after the warm-up */

    /* The cause and the remedy if these may not be the metrics of one inference, or NULL. Functions
     * that build on a capture's metrics reject it then. */
    const char *ambiguity;
} decrest_inference;

/* The alignment of the layer timings with the capture. */
typedef struct {
    const char *format;    /* of the timings file, such as "ONNX Runtime profile" */
    decrest_origin origin; /* DECREST_ESTIMATED if the file has no start times */

    /* NAN unless the file's runs could be paired with the capture's inferences. */
    double offset_s; /* the start of the first run, from the start of the capture */
    double drift;    /* the fraction by which the capture's clock is faster */
    double lag_s;    /* the sensor's delay; NAN unless both files use the same clock */

    double confidence;      /* from 0 to 1, that the layer boundaries are the waveform's edges */
    bool is_doubtful;       /* the alignment is unreliable */
    const char *reason;     /* the cause and the remedy if is_doubtful, or NULL */
    double unmatched_share; /* the fraction of layer time with no node; NAN without a model */
} decrest_alignment;

/* The supply's voltage droop, R * I + L * dI/dt, and the margin to throttling. */
typedef struct {
    bool is_fitted; /* R and L are fitted to the capture; if false, they are the device's */
    decrest_statistic resistance_ohm, inductance_h;
    double droop_v, droop_at_s; /* the maximum droop and its time in the inference; estimated */
    double source_v;            /* the supply voltage at idle */
    double onset_v;             /* the supply voltage below which the device throttles; estimated */
    double margin_v;            /* source_v - onset_v */
    double droop_ci95_v; /* the margin of droop_v due to the fit of R and L; NAN unless is_fitted */
} decrest_supply;

typedef struct {
    const char *path; /* of the capture, as messages show it */
    decrest_capture capture;
    const decrest_inference *inference; /* NULL if undetermined; the last note has the cause */
    const decrest_alignment *alignment; /* NULL without layer timings or an inference */
    decrest_supply supply;
    decrest_strings notes; /* warnings from the timings, the capture and the analysis */

    /* All activity in the capture: each model's inferences first, then the rest, both by start. */
    const decrest_population *populations;
    size_t population_count;
} decrest_trace_result;

/**
 * @brief Find the inferences in a capture, and compute their mean profile and metrics.
 * @param capture_path The capture file, or "-" for standard input.
 * @param options Not NULL.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK, even if no inference is found; DECREST_BAD_ARGUMENT for an invalid option;
 *         DECREST_BAD_INPUT for an invalid file; or another error status.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_trace(const char *capture_path,
                                         const decrest_trace_options *options,
                                         decrest_trace_result **result, decrest_error *err);

typedef struct {
    decrest_statistic latency, peak, mean, papr, power, energy; /* divided by the first capture's */
    decrest_statistic margin_gained_v; /* the increase of decrest_supply.margin_v; estimated */
} decrest_ratios;

typedef struct {
    const decrest_trace_result *traces; /* in the order of the paths; each has an inference */
    const decrest_ratios *ratios;       /* one per trace, including the first */
    size_t count;
} decrest_compare_result;

/**
 * @brief Analyse several captures with the same options, and compare each with the first.
 * @param capture_paths Two or more capture files.
 * @param options Not NULL. layers_path and capture.marks_path must be NULL; model_path is ignored.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return As for decrest_trace. Also DECREST_BAD_INPUT if a capture has no inference or an
 * ambiguous one, or if the captures differ in unit, window, idle source or
 * decrest_capture.holds_means.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_compare(decrest_strings capture_paths,
                                           const decrest_trace_options *options,
                                           decrest_compare_result **result, decrest_error *err);

#endif
