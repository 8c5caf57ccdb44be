/* Detecting an object that a forked child has inherited, whose threads do not exist there. */
#ifndef DC_BASE_FORK_H
#define DC_BASE_FORK_H

#include <stdint.h>

/* A child's value differs from every value that its ancestors have read. Unlike the process ID, it
 * needs no system call. */
uint64_t dc_get_fork_count(void);

#endif
