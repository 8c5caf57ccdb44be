/* Usage: fuzz_NAME FILE_OR_DIRECTORY...
 *
 * Replays a corpus without libFuzzer. Runs the target on each file unchanged, truncated to many
 * lengths, with seeded mutations, and with each allocation failing in turn. */
#include "runner.h"

#include "base/directory.h"
#include "base/random.h"

#include <stdio.h>

/* Files over SMALL_BYTES get fewer truncations and mutations, and no allocation faults. */
enum { SMALL_BYTES = 16 << 10, SMALL_RUN_COUNT = 128, LARGE_RUN_COUNT = 32 };

static decrest_status run_bytes(const char *data, size_t size)
{
    bool is_fault_triggered;
    return fuzz_run_input((dc_str){data, size}, 0, &is_fault_triggered);
}

/* Lengths are densest near both ends, where headers and trailers are. */
static void run_truncations(dc_str bytes, uint32_t run_count, dc_random *random)
{
    for (size_t size = 0; size < bytes.size; size += 1 + size / (run_count / 16)) {
        run_bytes(bytes.data, size);
        run_bytes(bytes.data, bytes.size - 1 - size);
    }
    for (uint32_t i = 0; i < run_count; i++)
        run_bytes(bytes.data, dc_random_below(random, (uint32_t)bytes.size));
}

static void run_mutations(dc_pool *pool, dc_str bytes, uint32_t run_count, dc_random *random)
{
    char *copy = DC_NEW(pool, char, bytes.size);
    FUZZ_CHECK(copy);
    for (uint32_t i = 0; bytes.size && i < run_count; i++) {
        memcpy(copy, bytes.data, bytes.size);
        for (uint32_t change = 0; change <= i % 4; change++) {
            uint32_t target_index = dc_random_below(random, (uint32_t)bytes.size);
            uint32_t source_index = dc_random_below(random, (uint32_t)bytes.size);
            copy[target_index] =
                (char)(i % 3 ? bytes.data[source_index] : (char)dc_random_next(random));
        }
        run_bytes(copy, bytes.size);
    }
}

/* Fails each allocation in turn. Returns the number of allocations. */
static long fail_allocations(dc_str bytes, decrest_status expected_status)
{
    for (long allocation_number = 1;; allocation_number++) {
        bool is_fault_triggered;
        decrest_status status = fuzz_run_input(bytes, allocation_number, &is_fault_triggered);
        FUZZ_CHECK(status == expected_status || status == DECREST_NO_MEMORY);
        if (!is_fault_triggered)
            return allocation_number - 1;
    }
}

static decrest_status replay_file(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    printf("%s: ", path);
    fflush(stdout);

    bool is_small = file->bytes.size <= SMALL_BYTES;
    uint32_t run_count = is_small ? SMALL_RUN_COUNT : LARGE_RUN_COUNT;
    dc_random random = {1};
    decrest_status status = run_bytes(file->bytes.data, file->bytes.size);
    run_truncations(file->bytes, run_count, &random);
    run_mutations(pool, file->bytes, run_count, &random);
    long allocation_count = is_small ? fail_allocations(file->bytes, status) : 0;
    printf("%s, %ld allocation faults injected\n", decrest_status_name(status), allocation_count);
    return DECREST_OK;
}

static decrest_status replay_all(dc_pool *pool, char **arguments, decrest_error *err)
{
    dc_string_list paths = {0}; /* absolute: the first run changes directory */
    for (; *arguments; arguments++) {
        const char *path;
        DC_TRY(dc_path_resolve(pool, *arguments, &path, err));
        dc_string_list entries = {.items = &path, .count = 1};
        if (dc_path_is_directory(path))
            DC_TRY(dc_directory_list(pool, path, &entries, err));
        for (size_t i = 0; i < entries.count; i++)
            DC_CHECK_ALLOC(DC_PUSH(pool, paths, entries.items[i]));
    }
    if (paths.count == 0)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "no input files; expected FILE_OR_DIRECTORY arguments");
    for (size_t i = 0; i < paths.count; i++)
        DC_TRY(replay_file(pool, paths.items[i], err));
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    (void)argc;
    decrest_error err;
    dc_pool *pool = dc_pool_new(NULL);
    decrest_status status = replay_all(pool, argv + 1, &err);
    dc_pool_free(pool);
    if (status != DECREST_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != DECREST_OK;
}
