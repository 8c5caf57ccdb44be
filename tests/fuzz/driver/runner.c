#include "runner.h"

#include "base/directory.h"
#include "faults.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define INPUT_FILE "input"

static dc_pool *directory_pool;
static const char *directory;

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    if (directory)
        fprintf(stderr, "The input is %s/" INPUT_FILE "\n", directory);
    abort();
}

/* Replaces mmap with a heap copy: ASan detects a read past a heap block, but not past the end of a
 * file within its last page. */
WRAP(const char *, dc_system_map, int descriptor, uint64_t offset, size_t size)
{
    void *copy;
    FUZZ_CHECK(posix_memalign(&copy, 64, size) == 0);
    FUZZ_CHECK(pread(descriptor, copy, size, (off_t)offset) == (ssize_t)size);
    return copy;
}

WRAP(void, dc_system_unmap, const char *data, size_t size)
{
    (void)size;
    free((void *)data);
}

static void remove_working_directory(void)
{
    dc_pool_free(directory_pool);
}

static void create_working_directory(void)
{
    decrest_error err;
    FUZZ_CHECK(directory_pool = dc_pool_new(NULL));
    FUZZ_CHECK(dc_directory_create_temporary(directory_pool, NULL, "decrest-fuzz-", &directory,
                                             &err) == DECREST_OK);
    FUZZ_CHECK(chdir(directory) == 0 && atexit(remove_working_directory) == 0);
}

static void write_input(dc_str bytes)
{
    unlink(INPUT_FILE); /* truncating instead would make some file systems flush */
    int descriptor = open(INPUT_FILE, O_WRONLY | O_CREAT, 0600);
    FUZZ_CHECK(descriptor >= 0 && write(descriptor, bytes.data, bytes.size) == (ssize_t)bytes.size);
    close(descriptor);
}

/* A bit mask of which of the lowest 16 descriptors are open. */
static unsigned get_descriptor_mask(void)
{
    unsigned mask = 0;
    for (int descriptor = 0; descriptor < 16; descriptor++)
        mask = mask << 1 | (fcntl(descriptor, F_GETFD) >= 0);
    return mask;
}

decrest_status fuzz_run_input(dc_str bytes, long allocation_number, bool *is_fault_triggered)
{
    if (!directory)
        create_working_directory();
    write_input(bytes);
    unsigned descriptor_mask = get_descriptor_mask();
    decrest_error err = {0};
    dc_pool *pool = dc_pool_new(NULL);
    FUZZ_CHECK(pool);

    fault_arm(FAULT_ALLOCATION, allocation_number);
    decrest_status status = fuzz_read(pool, INPUT_FILE, &err);
    *is_fault_triggered = fault_disarm() && allocation_number > 0;

    dc_pool_free(pool);
    FUZZ_CHECK(get_descriptor_mask() == descriptor_mask);
    FUZZ_CHECK(status == DECREST_OK || (err.status == status && err.message[0]));
    FUZZ_CHECK(status != DECREST_NO_MEMORY ||
               *is_fault_triggered); /* size limits must apply first */
    return status;
}
