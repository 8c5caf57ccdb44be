/* The raw data of an A/B test, as its result file stores it. decrest/ab_test.h defines variants,
 * blocks and pairs. */
#ifndef DC_ABTEST_RECORD_H
#define DC_ABTEST_RECORD_H

#include "base/pool.h"

#include <decrest/ab_test.h>

/* Limits of the options and of the file. */
enum { DC_AB_MAX_RATE_HZ = 10000, DC_AB_MAX_BLOCK_S = 600, DC_AB_MAX_PAIR_COUNT = 1000000 };

/* With fewer pairs, hardly any effect could be significant. */
enum { DC_AB_MIN_PAIR_COUNT = 10 };

/* Each field is a key of the file's header; see docs/formats.md. */
typedef struct {
    const char *model, *model_digest, *inputs_digest;
    const char *unit, *unit_digest;
    const char *hardware; /* the unit's kind, such as "npu", or "emulated" */
    const char *npu_mode;
    double barrier_count, rate_hz, block_s, seed;
    double output_error;
} dc_ab_settings;

typedef struct {
    decrest_ab_block summary;   /* the analysis computes its latencies and slow_fraction */
    const double *latencies_ns; /* summary.run_count >= 1 integers, in order of execution */
} dc_ab_raw_block;

/* The blocks are in order of execution. An interruption can leave a pair with one block. */
typedef struct {
    dc_ab_settings settings;
    DC_LIST(dc_ab_raw_block) blocks;
    bool had_partial_row; /* the file ended in a line without a newline, which was ignored */
} dc_ab_record;

/* Whether the blocks at `block_index` - 1 and `block_index` are a pair. */
static inline bool dc_ab_record_is_pair_end(const dc_ab_record *record, size_t block_index)
{
    const dc_ab_raw_block *blocks = record->blocks.items;
    return block_index > 0 &&
           blocks[block_index - 1].summary.pair_index == blocks[block_index].summary.pair_index;
}

#endif
