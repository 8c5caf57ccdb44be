/* The inference runtime. It partitions an ONNX model into stages (subgraphs that run in sequence),
 * profiles them on each compute unit (NPU, GPU, CPU), and serves requests with the best placement
 * of stages on units, called the plan. Consecutive stages on one unit form a segment.
 * The governor (governor.h) adapts the plan to the battery and the temperatures. A split model is
 * one with barriers: nodes that pause the NPU to lower its peak current.
 * examples/embed.c is a complete program, and docs/runtime.md has the details.
 *
 * A runtime serves one model, and belongs to an engine. All runtimes of an engine share its
 * governor, its limits and its worker threads. By default a process has one engine.
 *
 * In a forked child, calls on an inherited runtime fail with DECREST_BAD_ARGUMENT, and
 * decrest_close() does nothing.
 *
 * A runtime has a fixed pool of requests. The application owns a request from decrest_acquire()
 * until decrest_submit(), and from decrest_collect() until decrest_release(). Only one thread at a
 * time may use a request.
 *
 * A `timeout_s` may be 0 to poll, or INFINITY to wait indefinitely. */
#ifndef DECREST_RUNTIME_H
#define DECREST_RUNTIME_H

#include <decrest/description.h>
#include <decrest/governor.h>

typedef struct decrest_engine decrest_engine;
typedef struct decrest_runtime decrest_runtime;

/* Zero-initialize it. */
typedef struct {
    /* The limit on the weights of all its runtimes' sessions together. The default is the sum of
     * the runtimes' own limits. */
    double max_weight_bytes;
} decrest_engine_options;

/**
 * @brief Create an engine that is independent of the process's default one.
 * @param options The options, or NULL for the defaults.
 * @param engine Receives the handle, or NULL on failure. Close it with decrest_engine_close().
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT for an invalid option; or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_engine_open(const decrest_engine_options *options,
                                               decrest_engine **engine, decrest_error *err);

/**
 * @brief Release the handle of an engine. The engine stops when its last runtime is closed too.
 * @param engine The handle, or NULL.
 * @note No decrest_open() on `engine` may be in progress or follow.
 */
DECREST_API void decrest_engine_close(decrest_engine *engine);

/* The location of a model: `bytes` if it is set, else `descriptor` if `has_descriptor` is set, else
 * `path`. Once the model is open, its files may be deleted, replaced or overwritten: requests never
 * use other weights, but after an overwrite no new session can be created. */
typedef struct {
    /* With `bytes` or `descriptor` it is optional: it names the model in messages, and external
     * data is resolved relative to its directory. */
    const char *path;
    const void *bytes;   /* a serialized model, which must stay valid until decrest_close() */
    bool has_descriptor; /* `descriptor` is valid */
    int descriptor;      /* an open file, which the caller may close after decrest_open() */
    uint64_t offset;     /* the model's position in that file, in bytes */
    uint64_t size;       /* the model's size in bytes; with `descriptor`, 0 reads to the end */
} decrest_source;

/* The planner's objective. */
typedef enum {
    DECREST_BY_LOAD,    /* DECREST_THROUGHPUT if in_flight > 1, and otherwise DECREST_LATENCY */
    DECREST_LATENCY,    /* minimize the latency of one request */
    DECREST_THROUGHPUT, /* maximize the request rate, by pipelining across units */
    DECREST_ENERGY,     /* minimize the estimated energy per request */
} decrest_goal;

/**
 * @brief Get the names of the goals.
 * @return A static NULL-terminated array, indexed by decrest_goal.
 * @note Thread-safe.
 */
DECREST_API const char *const *decrest_goal_names(void);

/* Zero-initialize it: 0, false or an empty list selects a field's default. Only governor.context
 * must outlive decrest_open(). */
