/* Outputs that are fed back as inputs through the public API, with several requests in flight and a
 * unit that fails. */
#include "runtime_fixture.h"

enum { STREAM_COUNT = 3, STEP_COUNT = 30, FAILURE_STEP = 10 };

static void submit_input(runtime_harness *harness, decrest_tensor input)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    request->inputs[0] = input;
    assert_ok(f, decrest_submit(harness->runtime, request, &f->err));
}

/* Releases the request before it returns the output. */
static decrest_tensor collect_output(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err));
    decrest_tensor output = request->outputs[0];
    decrest_release(harness->runtime, request);
    return output;
}

static decrest_tensor wrap_row(float *row)
{
    return (decrest_tensor){.rank = 2, .dims = {1, ROW_WIDTH}, .data = row, .size = ROW_BYTES};
}

static void test_streams_feed_back_outputs_across_a_unit_failure(void **state)
{
    /* The output includes the input, so an error persists in all later steps. */
    runtime_harness *harness = open_runtime(
        *state,
        "input x float32[n,32]; weight w float32[32]; Add x w -> a; Softmax a -> b; Add x b -> y;"
        "output y",
        OPTIONS(TWO_UNITS, .in_flight = STREAM_COUNT));
    float expected[STREAM_COUNT][STEP_COUNT + 1][ROW_WIDTH];
    decrest_tensor states[STREAM_COUNT];
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        memcpy(expected[i][0], harness->frames[i], ROW_BYTES);
        for (size_t step = 0; step < STEP_COUNT; step++) {
            submit_input(harness, wrap_row(expected[i][step]));
            memcpy(expected[i][step + 1], collect_output(harness).data, ROW_BYTES);
        }
        states[i] = wrap_row(harness->frames[i]);
    }

    pin_and_settle(harness, STRINGS("cpu", "aux"));
    for (size_t step = 0; step < STEP_COUNT; step++) {
        harness->should_fail[AUX_INDEX] = step >= FAILURE_STEP;
        /* The order rotates, so that a stream changes requests. */
        for (size_t i = 0; i < STREAM_COUNT; i++)
            submit_input(harness, states[(i + step) % STREAM_COUNT]);
        for (size_t i = 0; i < STREAM_COUNT; i++)
            states[(i + step) % STREAM_COUNT] = collect_output(harness);
        for (size_t i = 0; i < STREAM_COUNT; i++)
            for (size_t k = 0; k < ROW_WIDTH; k++)
                assert_near(((float *)states[i].data)[k], expected[i][step + 1][k], 1e-4);
    }
    const decrest_unit_report *aux = &get_report(harness)->units[AUX_INDEX];
    assert_at_least(aux->runs, FAILURE_STEP);
    assert_at_least(aux->failures, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_streams_feed_back_outputs_across_a_unit_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
