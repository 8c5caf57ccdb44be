/* Opens compute units and runners on the library of interposer.h. A runner executes a model on one
 * unit, and a tensor table holds the values of one inference. */
#ifndef TESTS_HARDWARE_HARDWARE_FIXTURE_H
#define TESTS_HARDWARE_HARDWARE_FIXTURE_H

#include "support.h"

#include "interposer.h"
#include "ort/runner.h"

#define NO_OPTIONS ((decrest_strings){0})

/* With INPUT_VALUE in every element of "x", every element of "y" is OUTPUT_VALUE. */
#define DOUBLING_MODEL(dims) "input x float32[" dims "]; Add x x -> a; Relu a -> y; output y"
enum { INPUT_VALUE = 3, OUTPUT_VALUE = 6 };

/* Resets `interposer`, and directs its log to the test's directory. */
const dc_ort *open_interposer(fixture *f);

/* Returns the log's lines since the previous call. */
const char *consume_interposer_log(fixture *f);

/* Emulation is allowed. */
dc_unit *open_unit(fixture *f, const dc_ort *ort, const char *spec, decrest_strings options);

/* Runs a DOUBLING_MODEL `run_count` times, on buffers from `allocator`, which may be NULL. A wrong
 * output is DECREST_REFUSED. Sets *copied_bytes unless it is NULL. It may be called on any thread.
 */
decrest_status run_doubling_model(const dc_runner *runner, OrtAllocator *allocator, int run_count,
                                  size_t *copied_bytes, decrest_error *err);

#endif