typedef struct {
    /* Up to 6 units, counting the CPU: "cpu", "gpu" (WebGPU), "npu" and "adreno" (QNN), "NAME=PATH"
     * for another execution provider plugin, or "NAME=cpu" for an additional CPU unit. The default
     * is all detected hardware. An emulated unit is used only if it is listed. If "cpu" is not
     * listed, the CPU serves only as the fallback. */
    decrest_strings units;

    /* "UNIT.KEY=VALUE" sets an execution provider option, and "UNIT.threads=N" a thread count. */
    decrest_strings unit_options;

    /* "NAME=N" or "NAME=N,N,...": the sizes of dynamic dimensions for which the NPU compiles the
     * model. They may yield up to 16 shapes. Other shapes run on the other units. */
    decrest_strings dims;

    decrest_goal goal; /* default DECREST_BY_LOAD */

    /* The maximum latency of one request. Meeting it takes priority over `goal`. Default none. */
    double deadline_s;

    uint32_t in_flight; /* the size of the request pool, up to 256; default 1 */

    /* If no request is free, decrest_acquire() reclaims the oldest submitted one that has not
     * started, instead of waiting. */
    bool drops_stale;

    /* A unit runs a segment only if RMS(output - CPU output) / RMS(CPU output) is at most this, for
     * each output and for small values beside large ones (docs/runtime.md). The default is 0.001;
     * 0.03 if the model or the unit uses float16; 0.15 for a quantized model. */
    double tolerance;

    /* "FILE.npy" or "INPUT=FILE.npy": sample inputs, on which units are profiled and checked before
     * the first request. By default that waits for a request, and uses a copy of its inputs. */
    decrest_strings inputs;

    /* Lets a quantized model move between units, which round differently. By default it stays on
     * one unit, the NPU if there is one. */
    bool moves_quantized;

    /* The limit on the weights of all sessions together. The default is three times the model's
     * weights plus 16 MB, and more for dynamic shapes, a split model or in_flight > 1. */
    double max_weight_bytes;

    /* The directory for cached profiles and compiled contexts. The default is decrest's directory
     * in the user's cache. */
    const char *cache_folder;
    bool no_cache; /* disables the cache */

    /* Its deadline_s defaults to the one above. That, rate_hz and on_change are this runtime's own.
     * The other fields are merged over the engine's runtimes: the strictest value applies. */
    decrest_governor_options governor;

    decrest_engine *engine; /* default: the process's shared engine */

    /* Where runtimes compete for a unit or for current, the higher priority goes first, and then
     * the earlier deadline. A runtime that has waited for 1 s gets one run. Default 0; may be
     * negative. */
    int32_t priority;

    /* For a precompiled (EPContext) model: the ONNX file from which it was compiled, with or
     * without barriers. The other units run that, and the CPU serves if the context cannot be
     * loaded or fails. Another model is an error. By default only the context's own unit runs. */
    const char *fallback_path;

    /* "KEY=VALUE" settings for the ONNX Runtime sessions of every unit: a session configuration
     * entry, "custom_ops_library=PATH", or another key that docs/runtime.md lists. */
    decrest_strings session_options;
} decrest_runtime_options;

/**
 * @brief Load a model and start the runtime's threads.
 *
 * It returns as soon as requests can be served. They run on the CPU while the other units are
 * profiled in the background. If the plan may not use the CPU, it waits for the first plan. Without
 * options.inputs it then waits only for the compilation, and the first request for the check.
 *
 * @param source The model.
 * @param options The options, or NULL for the defaults.
 * @param runtime Receives the handle, or NULL on failure. Close it with decrest_close().
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT for an invalid option; DECREST_IO or DECREST_BAD_INPUT
 *     if a file cannot be read; DECREST_MISSING if ONNX Runtime or a listed unit is unavailable;
 *     DECREST_REFUSED if no unit accepts the model; or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_open(const decrest_source *source,
                                        const decrest_runtime_options *options,
                                        decrest_runtime **runtime, decrest_error *err);

/**
 * @brief Stop a runtime, and free it and all its requests.
 *
 * Requests in flight are discarded. It waits for a run on a device, or a compilation, to finish,
 * and for the runtime's on_change callback to return.
 *
 * @param runtime The handle, or NULL.
 * @note No other call on `runtime` may be in progress or follow, except in that callback.
 */
