#include "closed_loop.h"

#include <math.h>
#include <string.h>

static void close_runtime(void *memory)
{
    closed_loop *loop = memory;
    decrest_close(loop->runtime);
}

static decrest_status fill_inputs(dc_pool *pool, const closed_loop *loop, decrest_error *err)
{
    decrest_samples *samples;
    decrest_request **requests;
    DC_TRY(decrest_sample_inputs(loop->runtime, &samples, err));
    DC_CHECK_ALLOC(dc_pool_adopt_result(pool, samples));
    DC_CHECK_ALLOC(requests = DC_NEW(pool, decrest_request *, loop->in_flight));
    for (size_t request_index = 0; request_index < loop->in_flight; request_index++) {
        DC_TRY(decrest_acquire(loop->runtime, 0, &requests[request_index], err));
        for (size_t i = 0; i < samples->tensors_each; i++)
            memcpy(requests[request_index]->inputs[i].data, samples->tensors[i].data,
                   samples->tensors[i].size);
    }
    for (size_t i = 0; i < loop->in_flight; i++)
        decrest_release(loop->runtime, requests[i]);
    return DECREST_OK;
}

decrest_status closed_loop_open(dc_pool *pool, const char *path,
                                const decrest_runtime_options *options, closed_loop **loop,
                                decrest_error *err)
{
    closed_loop *new_loop;
    DC_CHECK_ALLOC(*loop = new_loop =
                       dc_pool_alloc_resource(pool, sizeof *new_loop, close_runtime));
    new_loop->in_flight = options->in_flight ? options->in_flight : 1;
    new_loop->collect = decrest_collect;
    double start_s = decrest_now_s();
    DC_TRY(decrest_open(&(decrest_source){.path = path}, options, &new_loop->runtime, err));
    new_loop->open_s = decrest_now_s() - start_s;
    return fill_inputs(pool, new_loop, err);
}

static void finish_request(const closed_loop *loop, decrest_request *request)
{
    if (loop->on_completion)
        loop->on_completion(loop->context, request);
    decrest_release(loop->runtime, request);
}

decrest_status closed_loop_collect(closed_loop *loop, decrest_error *err)
{
    decrest_request *request;
    DC_TRY(loop->collect(loop->runtime, INFINITY, &request, err));
    loop->pending_count--;
    finish_request(loop, request);
    return DECREST_OK;
}

decrest_status closed_loop_step(closed_loop *loop, decrest_error *err)
{
    decrest_request *request;
    if (loop->in_flight == 1) {
        DC_TRY(decrest_acquire(loop->runtime, 0, &request, err));
        DC_TRY(decrest_run(loop->runtime, request, err));
        finish_request(loop, request);
        return DECREST_OK;
    }
    for (; loop->pending_count < loop->in_flight; loop->pending_count++) {
        DC_TRY(decrest_acquire(loop->runtime, 0, &request, err));
        DC_TRY(decrest_submit(loop->runtime, request, err));
    }
    return closed_loop_collect(loop, err);
}

decrest_status closed_loop_drain(closed_loop *loop, decrest_error *err)
{
    while (loop->pending_count > 0)
        DC_TRY(closed_loop_collect(loop, err));
    return DECREST_OK;
}

decrest_status closed_loop_settle(closed_loop *loop, double timeout_s, double *settle_s,
                                  decrest_error *err)
{
    double start_s = decrest_now_s();
    decrest_status status;
    do {
        DC_TRY(closed_loop_step(loop, err));
        status = decrest_settle(loop->runtime, 0, err);
        *settle_s = decrest_now_s() - start_s;
    } while (status == DECREST_BUSY && *settle_s < timeout_s);
    if (status == DECREST_BUSY)
        *settle_s = INFINITY;
    else
        DC_TRY(status);
    return closed_loop_drain(loop, err);
}
