/* Compiling a model for Qualcomm's NPU, the Hexagon Tensor Processor (HTP), and summarizing the
 * compiled schedule: its ops in execution order. The HTP has a vector unit and a matrix unit, whose
 * ops are called tiles. QNN is its SDK. A barrier (see split.h) is a group of added nodes that
 * idles the matrix unit, to lower the peak current.
 *
 * A value marked "compiled" is read from the schedule. One marked "estimated" is computed from the
 * schedule and a device description, a file of hardware parameters. Currents exclude the idle
 * current. */
#ifndef DECREST_SCAN_H
#define DECREST_SCAN_H

#include <decrest/profile.h>

/* The compiler's options. A zeroed field selects its default. */
typedef struct {
    decrest_strings socs;        /* each such as "sm8650" (the default), "8 Gen 3" or "57" */
    decrest_strings dims;        /* "NAME=N" for each dynamic dimension */
    const char *qnn_library;     /* libQnnHtp.so or its directory; onnxruntime-qnn's by default */
    decrest_strings qnn_options; /* "KEY=VALUE", as the app passes them to the QNN provider */
    const char *device_path;     /* a device description; the SoC's built-in one by default */
    const char *cache_folder;    /* the cache directory; by default in the user's cache directory */
    bool no_cache;               /* neither read nor update the cache */
    double time_limit_s; /* timeout of one compile, or one sample on the emulator; default 1800 */
    decrest_observer observer; /* progress and cancellation callbacks; none by default */
} decrest_target;

/* A sequence of matrix-unit tiles that no vector operation interrupts. */
typedef struct {
    const char *first, *last;           /* its first and last layers, by their module names */
    const char *first_node, *last_node; /* the names of those layers' ONNX nodes */
    size_t tiles;                       /* compiled: the tile count */
    double macs;                        /* compiled: multiply-accumulates, with the padding */
    double dram_bytes;                  /* compiled: DRAM traffic */
    double start_s, end_s;              /* estimated: from the start of the inference */
    double peak_a;                      /* estimated: the peak current in that interval */
} decrest_superlayer;

/* An ONNX node. */
typedef struct {
    const char *name, *op; /* its name and operator type */
} decrest_node;

/* The summary of one model compiled for one SoC. Fields are compiled unless marked estimated. */
typedef struct {
    uint32_t soc;            /* QNN's soc_model number */
    const char *soc_name;    /* "sm8650", or the number for an SoC with no known name */
    const char *compiler;    /* the compiler's version */
    size_t graphs, tiles;    /* the counts of NPU graphs and of matrix-unit tiles */
    double macs, dram_bytes; /* multiply-accumulates and DRAM traffic of one inference */

    /* By descending `macs`. Empty if no layer uses the matrix unit. */
    const decrest_superlayer *superlayers;
    size_t superlayer_count;

    const decrest_node *cpu_nodes; /* the nodes that fall back to the CPU */
    size_t cpu_node_count;
    decrest_profile profile; /* estimated: the current of one inference */

    const char *device; /* the name of the device description that the estimates use */

    /* The 95% interval of an estimated time, or current, is value / factor to value * factor. */
    double latency_error_factor, peak_error_factor;

    /* Estimated: the supply voltage below which the device throttles. NAN if the device description
     * has no onset line (onset voltage as a linear function of peak current). */
    double onset_v;
} decrest_schedule;

/* The predicted peak and latency for one NPU performance mode and one latency budget. It is based
 * on the original model's schedule, or on a capture of its current if decrest_split has one. The
 * barriers are not compiled. */
typedef struct {
    const char *mode;         /* a value of QNN's htp_performance_mode */
    double latency_budget;    /* a fraction of that mode's latency; 0 for no barriers */
    size_t barrier_count;     /* 0 if barriers would not lower the peak enough to be written */
    double latency_s, peak_a; /* estimated, in that mode and with those barriers */
    double bound_a; /* lower bound on peak_a: the NPU pauses at any instant, with no overhead */
} decrest_tradeoff;

/* An insertion point for a barrier. */
typedef struct {
    const char *tensor; /* the name of the tensor that the barrier delays */
    const char *after;  /* the layer that produces the tensor */
} decrest_place;

typedef struct {
    const char *device;  /* the name of the first SoC's device description */
    uint32_t device_soc; /* the SoC that it describes, which may differ from the requested one */
    const decrest_schedule *schedules; /* one for each SoC */
    size_t schedule_count;
    const decrest_place *places; /* insertion points: the inputs of matrix layers on the NPU */
    size_t place_count;
    size_t compiles, cache_hits; /* the counts of compiler runs and of results from the cache */

    const decrest_tradeoff *tradeoffs; /* for the first SoC; by mode, then by budget */
    size_t tradeoff_count;
    decrest_strings diagnostics; /* problems that barriers cannot fix, each with its remedy */
    decrest_strings warnings;    /* about the options and the model */
} decrest_scan_result;

/**
 * @brief Compile a model, and report its superlayers, estimated current and insertion points.
 * @param model_path An ONNX model. It must not be a compiled context model.
 * @param target The compiler's options.
 * @param result Receives the result, which the caller frees with decrest_free, or NULL on failure.
 * @param err Filled in on failure.
 * @return DECREST_OK, DECREST_MISSING if the compiler is not installed, DECREST_REFUSED if it
 *         rejects the model or times out, or another error status.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_scan(const char *model_path, const decrest_target *target,
                                        decrest_scan_result **result, decrest_error *err);

#endif