DECREST_API void decrest_close(decrest_runtime *runtime);

/**
 * @brief Get the model's inputs, outputs and metadata.
 * @param runtime The handle.
 * @return A pointer that is valid until decrest_close().
 * @note Thread-safe.
 */
DECREST_API const decrest_description *decrest_get_description(const decrest_runtime *runtime);

enum { DECREST_MAX_RANK = 8 };

/* An input or output, dense and in row-major order. Besides the numeric types, `type` may be:
 *
 *     "string"    the elements are `const char *`: NUL-terminated UTF-8
 *     "sequence"  the rank is 1, and the elements are decrest_tensor, each with its `type` set
 *     "map"       like a sequence of two tensors of rank 1: the keys and the values
 *     "none"      an output of ONNX's optional type that has no value
 *     "unknown"   an output without data: sparse, of a higher rank, or with elements under 8 bits
 *
 * If the model declares no rank, `rank` is initially 0 and `data` is NULL. */
typedef struct {
    const char *name;               /* as in the model */
    const char *type;               /* the element type, such as "float32" */
    size_t element_size;            /* in bytes */
    size_t rank;                    /* the number of entries in `dims` */
    int64_t dims[DECREST_MAX_RANK]; /* a dynamic dimension is -1 until it is set */
    void *data;                     /* initially NULL unless numeric with a static shape */
    size_t size;                    /* the size of the buffer at `data`, in bytes */
} decrest_tensor;

/* The execution of one segment (see decrest_segment) for one request. */
typedef struct {
    const char *unit;                   /* the name of the unit that ran it */
    const char *first_node, *last_node; /* the names of the nodes that bound it */
    double start_s, end_s;              /* on the clock of decrest_now_s() */

    /* The peak current that it counted against the limit. Concurrent spans of one runtime on one
     * unit count once, since the peak is that of the fully loaded unit. */
    double peak_a;
    double current_limit_a; /* the engine's limit when it started, or INFINITY */
} decrest_span;

/* One inference. Either write each input into its `data`, or point `data` and `size` at a buffer of
 * your own, aligned to `element_size`. An input with dynamic dimensions needs such a buffer, and
 * its `dims` set. An output with a static shape may also be pointed at your own buffer. Buffers are
 * not copied, so they must stay valid and unmodified until the request completes.
 *
 * The runtime allocates an output that has a dynamic shape, is not numeric, or contradicts the
 * shape that the model declares. It replaces that output's `dims`, `data` and `size`. The memory is
 * valid until this request has been run or submitted two more times, even across decrest_release().
 * It may be an input of any request of this runtime, and is then also valid until that request is
 * next submitted without it. Any output may be an input of its own request. */
typedef struct {
    decrest_tensor *inputs, *outputs; /* in the model's order */
    size_t input_count, output_count;
    void *context;    /* for the application; decrest never changes it */
    bool was_dropped; /* decrest_acquire() reclaimed it before it ran; see drops_stale */

    /* Valid once it has completed. */
    uint64_t number;           /* the sequence number, from 0 in submission order */
    double latency_s;          /* from submission to completion, including queueing */
    const decrest_span *spans; /* in execution order */
    size_t span_count;

    /* The initializers that the model also lists as inputs. Set `data` and `size` of one to
     * override its value; NULL selects the model's. An input of ONNX's optional type is likewise
     * omitted if its `data` is NULL. A request that does either runs on the CPU. */
    decrest_tensor *initializers;
    size_t initializer_count;
} decrest_request;

