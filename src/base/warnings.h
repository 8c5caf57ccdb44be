/* Warnings in a result: what an analysis assumed, corrected or skipped. */
#ifndef DC_BASE_WARNINGS_H
#define DC_BASE_WARNINGS_H

#include "base/pool.h"

typedef struct {
    dc_pool *pool;
    dc_string_list messages;
} dc_warnings;

/* Appends a formatted warning. Returns from the calling function, which has an `err`, if out of
 * memory. */
#define DC_WARN(warnings, ...)                                                                     \
    do {                                                                                           \
        const char *warning_ = dc_format((warnings)->pool, __VA_ARGS__);                           \
        DC_CHECK_ALLOC(warning_ && DC_PUSH((warnings)->pool, (warnings)->messages, warning_));     \
    } while (0)

#endif
