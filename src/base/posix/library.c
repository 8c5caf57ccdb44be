#include "base/library.h"

#include <dlfcn.h>
#include <stdio.h>

/* ISO C has no cast between object pointers and function pointers. */
typedef union {
    void *address;
    dc_function function;
} entry_point;

void *dc_library_open(const char *name)
{
    /* Bind system libraries lazily: a driver may reference symbols that this system lacks. */
    return dlopen(name, (*name == '/' ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL);
}

dc_function dc_library_find_function(void *library, const char *name)
{
    return (entry_point){library ? dlsym(library, name) : NULL}.function;
}

const char *dc_library_get_error(dc_path_buffer *buffer)
{
    (void)buffer;
    return dlerror();
}

bool dc_library_get_path(dc_function function, dc_path_buffer *resolved)
{
    Dl_info info;
    if (!dladdr((entry_point){.function = function}.address, &info))
        return false;
    if (!dc_system_resolve_path(info.dli_fname, resolved))
        snprintf(resolved->text, sizeof resolved->text, "%s", info.dli_fname);
    return true;
}
