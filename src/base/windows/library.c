#include "base/library.h"

#include "base/windows/win32.h"

#include <stdio.h>

/* The working directory and PATH are not searched, to prevent DLL hijacking. */
void *dc_library_open(const char *name)
{
    dc_wide_path wide;
    if (!dc_system_get_root_length(name))
        return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    DWORD search_flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    return dc_win32_convert_path(name, &wide) ? LoadLibraryExW(wide.text, NULL, search_flags)
                                              : NULL;
}

dc_function dc_library_find_function(void *library, const char *name)
{
    return library ? (dc_function)GetProcAddress(library, name) : NULL;
}

const char *dc_library_get_error(dc_path_buffer *buffer)
{
    DWORD code = GetLastError();
    if (code == ERROR_MOD_NOT_FOUND)
        return "the library or the Visual C++ runtime is missing";
    if (code == ERROR_BAD_EXE_FORMAT)
        return "it is not a library for this processor";
    snprintf(buffer->text, sizeof buffer->text, "Windows error %lu", code);
    return buffer->text;
}

bool dc_library_get_path(dc_function function, dc_path_buffer *resolved)
{
    return dc_win32_get_module_path((const void *)(uintptr_t)function, resolved);
}
