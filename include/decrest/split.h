/* Inserting barriers into a model to lower its peak current, and verifying them in the compiled
 * schedule. A barrier is a group of added nodes that idles the NPU's matrix unit during a burst of
 * high current; that idle interval is its pause. A "split" model has barriers, and a capture is a
 * power meter's recording. scan.h defines "compiled", "estimated" and "superlayer". "The paper" is
 * arXiv 2607.16555. */
#ifndef DECREST_SPLIT_H
#define DECREST_SPLIT_H

#include <decrest/scan.h>
#include <decrest/trace.h>

/* How insertion points are selected. */
typedef enum {
    DECREST_SPREAD, /* search for the lowest peak within the latency budget */
    DECREST_PAPR,   /* the paper's Algorithm 1: by descending local peak current */
    DECREST_EQUAL,  /* at equal intervals of time */
    DECREST_RANDOM, /* uniformly at random */
} decrest_strategy;

typedef enum {
    DECREST_FENCE, /* a fence: dummy vector ops that the next layer waits for; lossless */
    DECREST_QDQ,   /* the paper's 8-bit quantize and dequantize pair, which is lossy */
} decrest_barrier_form;

/* Where the outputs of the original and the split model are compared. */
typedef enum {
    DECREST_ON_EMULATOR, /* the compiled models, on the HTP emulator */
    DECREST_ON_CPU,      /* the ONNX models, on the CPU execution provider */
    DECREST_NOWHERE,     /* no comparison */
} decrest_output_check;

/**
 * @brief Get the names of the values of decrest_strategy.
 * @return A static, NULL-terminated array, indexed by value.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_strategy_names(void);

/**
 * @brief Get the names of the values of decrest_barrier_form.
 * @return A static, NULL-terminated array, indexed by value.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_barrier_form_names(void);

/**
 * @brief Get the names of the values of decrest_output_check.
 * @return A static, NULL-terminated array, indexed by value.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_output_check_names(void);

/* A zeroed field selects its default. */
typedef struct {
    decrest_target target;             /* the compiler's options */
    decrest_output_check output_check; /* DECREST_ON_EMULATOR by default */
    decrest_strings inputs;  /* samples: "FILE.npy" or "INPUT=FILE.npy"; seeded noise by default */
    const char *labels_path; /* optional .npy of each sample's class, for top-1 and top-5 */

    /* Optional output, for a single SoC: the verified context model, and beside it the one without
     * barriers. docs/formats.md lists the files. */
    const char *context_path;
} decrest_verify_options;

/* Autotuning: selecting barriers by measuring each candidate model on the device. */
typedef struct {
    /* A /bin/sh command that runs a model and captures its current; docs/bench.md specifies its
     * environment and output files. The default, NULL, disables autotuning. */
    const char *command;

    double peak_a;       /* target peak above idle, with or without `command`; default 0: none */
    uint32_t rounds;     /* the maximum number of candidates to measure, 1 to 100; default 8 */
    double time_limit_s; /* timeout of one run of `command`; default 600 */
} decrest_measure_options;

/* Initialize it with decrest_split_defaults(). A field with no stated default is zero or NULL. */
typedef struct {
    decrest_verify_options verify; /* the compiler's options, and the checks on each candidate */
    decrest_strategy strategy;     /* default DECREST_SPREAD */
    decrest_barrier_form form;     /* default DECREST_FENCE */
    uint32_t max_barriers; /* 0 selects 4 with `force` or another strategy, and otherwise no cap */
    double gamma;          /* the peak-to-average ratio (PAPR) that defines a burst; default 2 */
    bool gamma_decides;    /* skip the split if the PAPR is below gamma, even if it is estimated */
    double latency_budget; /* the fraction of the latency that barriers may add; default 0.04 */
    double
        pause_s;   /* of each fence, up to 0.01; default NAN: from the search, or else the device */
    bool force;    /* ignore gamma and latency_budget, and split even if the peak does not fall */
    uint64_t seed; /* for DECREST_RANDOM */
    decrest_strings at; /* tensors or nodes to insert barriers after; overrides `strategy` */

    /* A capture of the original model, to select barriers on instead of the estimate, and the
     * options for reading it. The model, device, gamma and observer in `trace` are ignored in
     * favour of those above. */
    const char *trace_path;
    decrest_trace_options trace;

    decrest_measure_options measure; /* its captures are also read with the options in `trace` */

    double max_latency_s;  /* if above 0, the split model's latency limit; replaces the budget */
    uint32_t max_compiles; /* of candidates, per SoC; 0 selects 8 for the search, and else 32 */
} decrest_split_options;

