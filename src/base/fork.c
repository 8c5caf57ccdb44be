#include "base/fork.h"

#include "base/thread.h"

/* Written only while a child process has one thread. */
static uint64_t fork_count;

static void count_fork(void)
{
    fork_count++;
}

static void register_fork_counter(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

uint64_t dc_get_fork_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_counter);
    return fork_count;
}
