/* The measured phase of a load test. The drivers' threads submit the requests, while the calling
 * thread consumes their spans (executions of subgraphs) and then computes the statistics. */
#include "base/quantile.h"
#include "loadgen/driver_threads.h"
#include "loadgen/load_test.h"
#include "loadgen/timeline.h"

#include <math.h>

/* The longest wait between checks for cancellation. */
static const double POLL_INTERVAL_S = 0.1;

typedef struct {
    double start_s;
    dc_span_queue *queue;
    dc_current_meter meter;
    dc_timeline *timeline;                    /* may be NULL */
    decrest_current_history *current_history; /* may be NULL */
} span_consumer;

/* Records the change from `previous_level` to the meter's level. */
static decrest_status record_level(span_consumer *consumer, dc_current_level previous_level,
                                   decrest_error *err)
{
    const dc_current_level *level = &consumer->meter.level;
    if (consumer->current_history)
        dc_current_history_add(consumer->current_history, &previous_level, level->time_s,
                               consumer->start_s);
    if (!consumer->timeline ||
        (level->peak_a == previous_level.peak_a && level->limit_a == previous_level.limit_a))
        return DECREST_OK;
    return dc_timeline_add_level(consumer->timeline, level, err);
}

static decrest_status end_spans(span_consumer *consumer, double until_s, decrest_error *err)
{
    for (;;) {
        dc_current_level previous_level = consumer->meter.level;
        if (!dc_current_meter_end_span(&consumer->meter, until_s))
            return DECREST_OK;
        DC_TRY(record_level(consumer, previous_level, err));
    }
}

static decrest_status consume_span(span_consumer *consumer, const dc_model_span *span,
                                   decrest_error *err)
{
    DC_TRY(end_spans(consumer, span->span.start_s, err));
    dc_current_level previous_level = consumer->meter.level;
    DC_TRY(dc_current_meter_start_span(&consumer->meter, span, err));
    DC_TRY(record_level(consumer, previous_level, err));
    return consumer->timeline ? dc_timeline_add_span(consumer->timeline, span, err) : DECREST_OK;
}

/* Returns when every driver has finished. */
static decrest_status consume_spans(span_consumer *consumer, const decrest_observer *observer,
                                    decrest_error *err)
{
    for (dc_span_batch batch = {0}; !batch.is_last;) {
        DC_TRY(dc_check_cancelled(observer, err));
        DC_TRY(dc_span_queue_pop(consumer->queue, POLL_INTERVAL_S, &batch, err));
        for (size_t i = 0; i < batch.span_count; i++)
            DC_TRY(consume_span(consumer, &batch.spans[i], err));
    }
    return end_spans(consumer, INFINITY, err);
}

static decrest_status inspect_runtime(dc_pool *pool, decrest_runtime *runtime,
                                      decrest_runtime_report **report, decrest_error *err)
{
    DC_TRY(decrest_inspect(runtime, report, err));
    DC_CHECK_ALLOC(dc_pool_adopt_result(pool, *report));
    return DECREST_OK;
}

static decrest_status prepare_recording(dc_load_test *test, span_consumer *consumer,
                                        decrest_error *err)
{
    const decrest_workload_options *options = test->options;
    dc_pool *pool = test->call->scratch_pool, *result_pool = test->call->result_pool;
    DC_CHECK_ALLOC(consumer->queue = dc_span_queue_new(pool, options->model_count));
    dc_current_meter_init(&consumer->meter, pool);
    if (options->records_history)
        DC_CHECK_ALLOC(consumer->current_history = dc_current_history_new(result_pool));
    for (size_t i = 0; i < options->model_count; i++) {
        dc_load_driver *driver = &test->drivers[i];
        decrest_runtime_report *report;
        DC_TRY(inspect_runtime(pool, driver->runtime, &report, err));
        driver->initial_report = report;
        driver->span_queue = consumer->queue;
        test->results[i].runtime = *report; /* the timeline needs the units' names */
        if (options->records_history) {
            DC_CHECK_ALLOC(driver->recorder = DC_NEW(pool, dc_history_recorder, 1));
            DC_TRY(dc_history_recorder_init(driver->recorder, result_pool, driver->runtime, report,
                                            err));
        }
    }
    if (options->timeline_path)
        DC_TRY(dc_timeline_open(pool, options->timeline_path, test->results, options->model_count,
                                &consumer->timeline, err));
    return DECREST_OK;
}

static void start_clocks(const dc_load_test *test, span_consumer *consumer)
{
    consumer->start_s = consumer->meter.level.time_s = decrest_now_s();
    if (consumer->timeline)
        dc_timeline_set_origin(consumer->timeline, consumer->start_s);
    for (size_t i = 0; test->options->records_history && i < test->options->model_count; i++)
        test->drivers[i].recorder->start_s = consumer->start_s;
}

