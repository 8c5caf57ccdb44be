/* Measures one model's request rate on default ONNX Runtime sessions, on hand-made pools of them,
 * and on decrest, in interleaved trials. engine.py describes the parameters.
 *
 * A short search measures every baseline once. Only the fastest ones, the finalists, are then
 * measured again beside decrest, so that the noise of the search does not bias the result. */
#include "caller_pool.h"
#include "clocks.h"
#include "json_program.h"
#include "output_check.h"
#include "time_window.h"

#include "base/system.h"

enum { POOL_FINALIST_COUNT = 2 };

/* A default session is a finalist if it reaches this fraction of the faster one's rate. */
static const double DEFAULT_FINALIST_FRACTION = 0.5;

typedef struct {
    const char *name;
    const char *kind; /* "default", "pool" or "decrest" */
    caller_pool callers;
    __typeof__(decrest_collect) *collect; /* NULL for a baseline */
    bool is_finalist;
    double search_rate_per_s;
    DC_LIST(double) rates_per_s; /* by round */
} throughput_config;

typedef struct {
    dc_pool *pool;
    const char *path;
    int has_defaults, has_pools, has_decrest, has_in_order, in_flight, round_count;
    double search_s, trial_s, warm_up_s, settle_timeout_s;

    const baseline_session *cpu_session, *gpu_session; /* with default options; may be NULL */
    closed_loop *loop;                                 /* NULL without has_decrest */
    DC_LIST(throughput_config) configs;
} throughput_benchmark;

/* Waits for up to 1 s until the previous trial's threads have stopped spinning. */
static void wait_until_idle(void)
{
    static const double INTERVAL_S = 0.02, MAX_IDLE_UTILIZATION = 0.25;
    double end_s = decrest_now_s() + 1, start_cpu_s;
    do {
        start_cpu_s = get_cpu_time_s();
        sleep_until(decrest_now_s() + INTERVAL_S);
    } while (get_cpu_time_s() - start_cpu_s > MAX_IDLE_UTILIZATION * INTERVAL_S &&
             decrest_now_s() < end_s);
}

static decrest_status add_default_session(throughput_benchmark *benchmark, const char *unit_name,
                                          const baseline_session **session, decrest_error *err)
{
    throughput_config config = {.name = unit_name, .kind = "default"};
    const baseline_session *new_session;
    DC_TRY(baseline_open(benchmark->pool, benchmark->path, unit_name, 0, &new_session, err));
    /* The first run compiles a GPU's shaders. */
    DC_TRY(baseline_run_and_discard(new_session, err));
    DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, config.callers, new_session));
    DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, benchmark->configs, config));
    *session = new_session;
    return DECREST_OK;
}

/* Adds a pool of the first `caller_count` of `cpu_callers`. Does nothing if that is below 1. */
static decrest_status add_pool(throughput_benchmark *benchmark, const caller_pool *cpu_callers,
                               int caller_count, int thread_count, bool has_gpu, decrest_error *err)
{
    dc_pool *pool = benchmark->pool;
    throughput_config config = {.kind = "pool"};
    if (caller_count < 1)
        return DECREST_OK;
    DC_CHECK_ALLOC(config.name = dc_format(pool, "%s%dx%d", has_gpu ? "gpu+" : "", caller_count,
                                           thread_count));
    for (int i = 0; i < caller_count; i++)
        DC_CHECK_ALLOC(DC_PUSH(pool, config.callers, cpu_callers->items[i]));
    if (has_gpu)
        DC_CHECK_ALLOC(DC_PUSH(pool, config.callers, benchmark->gpu_session));
    DC_CHECK_ALLOC(DC_PUSH(pool, benchmark->configs, config));
    return DECREST_OK;
}

/* Single-threaded callers share one session. Others need one each, since a session has a single
 * thread pool. Beside the GPU's caller, they leave it one core, two cores or half of the cores. */
static decrest_status add_pools(throughput_benchmark *benchmark, decrest_error *err)
{
    int core_count = (int)dc_system_get_core_count();
    for (int thread_count = 1; 2 * thread_count <= core_count; thread_count *= 2) {
        caller_pool callers = {0};
        const baseline_session *session = NULL;
        for (int i = 0; i < core_count / thread_count; i++) {
            if (!session || thread_count > 1)
                DC_TRY(baseline_open(benchmark->pool, benchmark->path, "cpu", thread_count,
                                     &session, err));
            DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, callers, session));
        }
        DC_TRY(add_pool(benchmark, &callers, core_count / thread_count, thread_count, false, err));
        if (!benchmark->gpu_session)
            continue;
        DC_TRY(add_pool(benchmark, &callers, (core_count - 1) / thread_count, thread_count, true,
                        err));
        if (thread_count == 1 && core_count > 4) {
            DC_TRY(add_pool(benchmark, &callers, core_count - 2, 1, true, err));
            DC_TRY(add_pool(benchmark, &callers, core_count / 2, 1, true, err));
        }
    }
    return DECREST_OK;
}

