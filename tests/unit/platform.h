/* System calls that only tests need, implemented in posix/ and windows/. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include "base/system.h"

bool change_directory(const char *path);

/* A NULL `value` unsets the variable. Not thread-safe. */
void set_environment_variable(const char *name, const char *value);
void sleep_s(double time_s);

/* Skips the test where there are no symbolic links. */
void create_symbolic_link(const char *target, const char *path);
void create_hard_link(const char *target, const char *path);

/* Does nothing on Windows, which has no FIFOs. */
void create_fifo(const char *path);

/* These measure the whole process. */
size_t get_heap_bytes(void);
int count_open_files(void);

typedef struct {
    double cpu_time_s;
    long context_switch_count; /* voluntary switches; 0 on Windows */
} cpu_usage;

cpu_usage get_cpu_usage(void);

/* Whether the calling thread's priority is below the main thread's, or the lowest possible. */
bool has_low_thread_priority(void);

#endif
