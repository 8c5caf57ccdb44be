/* Creation, listing and removal of directories. */
#ifndef DC_BASE_DIRECTORY_H
#define DC_BASE_DIRECTORY_H

#include "base/pool.h"

/* Creates `path` and any missing parents, accessible to their owner only. */
decrest_status dc_directory_create(dc_pool *pool, const char *path, decrest_error *err);

/* Creates a directory named `prefix` plus six random characters in `parent`, or in the system's
 * temporary directory if `parent` is NULL. Sets *path to its absolute path. It is removed with
 * `pool`, unless it has been renamed. */
decrest_status dc_directory_create_temporary(dc_pool *pool, const char *parent, const char *prefix,
                                             const char **path, decrest_error *err);

/* Sets *entries to the sorted paths of the entries in `path`. */
decrest_status dc_directory_list(dc_pool *pool, const char *path, dc_string_list *entries,
                                 decrest_error *err);

/* Removes `path` recursively and ignores errors. Does not follow symbolic links. */
void dc_directory_remove(const char *path);

#endif