static void select_finalists(throughput_benchmark *benchmark)
{
    for (size_t i = 0; i < benchmark->configs.count; i++) {
        throughput_config *config = &benchmark->configs.items[i];
        size_t faster_count = 0;
        double max_rate_per_s = 0;
        for (size_t j = 0; j < benchmark->configs.count; j++) {
            const throughput_config *other = &benchmark->configs.items[j];
            if (strcmp(other->kind, config->kind) == 0) {
                faster_count += other->search_rate_per_s > config->search_rate_per_s;
                max_rate_per_s = fmax(max_rate_per_s, other->search_rate_per_s);
            }
        }
        config->is_finalist =
            strcmp(config->kind, "pool") == 0
                ? faster_count < POOL_FINALIST_COUNT
                : config->search_rate_per_s >= DEFAULT_FINALIST_FRACTION * max_rate_per_s;
    }
}

static decrest_status search_baselines(throughput_benchmark *benchmark, decrest_error *err)
{
    DC_TRY(add_default_session(benchmark, "cpu", &benchmark->cpu_session, err));
    decrest_status status = add_default_session(benchmark, "gpu", &benchmark->gpu_session, err);
    if (status != DECREST_MISSING)
        DC_TRY(status);
    if (benchmark->has_pools)
        DC_TRY(add_pools(benchmark, err));
    for (size_t i = 0; i < benchmark->configs.count; i++) {
        throughput_config *config = &benchmark->configs.items[i];
        bool is_default = strcmp(config->kind, "default") == 0;
        if (config->collect)
            continue;
        wait_until_idle();
        DC_TRY(caller_pool_measure_rate(benchmark->pool, &config->callers,
                                        benchmark->warm_up_s / (is_default ? 1 : 2),
                                        benchmark->search_s, &config->search_rate_per_s, err));
    }
    select_finalists(benchmark);
    return DECREST_OK;
}

static decrest_status start_decrest(throughput_benchmark *benchmark, json_t *result,
                                    decrest_error *err)
{
    decrest_runtime_options options = {.in_flight = (uint32_t)benchmark->in_flight,
                                       .no_cache = true};
    double settle_s;
    DC_TRY(closed_loop_open(benchmark->pool, benchmark->path, &options, &benchmark->loop, err));
    benchmark->loop->collect = decrest_collect_any;
    DC_TRY(closed_loop_settle(benchmark->loop, benchmark->settle_timeout_s, &settle_s, err));
    json_object_set_new(result, "open_s", json_real(benchmark->loop->open_s));
    json_object_set_new(result, "settle_s", json_program_encode_number(settle_s));

    throughput_config config = {
        .name = "any", .kind = "decrest", .collect = decrest_collect_any, .is_finalist = true};
    DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, benchmark->configs, config));
    config.name = "in order";
    config.collect = decrest_collect;
    if (benchmark->has_in_order)
        DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, benchmark->configs, config));
    return DECREST_OK;
}

typedef struct {
    time_window window;
    double request_count;
} request_counter;

static void count_request(void *context, const decrest_request *request)
{
    request_counter *counter = context;
    counter->request_count += time_window_compute_overlap(
        counter->window, request->spans[0].start_s, request->spans[request->span_count - 1].end_s);
}

static decrest_status measure_decrest_rate(const throughput_benchmark *benchmark,
                                           const throughput_config *config, double *rate_per_s,
                                           decrest_error *err)
{
    closed_loop *loop = benchmark->loop;
    loop->collect = config->collect;
    double earliest_start_s = decrest_now_s() + benchmark->warm_up_s;
    for (uint32_t i = 0; i < loop->in_flight || decrest_now_s() < earliest_start_s; i++)
        DC_TRY(closed_loop_step(loop, err));
    double start_s = decrest_now_s();
    request_counter counter = {
        .window = {.start_s = start_s, .end_s = start_s + benchmark->trial_s}};
    loop->on_completion = count_request;
    loop->context = &counter;
    while (decrest_now_s() < counter.window.end_s)
        DC_TRY(closed_loop_step(loop, err));
    DC_TRY(closed_loop_drain(loop, err));
    loop->on_completion = NULL;
    *rate_per_s = counter.request_count / benchmark->trial_s;
    return DECREST_OK;
}

