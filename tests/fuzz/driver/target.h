/* The interface of a fuzz target, tests/fuzz/NAME.c. Its seeds and regression inputs are in
 * corpus/NAME. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include "base/file.h"

/* Parses `path`, and uses the result as the product would. Runs in a temporary directory. */
decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err);

#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

#endif
