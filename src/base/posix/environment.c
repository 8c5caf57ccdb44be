#include "base/system.h"

#include <stdlib.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define IS_SINGLE_THREADED __libc_single_threaded
#else
#define IS_SINGLE_THREADED false
#endif

void dc_system_set_default_env(const char *name, const char *value)
{
    if (IS_SINGLE_THREADED)
        setenv(name, value, false);
}
