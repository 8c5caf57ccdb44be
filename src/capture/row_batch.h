/* The parsed CSV rows of a capture (an instrument's recording), stored by column. A column's role
 * is its meaning, such as time or voltage, and a pin is a digital input. */
#ifndef DC_CAPTURE_ROW_BATCH_H
#define DC_CAPTURE_ROW_BATCH_H

#include "capture/text_schema.h"

typedef struct {
    double *values[DC_NUMERIC_ROLE_COUNT]; /* indexed by role, then by row */
    uint8_t *pin_levels;                   /* per row, with one bit per pin */
    size_t count, capacity;
    /* The DC_ROLE_CONSTANT_ID columns with another cell in some row, which may be a skipped one. */
    unsigned changed_id_mask;
    bool has_regular_times; /* as in dc_sample_block */
} dc_row_batch;

/* Returns false if memory runs out. */
static inline bool dc_row_batch_init(dc_pool *pool, size_t capacity, dc_row_batch *batch)
{
    *batch = (dc_row_batch){.capacity = capacity, .pin_levels = DC_NEW(pool, uint8_t, capacity)};
    for (size_t role = 0; role < DC_NUMERIC_ROLE_COUNT; role++) {
        batch->values[role] = DC_NEW(pool, double, capacity);
        if (!batch->values[role])
            return false;
    }
    return batch->pin_levels != NULL;
}

/* Appends a copy of one row of `source` to `batch`, which must not be full. */
static inline void dc_row_batch_append_row(dc_row_batch *batch, const dc_row_batch *source,
                                           size_t row_index)
{
    for (size_t role = 0; role < DC_NUMERIC_ROLE_COUNT; role++)
        batch->values[role][batch->count] = source->values[role][row_index];
    batch->pin_levels[batch->count++] = source->pin_levels[row_index];
}

#endif
