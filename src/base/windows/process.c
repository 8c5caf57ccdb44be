#include "base/library.h"
#include "base/windows/win32.h"

bool dc_win32_get_module_path(const void *address, dc_path_buffer *resolved)
{
    HMODULE module;
    dc_wide_path wide;
    dc_path_buffer path;
    DWORD flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    return dc_win32_check(GetModuleHandleExW(flags, address, &module) &&
                          GetModuleFileNameW(module, wide.text, DC_ARRAY_SIZE(wide.text))) &&
           dc_win32_convert_to_utf8(wide.text, &path) &&
           dc_system_resolve_path(path.text, resolved);
}

bool dc_system_get_module_path(dc_path_buffer *resolved)
{
    static const char anchor = 0; /* any address in this module */
    return dc_win32_get_module_path(&anchor, resolved);
}

bool dc_system_is_x64_on_arm64(void)
{
#ifdef __x86_64__
    /* GetNativeSystemInfo reports the emulated processor. This function needs Windows 10 1709. */
    BOOL(WINAPI * get_machines)(HANDLE process, USHORT * process_machine, USHORT * native_machine);
    USHORT process_machine, native_machine;
    return DC_BIND(dc_library_open("kernel32.dll"), get_machines, "IsWow64Process2") &&
           get_machines(GetCurrentProcess(), &process_machine, &native_machine) &&
           native_machine == IMAGE_FILE_MACHINE_ARM64;
#else
    return false;
#endif
}

/* The Windows heap decommits free pages itself. */
void dc_system_trim_heap(void)
{
}

long dc_system_get_core_count(void)
{
    return (long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int dc_system_get_process_id(void)
{
    return (int)GetCurrentProcessId();
}

const char *dc_system_find_substring(dc_str text, dc_str needle)
{
    for (; text.size >= needle.size; text = dc_str_skip(text, 1))
        if (dc_str_equal((dc_str){text.data, needle.size}, needle))
            return text.data;
    return NULL;
}
