#include "engine/bucket_cache.h"

#include "engine/profile_cache.h"
#include "engine/state.h"

static dc_profile_cache_file get_file(const decrest_runtime *runtime, const dc_bucket *bucket)
{
    dc_profile_cache_file file = {.cache = runtime->cache,
                                  .key = dc_compute_shape_digest(runtime, bucket->shape),
                                  .stage_count = runtime->partition.stages.count,
                                  .config_count = runtime->units.config_count};
    if (!bucket->shape)
        dc_digest_add(&file.key,
                      (dc_str){(const char *)&bucket->size_class, sizeof bucket->size_class});
    dc_samples_add_to_digest(&runtime->info.samples, &file.key);
    return file;
}

bool dc_bucket_load_profiles(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_pool *pool = runtime->cache ? dc_pool_new(NULL) : NULL;
    dc_profile_record_list records = {0};
    decrest_error err;
    bucket->is_cache_loaded = true;
    if (!pool)
        return false;
    const dc_profile_cache_file file = get_file(runtime, bucket);
    dc_profile_cache_read(pool, &file, &records, &err);
    dc_runtime_lock(runtime);
    for (size_t i = 0; i < records.count; i++) {
        dc_profile_entry *entry =
            dc_profile_store_get(runtime->pool, &bucket->profiles, records.items[i].segment);
        if (entry)
            dc_profile_entry_set_record(entry, &records.items[i]);
    }
    dc_runtime_unlock(runtime);
    dc_pool_free(pool);
    return records.count > 0;
}

void dc_bucket_save_profiles(decrest_runtime *runtime, dc_bucket *bucket)
{
    dc_pool *pool = runtime->cache && bucket->is_cache_loaded ? dc_pool_new(NULL) : NULL;
    dc_profile_record_list records = {0};
    bool is_complete = true;
    decrest_error err;
    bucket->is_cache_stale = false;
    if (!pool)
        return;
    dc_runtime_lock(runtime);
    for (const dc_profile_entry *entry = &bucket->profiles.fallback_entry; entry;
         entry = entry->next)
        if (entry->is_profiled)
            is_complete &= DC_PUSH(pool, records, entry->record);
    dc_runtime_unlock(runtime);
    const dc_profile_cache_file file = get_file(runtime, bucket);
    if (is_complete && records.count)
        dc_profile_cache_write(pool, &file, &records, &err);
    dc_pool_free(pool);
}
