/* The tensor values of one inference, shared by the sessions that execute the model's subgraphs. */
#ifndef DC_ORT_TENSOR_TABLE_H
#define DC_ORT_TENSOR_TABLE_H

#include "ort/session.h"

/* The named inputs of a run. */
typedef struct {
    const char **names;
    const OrtValue **values;
    size_t count;
} dc_feed_list;

typedef struct {
    const dc_ort *ort;
    OrtValue **values;   /* by tensor index in the full model; NULL until allocated */
    dc_index_list owned; /* the tensors that a run allocated, as they had no buffer before it */
    OrtValue **run_arguments; /* scratch array for the inputs and outputs of one run */

    /* If not NULL, these replace the runner's inputs, and the runner must be the full model's. */
    const dc_feed_list *feeds;
} dc_tensor_table;

/* `pool` releases the owned values. NULL when out of memory. */
dc_tensor_table *dc_tensor_table_new(dc_pool *pool, const dc_ort *ort, size_t tensor_count);

/* Stores `value` and takes ownership of it. */
void dc_tensor_table_put_owned(dc_tensor_table *table, uint32_t tensor_index, OrtValue *value);

/* Transfers ownership of a value to the caller, and leaves its entry set. Returns false if the
 * table does not own it. */
bool dc_tensor_table_disown(dc_tensor_table *table, uint32_t tensor_index);

/* Releases the owned values, and resets their entries to NULL. */
void dc_tensor_table_release_owned(dc_tensor_table *table);

/* Gets the type and data of a value. *view is borrowed from the table, and is empty if the entry is
 * NULL. */
decrest_status dc_tensor_table_get_view(const dc_tensor_table *table, uint32_t tensor_index,
                                        dc_ort_value *view, decrest_error *err);

#endif
