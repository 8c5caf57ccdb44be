/* Reads per-layer timings from a profiler's output, and maps the layers to ONNX nodes. A layer is
 * the unit that the profiler timed: one node, a PyTorch module, or a stage (a range of consecutive
 * nodes that `decrest run` executes as one unit). */
#ifndef DC_TIMING_TIMING_H
#define DC_TIMING_TIMING_H

#include "onnx/model.h"

enum {
    DC_MAX_TIMINGS_BYTES = 2000000000,
    DC_MAX_TIMED_LAYERS = 4000000,
    DC_MAX_LAYER_NAME = 4096, /* in bytes */
};

typedef struct {
    const char *name; /* as in the file */
    double start_s, end_s;
    /* The inclusive range of node indices: one node, a module or a stage. DC_NONE if unmatched. */
    uint32_t first_node, last_node;
    const char *first_node_name, *last_node_name; /* NULL unless the layer is a stage */
} dc_timed_layer;

/* One inference. */
typedef struct {
    double start_s, end_s;
    dc_timed_layer *layers; /* sorted by start time; they may overlap */
    size_t layer_count;
} dc_timed_run;

typedef enum {
    DC_TIMING_ABSOLUTE,       /* all runs are on one clock, so the gaps between them are known */
    DC_TIMING_RUN_RELATIVE,   /* each run starts at 0, and its layers have measured start times */
    DC_TIMING_DURATIONS_ONLY, /* each run starts at 0, and its layers are placed back to back */
} dc_timing_kind;

typedef struct {
    const char *path;
    const char *format; /* such as "ONNX Runtime profile" */
    dc_timing_kind kind;
    /* False if the file has cycles or no unit. Each run is then normalized to a duration of 1. */
    bool has_seconds;
    DC_LIST(dc_timed_run) runs; /* at least one, each with at least one layer */
    dc_string_list warnings;    /* about data that was approximated or skipped */
} dc_timings;

/* Detects the format from the content, and reads the file. `time_unit`, such as "ms", applies if
 * the file specifies no unit; it may be NULL, and messages call it the option `layers_unit`. */
decrest_status dc_timings_read(dc_pool *pool, const char *path, const char *time_unit,
                               dc_timings *timings, decrest_error *err);

/* Sets the node range of each layer. *unmatched_fraction is the fraction of all layer time that
 * matches no node of `model`. */
decrest_status dc_timings_match(dc_pool *pool, dc_timings *timings, const dc_model *model,
                                double *unmatched_fraction, decrest_error *err);

#endif
