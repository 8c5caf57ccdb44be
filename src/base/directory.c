#include "base/directory.h"

#include "base/file.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>

decrest_status dc_directory_create(dc_pool *pool, const char *path, decrest_error *err)
{
    if (dc_path_is_directory(path))
        return DECREST_OK;
    const char *parent;
    DC_CHECK_ALLOC(parent = dc_path_get_dirname(pool, path));
    if (strcmp(parent, path) != 0)
        DC_TRY(dc_directory_create(pool, parent, err));
    if (!dc_system_create_directory(path) && !(errno == EEXIST && dc_path_is_directory(path)))
        return dc_fail_errno(err, "create the directory", path);
    return DECREST_OK;
}

static void remove_temporary(void *memory)
{
    const char **path = memory;
    if (*path)
        dc_directory_remove(*path);
}

decrest_status dc_directory_create_temporary(dc_pool *pool, const char *parent, const char *prefix,
                                             const char **path, decrest_error *err)
{
    dc_path_buffer buffer;
    parent = parent && *parent ? parent : dc_system_get_temporary_directory(&buffer);
    DC_TRY(dc_path_resolve(pool, parent, &parent, err));
    char *name;
    const char **owned_path;
    DC_CHECK_ALLOC(name = dc_format(pool, "%s/%sXXXXXX", parent, prefix));
    DC_CHECK_ALLOC(owned_path = dc_pool_alloc_resource(pool, sizeof *owned_path, remove_temporary));
    *path = *owned_path = dc_system_create_unique_directory(name) ? name : NULL;
    return *owned_path ? DECREST_OK
                       : dc_fail_errno(err, "create a temporary directory in it", parent);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

typedef struct {
    dc_pool *pool;
    const char *directory;
    dc_string_list *entries;
    bool has_failed;
} directory_listing;

static void add_entry(void *context, const char *name, uint64_t inode)
{
    (void)inode;
    directory_listing *listing = context;
    const char *path = dc_format(listing->pool, "%s/%s", listing->directory, name);
    listing->has_failed |= !path || !DC_PUSH(listing->pool, *listing->entries, path);
}

decrest_status dc_directory_list(dc_pool *pool, const char *path, dc_string_list *entries,
                                 decrest_error *err)
{
    *entries = (dc_string_list){0};
    directory_listing listing = {.pool = pool, .directory = path, .entries = entries};
    if (!dc_system_list_directory(path, add_entry, &listing))
        return dc_fail_errno(err, "read", path);
    DC_CHECK_ALLOC(!listing.has_failed);
    if (entries->count)
        qsort(entries->items, entries->count, sizeof *entries->items, compare_paths);
    return DECREST_OK;
}

void dc_directory_remove(const char *path)
{
    dc_system_remove(path);
}
