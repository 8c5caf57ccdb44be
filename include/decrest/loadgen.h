/* The load generator behind `decrest run`: it submits requests to a runtime, and measures latency
 * and throughput. A sample is one set of input tensors. A workload is several models that are
 * served concurrently, each under its own load. runtime.h defines engines, stages, units, plans and
 * spans. In the library decrest-tools. */
#ifndef DECREST_LOADGEN_H
#define DECREST_LOADGEN_H

#include <decrest/outline.h>
#include <decrest/runtime.h>

/* A zero-initialized struct selects the defaults. */
typedef struct {
    /* Requests cycle through the samples in `runtime.inputs`, or else through seeded noise of each
     * shape in `runtime.dims`. `runtime.drops_stale` requires `rate_hz`. */
    decrest_runtime_options runtime;

    decrest_strings pinned_units; /* as for decrest_pin; by default the planner places the stages */

    /* At most 100,000,000. Without `duration_s`, the default is 100, or the number of samples if
     * that is larger. */
    uint32_t request_count;

    /* Requests per second; replaces `runtime.governor.rate_hz`. By default a request is submitted
     * as soon as fewer than `runtime.in_flight` are in flight. */
    double rate_hz;

    bool skips_warmup;    /* measure from the first request, while units are still being profiled */
    bool records_history; /* required by decrest_loadgen_result_write_report */

    /* If not NULL, receives the outputs of each sample's first request; see decrest_save_outputs.
     * Incompatible with `runtime.drops_stale`. */
    const char *output_directory;

    /* If not NULL, a .json file that receives every request's spans in Chrome's trace event format,
     * for Perfetto or for decrest_trace_options.layers_path. */
    const char *timeline_path;

    decrest_observer observer;

    /* No request is submitted after this time, unless `output_directory` still requires the outputs
     * of a sample. Default none. */
    double duration_s;
} decrest_loadgen_options;

/* One or more consecutive spans (time intervals), merged. Times are relative to the start of the
 * measurement. */
typedef struct {
    double start_s, end_s; /* the earliest start and the latest end */
    double total_s, max_s; /* the sum and the maximum of the spans' durations */
    size_t span_count;
} decrest_span_group;

/* A sequence of spans in at most 2048 groups. Each group holds one span until that limit is
 * reached; then adjacent groups are merged in pairs. */
typedef struct {
    const decrest_span_group *groups;
    size_t group_count;
} decrest_span_track;

/* The time series of a measurement, in bounded memory. */
typedef struct {
    double duration_s;               /* until the last request completed */
    decrest_span_track requests;     /* each span is one request, from submission to result */
    const decrest_span_track *units; /* in the order of decrest_runtime_report.units */
    size_t unit_count;

    /* In bins of at least one second. */
    decrest_outline battery_percent;
    decrest_outline max_temperature_c; /* over all units and the board */
    decrest_outline mode;              /* decrest_mode values */
} decrest_loadgen_history;

/* The time series of the summed peak current, in bins of at least 1 ms. */
typedef struct {
    decrest_outline peak_a;
    decrest_outline limit_a; /* of the latest span that started; NAN without a limit */
} decrest_current_history;

/* A check of the current limit, computed from the spans alone. The summed peak is the sum of
 * decrest_span.peak_a over the running spans, where those of one model on one unit count once.
 * Spans overlap if that sum has more than one term. At the start of each span, the sum is compared
 * with that span's current_limit_a. Profiling runs and failed requests are not included. */
typedef struct {
    double max_peak_a;         /* the maximum summed peak */
    double max_overlap_peak_a; /* the maximum while spans overlapped, or 0 if none did */
    double min_limit_a;        /* the lowest limit of any span, or INFINITY */
    size_t overlap_count;      /* the spans that started in an overlap */
    size_t over_limit_count;   /* those of them at whose start the sum exceeded the limit */

    /* The other spans that exceeded the limit. An engine runs such a span, alone, if the model has
     * no plan within the limit. */
    size_t solo_over_limit_count;

    const decrest_current_history *history; /* NULL without `records_history` */
} decrest_current_check;

