/* Read-only memory-mapped files, and path operations. */
#ifndef DC_BASE_FILE_H
#define DC_BASE_FILE_H

#include "base/str.h"

typedef struct {
    const char *path;
    dc_str bytes;
    int descriptor;  /* -1 if `bytes` is not backed by a file */
    uint64_t offset; /* of `bytes` in the file */
} dc_file;

/* Maps a regular file until `pool` is freed. */
decrest_status dc_file_map(dc_pool *pool, const char *path, const dc_file **file,
                           decrest_error *err);

/* Maps `size` bytes at `offset` of an open file; a `size` of 0 maps to the end. Duplicates
 * `descriptor`. Messages use `name` as the path. */
decrest_status dc_file_map_range(dc_pool *pool, const char *name, int descriptor, uint64_t offset,
                                 uint64_t size, const dc_file **file, decrest_error *err);

/* Sets *path to the current absolute path of the mapped file, or to NULL if the file has been
 * deleted or replaced. */
decrest_status dc_file_get_current_path(dc_pool *pool, const dc_file *file, const char **path,
                                        decrest_error *err);

/* Whether `bytes` lies inside the mapping. */
bool dc_file_contains(const dc_file *file, dc_str bytes);

bool dc_path_exists(const char *path);
bool dc_path_is_directory(const char *path);

/* Whether `a` and `b` refer to the same file, following links. Paths that do not exist yet are
 * compared by parent directory and base name. */
bool dc_path_is_same_file(dc_pool *pool, const char *a, const char *b);

/* Sets *resolved to the absolute path with all symbolic links resolved. */
decrest_status dc_path_resolve(dc_pool *pool, const char *path, const char **resolved,
                               decrest_error *err);

const char *dc_path_get_basename(const char *path);

/* Returns "." if `path` has no directory part, and NULL if out of memory. */
char *dc_path_get_dirname(dc_pool *pool, const char *path);

/* The directory of the shared library or executable that contains this code. */
decrest_status dc_path_get_module_directory(dc_pool *pool, const char **directory,
                                            decrest_error *err);

#endif
