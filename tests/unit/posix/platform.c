/* The POSIX implementation of the platform-specific test helpers in platform.h. */
#include "support.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool change_directory(const char *path)
{
    return chdir(path) == 0;
}

void set_environment_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

void sleep_s(double time_s)
{
    nanosleep(&(struct timespec){(time_t)time_s, (long)(fmod(time_s, 1) * 1e9)}, NULL);
}

void create_symbolic_link(const char *target, const char *path)
{
    assert_int_equal(symlink(target, path), 0);
}

void create_hard_link(const char *target, const char *path)
{
    assert_int_equal(link(target, path), 0);
}

void create_fifo(const char *path)
{
    assert_int_equal(mkfifo(path, 0600), 0);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT(bugprone-reserved-identifier)
#define GET_HEAP_BYTES() __sanitizer_get_current_allocated_bytes()
#else
#define GET_HEAP_BYTES() (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif

size_t get_heap_bytes(void)
{
    return GET_HEAP_BYTES();
}

static void count_entry(void *count, const char *name, uint64_t inode)
{
    (void)name, (void)inode;
    ++*(int *)count;
}

int count_open_files(void)
{
    int count = 0;
    assert_true(dc_system_list_directory("/proc/self/fd", count_entry, &count));
    return count;
}

bool has_low_thread_priority(void)
{
    int nice_value = getpriority(PRIO_PROCESS, 0);
    return nice_value == 19 || nice_value > getpriority(PRIO_PROCESS, (id_t)getpid());
}

cpu_usage get_cpu_usage(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (cpu_usage){(double)clock() / CLOCKS_PER_SEC, usage.ru_nvcsw};
}
