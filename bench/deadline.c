/* Runs a periodic model beside a long one that runs back to back, on one unit: either on decrest or
 * on two independent default ONNX Runtime sessions. engine.py describes the parameters.
 *
 * A frame is one request of the periodic model. Its latency starts at its scheduled time, and its
 * deadline is one period later. If that has passed before it can start, it is dropped: a miss. */
#include "baseline.h"
#include "clocks.h"
#include "closed_loop.h"
#include "json_program.h"
#include "time_window.h"

#include "base/thread.h"

#include <stdatomic.h>

static const double MIN_WARM_UP_S = 1;

/* At most one of the fields is set. */
typedef struct {
    closed_loop *loop;
    const baseline_session *session;
} model_client;

typedef struct {
    model_client periodic_client, long_client;
    double period_s, duration_s, settle_timeout_s;

    _Atomic double start_s; /* of the measurement; INFINITY during the warm-up */
    atomic_bool should_stop;

    /* Written by the long model's thread. */
    double long_request_count;
    decrest_status long_status;
    decrest_error long_error;
} deadline_benchmark;

static decrest_status open_client(dc_pool *pool, const char *path, bool uses_decrest,
                                  const decrest_runtime_options *options, model_client *client,
                                  decrest_error *err)
{
    return uses_decrest
               ? closed_loop_open(pool, path, options, &client->loop, err)
               : baseline_open(pool, path, options->units.items[0], 0, &client->session, err);
}

static decrest_status run_request(const model_client *client, decrest_error *err)
{
    return client->loop ? closed_loop_step(client->loop, err)
                        : baseline_run_and_discard(client->session, err);
}

static bool is_settled(const model_client *client)
{
    return !client->loop ||
           decrest_settle(client->loop->runtime, 0, &(decrest_error){0}) == DECREST_OK;
}

static void *run_long_model(void *argument)
{
    deadline_benchmark *benchmark = argument;
    while (!benchmark->should_stop && benchmark->long_status == DECREST_OK) {
        double run_start_s = dc_now_s();
        benchmark->long_status = run_request(&benchmark->long_client, &benchmark->long_error);
        double start_s = benchmark->start_s;
        time_window window = {.start_s = start_s, .end_s = start_s + benchmark->duration_s};
        benchmark->long_request_count +=
            time_window_compute_overlap(window, run_start_s, dc_now_s());
    }
    return NULL;
}

/* Runs frames until both models have settled. *settle_s is INFINITY after a timeout. */
static decrest_status warm_up(const deadline_benchmark *benchmark, double *settle_s,
                              decrest_error *err)
{
    double start_s = dc_now_s(), elapsed_s = 0;
    bool is_periodic_settled = false, is_long_settled = false;
    *settle_s = INFINITY;
    while (elapsed_s < (isinf(*settle_s) ? benchmark->settle_timeout_s : MIN_WARM_UP_S)) {
        double next_frame_s = dc_now_s() + benchmark->period_s;
        DC_TRY(run_request(&benchmark->periodic_client, err));
        is_periodic_settled = is_periodic_settled || is_settled(&benchmark->periodic_client);
        is_long_settled = is_long_settled || is_settled(&benchmark->long_client);
        sleep_until(next_frame_s);
        elapsed_s = dc_now_s() - start_s;
        if (is_periodic_settled && is_long_settled)
            *settle_s = fmin(*settle_s, elapsed_s);
    }
    return DECREST_OK;
}

static decrest_status run_frames(deadline_benchmark *benchmark, json_t *result, decrest_error *err)
{
    double settle_s;
    DC_TRY(warm_up(benchmark, &settle_s, err));
    json_t *latencies_s = json_array();
    long frame_count = lround(benchmark->duration_s / benchmark->period_s);
    json_object_set_new(result, "settle_s", json_program_encode_number(settle_s));
    json_object_set_new(result, "frame_count", json_integer(frame_count));
    json_object_set_new(result, "latencies_s", latencies_s);
    double start_s = benchmark->start_s = dc_now_s();
    for (long i = 0; i < frame_count; i++) {
        double scheduled_s = start_s + (double)i * benchmark->period_s;
        if (dc_now_s() >= scheduled_s + benchmark->period_s)
            continue;
        sleep_until(scheduled_s);
        DC_TRY(run_request(&benchmark->periodic_client, err));
        json_array_append_new(latencies_s, json_real(dc_now_s() - scheduled_s));
    }
    sleep_until(start_s + benchmark->duration_s);
    return DECREST_OK;
}

static decrest_status run_benchmark(dc_pool *pool, json_t *parameters, json_t *result,
                                    decrest_error *err)
{
    deadline_benchmark benchmark = {.start_s = INFINITY};
    const char *periodic_path, *long_path = NULL, *unit_name;
    int uses_decrest;
    DC_TRY(json_program_unpack(parameters, err, "{ss s?s ss sb sF sF sF}", "periodic_model",
                               &periodic_path, "long_model", &long_path, "unit", &unit_name,
                               "uses_decrest", &uses_decrest, "period_s", &benchmark.period_s,
                               "duration_s", &benchmark.duration_s, "settle_timeout_s",
                               &benchmark.settle_timeout_s));
    decrest_runtime_options long_options = {.units = {&unit_name, 1}, .no_cache = true};
    decrest_runtime_options periodic_options = long_options;
    periodic_options.priority = 1;
    periodic_options.deadline_s = benchmark.period_s;
    periodic_options.governor.rate_hz = 1 / benchmark.period_s;
    DC_TRY(open_client(pool, periodic_path, uses_decrest, &periodic_options,
                       &benchmark.periodic_client, err));
    if (!long_path)
        return run_frames(&benchmark, result, err);

    pthread_t long_thread;
    DC_TRY(open_client(pool, long_path, uses_decrest, &long_options, &benchmark.long_client, err));
    DC_CHECK_ALLOC(dc_thread_start(&long_thread, run_long_model, &benchmark));
    decrest_status status = run_frames(&benchmark, result, err);
    benchmark.should_stop = true;
    pthread_join(long_thread, NULL);
    DC_TRY(status);
    *err = benchmark.long_error;
    json_object_set_new(result, "long_rate_per_s",
                        json_real(benchmark.long_request_count / benchmark.duration_s));
    return benchmark.long_status;
}

int main(int argc, char **argv)
{
    return json_program_run(argc, argv, run_benchmark);
}
