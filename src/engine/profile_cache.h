/* The file that holds a profile store's records between processes: a checksum, followed by an array
 * of dc_profile_record. It holds no input or output of the model. */
#ifndef DC_ENGINE_PROFILE_CACHE_H
#define DC_ENGINE_PROFILE_CACHE_H

#include "base/cache.h"
#include "engine/profile_store.h"

typedef DC_LIST(dc_profile_record) dc_profile_record_list;

typedef struct {
    const dc_cache *cache;
    dc_digest key;
    uint32_t stage_count, config_count; /* records outside these ranges are ignored */
} dc_profile_cache_file;

/* Appends the file's valid records. A corrupt file has none. */
decrest_status dc_profile_cache_read(dc_pool *pool, const dc_profile_cache_file *file,
                                     dc_profile_record_list *records, decrest_error *err);

decrest_status dc_profile_cache_write(dc_pool *pool, const dc_profile_cache_file *file,
                                      const dc_profile_record_list *records, decrest_error *err);

dc_digest dc_profile_cache_compute_checksum(dc_str records);

#endif
