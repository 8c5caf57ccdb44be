/* The warm-up of a load test. A runtime tunes its plan (the placement of the model on compute
 * units) on the requests that it serves, so the warm-up applies the load that will be measured. */
#include "base/options.h"
#include "loadgen/driver_threads.h"
#include "loadgen/load_test.h"

static const double LOADED_POLL_INTERVAL_S = 0.01, IDLE_POLL_INTERVAL_S = 0.1;

/* Tuning may continue for as long as requests arrive, so the load stops after this time. */
static const double MAX_LOADED_DURATION_S = 60;

/* Returns whether every runtime has settled. One that has is not polled again, since that would
 * restart its tuning. */
static bool poll_runtimes(const dc_load_test *test)
{
    size_t settled_count = 0;
    for (size_t i = 0; i < test->options->model_count; i++) {
        dc_load_driver *driver = &test->drivers[i];
        decrest_error ignored_error;
        if (driver->has_run_shapes && !driver->is_settled)
            driver->is_settled = decrest_settle(driver->runtime, 0, &ignored_error) != DECREST_BUSY;
        settled_count += driver->is_settled;
    }
    return settled_count == test->options->model_count;
}

static decrest_status wait_under_load(const dc_load_test *test, dc_driver_threads *threads,
                                      decrest_error *err)
{
    const decrest_observer *observer = &test->options->observer;
    double start_s = decrest_now_s();
    bool is_reported = false;
    while (!dc_driver_threads_wait_for_failure(threads, LOADED_POLL_INTERVAL_S) &&
           !poll_runtimes(test)) {
        DC_TRY(dc_check_cancelled(observer, err));
        double elapsed_s = decrest_now_s() - start_s;
        if (elapsed_s > MAX_LOADED_DURATION_S)
            break;
        if (!is_reported && elapsed_s > IDLE_POLL_INTERVAL_S) {
            is_reported = true;
            dc_report_progress(observer, "Profiling the units (%s skips this wait)",
                               DC_OPTION(skips_warmup));
        }
    }
    return DECREST_OK;
}

static decrest_status wait_until_idle(const dc_load_test *test, dc_load_driver *driver,
                                      decrest_error *err)
{
    decrest_status status;
    while ((status = dc_load_driver_drain(driver, err)) == DECREST_BUSY)
        DC_TRY(dc_check_cancelled(&test->options->observer, err));
    DC_TRY(status);
    while (!driver->is_settled &&
           (status = decrest_settle(driver->runtime, IDLE_POLL_INTERVAL_S, err)) == DECREST_BUSY)
        DC_TRY(dc_check_cancelled(&test->options->observer, err));
    return status;
}

decrest_status dc_load_test_warm_up(dc_load_test *test, decrest_error *err)
{
    dc_driver_threads *threads;
    DC_TRY(dc_driver_threads_start(test->call->scratch_pool, test->drivers,
                                   test->options->model_count, 0, &threads, err));
    decrest_status status = wait_under_load(test, threads, err);
    DC_TRY(dc_driver_threads_join(threads, &test->failed_driver, err));
    for (size_t i = 0; status == DECREST_OK && i < test->options->model_count; i++)
        status = wait_until_idle(test, &test->drivers[i], err);
    return status;
}
