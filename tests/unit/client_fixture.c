#include "client_fixture.h"

/* It returns an error instead of asserting, because cmocka's assertions are not thread-safe. */
static decrest_status check_request(test_client *client, const decrest_request *request,
                                    decrest_error *err)
{
    const float *actual = request->outputs->data, *expected = request->context;
    for (size_t i = 0; i < ROW_WIDTH; i++)
        if (!(fabsf(actual[i] - expected[i]) <= client->harness->tolerance))
            return dc_fail(err, DECREST_REFUSED, "output element %zu is %g; expected %g", i,
                           actual[i], expected[i]);
    for (size_t i = 0; i < request->span_count && client->span_count < MAX_CLIENT_SPAN_COUNT; i++)
        client->spans[client->span_count++] = request->spans[i];
    client->completed_count++;
    return DECREST_OK;
}

static decrest_status acquire_request(runtime_harness *harness, uint64_t frame_number,
                                      decrest_request **request, decrest_error *err)
{
    DC_TRY(decrest_acquire(harness->runtime, TIMEOUT_S, request, err));
    bind_frame((*request)->inputs, harness->frames[frame_number % FRAME_COUNT]);
    (*request)->context = harness->expected_outputs[frame_number % FRAME_COUNT];
    return DECREST_OK;
}

static decrest_status collect_request(test_client *client, decrest_request **request,
                                      decrest_error *err)
{
    runtime_harness *harness = client->harness;
    if (client->options.collects_any)
        return decrest_collect_any(harness->runtime, TIMEOUT_S, request, err);
    DC_TRY(decrest_collect(harness->runtime, TIMEOUT_S, request, err));
    if ((*request)->context != harness->expected_outputs[client->completed_count % FRAME_COUNT])
        return dc_fail(err, DECREST_REFUSED, "request %llu was collected out of order",
                       (unsigned long long)(*request)->number);
    return DECREST_OK;
}

static decrest_status send_requests(test_client *client, decrest_error *err)
{
    runtime_harness *harness = client->harness;
    const client_options *options = &client->options;
    for (uint64_t started_count = 0;;) {
        decrest_request *request;
        uint64_t pending_count = started_count - client->completed_count;
        bool has_more = !client->should_stop &&
                        (!options->request_count || started_count < options->request_count);
        if (!has_more && !pending_count)
            return DECREST_OK;
        if (has_more && pending_count < options->queue_depth) {
            DC_TRY(acquire_request(harness, started_count++, &request, err));
            DC_TRY(decrest_submit(harness->runtime, request, err));
            continue;
        }
        if (options->queue_depth) {
            DC_TRY(collect_request(client, &request, err));
        } else {
            DC_TRY(acquire_request(harness, started_count++, &request, err));
            DC_TRY(decrest_run(harness->runtime, request, err));
        }
        DC_TRY(check_request(client, request, err));
        decrest_release(harness->runtime, request);
    }
}

static void *run_client(void *argument)
{
    test_client *client = argument;
    client->error.status = send_requests(client, &client->error);
    client->has_finished = true;
    return NULL;
}

static void join_thread(test_client *client)
{
    if (client->is_started)
        pthread_join(client->thread, NULL);
    client->is_started = false;
}

static void destroy_client(void *argument)
{
    test_client *client = argument;
    client->should_stop = true;
    join_thread(client);
}

void restart_client(test_client *client)
{
    client->should_stop = client->has_finished = false;
    client->completed_count = 0;
    client->span_count = 0;
    client->is_started = dc_thread_start(&client->thread, run_client, client);
    assert_true(client->is_started);
}

test_client *start_client(runtime_harness *harness, client_options options)
{
    test_client *client = dc_pool_alloc_resource(harness->f->pool, sizeof *client, destroy_client);
    client->harness = harness;
    client->options = options;
    restart_client(client);
    return client;
}

void join_client(test_client *client)
{
    join_thread(client);
    if (client->error.status != DECREST_OK)
        fail_at(__FILE__, __LINE__, "after %llu requests: %s",
                (unsigned long long)client->completed_count, client->error.message);
}

void stop_client(test_client *client)
{
    client->should_stop = true;
    join_client(client);
}
