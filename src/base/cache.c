#include "base/cache.h"

#include "base/directory.h"
#include "base/number.h"
#include "base/options.h"
#include "base/output.h"
#include "base/system.h"

#include <stdlib.h>
#include <time.h>

#define FORMAT_DIRECTORY "v1"
#define UNFINISHED_PREFIX "unfinished-"
#define CHECKSUM_FILE "checksum"

static const double MAX_BYTES = 4e9, ABANDONED_AFTER_S = 60;

/* Android has no writable home directory. Its TMPDIR is persistent: /data/local/tmp in the
 * adb shell, and an app's cache directory if it is set there. */
static const char *get_user_cache_directory(dc_path_buffer *buffer)
{
    const char *directory = DC_IS_ANDROID ? dc_system_get_env("TMPDIR", buffer) : NULL;
    return directory ? directory : dc_system_get_cache_directory(buffer);
}

decrest_status dc_cache_open(dc_pool *pool, const char *directory, bool is_temporary,
                             dc_cache *cache, decrest_error *err)
{
    dc_path_buffer buffer;
    cache->max_bytes = MAX_BYTES;
    const char *user_cache = directory ? NULL : get_user_cache_directory(&buffer);
    if (user_cache)
        DC_CHECK_ALLOC(directory = dc_format(pool, "%s/decrest", user_cache));
    if (is_temporary || !directory)
        return dc_directory_create_temporary(pool, NULL, "decrest-", &cache->directory, err);

    DC_CHECK_ALLOC(directory = dc_format(pool, "%s/" FORMAT_DIRECTORY, directory));
    decrest_status status = dc_directory_create(pool, directory, err);
    if (status == DECREST_IO)
        return dc_fail(err, status, "%s (set %s or %s)", err->message, DC_OPTION(cache_folder),
                       DC_OPTION(no_cache));
    DC_TRY(status);
    return dc_path_resolve(pool, directory, &cache->directory, err);
}

static void close_lock(void *memory)
{
    int *descriptor = memory;
    if (*descriptor >= 0)
        dc_system_close(*descriptor);
}

/* Readers hold a shared lock on an entry's directory; removal requires the exclusive lock. */
static decrest_status acquire_shared_lock(dc_pool *pool, const char *directory, bool *is_locked,
                                          decrest_error *err)
{
    int *descriptor;
    DC_CHECK_ALLOC(descriptor = dc_pool_alloc_resource(pool, sizeof *descriptor, close_lock));
    *descriptor = dc_system_lock_directory(directory, false);
    *is_locked = *descriptor >= 0;
    return DECREST_OK;
}

static bool is_regular_file(const char *path)
{
    dc_file_info info;
    return dc_system_stat(path, &info) && info.is_regular;
}

static void remove_unless_locked(const char *path)
{
    /* An ITEM_PROFILE, the runtime's saved latency measurements, is one file and has no lock. */
    int descriptor = dc_system_lock_directory(path, true);
    if (descriptor >= 0 || is_regular_file(path))
        dc_directory_remove(path);
    close_lock(&descriptor);
}

/* Sets *checksum to the digest of the entry's key and of its files' names and contents, and *path
 * to the file that stores it. */
static decrest_status compute_checksum(dc_pool *pool, const dc_cache_entry *entry,
                                       const char **path, const char **checksum, decrest_error *err)
{
    dc_string_list files;
    dc_digest digest = entry->key;
    DC_TRY(dc_directory_list(pool, entry->directory, &files, err));
    for (size_t i = 0; i < files.count; i++) {
        dc_str name = dc_str_from_cstr(dc_path_get_basename(files.items[i]));
        if (dc_str_equal_cstr(name, CHECKSUM_FILE) || dc_path_is_directory(files.items[i]))
            continue;
        dc_digest_add(&digest, name);
        DC_TRY(dc_digest_add_file(pool, &digest, files.items[i], err));
    }
    DC_CHECK_ALLOC(*path = dc_format(pool, "%s/" CHECKSUM_FILE, entry->directory));
    DC_CHECK_ALLOC(*checksum = dc_digest_format(pool, digest));
    return DECREST_OK;
}

/* An unreadable entry is invalid. Returns only allocation errors. */
static decrest_status verify_checksum(dc_pool *pool, const dc_cache_entry *entry, bool *is_valid,
                                      decrest_error *err)
{
    const char *path, *checksum;
    const dc_file *file;
    decrest_status status = compute_checksum(pool, entry, &path, &checksum, err);
    if (status == DECREST_OK)
        status = dc_file_map(pool, path, &file, err);
    /* Reject an entry with no files: its checksum equals the key, which is the directory's name. */
    *is_valid = status == DECREST_OK && dc_str_equal_cstr(file->bytes, checksum) &&
                strcmp(checksum, dc_path_get_basename(entry->directory)) != 0;
    return status == DECREST_NO_MEMORY ? status : DECREST_OK;
}

static const char *format_entry_path(dc_pool *pool, const dc_cache *cache, dc_digest key)
{
    const char *name = dc_digest_format(pool, key);
    return name ? dc_format(pool, "%s/%s", cache->directory, name) : NULL;
}

