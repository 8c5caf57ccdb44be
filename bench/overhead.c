/* Measures the time and the heap allocations per request of a trivial model: for a plain Run with
 * preallocated outputs, and for each of decrest's ways to run a request. engine.py describes the
 * parameters. It replaces glibc's allocation functions, to count the calls on all threads. */
#include "baseline.h"
#include "closed_loop.h"
#include "json_program.h"

#include "base/quantile.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { BATCH_SIZE = 200, QUEUE_DEPTH = 4 };

/* "Direct" allocations are those that code in this executable, and so in decrest, calls itself. */
static atomic_ullong total_allocation_count, direct_allocation_count;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern const char __executable_start[], __etext[];
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size), *__libc_memalign(size_t alignment, size_t size);

static void count_allocation(const void *return_address)
{
    total_allocation_count++;
    if ((uintptr_t)return_address >= (uintptr_t)__executable_start &&
        (uintptr_t)return_address < (uintptr_t)__etext)
        direct_allocation_count++;
}

#pragma GCC visibility push(default)
void *malloc(size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_realloc(memory, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    count_allocation(__builtin_return_address(0));
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    count_allocation(__builtin_return_address(0));
    *memory = __libc_memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

typedef struct overhead_config {
    const char *name;
    decrest_status (*run_request)(struct overhead_config *config, decrest_error *err);
    uint32_t in_flight; /* 0 for the plain session */

    closed_loop *loop;
    const baseline_session *session;
    OrtValue *outputs[BASELINE_MAX_OUTPUTS];

    DC_LIST(double) times_s; /* per request, by batch */
    double total_allocation_count, direct_allocation_count;
} overhead_config;

static decrest_status run_plain_session(overhead_config *config, decrest_error *err)
{
    return baseline_run(config->session, config->outputs, err);
}

static decrest_status run_closed_loop(overhead_config *config, decrest_error *err)
{
    return closed_loop_step(config->loop, err);
}

static decrest_status submit_and_collect(overhead_config *config, decrest_error *err)
{
    decrest_runtime *runtime = config->loop->runtime;
    decrest_request *request;
    DC_TRY(decrest_acquire(runtime, 0, &request, err));
    DC_TRY(decrest_submit(runtime, request, err));
    DC_TRY(decrest_collect(runtime, INFINITY, &request, err));
    decrest_release(runtime, request);
    return DECREST_OK;
}

static decrest_status open_config(dc_pool *pool, const char *path, double settle_timeout_s,
                                  overhead_config *config, decrest_error *err)
{
    if (config->in_flight) {
        decrest_runtime_options options = {.units = {(const char *[]){"cpu"}, 1},
                                           .in_flight = config->in_flight,
                                           .no_cache = true};
        double settle_s;
        DC_TRY(closed_loop_open(pool, path, &options, &config->loop, err));
        return closed_loop_settle(config->loop, settle_timeout_s, &settle_s, err);
    }
    dc_ort_value **outputs;
    DC_TRY(baseline_open(pool, path, "cpu", 0, &config->session, err));
    DC_TRY(baseline_compute_outputs(pool, config->session, &outputs, err));
    for (size_t i = 0; i < config->session->output_names.count; i++)
        config->outputs[i] = outputs[i]->handle;
    return DECREST_OK;
}

static decrest_status run_batch(dc_pool *pool, overhead_config *config, decrest_error *err)
{
    unsigned long long start_total = total_allocation_count, start_direct = direct_allocation_count;
    double start_s = decrest_now_s();
    for (uint32_t i = 0; i + (config->loop ? config->loop->pending_count : 0) < BATCH_SIZE; i++)
        DC_TRY(config->run_request(config, err));
    if (config->loop)
        DC_TRY(closed_loop_drain(config->loop, err));
    double time_s = (decrest_now_s() - start_s) / (double)BATCH_SIZE;
    config->total_allocation_count += (double)(total_allocation_count - start_total);
    config->direct_allocation_count += (double)(direct_allocation_count - start_direct);
    DC_CHECK_ALLOC(DC_PUSH(pool, config->times_s, time_s));
    return DECREST_OK;
}

/* The time is the median over the batches, and the allocation counts are means. */
static json_t *encode_metrics(const overhead_config *config)
{
    size_t batch_count = config->times_s.count;
    double request_count = (double)(batch_count * BATCH_SIZE);
    dc_sort_doubles(config->times_s.items, batch_count);
    return json_pack("{sf sf sf}", "time_s", config->times_s.items[batch_count / 2],
                     "total_allocation_count", config->total_allocation_count / request_count,
                     "direct_allocation_count", config->direct_allocation_count / request_count);
}

static decrest_status run_benchmark(dc_pool *pool, json_t *parameters, json_t *result,
                                    decrest_error *err)
{
    const char *path;
    double duration_s, settle_timeout_s;
    DC_TRY(json_program_unpack(parameters, err, "{ss sF sF}", "model", &path, "duration_s",
                               &duration_s, "settle_timeout_s", &settle_timeout_s));
    overhead_config configs[] = {
        {.name = "plain Run", .run_request = run_plain_session},
        {.name = "decrest_run", .run_request = run_closed_loop, .in_flight = 1},
        {.name = "submit and collect", .run_request = submit_and_collect, .in_flight = 1},
        {.name = "the same, 4 in flight", .run_request = run_closed_loop, .in_flight = QUEUE_DEPTH},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(configs); i++) {
        DC_TRY(open_config(pool, path, settle_timeout_s, &configs[i], err));
        overhead_config warm_up = configs[i]; /* a copy, so that its measurements are discarded */
        DC_TRY(run_batch(pool, &warm_up, err));
    }
    double end_s = decrest_now_s() + duration_s;
    do {
        for (size_t i = 0; i < DC_ARRAY_SIZE(configs); i++)
            DC_TRY(run_batch(pool, &configs[i], err));
    } while (decrest_now_s() < end_s);
    for (size_t i = 0; i < DC_ARRAY_SIZE(configs); i++)
        json_object_set_new(result, configs[i].name, encode_metrics(&configs[i]));
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    return json_program_run(argc, argv, run_benchmark);
}