/* All values are measured, and exclude the warm-up. */
typedef struct {
    uint32_t in_flight;         /* as in the options, with the default applied */
    double rate_hz, deadline_s; /* as in the options */

    size_t served_count, dropped_count;
    size_t delayed_count;         /* submitted more than one period of `rate_hz` late */
    size_t missed_deadline_count; /* served with a latency above `deadline_s`, if that is set */
    double throughput_per_s;

    /* From submission to result. Percentiles are by nearest rank. NAN if none was served. */
    double p50_latency_s, p90_latency_s, p99_latency_s, max_latency_s;

    /* The runtime after the last request. `plan_changes`, `copied_bytes` and each unit's `runs` and
     * `busy_s` exclude the warm-up; its other counters include it. */
    decrest_runtime_report runtime;

    decrest_advice advice;                  /* the governor's last decision */
    const decrest_loadgen_history *history; /* NULL without `records_history` */

    /* The model's file name without its extension. Equal names in a workload end in "-N", where N
     * is the model's position from 1. */
    const char *name;
    int32_t priority;    /* as in the options */
    size_t failed_count; /* requests whose inference failed; only in a workload */

    const decrest_current_check *current; /* NULL in a workload, which has one for all its models */
} decrest_loadgen_result;

/**
 * @brief Open a runtime, warm it up, measure it under load, and close it.
 *
 * The warm-up applies the same load until decrest_settle reports that the best plan is active.
 * Qualcomm's emulator, if a unit uses it, prints to standard output.
 *
 * @param model_path An ONNX model.
 * @param options The load and the runtime's options, or NULL for the defaults.
 * @param[out] result To be freed with decrest_free. NULL on failure.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, DECREST_BAD_ARGUMENT, DECREST_CANCELLED, DECREST_IO, DECREST_NO_MEMORY, or an
 *         error of decrest_open or decrest_run.
 * @note Thread-safe, but concurrent calls compete for the units and distort each other's timings.
 */
DECREST_API decrest_status decrest_loadgen_run(const char *model_path,
                                               const decrest_loadgen_options *options,
                                               decrest_loadgen_result **result, decrest_error *err);

/* One model of a workload. Its fields are as in decrest_loadgen_options. The models share the
 * process's engine, unless `runtime.engine` is set. */
typedef struct {
    decrest_runtime_options runtime;
    const char *path; /* an ONNX model; required */
    decrest_strings pinned_units;
    uint32_t request_count;
    double rate_hz;
} decrest_workload_model;

/* The fields after `model_count` are as in decrest_loadgen_options, and apply to all models. */
typedef struct {
    const decrest_workload_model *models;
    size_t model_count; /* at least 1 */

    /* A model stops at this time or after its `request_count`, whichever is first. The default for
     * a model without a `request_count` is 10 s. */
    double duration_s;

    bool skips_warmup, records_history;
    const char *output_directory; /* receives a subdirectory with each model's `name` */
    const char *timeline_path;    /* the trace has a process for each model */
    decrest_observer observer;
} decrest_workload_options;

/* All values exclude the warm-up. */
typedef struct {
    const decrest_loadgen_result *models; /* in the order of the options */
    size_t model_count;

    /* Over all models. */
    double elapsed_s, throughput_per_s;
    size_t served_count, dropped_count, failed_count, missed_deadline_count;
    decrest_current_check current;
} decrest_workload_result;

/**
 * @brief Open a runtime for each model, warm them up and measure them together, and close them.
 *
 * Each model's requests come from a thread of its own. A request whose inference fails is counted,
 * and the load continues; the outputs of that model are not saved.
 *
 * @param options The models and their loads.
 * @param[out] result To be freed with decrest_free. It is also set if the status is DECREST_REFUSED
 *        because requests failed, and is NULL on any other failure.
 * @param[out] err Filled in on failure. The message names the model.
 * @return The same statuses as decrest_loadgen_run.
 * @note Thread-safe, but concurrent calls compete for the units and distort each other's timings.
 */
DECREST_API decrest_status decrest_workload_run(const decrest_workload_options *options,
                                                decrest_workload_result **result,
                                                decrest_error *err);

#endif
