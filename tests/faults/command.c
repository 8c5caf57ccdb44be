/* Linked into decrest-faulty, a build of the command with fault injection. The environment variable
 * FAULT, either "allocation N" or "write N", fails the Nth such call. Allocations are counted once
 * for each distinct call stack, so a loop counts as one call. */
#include "faults.h"

#include <execinfo.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_COUNT = 9, SLOT_COUNT = 1 << 16 };

static bool is_new_stack(void)
{
    static _Atomic uint64_t stack_hashes[SLOT_COUNT];
    void *frames[FRAME_COUNT];
    uint64_t hash = 1;
    for (int i = backtrace(frames, FRAME_COUNT); i-- > 0;)
        hash = (hash ^ (uintptr_t)frames[i]) * 0x100000001b3u;
    for (size_t slot = (hash >> 32) % SLOT_COUNT;; slot = (slot + 1) % SLOT_COUNT) {
        uint64_t stored_hash = 0;
        if (atomic_compare_exchange_strong(&stack_hashes[slot], &stored_hash, hash) ||
            stored_hash == hash)
            return stored_hash == 0;
    }
}

__attribute__((constructor)) static void arm_from_environment(void)
{
    const char *fault = getenv("FAULT"), *space = fault ? strchr(fault, ' ') : NULL;
    if (!space)
        abort();
    fault_kind kind = strncmp(fault, "write", strlen("write")) ? FAULT_ALLOCATION : FAULT_WRITE;
    fault_filter = kind == FAULT_ALLOCATION ? is_new_stack : NULL;
    fault_arm(kind, strtol(space, NULL, 10));
}

__attribute__((destructor)) static void report_unreached_fault(void)
{
    if (!fault_disarm())
        fputs("The injected fault was not reached.\n", stderr);
}
