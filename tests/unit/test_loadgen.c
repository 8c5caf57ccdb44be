/* The load generator: the check of the summed peak current, the ordering of spans (executions of
 * subgraphs) from several threads, and workloads of several models. */
#include "base/thread.h"
#include "loadgen/current_meter.h"
#include "loadgen/history.h"
#include "loadgen/span_queue.h"
#include "support.h"

#include <decrest/report.h>

static dc_model_span make_span(uint32_t model_index, uint32_t unit_index, double start_s,
                               double end_s, double peak_a, double limit_a)
{
    return (dc_model_span){
        .span = {.start_s = start_s, .end_s = end_s, .peak_a = peak_a, .current_limit_a = limit_a},
        .model_index = model_index,
        .unit_index = unit_index,
    };
}

#define CHECK_SPANS(f, ...)                                                                        \
    check_spans(f, (dc_model_span[]){__VA_ARGS__}, DC_ARRAY_SIZE(((dc_model_span[]){__VA_ARGS__})))

static decrest_current_check check_spans(fixture *f, const dc_model_span *spans, size_t span_count)
{
    dc_current_meter meter;
    dc_current_meter_init(&meter, f->pool);
    for (size_t i = 0; i < span_count; i++) {
        while (dc_current_meter_end_span(&meter, spans[i].span.start_s))
            continue;
        assert_ok(f, dc_current_meter_start_span(&meter, &spans[i], &f->err));
    }
    return meter.check;
}

static void test_overlap_over_the_limit_is_counted(void **state)
{
    decrest_current_check check =
        CHECK_SPANS(*state, make_span(0, 0, 0, 2, 2.5, 3), make_span(1, 0, 1, 3, 2.5, 3));
    assert_int_equal(check.overlap_count, 1);
    assert_int_equal(check.over_limit_count, 1);
    assert_int_equal(check.solo_over_limit_count, 0);
    assert_near(check.max_overlap_peak_a, 5, 0);
    assert_near(check.min_limit_a, 3, 0);
}

static void test_adjacent_spans_do_not_overlap(void **state)
{
    decrest_current_check check =
        CHECK_SPANS(*state, make_span(0, 0, 0, 1, 2.5, 3), make_span(1, 0, 1, 2, 2.5, 3));
    assert_int_equal(check.overlap_count, 0);
    assert_near(check.max_overlap_peak_a, 0, 0);
    assert_near(check.max_peak_a, 2.5, 0);
}

static void test_replicas_count_once_and_units_separately(void **state)
{
    decrest_current_check check =
        CHECK_SPANS(*state, make_span(0, 0, 0, 5, 1, 3), make_span(0, 0, 1, 5, 2, 3),
                    make_span(0, 0, 2, 5, 1.5, 3), make_span(0, 1, 3, 5, 0.5, 3));
    assert_int_equal(check.overlap_count, 1);
    assert_int_equal(check.over_limit_count, 0);
    assert_near(check.max_peak_a, 2.5, 0);
}

static void test_limit_is_that_of_the_starting_span(void **state)
{
    decrest_current_check check =
        CHECK_SPANS(*state, make_span(0, 0, 0, 4, 0.1, INFINITY), make_span(1, 0, 1, 2, 0.2, 0.3),
                    make_span(1, 0, 3, 4, 0.2, 0.25), make_span(1, 0, 5, 6, 0.2, 0.15));
    assert_int_equal(check.overlap_count, 2);
    assert_int_equal(check.over_limit_count, 1); /* 0.1 + 0.2 exceeds 0.3 only by rounding */
    assert_int_equal(check.solo_over_limit_count, 1);
    assert_near(check.min_limit_a, 0.15, 0);
}

enum { MODEL_COUNT = 3, UNIT_COUNT = 2 };

