#include "engine/profile_cache.h"

#include "base/output.h"

enum {
    MAX_FILE_SIZE = 4 << 20,
    MAX_SEGMENT_COUNT = DC_MAX_STAGES * (DC_MAX_STAGES + 1) / 2 * DC_MAX_CONFIGS
};
_Static_assert(MAX_SEGMENT_COUNT * sizeof(dc_profile_record) < MAX_FILE_SIZE,
               "a record for every segment must fit");

static const char *format_path(dc_pool *pool, const dc_profile_cache_file *file)
{
    const char *name = dc_digest_format(pool, file->key);
    return name ? dc_format(pool, "%s/" DC_CACHE_PROFILE_PREFIX "%s", file->cache->directory, name)
                : NULL;
}

dc_digest dc_profile_cache_compute_checksum(dc_str records)
{
    dc_digest digest = {.high = sizeof(dc_profile_record)};
    dc_digest_add(&digest, records);
    return digest;
}

/* A checksum shows that a file is complete, but not that decrest wrote it. */
static bool is_valid_record(const dc_profile_cache_file *file, const dc_profile_record *record)
{
    static const float MIN_LATENCY_S = 1e-9f, MAX_LATENCY_S = 1e6f;
    const dc_latency_window *window = &record->latencies;
    const dc_segment *segment = &record->segment;
    for (size_t i = 0; i < window->added_count && i < DC_WINDOW_CAPACITY; i++)
        if (!(window->latencies_s[i] >= MIN_LATENCY_S && window->latencies_s[i] <= MAX_LATENCY_S))
            return false;
    return segment->first_stage < segment->end_stage && segment->end_stage <= file->stage_count &&
           segment->config_index < file->config_count && window->added_count &&
           record->error >= 0 && record->cpu_node_count <= record->node_count;
}

decrest_status dc_profile_cache_read(dc_pool *pool, const dc_profile_cache_file *file,
                                     dc_profile_record_list *records, decrest_error *err)
{
    const char *path;
    const dc_file *mapping;
    DC_CHECK_ALLOC(path = format_path(pool, file));
    DC_TRY(dc_file_map(pool, path, &mapping, err));
    if (mapping->bytes.size < sizeof(dc_digest) || mapping->bytes.size > MAX_FILE_SIZE)
        return DECREST_OK;
    dc_str rest = dc_str_skip(mapping->bytes, sizeof(dc_digest));
    dc_digest checksum = dc_profile_cache_compute_checksum(rest);
    if (memcmp(&checksum, mapping->bytes.data, sizeof checksum) != 0)
        return DECREST_OK;

    dc_profile_record record;
    for (; rest.size >= sizeof record; rest = dc_str_skip(rest, sizeof record)) {
        memcpy(&record, rest.data, sizeof record);
        if (is_valid_record(file, &record))
            DC_CHECK_ALLOC(DC_PUSH(pool, *records, record));
    }
    return DECREST_OK;
}

decrest_status dc_profile_cache_write(dc_pool *pool, const dc_profile_cache_file *file,
                                      const dc_profile_record_list *records, decrest_error *err)
{
    const dc_str bytes = {(const char *)records->items, records->count * sizeof *records->items};
    const dc_digest checksum = dc_profile_cache_compute_checksum(bytes);
    const char *path = format_path(pool, file);
    dc_buffer contents = {.pool = pool};
    dc_buffer_append(&contents, (dc_str){(const char *)&checksum, sizeof checksum});
    dc_buffer_append(&contents, bytes);
    DC_CHECK_ALLOC(path && !contents.has_failed);
    return dc_write_temporary_file(pool, path, dc_buffer_get_str(&contents), err);
}
