/* An on-disk cache with one directory for each key. Processes may share it. An entry that fails its
 * checksum is treated as absent. */
#ifndef DC_BASE_CACHE_H
#define DC_BASE_CACHE_H

#include "base/hash.h"

/* The cache also holds the runtime's latency profiles: files named this prefix plus a digest. */
#define DC_CACHE_PROFILE_PREFIX "times-v1-"

typedef struct {
    const char *directory;
    double max_bytes;
} dc_cache;

/* Opens the cache in `directory`, or in the user's cache directory if that is NULL. With
 * `is_temporary` the cache is a temporary directory that is removed with `pool`. */
decrest_status dc_cache_open(dc_pool *pool, const char *directory, bool is_temporary,
                             dc_cache *cache, decrest_error *err);

typedef struct {
    dc_digest key;
    const char *directory; /* locked against eviction until the pool is freed */
    bool is_new; /* a cache miss: the directory is empty, and is removed with the pool unless
                    committed */
} dc_cache_entry;

/* Returns the entry for `key`, or a new empty one for the caller to fill and commit. */
decrest_status dc_cache_get(dc_pool *pool, const dc_cache *cache, dc_digest key,
                            dc_cache_entry *entry, decrest_error *err);

/* Publishes a new entry, which renames its directory, and evicts the least recently used entries
 * past cache->max_bytes. Files that decrest did not write are never removed. */
decrest_status dc_cache_commit(dc_pool *pool, const dc_cache *cache, dc_cache_entry *entry,
                               decrest_error *err);

#endif