/**
 * @brief Take a free request from the pool, with its tensors reset to the runtime's buffers.
 * @param runtime The handle.
 * @param timeout_s The maximum time to wait for a free request.
 * @param request Receives the request, or NULL on failure. Return it with decrest_release().
 * @param err Receives the error.
 * @return DECREST_OK, or DECREST_BUSY if the timeout expired.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_acquire(decrest_runtime *runtime, double timeout_s,
                                           decrest_request **request, decrest_error *err);

/**
 * @brief Run a request synchronously, on the calling thread.
 * @param runtime The handle.
 * @param request A request that the caller owns. The caller keeps it, and may run it again.
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT if a tensor is invalid or the caller does not own
 *     `request`; DECREST_REFUSED if inference failed, even on the CPU; or DECREST_NO_MEMORY.
 * @note Thread-safe for distinct requests.
 */
DECREST_API decrest_status decrest_run(decrest_runtime *runtime, decrest_request *request,
                                       decrest_error *err);

/**
 * @brief Enqueue a request, and return without waiting for it.
 * @param runtime The handle.
 * @param request A request that the caller owns. On success, the runtime owns it until
 *     decrest_collect() returns it; on failure, the caller keeps it.
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT if a tensor is invalid or the caller does not own
 *     `request`; or ONNX Runtime's error if it cannot bind a buffer.
 * @note Thread-safe for distinct requests.
 */
DECREST_API decrest_status decrest_submit(decrest_runtime *runtime, decrest_request *request,
                                          decrest_error *err);

/**
 * @brief Wait for the oldest submitted request to complete.
 *
 * With an infinite timeout, the calling thread may run that request itself.
 *
 * @param runtime The handle.
 * @param timeout_s The maximum time to wait.
 * @param request Receives the request, even if it failed; NULL if the timeout expired. The caller
 *     then owns it, and must release or resubmit it.
 * @param err Receives the error.
 * @return The request's status, as for decrest_run(); or DECREST_BUSY if the timeout expired.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_collect(decrest_runtime *runtime, double timeout_s,
                                           decrest_request **request, decrest_error *err);

/**
 * @brief Like decrest_collect(), but returns the oldest of the requests that have completed.
 *
 * Requests that run on units of different speeds complete out of order. Collecting them in order
 * then leaves the faster unit idle.
 *
 * @param runtime The handle.
 * @param timeout_s The maximum time to wait.
 * @param request Receives the request, as for decrest_collect().
 * @param err Receives the error.
 * @return The same statuses as decrest_collect().
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_collect_any(decrest_runtime *runtime, double timeout_s,
                                               decrest_request **request, decrest_error *err);

/**
 * @brief Take ownership of the memory of an output, without copying it.
 *
 * This applies to a numeric output that the runtime has allocated in ordinary memory, and that
 * shares it with no other tensor. Copy any other output.
 *
 * @param request A request that the caller owns, and that has succeeded.
 * @param output_index An index in request->outputs.
 * @return An owner that keeps the output's `data` valid, even after decrest_close(), until it is
 *     passed to decrest_free(); or NULL if the memory cannot be transferred.
 * @note Thread-safe for distinct requests.
 */
DECREST_API void *decrest_detach_output(decrest_request *request, size_t output_index);

/**
 * @brief Return a request to the pool.
 * @param runtime The handle.
 * @param request A request that the caller owns. NULL, or a request in flight, is ignored.
 * @note Thread-safe.
 */
DECREST_API void decrest_release(decrest_runtime *runtime, decrest_request *request);

