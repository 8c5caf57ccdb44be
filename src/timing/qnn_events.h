/* Converts the profiling events of QNN, Qualcomm's neural network SDK, to timed layers. The events
 * are the same in each file format that carries them. One execution of a graph reports a cost for
 * each node, in cycles on the NPU and as a time on other backends. The NPU then reports the
 * execution's duration, the "accelerator time". */
#ifndef DC_TIMING_QNN_EVENTS_H
#define DC_TIMING_QNN_EVENTS_H

#include "timing/reader.h"

typedef struct {
    dc_str identifier, value, unit;
    bool is_node; /* a sub-event of an execution; otherwise a root event */
    /* Only for a file with a clock: the start of the execution, and the caller's name. */
    double start_s;
    uint32_t parent_name_id;
} dc_qnn_event;

/* One execution of a graph. Its layers are discarded until dc_qnn_execution_schedule is called. */
typedef struct {
    size_t first_index, end_index; /* of its layers in reader->events, timed in units of cost */
    double total_cost;             /* in cycles or seconds */
    bool is_in_cycles;
    double start_s, duration_s;
    uint32_t parent_name_id;
} dc_qnn_execution;

/* Initialize `reader`, and `decimal_mark` if it is known. */
typedef struct {
    dc_timing_reader *reader;
    char decimal_mark;
    DC_LIST(dc_qnn_execution) executions;
    dc_qnn_execution open_execution;
    bool is_after_root_event, is_after_graph_load;
    bool has_several_sessions, has_untimed_execution, is_emulated;
} dc_qnn_parser;

decrest_status dc_qnn_parser_add_event(dc_qnn_parser *parser, const dc_qnn_event *event);

/* Call this between executions if the format delimits them, before adding any other event to the
 * reader, and at the end of the file. */
decrest_status dc_qnn_parser_end_execution(dc_qnn_parser *parser);

/* Places the layers back to back from execution->start_s, scaled to execution->duration_s. */
void dc_qnn_execution_schedule(const dc_qnn_execution *execution, dc_timing_reader *reader,
                               uint32_t run_id, uint32_t thread_id);

/* Warns about what the parser approximated or skipped. */
decrest_status dc_qnn_parser_add_warnings(const dc_qnn_parser *parser);

/* For a file without a clock: groups the executions into runs (inferences), schedules them, and
 * adds the warnings. Fails if there is no execution. */
decrest_status dc_qnn_parser_assign_runs(dc_qnn_parser *parser);

#endif
