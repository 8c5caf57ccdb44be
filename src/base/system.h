/* The operating system interface, implemented in posix/ and windows/. Paths are UTF-8. On failure a
 * function returns false, NULL or -1, and sets errno. Prefer file.h, directory.h and output.h,
 * which produce error messages. */
#ifndef DC_BASE_SYSTEM_H
#define DC_BASE_SYSTEM_H

#include "base/str.h"

#ifdef _WIN32
#define DC_SEPARATORS "/\\"
#else
#define DC_SEPARATORS "/"
#endif

#ifdef __ANDROID__
#define DC_IS_ANDROID true
#else
#define DC_IS_ANDROID false
#endif

typedef struct {
    char text[4096];
} dc_path_buffer;

typedef struct {
    bool is_regular, is_directory;
    unsigned permissions;
    uint64_t size, device, inode;
    int64_t modified_s;           /* seconds since the Unix epoch */
    int64_t modified_fraction_ns; /* the rest of the modification time */
} dc_file_info;

/* Follows symbolic links. */
bool dc_system_stat(const char *path, dc_file_info *info);
bool dc_system_fstat(int descriptor, dc_file_info *info);
bool dc_system_is_readable(const char *path);

/* All descriptors are close-on-exec. Opening a FIFO does not block. */
int dc_system_open(const char *path);
int dc_system_create(const char *path, unsigned permissions); /* fails if it exists */
int dc_system_duplicate(int descriptor);
bool dc_system_flush(int descriptor);
bool dc_system_close(int descriptor);

/* Opens a file for writing, and creates it if necessary. Fails with EBUSY while another descriptor
 * from this function is open on it. */
int dc_system_open_locked(const char *path);

/* The next write is at the new end. */
bool dc_system_truncate(int descriptor, uint64_t size);

/* Return the number of bytes transferred, which may be less than `size`. dc_system_copy copies in
 * the kernel, and fails where that is unsupported. */
ptrdiff_t dc_system_read(int descriptor, void *bytes, size_t size);
ptrdiff_t dc_system_read_at(int descriptor, uint64_t offset, void *bytes, size_t size);
ptrdiff_t dc_system_write(int descriptor, const void *bytes, size_t size);
ptrdiff_t dc_system_copy(int from, uint64_t offset, int to, size_t size);

/* Maps read-only. `offset` must be a multiple of dc_system_get_map_granularity(). */
const char *dc_system_map(int descriptor, uint64_t offset, size_t size);
void dc_system_unmap(const char *data, size_t size);
size_t dc_system_get_map_granularity(void);

/* Replaces an existing file, but not a non-empty directory. */
bool dc_system_rename(const char *from, const char *to);
/* Removes recursively and ignores errors. Does not follow symbolic links. */
void dc_system_remove(const char *path);
void dc_system_touch(const char *path);

bool dc_system_create_directory(const char *path);
/* Like mkdtemp: replaces the last six characters of `path`. */
bool dc_system_create_unique_directory(char *path);

/* Called for each entry except "." and "..". `inode` is 0 on Windows. */
typedef void dc_directory_visitor(void *context, const char *name, uint64_t inode);
bool dc_system_list_directory(const char *directory, dc_directory_visitor *visit, void *context);

/* Returns a descriptor that holds the lock until it is closed. An exclusive lock fails instead of
 * blocking. */
int dc_system_lock_directory(const char *path, bool is_exclusive);

/* These produce an absolute path with "/" separators and all symbolic links resolved. The module is
 * the shared library or executable that contains this code. */
bool dc_system_resolve_path(const char *path, dc_path_buffer *resolved);
bool dc_system_get_descriptor_path(int descriptor, dc_path_buffer *resolved);
bool dc_system_get_module_path(dc_path_buffer *resolved);

/* The length of the root of `path`: "/", "C:/" or "//server/share/". 0 for a relative path. */
size_t dc_system_get_root_length(const char *path);

/* Converts `path` to the native encoding: UTF-16 on Windows, unchanged elsewhere. */
const void *dc_system_to_native_path(dc_pool *pool, const char *path);

/* The results may point into `buffer`. They are NULL for an unset or empty variable, and for a user
 * with no cache directory. */
const char *dc_system_get_env(const char *name, dc_path_buffer *buffer);
const char *dc_system_get_cache_directory(dc_path_buffer *buffer);
const char *dc_system_get_temporary_directory(dc_path_buffer *buffer);

/* Sets an ASCII variable that is unset, but only if that cannot race with another thread's getenv:
 * on Windows, or in a process that glibc knows to have one thread. */
void dc_system_set_default_env(const char *name, const char *value);

/* Whether this is an x86-64 process that Windows on Arm emulates. */
bool dc_system_is_x64_on_arm64(void);

/* Returns the heap's free pages to the operating system, where the C library would retain them. */
void dc_system_trim_heap(void);

/* The logical cores on which the calling thread may run. */
long dc_system_get_core_count(void);
int dc_system_get_process_id(void);

/* The decimal separator that strtod expects in the calling thread's locale. Thread-safe. */
char dc_system_get_decimal_point(void);

/* Like memmem. */
const char *dc_system_find_substring(dc_str text, dc_str needle);

/* Converts `size` bytes that start with a byte order mark to UTF-8. The capacity of `utf8` must be
 * DC_UTF16_MAX_EXPANSION times `size`. On success, *utf8_size is the length of the output. On
 * failure, it is the length of the prefix of `utf16` that is known to be valid. */
enum { DC_UTF16_MAX_EXPANSION = 3 };
bool dc_system_decode_utf16(const char *utf16, size_t size, char *utf8, size_t *utf8_size);

#endif