/**
 * @brief Profile the units at full speed, and wait until the best plan is active.
 *
 * Without this call, background profiling is limited to 10% of the time. The call covers the shapes
 * in options.dims and those that requests have had. If max_weight_bytes is less than twice the
 * model's weights, requests block while sessions are created.
 *
 * Profiling needs options.inputs or an earlier request. While requests keep arriving, the call also
 * waits for the trials of replicas under that load; poll it from the thread that submits them.
 *
 * @param runtime The handle.
 * @param timeout_s The maximum time to wait. Profiling continues after a timeout, and the call may
 *     be repeated.
 * @param err Receives the error.
 * @return DECREST_OK, or DECREST_BUSY if the timeout expired.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_settle(decrest_runtime *runtime, double timeout_s,
                                          decrest_error *err);

/**
 * @brief Override the planner with a fixed placement.
 *
 * It takes effect asynchronously; decrest_settle() waits for it, or has the next request wait if
 * the units have no input to be checked on yet. The stages of a unit that fails or rejects them run
 * on the CPU.
 *
 * @param runtime The handle.
 * @param units Unit names: stage i runs on units.items[i % units.count]. An empty list restores
 *     automatic placement.
 * @param err Receives the error.
 * @return DECREST_OK, or DECREST_BAD_ARGUMENT if a name is not one of the runtime's units.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_pin(decrest_runtime *runtime, decrest_strings units,
                                       decrest_error *err);

/* The inputs, or the outputs, of several requests. */
typedef struct {
    const decrest_tensor *tensors; /* tensor j of sample i is at [i * tensors_each + j] */
    size_t tensors_each;           /* the number of tensors per sample */
    size_t count;                  /* the number of samples */
} decrest_samples;

/**
 * @brief Get sample inputs for the model.
 *
 * They are the samples in options.inputs or, without those, seeded noise: one sample for a static
 * model, and otherwise one for each shape in options.dims.
 *
 * @param runtime The handle.
 * @param samples Receives the samples, or NULL on failure. Free them with decrest_free(). Their
 *     data is read-only, and valid until they are freed or the runtime is closed.
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT if the inputs are dynamic and neither option was set; or
 *     DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_sample_inputs(decrest_runtime *runtime,
                                                 decrest_samples **samples, decrest_error *err);

/**
 * @brief Write each output to DIRECTORY/OUTPUT.npy. Either all files are written, or none.
 *
 * Several samples are stacked along a new first axis or, if their shapes differ, written to
 * OUTPUT.0.npy, OUTPUT.1.npy and so on. In OUTPUT, each character other than an ASCII letter, a
 * digit or "-" becomes "_".
 *
 * @param runtime The handle.
 * @param directory The output directory, which is created if necessary.
 * @param outputs All outputs of each sample. With no samples, only the paths are validated.
 * @param err Receives the error.
 * @return DECREST_OK; DECREST_BAD_ARGUMENT if an output is missing, `directory` is a file, or
 *     a path would overwrite the model, its external data or a sample input; DECREST_BAD_INPUT if
 *     an output is not a numeric tensor; DECREST_IO; or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_save_outputs(decrest_runtime *runtime, const char *directory,
                                                const decrest_samples *outputs, decrest_error *err);

/**
 * @brief Replace this runtime's mode and limits. They take effect asynchronously, and the strictest
 *     among the engine's runtimes apply to all of them.
 * @param runtime The handle.
 * @param mode The mode to pin, or DECREST_AUTO.
 * @param current_limit_a The limit on the peak current of inference, or 0 for none.
 * @param power_limit_w The limit on the mean power of the units in use, or 0 for none.
 * @param err Receives the error.
 * @return DECREST_OK, or DECREST_BAD_ARGUMENT if `mode` is invalid or a limit is negative or not
 *     finite.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_govern(decrest_runtime *runtime, decrest_mode mode,
                                          double current_limit_a, double power_limit_w,
                                          decrest_error *err);

/**
 * @brief Override sensor readings with values from the application, such as Android's
 *     BatteryManager. They take effect asynchronously, for all runtimes of the engine.
 * @param runtime The handle.
 * @param conditions Copied. Each value that is not NAN or DECREST_UNSURE replaces the corresponding
 *     reading until the next call. Initialize it with decrest_conditions_unknown().
 * @note Thread-safe.
 */
