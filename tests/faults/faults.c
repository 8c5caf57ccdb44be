#include "faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

bool (*fault_filter)(void);

static atomic_int armed_kind;
static atomic_long countdown; /* the call that decrements it to 0 fails */

void fault_arm(fault_kind kind, long call_number)
{
    armed_kind = (int)kind;
    countdown = call_number;
}

bool fault_disarm(void)
{
    return atomic_exchange(&countdown, 0) <= 0;
}

static bool is_armed(fault_kind kind)
{
    return countdown > 0 && armed_kind == (int)kind;
}

static bool should_fail(fault_kind kind)
{
    if (!is_armed(kind) || (fault_filter && !fault_filter()) || --countdown != 0)
        return false;
    errno = kind == FAULT_WRITE ? ENOSPC : ENOMEM;
    return true;
}

WRAP(void *, malloc, size_t size)
{
    return should_fail(FAULT_ALLOCATION) ? NULL : real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return should_fail(FAULT_ALLOCATION) ? NULL : real_calloc(count, size);
}

WRAP(void *, realloc, void *memory, size_t size)
{
    return should_fail(FAULT_ALLOCATION) ? NULL : real_realloc(memory, size);
}

WRAP(int, dc_system_create, const char *path, unsigned permissions)
{
    return should_fail(FAULT_WRITE) ? -1 : real_dc_system_create(path, permissions);
}

WRAP(ptrdiff_t, dc_system_write, int descriptor, const void *bytes, size_t size)
{
    return should_fail(FAULT_WRITE) ? -1 : real_dc_system_write(descriptor, bytes, size);
}

/* A failed kernel copy falls back to dc_system_write, so force the fallback and fail there. */
WRAP(ptrdiff_t, dc_system_copy, int from, uint64_t offset, int to, size_t size)
{
    return is_armed(FAULT_WRITE) ? -1 : real_dc_system_copy(from, offset, to, size);
}

WRAP(bool, dc_system_flush, int descriptor)
{
    return !should_fail(FAULT_WRITE) && real_dc_system_flush(descriptor);
}

WRAP(bool, dc_system_rename, const char *from, const char *to)
{
    return !should_fail(FAULT_WRITE) && real_dc_system_rename(from, to);
}

WRAP(bool, dc_system_create_directory, const char *path)
{
    return !should_fail(FAULT_WRITE) && real_dc_system_create_directory(path);
}

WRAP(bool, dc_system_create_unique_directory, char *path)
{
    return !should_fail(FAULT_WRITE) && real_dc_system_create_unique_directory(path);
}