static void subtract_counters(decrest_runtime_report *final_report,
                              const decrest_runtime_report *initial_report)
{
    decrest_unit_report *units = (decrest_unit_report *)final_report->units;
    final_report->plan_changes -= initial_report->plan_changes;
    final_report->copied_bytes -= initial_report->copied_bytes;
    for (size_t i = 0; i < final_report->unit_count; i++) {
        units[i].runs -= initial_report->units[i].runs;
        units[i].busy_s -= initial_report->units[i].busy_s;
    }
}

static double get_latency_quantile(const dc_load_driver *driver, double fraction)
{
    size_t count = driver->latencies_s.count;
    if (!count)
        return NAN;
    return driver->latencies_s
        .items[dc_get_quantile_index(count, fraction, DC_QUANTILE_INVERTED_CDF)];
}

/* Keeps result->name. Sorts driver->latencies_s. */
static decrest_status compute_model_result(dc_pool *result_pool, dc_load_driver *driver,
                                           decrest_loadgen_result *result, decrest_error *err)
{
    decrest_runtime_report *report;
    DC_TRY(inspect_runtime(result_pool, driver->runtime, &report, err));
    subtract_counters(report, driver->initial_report);
    if (driver->latencies_s.count)
        dc_sort_doubles(driver->latencies_s.items, driver->latencies_s.count);

    const decrest_loadgen_options *options = &driver->options;
    *result = (decrest_loadgen_result){
        .in_flight = options->runtime.in_flight,
        .rate_hz = options->rate_hz,
        .deadline_s = options->runtime.deadline_s,
        .served_count = driver->counts.served,
        .dropped_count = driver->counts.dropped,
        .delayed_count = driver->counts.delayed,
        .throughput_per_s = (double)driver->counts.served / driver->elapsed_s,
        .p50_latency_s = get_latency_quantile(driver, 0.5),
        .p90_latency_s = get_latency_quantile(driver, 0.9),
        .p99_latency_s = get_latency_quantile(driver, 0.99),
        .max_latency_s = get_latency_quantile(driver, 1),
        .runtime = *report,
        .advice = decrest_runtime_advice(driver->runtime, NULL),
        .history = driver->recorder ? driver->recorder->history : NULL,
        .name = result->name,
        .priority = options->runtime.priority,
        .failed_count = driver->counts.failed,
    };
    for (size_t i = 0; result->deadline_s > 0 && i < driver->latencies_s.count; i++)
        result->missed_deadline_count += driver->latencies_s.items[i] > result->deadline_s;
    return DECREST_OK;
}

static decrest_status compute_results(const dc_load_test *test, decrest_error *err)
{
    decrest_workload_result *total = test->result;
    for (size_t i = 0; i < test->options->model_count; i++) {
        decrest_loadgen_result *result = &test->results[i];
        DC_TRY(compute_model_result(test->call->result_pool, &test->drivers[i], result, err));

        /* A model's time includes its last period, which may extend far beyond the duration. */
        double duration_s = test->drivers[i].options.duration_s;
        total->elapsed_s = fmax(total->elapsed_s, fmin(test->drivers[i].elapsed_s,
                                                       duration_s > 0 ? duration_s : INFINITY));
        total->served_count += result->served_count;
        total->dropped_count += result->dropped_count;
        total->failed_count += result->failed_count;
        total->missed_deadline_count += result->missed_deadline_count;
    }
    total->throughput_per_s = (double)total->served_count / total->elapsed_s;
    return DECREST_OK;
}

static decrest_status save_outputs(dc_load_test *test, decrest_error *err)
{
    for (size_t i = 0; i < test->options->model_count; i++) {
        const dc_load_driver *driver = &test->drivers[i];
        if (driver->options.output_directory && !driver->counts.failed)
            DC_TRY(decrest_save_outputs(driver->runtime, driver->options.output_directory,
                                        &driver->outputs, err));
    }
    return DECREST_OK;
}

decrest_status dc_load_test_measure(dc_load_test *test, decrest_error *err)
{
    span_consumer consumer = {0};
    DC_TRY(prepare_recording(test, &consumer, err));
    dc_report_progress(&test->options->observer, "Serving the requests");
    start_clocks(test, &consumer);

    dc_driver_threads *threads;
    DC_TRY(dc_driver_threads_start(test->call->scratch_pool, test->drivers,
                                   test->options->model_count, consumer.start_s, &threads, err));
    decrest_status status = consume_spans(&consumer, &test->options->observer, err);
    DC_TRY(dc_driver_threads_join(threads, &test->failed_driver, err));
    DC_TRY(status);

    test->result->elapsed_s = decrest_now_s() - consumer.start_s;
    test->result->current = consumer.meter.check;
    test->result->current.history = consumer.current_history;
    DC_TRY(compute_results(test, err));
    DC_TRY(save_outputs(test, err));
    return consumer.timeline ? dc_timeline_commit(consumer.timeline, err) : DECREST_OK;
}
