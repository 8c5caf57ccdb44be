/* Measures the CPU cost of the governor, the runtime's power and thermal controller. With "gpu", it
 * also measures how closely the governor holds a power limit, which requires a GPU energy counter.
 *
 *     bench_power MODEL [gpu]
 */
#include "clocks.h"
#include "closed_loop.h"

#include <math.h>
#include <stdio.h>

static const double LIMIT_FRACTION = 0.8, SETTLING_S = 12, MEASURING_S = 15;

typedef struct {
    double power_w, throughput_per_s;
} power_measurement;

/* Reads the GPU's energy counter, which is independent of the governor's estimate. */
static decrest_status read_energy(double *energy_j, double *time_s, decrest_error *err)
{
    decrest_conditions conditions;
    DC_TRY(decrest_conditions_read(NULL, &conditions, err));
    *time_s = decrest_now_s();
    *energy_j = conditions.units[DECREST_GPU].energy_j;
    return isnan(*energy_j) ? dc_fail(err, DECREST_MISSING, "no GPU has an energy counter")
                            : DECREST_OK;
}

/* Submits a request every `interval_s` for `duration_s`, waiting whenever all are in flight. */
static decrest_status submit_requests(decrest_runtime *runtime, double interval_s,
                                      double duration_s, double *request_count, decrest_error *err)
{
    double due_s = decrest_now_s(), end_s = due_s + duration_s;
    decrest_request *request;
    for (*request_count = 0; decrest_now_s() < end_s; ++*request_count) {
        due_s += interval_s;
        sleep_until(due_s);
        if (decrest_acquire(runtime, 0, &request, err) != DECREST_OK)
            DC_TRY(decrest_collect(runtime, INFINITY, &request, err));
        DC_TRY(decrest_submit(runtime, request, err));
    }
    return DECREST_OK;
}

static decrest_status measure_power(decrest_runtime *runtime, double limit_w, double interval_s,
                                    power_measurement *measurement, decrest_error *err)
{
    double request_count, start_j, start_s, end_j, end_s;
    DC_TRY(decrest_govern(runtime, DECREST_AUTO, 0, limit_w, err));
    DC_TRY(submit_requests(runtime, interval_s, SETTLING_S, &request_count, err));
    DC_TRY(read_energy(&start_j, &start_s, err));
    DC_TRY(submit_requests(runtime, interval_s, MEASURING_S, &request_count, err));
    double elapsed_s = decrest_now_s() - start_s;
    DC_TRY(read_energy(&end_j, &end_s, err));
    *measurement =
        (power_measurement){(end_j - start_j) / (end_s - start_s), request_count / elapsed_s};
    return DECREST_OK;
}

static void print_power(const char *title, power_measurement measurement, double limit_w)
{
    printf("%-28s %6.1f W  %+5.1f%% of the limit  %6.1f per second\n", title, measurement.power_w,
           100 * (measurement.power_w / limit_w - 1), measurement.throughput_per_s);
}

/* The baseline is fixed-interval pacing. It runs before and after the governed run, so that the
 * temperatures are comparable, and its throughput at the limit is interpolated linearly. */
static decrest_status benchmark_power_limit(decrest_runtime *runtime, decrest_error *err)
{
    power_measurement unlimited_run, governed_run, paced_runs[2];
    DC_TRY(measure_power(runtime, 0, 0, &unlimited_run, err));
    double limit_w = LIMIT_FRACTION * unlimited_run.power_w;
    DC_TRY(
        measure_power(runtime, 0, 1 / (0.6 * unlimited_run.throughput_per_s), &paced_runs[0], err));
    DC_TRY(measure_power(runtime, limit_w, 0, &governed_run, err));
    DC_TRY(
        measure_power(runtime, 0, 1 / (1.05 * governed_run.throughput_per_s), &paced_runs[1], err));
    double slope = (paced_runs[1].throughput_per_s - paced_runs[0].throughput_per_s) /
                   (paced_runs[1].power_w - paced_runs[0].power_w);
    print_power("free-running", unlimited_run, limit_w);
    print_power("governed", governed_run, limit_w);
    print_power("paced, slower", paced_runs[0], limit_w);
    print_power("paced, faster", paced_runs[1], limit_w);
    print_power("  interpolated to the limit",
                (power_measurement){limit_w, paced_runs[0].throughput_per_s +
                                                 slope * (limit_w - paced_runs[0].power_w)},
                limit_w);
    return DECREST_OK;
}

static void benchmark_idle_cost(decrest_runtime *runtime)
{
    static const int CALL_COUNT = 1000000, IDLE_S = 20;
    double start_s = decrest_now_s();
    for (int i = 0; i < CALL_COUNT; i++)
        decrest_runtime_advice(runtime, NULL);
    printf("reading the advice           %.3f us\n",
           (decrest_now_s() - start_s) / CALL_COUNT * 1e6);
    sleep_until(decrest_now_s() + 3);
    double start_cpu_s = get_cpu_time_s();
    sleep_until(decrest_now_s() + IDLE_S);
    printf("idle process                 %.4f%% of a core\n",
           100 * (get_cpu_time_s() - start_cpu_s) / IDLE_S);
}

static decrest_status run_benchmark(dc_pool *pool, const char *path, bool uses_gpu,
                                    decrest_error *err)
{
    decrest_runtime_options options = {
        .units = {(const char *[]){uses_gpu ? "gpu" : "cpu"}, 1}, .in_flight = 4, .no_cache = true};
    closed_loop *loop;
    double settle_s;
    DC_CHECK_ALLOC(pool);
    DC_TRY(closed_loop_open(pool, path, &options, &loop, err));
    DC_TRY(closed_loop_settle(loop, INFINITY, &settle_s, err));
    benchmark_idle_cost(loop->runtime);
    return uses_gpu ? benchmark_power_limit(loop->runtime, err) : DECREST_OK;
}

int main(int argc, char **argv)
{
    decrest_error err = {.message = "usage: bench_power MODEL [gpu]"};
    dc_pool *pool = dc_pool_new(NULL);
    bool has_failed = argc < 2 || run_benchmark(pool, argv[1], argc > 2, &err) != DECREST_OK;
    if (has_failed)
        fprintf(stderr, "%s\n", err.message);
    dc_pool_free(pool);
    return has_failed;
}
