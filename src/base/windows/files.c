/* File operations on Win32 handles. Descriptors are those of the C runtime, so that an application
 * can pass its own. */
#include "base/windows/win32.h"

#include "base/random.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <io.h>
#include <stdio.h>

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, MAX_TRANSFER = 1 << 30 };

static HANDLE get_handle(int descriptor)
{
    return descriptor < 0 ? INVALID_HANDLE_VALUE : (HANDLE)_get_osfhandle(descriptor);
}

static int wrap_handle(HANDLE handle)
{
    if (!dc_win32_check(handle != INVALID_HANDLE_VALUE))
        return -1;
    int descriptor = _open_osfhandle((intptr_t)handle, _O_NOINHERIT);
    if (descriptor < 0)
        CloseHandle(handle);
    return descriptor;
}

/* Opens a file or a directory. Returns a descriptor, or -1. */
static int open_path(const char *path, DWORD access, DWORD sharing, DWORD creation)
{
    dc_wide_path wide;
    if (!dc_win32_convert_path(path, &wide))
        return -1;
    return wrap_handle(
        CreateFileW(wide.text, access, sharing, NULL, creation, FILE_FLAG_BACKUP_SEMANTICS, NULL));
}

static bool close_and_return(int descriptor, bool result)
{
    _close(descriptor);
    return result;
}

static uint64_t join_dwords(DWORD high, DWORD low)
{
    return (uint64_t)high << 32 | low;
}

bool dc_system_fstat(int descriptor, dc_file_info *info)
{
    static const int64_t TICKS_PER_S = 10000000, FROM_1601_TO_1970_S = 11644473600;
    BY_HANDLE_FILE_INFORMATION details;
    DWORD type = GetFileType(get_handle(descriptor));
    *info = (dc_file_info){0};
    if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE)
        return true;
    if (!dc_win32_check(GetFileInformationByHandle(get_handle(descriptor), &details)))
        return false;
    info->is_directory = details.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    info->is_regular = !info->is_directory;
    info->size = join_dwords(details.nFileSizeHigh, details.nFileSizeLow);
    info->device = details.dwVolumeSerialNumber;
    info->inode = join_dwords(details.nFileIndexHigh, details.nFileIndexLow);
    uint64_t ticks =
        join_dwords(details.ftLastWriteTime.dwHighDateTime, details.ftLastWriteTime.dwLowDateTime);
    info->modified_s = (int64_t)ticks / TICKS_PER_S - FROM_1601_TO_1970_S;
    info->modified_fraction_ns = (int64_t)ticks % TICKS_PER_S * 100;
    return true;
}

bool dc_system_stat(const char *path, dc_file_info *info)
{
    int descriptor = open_path(path, FILE_READ_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING);
    return descriptor >= 0 && close_and_return(descriptor, dc_system_fstat(descriptor, info));
}

bool dc_system_is_readable(const char *path)
{
    int descriptor = dc_system_open(path);
    return descriptor >= 0 && close_and_return(descriptor, true);
}

int dc_system_open(const char *path)
{
    return open_path(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING);
}

int dc_system_create(const char *path, unsigned permissions)
{
    (void)permissions; /* a file inherits the ACL of its directory */
    return open_path(path, GENERIC_WRITE, SHARE_ALL, CREATE_NEW);
}

int dc_system_open_locked(const char *path)
{
    int descriptor = open_path(path, GENERIC_WRITE, FILE_SHARE_READ, OPEN_ALWAYS);
    if (descriptor < 0 && GetLastError() == ERROR_SHARING_VIOLATION)
        errno = EBUSY;
    return descriptor;
}

bool dc_system_truncate(int descriptor, uint64_t size)
{
    HANDLE handle = get_handle(descriptor);
    LARGE_INTEGER offset = {.QuadPart = (LONGLONG)size};
    return dc_win32_check(SetFilePointerEx(handle, offset, NULL, FILE_BEGIN) &&
                          SetEndOfFile(handle));
}

