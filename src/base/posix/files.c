#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool convert_stat(const struct stat *status, dc_file_info *info)
{
    *info = (dc_file_info){.is_regular = S_ISREG(status->st_mode),
                           .is_directory = S_ISDIR(status->st_mode),
                           .permissions = status->st_mode & 0777,
                           .size = (uint64_t)status->st_size,
                           .device = status->st_dev,
                           .inode = status->st_ino,
                           .modified_s = status->st_mtime,
                           .modified_fraction_ns = status->st_mtim.tv_nsec};
    return true;
}

bool dc_system_stat(const char *path, dc_file_info *info)
{
    struct stat status;
    return stat(path, &status) == 0 && convert_stat(&status, info);
}

bool dc_system_fstat(int descriptor, dc_file_info *info)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && convert_stat(&status, info);
}

bool dc_system_is_readable(const char *path)
{
    return access(path, R_OK) == 0;
}

int dc_system_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

int dc_system_create(const char *path, unsigned permissions)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
}

int dc_system_open_locked(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666);
    if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return descriptor; /* some file systems have no locks */
    close(descriptor);
    errno = EBUSY;
    return -1;
}

bool dc_system_truncate(int descriptor, uint64_t size)
{
    return ftruncate(descriptor, (off_t)size) == 0;
}

int dc_system_duplicate(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

bool dc_system_flush(int descriptor)
{
    return fsync(descriptor) == 0;
}

bool dc_system_close(int descriptor)
{
    return close(descriptor) == 0;
}

ptrdiff_t dc_system_read(int descriptor, void *bytes, size_t size)
{
    return read(descriptor, bytes, size);
}

ptrdiff_t dc_system_read_at(int descriptor, uint64_t offset, void *bytes, size_t size)
{
    return pread(descriptor, bytes, size, (off_t)offset);
}

ptrdiff_t dc_system_write(int descriptor, const void *bytes, size_t size)
{
    return write(descriptor, bytes, size);
}

ptrdiff_t dc_system_copy(int from, uint64_t offset, int to, size_t size)
{
#ifdef __ANDROID__ /* copy_file_range needs API level 34 */
    (void)from, (void)offset, (void)to, (void)size;
    return -1;
#else
    /* Copy in chunks and start writeback after each, so that disk I/O overlaps the next copy. */
    const size_t chunk_size = (size_t)8 << 20;
    ptrdiff_t copied_size = copy_file_range(from, &(off_t){(off_t)offset}, to, NULL,
                                            size < chunk_size ? size : chunk_size, 0);
    if (copied_size == (ptrdiff_t)chunk_size)
        sync_file_range(to, 0, 0, SYNC_FILE_RANGE_WRITE);
    return copied_size;
#endif
}

const char *dc_system_map(int descriptor, uint64_t offset, size_t size)
{
    const char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, (off_t)offset);
    return data == MAP_FAILED ? NULL : data;
}

void dc_system_unmap(const char *data, size_t size)
{
    munmap((void *)data, size);
}

size_t dc_system_get_map_granularity(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

bool dc_system_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info, (void)kind, (void)position;
    remove(path);
    return 0;
}

void dc_system_remove(const char *path)
{
    enum { MAX_OPEN_DIRECTORIES = 8 };
    if (unlink(path) != 0)
        nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

void dc_system_touch(const char *path)
{
    utimensat(AT_FDCWD, path, NULL, 0);
}

bool dc_system_create_directory(const char *path)
{
    return mkdir(path, 0700) == 0;
}

bool dc_system_create_unique_directory(char *path)
{
    return mkdtemp(path) != NULL;
}

bool dc_system_list_directory(const char *directory, dc_directory_visitor *visit, void *context)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!dc_str_is_one_of(dc_str_from_cstr(entry->d_name), ". .."))
            visit(context, entry->d_name, entry->d_ino);
    closedir(listing);
    return true;
}

int dc_system_lock_directory(const char *path, bool is_exclusive)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || flock(descriptor, is_exclusive ? LOCK_EX | LOCK_NB : LOCK_SH) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

bool dc_system_resolve_path(const char *path, dc_path_buffer *resolved)
{
    _Static_assert(sizeof resolved->text >= PATH_MAX, "realpath writes up to PATH_MAX bytes");
    return realpath(path, resolved->text) != NULL;
}

bool dc_system_get_descriptor_path(int descriptor, dc_path_buffer *resolved)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return dc_system_resolve_path(link, resolved);
}

size_t dc_system_get_root_length(const char *path)
{
    return *path == '/';
}

const void *dc_system_to_native_path(dc_pool *pool, const char *path)
{
    (void)pool;
    return path;
}
