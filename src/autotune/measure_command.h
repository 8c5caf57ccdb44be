/* Running options.measure.command, the user's shell command that runs a model on the device and
 * writes a capture, a power meter's recording. Each autotuning round (iteration) runs it once.
 * docs/bench.md specifies its environment and files. */
#ifndef DC_AUTOTUNE_MEASURE_COMMAND_H
#define DC_AUTOTUNE_MEASURE_COMMAND_H

#include "split/context.h"

/* The files that the command wrote. */
typedef struct {
    const char *capture_path;
    const char *layers_path; /* NULL if it wrote no timings */
    dc_digest outputs;       /* the digest of the output files; zero if there are none */
} dc_measurement_files;

/* Writes the model and its inputs to a temporary directory, which is removed with `pool`, and runs
 * the command. Fails if the command fails, times out or omits a required file. */
decrest_status dc_measure_command_run(dc_pool *pool, const dc_split_context *context,
                                      const decrest_split_options *options,
                                      const dc_compilation *compiled, size_t round_index,
                                      dc_measurement_files *measurement, decrest_error *err);

#endif