int dc_system_duplicate(int descriptor)
{
    HANDLE self = GetCurrentProcess(), handle = get_handle(descriptor), copy;
    SetLastError(ERROR_INVALID_HANDLE);
    bool is_copied = handle != INVALID_HANDLE_VALUE &&
                     DuplicateHandle(self, handle, self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
    return wrap_handle(is_copied ? copy : INVALID_HANDLE_VALUE);
}

bool dc_system_flush(int descriptor)
{
    return dc_win32_check(FlushFileBuffers(get_handle(descriptor)));
}

bool dc_system_close(int descriptor)
{
    return _close(descriptor) == 0;
}

static DWORD clamp_transfer_size(size_t size)
{
    return size < MAX_TRANSFER ? (DWORD)size : MAX_TRANSFER;
}

ptrdiff_t dc_system_read(int descriptor, void *bytes, size_t size)
{
    DWORD transferred_size;
    BOOL ok =
        ReadFile(get_handle(descriptor), bytes, clamp_transfer_size(size), &transferred_size, NULL);
    return dc_win32_check(ok) ? (ptrdiff_t)transferred_size : -1;
}

ptrdiff_t dc_system_read_at(int descriptor, uint64_t offset, void *bytes, size_t size)
{
    OVERLAPPED position = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD transferred_size;
    BOOL ok = ReadFile(get_handle(descriptor), bytes, clamp_transfer_size(size), &transferred_size,
                       &position);
    if (!ok && GetLastError() == ERROR_HANDLE_EOF)
        return 0;
    return dc_win32_check(ok) ? (ptrdiff_t)transferred_size : -1;
}

ptrdiff_t dc_system_write(int descriptor, const void *bytes, size_t size)
{
    DWORD transferred_size;
    BOOL ok = WriteFile(get_handle(descriptor), bytes, clamp_transfer_size(size), &transferred_size,
                        NULL);
    return dc_win32_check(ok) ? (ptrdiff_t)transferred_size : -1;
}

ptrdiff_t dc_system_copy(int from, uint64_t offset, int to, size_t size)
{
    (void)from, (void)offset, (void)to, (void)size;
    return -1;
}

const char *dc_system_map(int descriptor, uint64_t offset, size_t size)
{
    HANDLE mapping = CreateFileMappingW(get_handle(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    if (!dc_win32_check(mapping))
        return NULL;
    const char *data =
        MapViewOfFile(mapping, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size);
    dc_win32_check(data);
    CloseHandle(mapping);
    return data;
}

void dc_system_unmap(const char *data, size_t size)
{
    (void)size;
    UnmapViewOfFile(data);
}

size_t dc_system_get_map_granularity(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwAllocationGranularity;
}

static bool move_file(const dc_wide_path *from, const dc_wide_path *to)
{
    return dc_win32_check(MoveFileExW(from->text, to->text, MOVEFILE_REPLACE_EXISTING));
}

/* Windows cannot replace an open file, but can rename it to `backup` and delete it on close. */
static bool replace_open_file(const dc_wide_path *from, const dc_wide_path *to,
                              const dc_wide_path *backup)
{
    if (!move_file(to, backup))
        return false;
    if (!move_file(from, to)) {
        MoveFileExW(backup->text, to->text, 0);
        return false;
    }
    CloseHandle(CreateFileW(backup->text, DELETE, SHARE_ALL, NULL, OPEN_EXISTING,
                            FILE_FLAG_DELETE_ON_CLOSE, NULL));
    return true;
}

bool dc_system_rename(const char *from, const char *to)
{
    dc_wide_path wide_from, wide_to, wide_backup;
    dc_file_info target_info;
    if (!dc_win32_convert_path(from, &wide_from) || !dc_win32_convert_path(to, &wide_to))
        return false;
    if (move_file(&wide_from, &wide_to))
        return true;
    if (errno != EACCES || (GetFileAttributesW(wide_to.text) & FILE_ATTRIBUTE_READONLY) ||
        !dc_system_stat(to, &target_info) || !target_info.is_regular)
        return false;
    dc_path_buffer backup;
    snprintf(backup.text, sizeof backup, "%s-%" PRIx64, from, target_info.inode);
    return dc_win32_convert_path(backup.text, &wide_backup) &&
           replace_open_file(&wide_from, &wide_to, &wide_backup);
}

static bool join_path(dc_path_buffer *path, const char *directory, const char *name)
{
    errno = ENAMETOOLONG;
    return (size_t)snprintf(path->text, sizeof *path, "%s/%s", directory, name) < sizeof *path;
}

static void remove_entry(void *directory, const char *name, uint64_t inode)
{
    (void)inode;
    dc_path_buffer path;
    if (join_path(&path, directory, name))
        dc_system_remove(path.text);
}

void dc_system_remove(const char *path)
{
    dc_wide_path wide;
    if (!dc_win32_convert_path(path, &wide) || DeleteFileW(wide.text))
        return;
    if (!(GetFileAttributesW(wide.text) & FILE_ATTRIBUTE_REPARSE_POINT))
        dc_system_list_directory(path, remove_entry, (void *)path);
    RemoveDirectoryW(wide.text);
}

void dc_system_touch(const char *path)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    int descriptor = open_path(path, FILE_WRITE_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING);
    if (descriptor >= 0)
        close_and_return(descriptor, SetFileTime(get_handle(descriptor), NULL, NULL, &now));
}

bool dc_system_create_directory(const char *path)
{
    dc_wide_path wide;
    return dc_win32_convert_path(path, &wide) && dc_win32_check(CreateDirectoryW(wide.text, NULL));
}

bool dc_system_create_unique_directory(char *path)
{
    enum { SUFFIX_LENGTH = 6 };
    dc_random random = {GetTickCount64() << 32 | GetCurrentThreadId()};
    do {
        for (char *letter = path + strlen(path) - SUFFIX_LENGTH; *letter; letter++)
            *letter = (char)('a' + dc_random_below(&random, 26));
        if (dc_system_create_directory(path))
            return true;
    } while (errno == EEXIST);
    return false;
}

bool dc_system_list_directory(const char *directory, dc_directory_visitor *visit, void *context)
{
    dc_path_buffer name;
    dc_wide_path pattern;
    WIN32_FIND_DATAW entry;
    if (!join_path(&name, directory, "*") || !dc_win32_convert_path(name.text, &pattern))
        return false;
    HANDLE search = FindFirstFileW(pattern.text, &entry);
    if (!dc_win32_check(search != INVALID_HANDLE_VALUE))
        return false;
    do
        if (dc_win32_convert_to_utf8(entry.cFileName, &name) &&
            !dc_str_is_one_of(dc_str_from_cstr(name.text), ". .."))
            visit(context, name.text, 0);
    while (FindNextFileW(search, &entry));
    FindClose(search);
    return true;
}

/* Windows has no directory locks, so the sharing mode of write access serves as one. */
int dc_system_lock_directory(const char *path, bool is_exclusive)
{
    DWORD sharing = is_exclusive ? FILE_SHARE_READ | FILE_SHARE_DELETE : SHARE_ALL;
    return open_path(path, FILE_ADD_FILE, sharing, OPEN_EXISTING);
}

bool dc_system_get_descriptor_path(int descriptor, dc_path_buffer *resolved)
{
    dc_wide_path wide;
    DWORD size =
        GetFinalPathNameByHandleW(get_handle(descriptor), wide.text, DC_ARRAY_SIZE(wide.text), 0);
    if (size >= DC_ARRAY_SIZE(wide.text))
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (!dc_win32_check(size && size < DC_ARRAY_SIZE(wide.text)))
        return false;
    /* \\?\C:\a becomes C:/a, and \\?\UNC\server\a becomes //server/a. */
    WCHAR *start = wide.text + 4;
    if (start[1] != L':')
        *(start += 2) = L'/';
    for (WCHAR *c = start; *c; c++)
        *c = *c == L'\\' ? L'/' : *c;
    return dc_win32_convert_to_utf8(start, resolved);
}

bool dc_system_resolve_path(const char *path, dc_path_buffer *resolved)
{
    int descriptor = open_path(path, FILE_READ_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING);
    return descriptor >= 0 &&
           close_and_return(descriptor, dc_system_get_descriptor_path(descriptor, resolved));
}
