/* Runs the fuzz target on one input, for both libFuzzer and the corpus replay. */
#ifndef FUZZ_RUNNER_H
#define FUZZ_RUNNER_H

#include "target.h"

/* Aborts if the target leaks a descriptor or fails without a message. Injects a failure into
 * allocation `allocation_number`, counting from 1, or into none if it is 0. Sets
 * *is_fault_triggered to whether that allocation was reached. */
decrest_status fuzz_run_input(dc_str bytes, long allocation_number, bool *is_fault_triggered);

#endif