static void test_meter_matches_brute_force(void **state)
{
    for (fixture *f = *state; next_seed(f, 50);) {
        dc_model_span spans[60];
        size_t over_limit_count = 0;
        double max_peak_a = 0;
        for (size_t i = 0; i < DC_ARRAY_SIZE(spans); i++) {
            double start_s = (double)i;
            uint32_t group_index = dc_random_below(&f->random, MODEL_COUNT * UNIT_COUNT);
            double end_s = start_s + 1 + dc_random_below(&f->random, 8);
            spans[i] = make_span(group_index / UNIT_COUNT, group_index % UNIT_COUNT, start_s, end_s,
                                 0.1 + dc_random_uniform(&f->random), 2);
            double peaks_a[MODEL_COUNT * UNIT_COUNT] = {0}, sum_a = 0;
            for (const dc_model_span *span = spans; span <= &spans[i]; span++) {
                double *peak_a = &peaks_a[span->model_index * UNIT_COUNT + span->unit_index];
                if (span->span.end_s > start_s)
                    *peak_a = fmax(*peak_a, span->span.peak_a);
            }
            for (size_t j = 0; j < DC_ARRAY_SIZE(peaks_a); j++)
                sum_a += peaks_a[j];
            over_limit_count += sum_a > 2;
            max_peak_a = fmax(max_peak_a, sum_a);
        }
        decrest_current_check check = check_spans(f, spans, DC_ARRAY_SIZE(spans));
        assert_int_equal(check.over_limit_count, over_limit_count);
        assert_near(check.max_peak_a, max_peak_a, 1e-12);
    }
}

static void test_current_history_has_no_gaps(void **state)
{
    fixture *f = *state;
    decrest_current_history *history = dc_current_history_new(f->pool);
    dc_current_history_add(history, &(dc_current_level){.time_s = 10, .limit_a = INFINITY}, 11, 10);
    dc_current_history_add(history, &(dc_current_level){.time_s = 11, .peak_a = 2, .limit_a = 3},
                           110, 10);
    assert_near(history->peak_a.step_s, 0.004, 0);
    for (size_t i = 0; i < history->peak_a.count; i++)
        if (i < 249 || i > 251)
            assert_near(history->peak_a.high[i], i < 250 ? 0 : 2, 0);
    assert_true(isnan(history->limit_a.high[100]));
    assert_near(history->limit_a.high[20000], 3, 0);
}

static dc_span_batch pop_batch(fixture *f, dc_span_queue *queue, double timeout_s)
{
    dc_span_batch batch;
    assert_ok(f, dc_span_queue_pop(queue, timeout_s, &batch, &f->err));
    return batch;
}

static void push_span(dc_span_queue *queue, double start_s)
{
    dc_model_span span = make_span(0, 0, start_s, start_s + 1, 0, 0);
    dc_span_queue_push(queue, &span);
}

static void test_queue_holds_spans_until_the_lowest_watermark_passes(void **state)
{
    fixture *f = *state;
    dc_span_queue *queue = dc_span_queue_new(f->pool, 2);
    push_span(queue, 5);
    push_span(queue, 1);
    dc_span_queue_set_watermark(queue, 0, INFINITY);
    assert_int_equal(pop_batch(f, queue, 0).span_count, 0);

    dc_span_queue_set_watermark(queue, 1, 3);
    dc_span_batch batch = pop_batch(f, queue, 0);
    assert_int_equal(batch.span_count, 1);
    assert_near(batch.spans[0].span.start_s, 1, 0);
    assert_false(batch.is_last);

    push_span(queue, 3);
    dc_span_queue_set_watermark(queue, 1, INFINITY);
    batch = pop_batch(f, queue, INFINITY);
    assert_int_equal(batch.span_count, 2);
    assert_near(batch.spans[0].span.start_s, 3, 0);
    assert_near(batch.spans[1].span.start_s, 5, 0);
    assert_true(batch.is_last);
}

enum { SPANS_PER_PRODUCER = 20000 };

typedef struct {
    dc_span_queue *queue;
    size_t index;
    pthread_t thread;
} span_producer;

/* Together the producers push each integer start time once. */
static void *produce_spans(void *argument)
{
    span_producer *producer = argument;
    for (size_t i = 0; i < SPANS_PER_PRODUCER; i++) {
        double start_s = (double)(i * MODEL_COUNT + producer->index);
        dc_span_queue_set_watermark(producer->queue, producer->index, start_s);
        push_span(producer->queue, start_s);
    }
    dc_span_queue_set_watermark(producer->queue, producer->index, INFINITY);
    return NULL;
}

