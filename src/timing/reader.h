/* The state that all parsers of per-layer timings share: a list of timed events, with interned
 * names. A run is one inference. A stage is a range of consecutive ONNX nodes that `decrest run`
 * executes as one unit. */
#ifndef DC_TIMING_READER_H
#define DC_TIMING_READER_H

#include "base/warnings.h"
#include "timing/timing.h"

/* This limit keeps sums and differences of times finite. */
#define DC_MAX_EVENT_TIME 1e30

typedef struct {
    uint32_t name_id; /* an index into the reader's names */
    uint32_t run_id;  /* equal for all events of one run; DC_NONE discards the event */
    uint32_t thread_id;
    uint32_t file_index; /* the event's position in the file, for stable sorting */
    uint32_t first_node_name_id, last_node_name_id; /* the names of a stage's first and last node */
    bool is_stage; /* from a Chrome trace that `decrest run` wrote */
    bool is_run;   /* spans a complete run, and is not a layer */
    double start_s, end_s;
} dc_timing_event;

typedef struct {
    dc_pool *result_pool;  /* owns the timings */
    dc_pool *scratch_pool; /* freed once the file has been read */
    decrest_error *err;
    const char *path;
    dc_str text;
    const char *error_position; /* if not NULL, errors name the line of this position in `text` */
    double default_unit_s;      /* for times without a unit; 0 if the user set none */
    bool is_default_unit_used;
    dc_timings *timings;
    dc_warnings warnings;
    DC_LIST(dc_timing_event) events;
    dc_string_list names;
    dc_map name_ids;
} dc_timing_reader;

/* Sets reader->err to "PATH: MESSAGE", or to "PATH:LINE: MESSAGE" if error_position is set.
 * Evaluates to DECREST_BAD_INPUT. */
#define dc_timing_reader_fail(reader, ...)                                                         \
    (dc_timing_reader_set_error(reader, __VA_ARGS__), DECREST_BAD_INPUT)

void dc_timing_reader_set_error(const dc_timing_reader *reader, const char *format, ...)
    DC_PRINTF(2);

/* Equal names get the same ID. IDs are consecutive from 0. */
decrest_status dc_timing_reader_intern_name(dc_timing_reader *reader, dc_str name,
                                            uint32_t *name_id);

/* Fails unless the times of `event` are ordered and in range. Its name_id must be set. */
decrest_status dc_timing_reader_check_event(const dc_timing_reader *reader,
                                            const dc_timing_event *event);

/* Sets the name_id and file_index of `event`, checks it, and appends it. */
decrest_status dc_timing_reader_add_event(dc_timing_reader *reader, dc_str name,
                                          dc_timing_event event);

#endif
