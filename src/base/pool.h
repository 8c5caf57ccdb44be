/* A pool owns memory and other resources, and releases them together in reverse order of
 * allocation. A function that allocates from a pool can therefore return at its first error without
 * cleanup. A pool is not thread-safe. */
#ifndef DC_BASE_POOL_H
#define DC_BASE_POOL_H

#include "base/error.h"

typedef struct dc_pool dc_pool;

/* A pool is freed with its `parent`, which may be NULL, unless it is freed earlier. */
dc_pool *dc_pool_new(dc_pool *parent);
void dc_pool_free(dc_pool *pool);

/* Returns zeroed memory, or NULL if out of memory. `count` may be 0. */
void *dc_pool_alloc(dc_pool *pool, size_t count, size_t item_size);
#define DC_NEW(pool, type, count) ((type *)dc_pool_alloc(pool, count, sizeof(type)))

/* Returns zeroed memory that is passed to the destructor `release` before it is freed. */
void *dc_pool_alloc_resource(dc_pool *pool, size_t size, void (*release)(void *));

void *dc_pool_copy(dc_pool *pool, const void *items, size_t count, size_t item_size);
/* Like asprintf. Returns NULL if out of memory. */
char *dc_format(dc_pool *pool, const char *format, ...) DC_PRINTF(2);

/* Allocates a zeroed public result together with a new *pool. decrest_free(result) frees both. */
void *dc_result_new(size_t size, dc_pool **pool);

/* Transfers a public result to `pool`, which will free it. If out of memory, frees the result and
 * returns false. */
bool dc_pool_adopt_result(dc_pool *pool, void *result);

/* The pools and result of a public function that returns a result to the caller. */
typedef struct {
    dc_pool *scratch_pool; /* freed by dc_call_end */
    dc_pool *result_pool;  /* freed with the result */
    void *result;
} dc_call;

decrest_status dc_call_begin(dc_call *call, size_t result_size, decrest_error *err);

/* Frees the scratch pool and returns the result. If `keeps_result` is false, frees the result too
 * and returns NULL. */
void *dc_call_end(dc_call *call, bool keeps_result);

/* A dynamic array; all zeros is empty. Growth invalidates pointers to its items. */
#define DC_LIST(type)                                                                              \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Ensures capacity for `extra` more items. Evaluates to false if out of memory. */
#define DC_RESERVE(pool, list, extra)                                                              \
    ((list).capacity - (list).count >= (extra) ||                                                  \
     dc_list_grow(pool, &(list).items, &(list).capacity, (list).count + (extra),                   \
                  sizeof *(list).items))

/* Appends an item. Evaluates to false if out of memory. */
#define DC_PUSH(pool, list, ...)                                                                   \
    (DC_RESERVE(pool, list, 1) && ((list).items[(list).count++] = (__VA_ARGS__), true))

bool dc_list_grow(dc_pool *pool, void *items_pointer, size_t *capacity, size_t min_capacity,
                  size_t item_size);

/* The invalid value of a 32-bit index. */
#define DC_NONE UINT32_MAX

typedef DC_LIST(uint32_t) dc_index_list;
typedef DC_LIST(const char *) dc_string_list;

/* A borrowed view of a dc_string_list. */
#define DC_STRINGS(list) ((decrest_strings){(list).items, (list).count})

#endif