static void test_queue_orders_concurrent_producers_without_loss(void **state)
{
    fixture *f = *state;
    dc_span_queue *queue = dc_span_queue_new(f->pool, MODEL_COUNT);
    span_producer producers[MODEL_COUNT];
    for (size_t i = 0; i < MODEL_COUNT; i++) {
        producers[i] = (span_producer){.queue = queue, .index = i};
        assert_true(dc_thread_start(&producers[i].thread, produce_spans, &producers[i]));
    }
    size_t span_count = 0, misplaced_count = 0;
    for (dc_span_batch batch = {0}; !batch.is_last;) {
        batch = pop_batch(f, queue, INFINITY);
        for (size_t i = 0; i < batch.span_count; i++)
            misplaced_count += batch.spans[i].span.start_s != (double)span_count++;
    }
    for (size_t i = 0; i < MODEL_COUNT; i++)
        pthread_join(producers[i].thread, NULL);
    assert_int_equal(span_count, MODEL_COUNT * SPANS_PER_PRODUCER);
    assert_int_equal(misplaced_count, 0);
}

static void test_workload_has_a_result_for_each_model(void **state)
{
    fixture *f = *state;
    dc_str model = build_test_model(f, "input x float32[1,4]; Relu x -> y; output y float32[1,4]");
    const char *paths[] = {"a/m.onnx", "b/m.onnx", "m-2.onnx"};
    decrest_workload_model models[MODEL_COUNT];
    decrest_strings units = STRINGS("cpu");
    for (uint32_t i = 0; i < MODEL_COUNT; i++)
        models[i] = (decrest_workload_model){
            .runtime = {.units = units, .no_cache = true, .in_flight = i + 1},
            .path = write_test_file(f, paths[i], model),
            .request_count = 1000 * (i + 1),
        };
    decrest_workload_options options = {.models = models, .model_count = MODEL_COUNT};
    decrest_workload_result *result;
    assert_ok(f, decrest_workload_run(&options, &result, &f->err));
    assert_true(dc_pool_adopt_result(f->pool, result));
    assert_int_equal(result->served_count, 6000);
    const char *expected_names[] = {"m-1", "m-2-2", "m-2-3"};
    for (size_t i = 0; i < MODEL_COUNT; i++) {
        assert_string_equal(result->models[i].name, expected_names[i]);
        assert_int_equal(result->models[i].served_count, models[i].request_count);
        assert_int_equal(result->models[i].runtime.units[0].runs, models[i].request_count);
    }
    assert_fails(f, decrest_workload_result_write_report(result, "", "out.html", &f->err),
                 DECREST_BAD_ARGUMENT, "set options.records_history");
}

static void test_invalid_workloads_are_rejected(void **state)
{
    fixture *f = *state;
    decrest_workload_result *result;
    assert_fails(f, decrest_workload_run(NULL, &result, &f->err), DECREST_BAD_ARGUMENT,
                 "no models");
    decrest_workload_model models[2] = {{.path = "a.onnx"}};
    decrest_workload_options options = {.models = models, .model_count = 2};
    assert_fails(f, decrest_workload_run(&options, &result, &f->err), DECREST_BAD_ARGUMENT,
                 "the path of model 2 is NULL");
    models[1] = (decrest_workload_model){.path = "b.onnx", .rate_hz = -1};
    assert_fails(f, decrest_workload_run(&options, &result, &f->err), DECREST_BAD_ARGUMENT,
                 "b.onnx: options.rate_hz is -1 Hz");
    options.duration_s = NAN;
    assert_fails(f, decrest_workload_run(&options, &result, &f->err), DECREST_BAD_ARGUMENT,
                 "options.duration_s is");
    assert_null(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_overlap_over_the_limit_is_counted),
        TEST(test_adjacent_spans_do_not_overlap),
        TEST(test_replicas_count_once_and_units_separately),
        TEST(test_limit_is_that_of_the_starting_span),
        TEST(test_meter_matches_brute_force),
        TEST(test_current_history_has_no_gaps),
        TEST(test_queue_holds_spans_until_the_lowest_watermark_passes),
        TEST(test_queue_orders_concurrent_producers_without_loss),
        TEST(test_workload_has_a_result_for_each_model),
        TEST(test_invalid_workloads_are_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