/**
 * @brief Get the default options of decrest_split.
 * @return The options, which own no memory.
 * @note Thread-safe.
 */
DECREST_API decrest_split_options decrest_split_defaults(void);

/* A barrier in the split model. Times are from the start of the inference, on the first SoC. */
typedef struct {
    decrest_place place; /* its insertion point */
    double pause_s;      /* estimated: how long the matrix unit idles at the barrier */
    double at_s;         /* estimated: when that pause begins */

    /* The insertion point's time in the original model's estimated profile, and in its capture.
     * NAN if unknown. */
    double original_s, captured_s;

    /* For a fence inside the layer that reads the tensor: the first row of the tensor, or the first
     * output channel of the layer, that it delays. Both are 0 for a barrier between layers. */
    uint32_t first_row, first_channel;
} decrest_barrier;

/* The estimated result of a strategy, computed without compiling. For DECREST_RANDOM, burst_share,
 * peak_fraction and latency_fraction are means over three seeds. */
typedef struct {
    decrest_strategy strategy;
    size_t barriers;    /* the barrier count */
    double burst_share; /* the longest superlayer's MACs, as a fraction of the original's */
    double least, most; /* the minimum and maximum of that fraction over the seeds */
    double peak_fraction, latency_fraction; /* peak and latency, as fractions of the original's */
} decrest_prospect;

/* The effect of the barriers that were written, on the first SoC. "Before" is the original model,
 * and "after" the split model. */
typedef struct {
    const char *unit;                           /* "A", or "W" with a capture of power */
    decrest_origin before_origin, after_origin; /* DECREST_MEASURED or DECREST_ESTIMATED */
    double before_peak, after_peak;             /* in `unit` */
    double before_latency_s, after_latency_s;

    /* The range of after_peak / before_peak when the device description's parameters are varied
     * within their uncertainty. Both are the measured ratio if after_peak is measured. */
    double min_peak_fraction, max_peak_fraction;
    bool has_gain; /* max_peak_fraction is below 1, and the peak falls by more than 0.5% */

    /* Estimated lower bound on after_peak: the NPU pauses at any instant, with no overhead. It is
     * for the latency budget, or for after_latency_s if no budget applies. */
    double bound;

    /* Estimated: the supply voltage below which the device throttles. NAN if the device description
     * has no onset line (that voltage as a function of peak current), or `unit` is "W". */
    double before_onset_v, after_onset_v;
} decrest_split_effect;

/* A barrier that failed validation. */
typedef struct {
    decrest_place place; /* its insertion point */
    const char *reason;  /* such as "the compiler folded it (sm8650)" */
} decrest_rejection;

/* The classification of one autotuning round (iteration). */
typedef enum {
    DECREST_ORIGINAL,      /* the round measured the model without barriers */
    DECREST_BETTER,        /* the candidate is the best so far */
    DECREST_NO_BETTER,     /* its peak is not significantly lower than the best so far */
    DECREST_TOO_SLOW,      /* its latency exceeds the limit */
    DECREST_WRONG_OUTPUTS, /* its outputs differ from the original's */
} decrest_round_outcome;

/* Why autotuning ended. */
typedef enum {
    DECREST_NOTHING_LEFT,  /* the search found no further candidate */
    DECREST_TARGET_MET,    /* a measured peak is at most measure.peak_a */
    DECREST_OUT_OF_ROUNDS, /* measure.rounds candidates were measured */
} decrest_stop;

/**
 * @brief Get the names of the values of decrest_round_outcome.
 * @return A static, NULL-terminated array, indexed by value.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_round_outcome_names(void);

/**
 * @brief Get the names of the values of decrest_stop.
 * @return A static, NULL-terminated array, indexed by value.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_stop_names(void);

/* One autotuning round: a run of measure.command. */
typedef struct {
    const decrest_barrier *barriers; /* of the model that was measured; none for the original */
    size_t barrier_count;
    decrest_trace_result trace; /* the analysis of the capture; its `inference` is never NULL */
    decrest_round_outcome outcome;
} decrest_round;