static decrest_status run_round(throughput_benchmark *benchmark, decrest_error *err)
{
    for (size_t i = 0; i < benchmark->configs.count; i++) {
        throughput_config *config = &benchmark->configs.items[i];
        double rate_per_s;
        if (!config->is_finalist)
            continue;
        wait_until_idle();
        DC_TRY(config->collect ? measure_decrest_rate(benchmark, config, &rate_per_s, err)
                               : caller_pool_measure_rate(benchmark->pool, &config->callers,
                                                          benchmark->warm_up_s, benchmark->trial_s,
                                                          &rate_per_s, err));
        DC_CHECK_ALLOC(DC_PUSH(benchmark->pool, config->rates_per_s, rate_per_s));
    }
    return DECREST_OK;
}

static decrest_status add_plan(const closed_loop *loop, const char *key, json_t *result,
                               decrest_error *err)
{
    decrest_runtime_report *report;
    DC_TRY(decrest_inspect(loop->runtime, &report, err));
    json_t *segment_units = json_array(), *units = json_object();
    for (size_t i = 0; i < report->plan_count; i++)
        json_array_append_new(segment_units, json_string(report->plan[i].unit));
    for (size_t i = 0; i < report->unit_count; i++)
        json_object_set_new(units, report->units[i].name,
                            json_pack("{sI ss?}", "run_count", (json_int_t)report->units[i].runs,
                                      "error", report->units[i].trouble));
    json_object_set_new(result, key,
                        json_pack("{so so si si sI}", "segment_units", segment_units, "units",
                                  units, "cpu_worker_count", (int)report->cpu_worker_count,
                                  "cpu_thread_count", (int)report->cpu_thread_count, "change_count",
                                  (json_int_t)report->plan_changes));
    decrest_free(report);
    return DECREST_OK;
}

static decrest_status add_output_check(const throughput_benchmark *benchmark, json_t *result,
                                       decrest_error *err)
{
    output_check_result check;
    benchmark->loop->collect = decrest_collect_any;
    DC_TRY(output_check_run(benchmark->pool, benchmark->cpu_session, benchmark->loop,
                            benchmark->search_s, &check, err));
    json_object_set_new(result, "output_check",
                        json_pack("{so so sI}", "max_error",
                                  json_program_encode_number(check.max_error), "mismatch_error",
                                  json_program_encode_number(check.mismatch_error), "request_count",
                                  (json_int_t)check.request_count));
    return DECREST_OK;
}

static json_t *encode_configs(const throughput_benchmark *benchmark)
{
    json_t *configs = json_array();
    for (size_t i = 0; i < benchmark->configs.count; i++) {
        const throughput_config *config = &benchmark->configs.items[i];
        json_t *rates = json_array();
        for (size_t round_index = 0; round_index < config->rates_per_s.count; round_index++)
            json_array_append_new(rates, json_real(config->rates_per_s.items[round_index]));
        json_array_append_new(configs, json_pack("{ss ss sf so}", "name", config->name, "kind",
                                                 config->kind, "search_rate_per_s",
                                                 config->search_rate_per_s, "rates_per_s", rates));
    }
    return configs;
}

static decrest_status run_benchmark(dc_pool *pool, json_t *parameters, json_t *result,
                                    decrest_error *err)
{
    throughput_benchmark benchmark = {.pool = pool};
    DC_TRY(json_program_unpack(
        parameters, err, "{ss sb sb sb sb si si sF sF sF sF}", "model", &benchmark.path,
        "has_defaults", &benchmark.has_defaults, "has_pools", &benchmark.has_pools, "has_decrest",
        &benchmark.has_decrest, "has_in_order", &benchmark.has_in_order, "in_flight",
        &benchmark.in_flight, "round_count", &benchmark.round_count, "search_s",
        &benchmark.search_s, "trial_s", &benchmark.trial_s, "warm_up_s", &benchmark.warm_up_s,
        "settle_timeout_s", &benchmark.settle_timeout_s));
    /* decrest starts first, so that no baseline has raised the GPU's clock for it. */
    if (benchmark.has_decrest) {
        DC_TRY(start_decrest(&benchmark, result, err));
        DC_TRY(add_plan(benchmark.loop, "settled_plan", result, err));
    }
    if (benchmark.has_defaults)
        DC_TRY(search_baselines(&benchmark, err));
    for (int i = 0; i < benchmark.round_count; i++)
        DC_TRY(run_round(&benchmark, err));
    if (benchmark.has_decrest)
        DC_TRY(add_plan(benchmark.loop, "final_plan", result, err));
    if (benchmark.has_decrest && benchmark.has_defaults)
        DC_TRY(add_output_check(&benchmark, result, err));
    json_object_set_new(result, "configs", encode_configs(&benchmark));
    if (benchmark.cpu_session)
        json_object_set_new(result, "ort_version",
                            json_string(benchmark.cpu_session->session->ort->version));
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    return json_program_run(argc, argv, run_benchmark);
}
