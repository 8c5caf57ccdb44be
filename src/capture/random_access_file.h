/* A file that any thread can read at any offset: an input file, or data spilled from memory. It is
 * closed when `pool` is freed. */
#ifndef DC_CAPTURE_RANDOM_ACCESS_FILE_H
#define DC_CAPTURE_RANDOM_ACCESS_FILE_H

#include "base/str.h"

typedef struct {
    const char *path; /* for messages */
    int descriptor;
    uint64_t size;
} dc_random_access_file;

/* Opens `path` read-only; "-" is standard input. A pipe is first copied to a temporary file. */
decrest_status dc_random_access_file_open(dc_pool *pool, const char *path,
                                          const decrest_observer *observer,
                                          const dc_random_access_file **file, decrest_error *err);

/* Replaces *file, which starts with a UTF-16 byte order mark, by a temporary copy in UTF-8. */
decrest_status dc_random_access_file_decode_utf16(dc_pool *pool, const decrest_observer *observer,
                                                  const dc_random_access_file **file,
                                                  decrest_error *err);

/* Creates an empty file and unlinks it, so that it is removed even if the process is killed. */
decrest_status dc_random_access_file_create_temporary(dc_pool *pool, dc_random_access_file **file,
                                                      decrest_error *err);

decrest_status dc_random_access_file_append(dc_random_access_file *file, dc_str bytes,
                                            decrest_error *err);

/* Returns `size`, limited to the number of bytes from `offset` to the end of the file. */
static inline size_t dc_random_access_file_clamp_size(const dc_random_access_file *file,
                                                      uint64_t offset, size_t size)
{
    uint64_t available_size = offset < file->size ? file->size - offset : 0;
    return available_size < size ? (size_t)available_size : size;
}

enum { DC_READ_ALIGNMENT = 64 };

/* Skips fewer than DC_READ_ALIGNMENT bytes of `storage`, so that it is aligned like `offset`. On
 * AMD Zen 3 the kernel's copy is six times slower if the two are a few bytes apart within a page.
 */
static inline char *dc_align_read_buffer(char *storage, uint64_t offset)
{
    return storage + (offset - (uintptr_t)storage) % DC_READ_ALIGNMENT;
}

/* Reads exactly `size` bytes into `buffer`. */
decrest_status dc_random_access_file_read(const dc_random_access_file *file, uint64_t offset,
                                          size_t size, void *buffer, decrest_error *err);

#endif
