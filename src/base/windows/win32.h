/* Win32 helpers for this directory. A function that fails sets errno. */
#ifndef DC_BASE_WINDOWS_WIN32_H
#define DC_BASE_WINDOWS_WIN32_H

#include "base/system.h"

#include <windows.h>

typedef struct {
    WCHAR text[sizeof(dc_path_buffer)];
} dc_wide_path;

/* Returns `succeeded`. If it is false, converts GetLastError() to errno. */
bool dc_win32_check(bool succeeded);

/* Converts `path` to an absolute UTF-16 path, with the extended-length prefix if it exceeds
 * MAX_PATH. */
bool dc_win32_convert_path(const char *path, dc_wide_path *wide);

bool dc_win32_convert_to_utf8(const WCHAR *wide, dc_path_buffer *narrow);

/* Finds the resolved path of the module that contains `address`. */
bool dc_win32_get_module_path(const void *address, dc_path_buffer *resolved);

#endif
