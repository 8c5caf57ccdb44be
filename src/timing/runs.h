/* Groups the timed events from a profiler's output into runs, one per inference. */
#ifndef DC_TIMING_RUNS_H
#define DC_TIMING_RUNS_H

#include "timing/reader.h"

/* Starts a run at each event with the name of the first event. If the runs then have different
 * layers, fails with a message that ends in `remedy`. */
decrest_status dc_assign_runs_by_first_name(dc_timing_reader *reader, const char *remedy);

/* Makes each event with `run_name_id` a run, and discards the events outside all runs. If that is
 * DC_NONE, run IDs are unchanged. Of events that are nested on one thread, only the outermost
 * remains; with `discards_wrappers`, a wrapper (an event that encloses all others of its run) is
 * discarded first. */
decrest_status dc_assign_runs_by_nesting(dc_timing_reader *reader, uint32_t run_name_id,
                                         bool discards_wrappers);

/* Sorts the events, and returns the name ID whose events enclose all others, or DC_NONE. */
uint32_t dc_find_enclosing_name(dc_timing_reader *reader);

/* Converts the events to reader->timings->runs. Fails if no run has a layer. */
decrest_status dc_build_timed_runs(dc_timing_reader *reader);

#endif
