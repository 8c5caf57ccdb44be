/* The lifetime of the outputs that ONNX Runtime allocates, such as those with a dynamic shape. An
 * application may pass one as an input of any request of the same model, as a KV cache does, so
 * they are reference-counted and looked up by address.
 *
 * All functions are thread-safe. The store's mutex is never held across a call to other code. */
#ifndef DC_MODEL_OUTPUT_STORE_H
#define DC_MODEL_OUTPUT_STORE_H

#include "ort/session.h"

typedef struct dc_output_store dc_output_store;
typedef struct dc_stored_output dc_stored_output;

/* NULL when out of memory. */
dc_output_store *dc_output_store_new(dc_pool *pool);

/* Adds capacity for `count` outputs. False when out of memory. Call it before the first request. */
bool dc_output_store_reserve(dc_output_store *store, size_t count);

/* Takes ownership of value->handle, and of `pool`; either may be NULL. The result has one
 * reference. The store must have free capacity. */
dc_stored_output *dc_output_store_add(dc_output_store *store, const dc_ort_value *value,
                                      dc_pool *pool);

/* Adds a reference to the output whose data contains `address`. NULL if there is none. */
dc_stored_output *dc_output_store_retain(dc_output_store *store, const void *address);

/* The result is borrowed. The caller must hold a reference to `output`. */
dc_ort_value dc_stored_output_get_value(const dc_stored_output *output);

/* If the caller holds the only reference to `output` and it has no pool, removes it and returns
 * true. The caller then owns the handle of its value. */
bool dc_output_store_try_remove(dc_output_store *store, dc_stored_output *output);

/* Removes a reference, and frees the output if it was the last. `output` may be NULL. */
void dc_output_store_release(dc_output_store *store, dc_stored_output *output);

#endif
