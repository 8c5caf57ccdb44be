/* Content digests for cache keys, and a hash map from byte strings to indices. */
#ifndef DC_BASE_HASH_H
#define DC_BASE_HASH_H

#include "base/str.h"

typedef struct {
    uint64_t high, low;
} dc_digest;

static inline bool dc_digest_is_equal(dc_digest a, dc_digest b)
{
    return a.high == b.high && a.low == b.low;
}

/* Chains `bytes` into the digest. Adding "ab" differs from adding "a" and then "b". */
void dc_digest_add(dc_digest *digest, dc_str bytes);

/* Equivalent to adding the concatenation of `chunks`. */
void dc_digest_add_chunks(dc_digest *digest, const dc_str *chunks, size_t count);

decrest_status dc_digest_add_file(dc_pool *pool, dc_digest *digest, const char *path,
                                  decrest_error *err);

/* Returns 32 hexadecimal digits, or NULL if out of memory. */
char *dc_digest_format(dc_pool *pool, dc_digest digest);

/* Returns false unless `text` is exactly 32 hexadecimal digits. */
bool dc_digest_parse(dc_str text, dc_digest *digest);

/* Initialize with {.pool = pool}. The map borrows its keys. */
typedef struct {
    dc_pool *pool;
    struct dc_map_slot *slots;
    size_t count, capacity;
} dc_map;

/* Returns DC_NONE if `key` is absent. */
uint32_t dc_map_get(const dc_map *map, dc_str key);

/* Inserts or replaces. Returns false if out of memory. */
bool dc_map_put(dc_map *map, dc_str key, uint32_t value);

#endif
