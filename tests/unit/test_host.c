/* Subprocesses, the cache and SoC names. */
#include "base/cache.h"
#include "base/output.h"
#include "host/subprocess.h"
#include "htp/soc.h"
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHELL_COMMAND(script, log, timeout)                                                        \
    ((dc_subprocess){.arguments = (const char *[]){"/bin/sh", "-c", script, NULL},                 \
                     .log_path = (log),                                                            \
                     .timeout_s = (timeout)})

static void test_each_subprocess_reports_its_failure(void **state)
{
    fixture *f = *state;
    dc_subprocess subprocesses[] = {
        SHELL_COMMAND("echo ok", "a", 60),
        SHELL_COMMAND("echo first; echo last >&2; exit 3", "b", 60),
        SHELL_COMMAND("exit 4", "c", 60),
        SHELL_COMMAND("kill -KILL $$", "d", 60),
        SHELL_COMMAND("sleep 600", "e", 0.05),
    };
    assert_ok(
        f, dc_subprocesses_run(f->pool, subprocesses, DC_ARRAY_SIZE(subprocesses), NULL, &f->err));
    assert_null(subprocesses[0].failure);
    assert_string_equal(subprocesses[1].failure, "last");
    assert_int_equal(subprocesses[1].exit_code, 3);
    assert_string_equal(subprocesses[2].failure, "the process exited with status 4");
    assert_string_equal(subprocesses[3].failure, "the process crashed (Killed)");
    assert_string_equal(subprocesses[4].failure, "the process ran past the time limit of 0.05 s");
}

static bool has_started(void *context)
{
    (void)context;
    return dc_path_exists("started");
}

static void test_cancellation_kills_descendant_processes(void **state)
{
    fixture *f = *state;
    /* The read returns EOF only after every process that inherited the pipe has exited. */
    int pipe_descriptors[2];
    assert_int_equal(pipe(pipe_descriptors), 0);
    dc_subprocess subprocess = SHELL_COMMAND("sleep 600 & touch started; wait", "log", 600);
    assert_fails(f,
                 dc_subprocesses_run(f->pool, &subprocess, 1,
                                     &(decrest_observer){.cancelled = has_started}, &f->err),
                 DECREST_CANCELLED, "interrupted");
    close(pipe_descriptors[1]);
    assert_int_equal(read(pipe_descriptors[0], &(char){0}, 1), 0);
    close(pipe_descriptors[0]);
}

static dc_cache_entry get_entry(fixture *f, dc_pool *pool, uint64_t key)
{
    dc_cache cache;
    dc_cache_entry entry;
    assert_ok(f, dc_cache_open(pool, "cache", false, &cache, &f->err));
    assert_ok(f, dc_cache_get(pool, &cache, (dc_digest){0, key}, &entry, &f->err));
    return entry;
}

static void commit_entry(fixture *f, dc_cache_entry *entry, const char *text)
{
    dc_cache cache;
    assert_ok(f, dc_cache_open(f->pool, "cache", false, &cache, &f->err));
    cache.max_bytes = 100; /* two small entries, with their checksums */
    write_test_file(f, dc_format(f->pool, "%s/result", entry->directory), dc_str_from_cstr(text));
    assert_ok(f, dc_cache_commit(f->pool, &cache, entry, &f->err));
}

static void test_concurrent_writers_of_one_key_each_get_a_complete_entry(void **state)
{
    fixture *f = *state;
    dc_cache_entry first_entry = get_entry(f, f->pool, 1), second_entry = get_entry(f, f->pool, 1);
    assert_true(first_entry.is_new);
    assert_true(second_entry.is_new);
    commit_entry(f, &first_entry, "first");
    commit_entry(f, &second_entry, "second");
    assert_text(read_test_file(f, dc_format(f->pool, "%s/result", second_entry.directory)),
                "second");
    dc_cache_entry published_entry = get_entry(f, f->pool, 1);
    assert_false(published_entry.is_new);
    assert_text(read_test_file(f, dc_format(f->pool, "%s/result", published_entry.directory)),
                "first");
}

