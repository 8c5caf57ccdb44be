/* The main function of a benchmark that engine.py drives. Its only argument is a JSON object of
 * parameters, and it prints a JSON object of results. */
#ifndef BENCH_JSON_PROGRAM_H
#define BENCH_JSON_PROGRAM_H

#include "base/pool.h"

#include <jansson.h>

/* Adds its results to the object `result`. */
typedef decrest_status json_benchmark(dc_pool *pool, json_t *parameters, json_t *result,
                                      decrest_error *err);

/* Returns the exit status. */
int json_program_run(int argc, char **argv, json_benchmark *run_benchmark);

/* `format` and the arguments are those of json_unpack. */
decrest_status json_program_unpack(json_t *parameters, decrest_error *err, const char *format, ...);

/* Returns a new number, or null if `value` is not finite. */
json_t *json_program_encode_number(double value);

#endif
