#include "base/system.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

bool dc_system_get_module_path(dc_path_buffer *resolved)
{
    static const char anchor = 0; /* any address in this module */
    Dl_info module, program;
    /* For the executable, dladdr returns argv[0], which may not be a path. */
    const void *program_address =
        (const void *)getauxval(AT_PHDR); // NOLINT(performance-no-int-to-ptr)
    bool is_shared_library = dladdr(&anchor, &module) && dladdr(program_address, &program) &&
                             module.dli_fbase != program.dli_fbase;
    return dc_system_resolve_path(is_shared_library ? module.dli_fname : "/proc/self/exe",
                                  resolved);
}

const char *dc_system_get_env(const char *name, dc_path_buffer *buffer)
{
    (void)buffer;
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *dc_system_get_cache_directory(dc_path_buffer *buffer)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = dc_system_get_env("HOME", buffer);
    if (base && *base == '/')
        return base;
    if (!home)
        return NULL;
    snprintf(buffer->text, sizeof buffer->text, "%s/.cache", home);
    return buffer->text;
}

const char *dc_system_get_temporary_directory(dc_path_buffer *buffer)
{
    const char *directory = dc_system_get_env("TMPDIR", buffer);
    return directory ? directory : P_tmpdir;
}

bool dc_system_is_x64_on_arm64(void)
{
    return false;
}

void dc_system_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

long dc_system_get_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                           : sysconf(_SC_NPROCESSORS_ONLN);
}

int dc_system_get_process_id(void)
{
    return getpid();
}

const char *dc_system_find_substring(dc_str text, dc_str needle)
{
    return memmem(text.data, text.size, needle.data, needle.size);
}