decrest_status dc_cache_get(dc_pool *pool, const dc_cache *cache, dc_digest key,
                            dc_cache_entry *entry, decrest_error *err)
{
    dc_pool *lock_pool;
    bool is_locked, is_valid = false;
    *entry = (dc_cache_entry){.key = key, .directory = format_entry_path(pool, cache, key)};
    DC_CHECK_ALLOC(entry->directory && (lock_pool = dc_pool_new(pool)));
    DC_TRY(acquire_shared_lock(lock_pool, entry->directory, &is_locked, err));
    if (is_locked)
        DC_TRY(verify_checksum(lock_pool, entry, &is_valid, err));
    if (is_valid) {
        dc_system_touch(entry->directory);
        return DECREST_OK;
    }
    dc_pool_free(lock_pool);
    remove_unless_locked(entry->directory);

    const char *prefix;
    entry->is_new = true;
    DC_CHECK_ALLOC(
        prefix = dc_format(pool, UNFINISHED_PREFIX "%s-", dc_path_get_basename(entry->directory)));
    DC_TRY(dc_directory_create_temporary(pool, cache->directory, prefix, &entry->directory, err));
    /* A failure to lock is harmless: eviction cannot take its lock either. */
    return acquire_shared_lock(pool, entry->directory, &is_locked, err);
}

/* A file or directory in the cache whose name matches one of decrest's patterns. */
typedef struct {
    enum { ITEM_ENTRY, ITEM_UNFINISHED, ITEM_PROFILE } kind;
    dc_cache_entry entry;
    double age_s, size_bytes;
} cache_item;

static int compare_ages(const void *a, const void *b)
{
    return dc_compare_values(((const cache_item *)a)->age_s, ((const cache_item *)b)->age_s);
}

static bool parse_item_name(const char *path, cache_item *item)
{
    dc_str name = dc_str_from_cstr(dc_path_get_basename(path));
    *item = (cache_item){.entry.directory = path};
    if (dc_str_consume_prefix(&name, UNFINISHED_PREFIX)) {
        item->kind = ITEM_UNFINISHED;
        name = dc_str_consume_token(&name, '-');
    } else if (dc_str_consume_prefix(&name, DC_CACHE_PROFILE_PREFIX)) {
        item->kind = ITEM_PROFILE;
    }
    return dc_digest_parse(name, &item->entry.key) &&
           is_regular_file(path) == (item->kind == ITEM_PROFILE);
}

/* Sets the age and size of `item`. Another process may be removing it, so unreadable files count as
 * empty. */
static void measure_item(dc_pool *pool, cache_item *item)
{
    dc_file_info info;
    dc_string_list files;
    decrest_error ignored_error;
    if (!dc_system_stat(item->entry.directory, &info))
        return;
    item->age_s = difftime(time(NULL), (time_t)info.modified_s);
    if (info.is_regular)
        item->size_bytes = (double)info.size;
    if (info.is_regular || dc_directory_list(pool, item->entry.directory, &files, &ignored_error))
        return;
    for (size_t i = 0; i < files.count; i++)
        if (dc_system_stat(files.items[i], &info))
            item->size_bytes += (double)info.size;
}

/* The cache directory may hold the user's files too. A directory that is named like an entry is
 * evicted only if its checksum proves that decrest wrote every file in it. */
static decrest_status evict_items(dc_pool *pool, const dc_cache *cache, decrest_error *err)
{
    dc_string_list paths;
    cache_item *items;
    size_t item_count = 0;
    DC_TRY(dc_directory_list(pool, cache->directory, &paths, err));
    DC_CHECK_ALLOC(items = DC_NEW(pool, cache_item, paths.count));
    for (size_t i = 0; i < paths.count; i++)
        if (parse_item_name(paths.items[i], &items[item_count]))
            measure_item(pool, &items[item_count++]);
    qsort(items, item_count, sizeof *items, compare_ages);

    double total_bytes = 0;
    for (const cache_item *item = items; item < items + item_count; item++) {
        total_bytes += item->size_bytes;
        bool should_evict = item->kind == ITEM_UNFINISHED ? item->age_s > ABANDONED_AFTER_S
                                                          : total_bytes > cache->max_bytes;
        if (should_evict && item->kind == ITEM_ENTRY)
            DC_TRY(verify_checksum(pool, &item->entry, &should_evict, err));
        if (should_evict)
            remove_unless_locked(item->entry.directory);
    }
    return DECREST_OK;
}

decrest_status dc_cache_commit(dc_pool *pool, const dc_cache *cache, dc_cache_entry *entry,
                               decrest_error *err)
{
    dc_pool *scratch_pool;
    const char *path, *checksum, *directory;
    DC_CHECK_ALLOC(directory = format_entry_path(pool, cache, entry->key));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(compute_checksum(scratch_pool, entry, &path, &checksum, err));
    DC_TRY(dc_write_temporary_file(scratch_pool, path, dc_str_from_cstr(checksum), err));
    /* If another process committed the key first, this copy stays temporary. */
    if (dc_system_rename(entry->directory, directory))
        entry->directory = directory;
    entry->is_new = false;
    DC_TRY(evict_items(scratch_pool, cache, err));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}