DECREST_API void decrest_supply_conditions(decrest_runtime *runtime,
                                           const decrest_conditions *conditions);

/**
 * @brief Get the governor's latest decision, which the runtime applies itself.
 * @param runtime The handle.
 * @param conditions Receives the conditions on which the decision was based. May be NULL.
 * @return A copy of the decision.
 * @note Thread-safe.
 */
DECREST_API decrest_advice decrest_runtime_advice(decrest_runtime *runtime,
                                                  decrest_conditions *conditions);

/**
 * @brief Read the monotonic clock that decrest_span uses.
 * @return Seconds since an arbitrary origin.
 * @note Thread-safe.
 */
DECREST_API double decrest_now_s(void);

/* The state of one compute unit. Its counters run from decrest_open(). */
typedef struct {
    const char *name;       /* as in options.units */
    const char *provider;   /* its execution provider; NULL if the unit is unavailable */
    decrest_unit_kind kind; /* CPU, GPU or NPU */
    bool is_software;       /* it is emulated, so its latencies do not represent the hardware */
    const char *trouble;    /* why it is unavailable or unusable, or its last error; or NULL */
    uint64_t runs;          /* the number of segment executions for requests */
    uint64_t failures;      /* the number of times that it failed and entered backoff */
    double busy_s;          /* the total duration of `runs` */
} decrest_unit_report;

/* A segment: consecutive stages that run on one unit as one ONNX Runtime session. */
typedef struct {
    const char *unit;                   /* the unit's name */
    const char *first_node, *last_node; /* the names of the nodes that bound it */
    size_t first_stage, stage_count;    /* stages are numbered from 0 */
    bool has_barriers;                  /* it includes the split model's barriers */

    /* The measured latency: the median of the last 100 runs, or of the last 5 after a shift by a
     * factor of 1.5. On an NPU it is normalized to QNN's "burst" performance mode. NAN if the
     * segment has not run. */
    double time_s;

    double error;        /* its output error, as defined for options.tolerance; NAN if unchecked */
    size_t nodes;        /* the number of nodes, as the execution provider counts them */
    size_t cpu_nodes;    /* how many of those the provider assigned to the CPU */
    const char *refusal; /* why it was rejected, or NULL */
} decrest_segment;

/* A snapshot of a runtime. Its counters run from decrest_open(). */
typedef struct {
    const decrest_unit_report *units; /* the CPU first, and unavailable units last */
    size_t unit_count;

    size_t stage_count; /* the number of stages in the model */

    /* For the input shape of the latest request: the active plan's segments in execution order, and
     * every segment that has been profiled or rejected. */
    const decrest_segment *plan, *tried;
    size_t plan_count, tried_count;

    uint64_t served;       /* the number of requests that succeeded */
    uint64_t dropped;      /* the number of requests reclaimed under options.drops_stale */
    uint64_t plan_changes; /* the number of times that an active plan was replaced */
    uint64_t copied_bytes; /* transferred to and from units that have their own memory */
    double weight_bytes;   /* held by all current sessions */

    /* Up to `cpu_worker_count` requests run whole on the CPU at once, on one session with
     * `cpu_thread_count` intra-op threads. If `plan` is on another unit, they are the requests for
     * which it has no capacity. Both are 0 if the plan has no such replicas. */
    uint32_t cpu_worker_count, cpu_thread_count;
} decrest_runtime_report;

/**
 * @brief Take a snapshot of the units, the plan, the profiles and the counters.
 * @param runtime The handle.
 * @param report Receives the snapshot, or NULL on failure. It may outlive `runtime`. Free it with
 *     decrest_free().
 * @param err Receives the error.
 * @return DECREST_OK or DECREST_NO_MEMORY.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_inspect(decrest_runtime *runtime,
                                           decrest_runtime_report **report, decrest_error *err);

#endif
