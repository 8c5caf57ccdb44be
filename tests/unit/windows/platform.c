#include "support.h"

#include "base/windows/win32.h"

#include <io.h>
#include <stdlib.h>

bool change_directory(const char *path)
{
    dc_wide_path wide;
    return dc_win32_convert_path(path, &wide) && SetCurrentDirectoryW(wide.text);
}

void set_environment_variable(const char *name, const char *value)
{
    _putenv_s(name, value ? value : ""); /* also updates the Win32 environment */
}

void sleep_s(double time_s)
{
    Sleep((DWORD)ceil(time_s * 1e3));
}

void create_symbolic_link(const char *target, const char *path)
{
    enum { WITHOUT_PRIVILEGE = 2 };
    /* Wine reports success without creating the link. */
    if (!CreateSymbolicLinkA(path, target, WITHOUT_PRIVILEGE) || !dc_path_exists(path))
        skip();
}

void create_hard_link(const char *target, const char *path)
{
    assert_true(CreateHardLinkA(path, target, NULL));
}

void create_fifo(const char *path)
{
    (void)path;
}

size_t get_heap_bytes(void)
{
    HANDLE heaps[64];
    size_t bytes = 0;
    DWORD count = GetProcessHeaps(DC_ARRAY_SIZE(heaps), heaps);
    assert_in_range(count, 1, DC_ARRAY_SIZE(heaps));
    for (DWORD i = 0; i < count; i++) {
        HeapLock(heaps[i]);
        for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(heaps[i], &entry);)
            bytes += entry.wFlags & PROCESS_HEAP_ENTRY_BUSY ? entry.cbData : 0;
        HeapUnlock(heaps[i]);
    }
    assert_greater_than(bytes, 0);
    return bytes;
}

/* Returns the lowest free descriptor, which rises if descriptors leak. */
int count_open_files(void)
{
    int descriptor = _dup(1);
    _close(descriptor);
    return descriptor;
}

bool has_low_thread_priority(void)
{
    return GetThreadPriority(GetCurrentThread()) < THREAD_PRIORITY_NORMAL;
}

cpu_usage get_cpu_usage(void)
{
    FILETIME creation_time, exit_time, kernel, user;
    assert_true(GetProcessTimes(GetCurrentProcess(), &creation_time, &exit_time, &kernel, &user));
    return (cpu_usage){1e-7 * ((double)kernel.dwLowDateTime + user.dwLowDateTime +
                               0x1p32 * (kernel.dwHighDateTime + user.dwHighDateTime))};
}