/* The accuracy of the model's first output, measured on the CPU. */
typedef struct {
    size_t barriers;  /* the barrier count: the model has that many of the barriers, in order */
    double max_error; /* the largest absolute difference from the original's output */
    double relative_error; /* the RMS difference, divided by the RMS of the original's output */
    double top1_agreement; /* the fraction of score rows whose argmax equals the original's */
    double top1, top5;     /* accuracy against the labels, from 0 to 1; NAN without labels */
} decrest_accuracy;

typedef struct {
    const char *verdict; /* summary text: the outcome, its cause and its evidence */
    const char *device;  /* the name of the first SoC's device description */

    const decrest_barrier *barriers; /* all verified; empty if the split was skipped */
    size_t barrier_count;
    const decrest_rejection *rejections; /* the barriers that failed validation */
    size_t rejection_count;

    /* An estimate for each strategy. Empty from decrest_verify, or with no insertion points. */
    const decrest_prospect *prospects;
    size_t prospect_count;

    /* The schedules of the original and the split model, by SoC. `after` is NULL unless there are
     * barriers. */
    const decrest_schedule *before, *after;
    size_t schedule_count;

    decrest_output_check identical_on; /* where the outputs were found to be bit-identical */
    size_t samples;                    /* the number of samples in that comparison */

    /* For Q-DQ barriers, or with labels: a row for each barrier count from 0. decrest_verify gives
     * only the first and last row. */
    const decrest_accuracy *accuracy;
    size_t accuracy_count;

    const decrest_trace_result *trace; /* the original's capture; NULL without one */

    /* Empty without measure.command. The first round measures the original model, and the last may
     * measure it again to detect drift. */
    const decrest_round *rounds;
    size_t round_count;
    size_t chosen_round;     /* the index of the round whose model was written */
    double target_a;         /* measure.peak_a of the options */
    decrest_stop stopped_by; /* valid if there are rounds */
    bool compares_on_device; /* the command wrote outputs, and those of each round were compared */

    size_t compiles, cache_hits; /* the counts of compiler runs and of results from the cache */

    const decrest_split_effect *effect; /* NULL unless there are barriers */

    /* As in decrest_scan_result, for the model without barriers. */
    const decrest_tradeoff *tradeoffs;
    size_t tradeoff_count;
    decrest_strings diagnostics, warnings;
} decrest_split_result;

/**
 * @brief Insert barriers that lower a model's peak current, verify them, and write the model.
 *
 * Barriers that the model already has are removed first. If no barriers lower the peak enough, the
 * split is skipped: the call succeeds, writes the model without barriers, and gives the cause in
 * the result's verdict. On failure nothing is written.
 *
 * @param model_path The ONNX model to split.
 * @param output_path The file to write. It must not be one of the input files.
 * @param options Options that were initialized with decrest_split_defaults.
 * @param result Receives the result, which the caller frees with decrest_free. With
 *        DECREST_UNVERIFIED it is set too, and lists the rejections. On other failures it is NULL.
 * @param err Filled in on failure.
 * @return DECREST_OK, DECREST_UNVERIFIED if a barrier in `at` or every candidate barrier failed
 *         validation, or another error status as for decrest_scan.
 * @note As thread-safe as decrest_scan, provided that concurrent calls write different files.
 */
DECREST_API decrest_status decrest_split(const char *model_path, const char *output_path,
                                         const decrest_split_options *options,
                                         decrest_split_result **result, decrest_error *err);

/**
 * @brief Apply every check of decrest_split to a split model.
 *
 * A model without barriers passes if decrest_split would skip it with the default options.
 *
 * @param model_path The ONNX model to verify.
 * @param options SoCs, dimensions and QNN options that are empty default to those in the model's
 *        metadata.
 * @param result Receives the result, which the caller frees with decrest_free. With
 *        DECREST_UNVERIFIED it is set too, and lists the rejections. On other failures it is NULL.
 * @param err Filled in on failure.
 * @return DECREST_OK, DECREST_UNVERIFIED if a check failed, DECREST_BAD_INPUT if another tool
 *         changed or removed a barrier, or another error status as for decrest_scan.
 * @note As thread-safe as decrest_scan, provided that concurrent calls write different files.
 */
DECREST_API decrest_status decrest_verify(const char *model_path,
                                          const decrest_verify_options *options,
                                          decrest_split_result **result, decrest_error *err);

#endif