#define DIGEST "0123456789abcdef0123456789abcdef"

static const char *set_modification_time(const char *path, time_t time_s)
{
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[2]){{time_s}, {time_s}}, 0), 0);
    return path;
}

static void test_eviction_removes_old_entries_unless_in_use(void **state)
{
    fixture *f = *state;
    dc_pool *lock_pool = dc_pool_new(f->pool);
    const char *directories[2];
    for (uint64_t key = 0; key < 2; key++) {
        dc_cache_entry entry = get_entry(f, key ? f->pool : lock_pool, key);
        commit_entry(f, &entry, "small");
        directories[key] = set_modification_time(dc_format(f->pool, "%s", entry.directory), 1);
    }
    dc_pool_free(lock_pool);
    const char *latency_file =
        set_modification_time(write_test_file(f, "cache/v1/times-v1-" DIGEST, BYTES("old")), 0);
    write_test_file(f, "cache/v1/unfinished-" DIGEST "-abcdef/log", BYTES("killed"));
    const char *abandoned_directory =
        set_modification_time("cache/v1/unfinished-" DIGEST "-abcdef", 0);

    dc_cache_entry newest_entry = get_entry(f, f->pool, 2);
    commit_entry(f, &newest_entry, "a result that leaves no capacity for any other entry");
    assert_false(dc_path_exists(directories[0]));
    assert_false(dc_path_exists(latency_file));
    assert_false(dc_path_exists(abandoned_directory));
    assert_true(dc_path_exists(directories[1]));
    assert_true(dc_path_exists(newest_entry.directory));
}

static void test_eviction_never_removes_user_files(void **state)
{
    fixture *f = *state;
    static const char *const paths[] = {
        "cache/v1/NOTES.md",
        "cache/v1/times-v1-final.csv",
        "cache/v1/ffffffffffffffffffffffffffffffff",
        "cache/v1/calibration/images.npy",
        "cache/v1/unfinished-drafts/model.onnx",
        "cache/v1/0123456789abcdef0123456789abcdef/checksum",
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(paths); i++) {
        set_modification_time(write_test_file(f, paths[i], BYTES(DIGEST)), 0);
        set_modification_time(dc_path_get_dirname(f->pool, paths[i]), 0);
    }
    dc_cache_entry entry = get_entry(f, f->pool, 1);
    commit_entry(f, &entry, DIGEST DIGEST DIGEST DIGEST);
    for (size_t i = 0; i < DC_ARRAY_SIZE(paths); i++)
        assert_text(read_test_file(f, paths[i]), DIGEST);
}

static void test_soc_parse_accepts_part_name_marketing_name_and_number(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *name;
        uint32_t number;
    } socs[] = {{"SM8650", 57},  {"Snapdragon 8 Gen 3", 57}, {"8gen3", 57}, {"8-elite", 69},
                {"x_elite", 60}, {"X2 Elite", 88},           {" 43", 43},   {"8 Gen 2", 43}};
    uint32_t soc;
    for (size_t i = 0; i < DC_ARRAY_SIZE(socs); i++) {
        assert_ok(f, dc_soc_parse(f->pool, socs[i].name, &soc, &f->err));
        assert_int_equal(soc, socs[i].number);
    }
    assert_fails(f, dc_soc_parse(f->pool, "8 Gen 9", &soc, &f->err), DECREST_BAD_ARGUMENT,
                 "sm8650");
    assert_fails(f, dc_soc_parse(f->pool, "0", &soc, &f->err), DECREST_BAD_ARGUMENT, "unknown SoC");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_each_subprocess_reports_its_failure),
        TEST(test_cancellation_kills_descendant_processes),
        TEST(test_concurrent_writers_of_one_key_each_get_a_complete_entry),
        TEST(test_eviction_removes_old_entries_unless_in_use),
        TEST(test_eviction_never_removes_user_files),
        TEST(test_soc_parse_accepts_part_name_marketing_name_and_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
