/* Paths on Windows: UTF-16 conversion, standard directories, and Win32 errors as errno. */
#include "base/windows/win32.h"

#include <errno.h>
#include <stdio.h>
#include <wchar.h>

bool dc_win32_check(bool succeeded)
{
    if (succeeded)
        return true;
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH: errno = ENOENT; break;
    case ERROR_DIRECTORY: errno = ENOTDIR; break;
    case ERROR_ACCESS_DENIED: errno = EACCES; break;
    case ERROR_WRITE_PROTECT: errno = EROFS; break;
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE: errno = EBUSY; break;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: errno = EEXIST; break;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: errno = ENOSPC; break;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: errno = ENOMEM; break;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: errno = ENAMETOOLONG; break;
    case ERROR_NO_UNICODE_TRANSLATION: errno = EILSEQ; break;
    case ERROR_INVALID_HANDLE: errno = EBADF; break;
    default: errno = EIO;
    }
    return false;
}

static bool convert_to_wide(const char *text, dc_wide_path *wide)
{
    return dc_win32_check(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide->text,
                                              DC_ARRAY_SIZE(wide->text)));
}

bool dc_win32_convert_to_utf8(const WCHAR *wide, dc_path_buffer *narrow)
{
    return dc_win32_check(
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, narrow->text, sizeof narrow->text, NULL, NULL));
}

bool dc_win32_convert_path(const char *path, dc_wide_path *wide)
{
    /* CreateDirectoryW reserves 12 characters of MAX_PATH for an 8.3 file name. */
    enum { MAX_PREFIX_LENGTH = 8, UNPREFIXED_LIMIT = MAX_PATH - 12 };
    dc_wide_path input, absolute;
    if (!convert_to_wide(path, &input))
        return false;
    DWORD capacity = DC_ARRAY_SIZE(absolute.text) - MAX_PREFIX_LENGTH;
    DWORD size = GetFullPathNameW(input.text, capacity, absolute.text, NULL);
    if (size >= capacity)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (!dc_win32_check(size && size < capacity))
        return false;
    bool needs_prefix = size >= UNPREFIXED_LIMIT && wcsncmp(absolute.text, L"\\\\?\\", 4) != 0;
    bool is_unc = needs_prefix && absolute.text[0] == L'\\';
    wcscpy(wide->text, !needs_prefix ? L"" : is_unc ? L"\\\\?\\UNC" : L"\\\\?\\");
    wcscat(wide->text, absolute.text + is_unc);
    return true;
}

const void *dc_system_to_native_path(dc_pool *pool, const char *path)
{
    dc_wide_path wide;
    if (!dc_win32_convert_path(path, &wide))
        return L""; /* an invalid path, so the caller's open fails */
    return dc_pool_copy(pool, wide.text, wcslen(wide.text) + 1, sizeof(WCHAR));
}

size_t dc_system_get_root_length(const char *path)
{
    size_t size = strspn(path, DC_SEPARATORS);
    if (size == 0)
        return *path && path[1] == ':' ? 2 + (strspn(path + 2, DC_SEPARATORS) > 0) : 0;
    for (int parts = size == 2 ? 2 : 0; parts; parts--) { /* skip the server and share names */
        size += strcspn(path + size, DC_SEPARATORS);
        size += path[size] != '\0';
    }
    return size;
}

void dc_system_set_default_env(const char *name, const char *value)
{
    if (!GetEnvironmentVariableA(name, NULL, 0))
        SetEnvironmentVariableA(name, value);
}

const char *dc_system_get_env(const char *name, dc_path_buffer *buffer)
{
    dc_wide_path key, value;
    if (!convert_to_wide(name, &key))
        return NULL;
    DWORD size = GetEnvironmentVariableW(key.text, value.text, DC_ARRAY_SIZE(value.text));
    return size && size < DC_ARRAY_SIZE(value.text) && dc_win32_convert_to_utf8(value.text, buffer)
               ? buffer->text
               : NULL;
}

const char *dc_system_get_cache_directory(dc_path_buffer *buffer)
{
    return dc_system_get_env("LOCALAPPDATA", buffer);
}

const char *dc_system_get_temporary_directory(dc_path_buffer *buffer)
{
    WCHAR path[MAX_PATH + 1];
    return GetTempPathW(DC_ARRAY_SIZE(path), path) && dc_win32_convert_to_utf8(path, buffer)
               ? buffer->text
               : ".";
}
