#include "loadgen/driver.h"

#include <math.h>
#include <string.h>

/* The longest wait between checks of `should_stop`. */
static const double POLL_INTERVAL_S = 0.1;

/* The driver's state for one request of the runtime's pool, which request->context points to. */
struct dc_request_slot {
    const decrest_tensor *sample; /* the one that the request's input buffers hold */
    size_t request_index;
    double submitted_s; /* INFINITY unless it is in flight */
};

static size_t count_in_flight(const dc_load_driver *driver)
{
    const dc_request_counts *counts = &driver->counts;
    return counts->offered - counts->served - counts->dropped - counts->failed;
}

/* Copies into the runtime's buffers where they exist, since they may be shared with the NPU. */
static void set_inputs(dc_load_driver *driver, size_t request_index, decrest_request *request)
{
    const decrest_samples *inputs = driver->inputs;
    const decrest_tensor *sample =
        inputs->tensors + request_index % inputs->count * inputs->tensors_each;
    if (!request->context)
        request->context = &driver->slots[driver->slot_count++];
    dc_request_slot *slot = request->context;
    for (size_t i = 0; i < request->input_count; i++) {
        if (!request->inputs[i].data)
            request->inputs[i] = sample[i];
        else if (slot->sample != sample)
            memcpy(request->inputs[i].data, sample[i].data, sample[i].size);
    }
    *slot = (dc_request_slot){
        .sample = sample, .request_index = request_index, .submitted_s = decrest_now_s()};
}

/* Requests complete in any order, so each is stored at its `sample_index`. */
static decrest_status copy_outputs(dc_load_driver *driver, const decrest_request *request,
                                   size_t sample_index, decrest_error *err)
{
    decrest_samples *outputs = &driver->outputs;
    outputs->tensors_each = request->output_count;
    if (!outputs->tensors)
        DC_CHECK_ALLOC(outputs->tensors = DC_NEW(driver->pool, decrest_tensor,
                                                 driver->inputs->count * request->output_count));
    decrest_tensor *copies =
        (decrest_tensor *)outputs->tensors + sample_index * request->output_count;
    for (size_t i = 0; i < request->output_count; i++) {
        copies[i] = request->outputs[i];
        DC_CHECK_ALLOC(copies[i].data =
                           dc_pool_copy(driver->pool, copies[i].data, copies[i].size, 1));
    }
    outputs->count++;
    return DECREST_OK;
}

static decrest_status record_request(dc_load_driver *driver, const decrest_request *request,
                                     size_t request_index, decrest_error *err)
{
    if (driver->options.output_directory && request_index < driver->inputs->count)
        DC_TRY(copy_outputs(driver, request, request_index, err));
    for (size_t i = 0; i < request->span_count; i++) {
        dc_model_span span = {
            .span = request->spans[i],
            .model_index = driver->model_index,
            .unit_index = dc_span_find_unit_index(&request->spans[i], driver->initial_report),
            .request_number = request_index + 1,
        };
        dc_span_queue_push(driver->span_queue, &span);
    }
    if (driver->recorder)
        dc_history_recorder_add(driver->recorder, request);
    DC_CHECK_ALLOC(DC_PUSH(driver->pool, driver->latencies_s, request->latency_s));
    return DECREST_OK;
}

/* Counts a request that completed with `status`, and releases it. */
static decrest_status complete_request(dc_load_driver *driver, decrest_request *request,
                                       decrest_status status, decrest_error *err)
{
    dc_request_slot *slot = request->context;
    slot->submitted_s = INFINITY;
    if (status == DECREST_OK) {
        driver->counts.served++;
        if (driver->span_queue)
            status = record_request(driver, request, slot->request_index, err);
    } else if (status == DECREST_REFUSED && driver->counts_failures) {
        if (driver->counts.failed++ == 0)
            driver->first_failure = *err;
        status = DECREST_OK;
    }
    decrest_release(driver->runtime, request);
    return status;
}

/* No span starts before its request is submitted. */
static void publish_watermark(const dc_load_driver *driver, double now_s)
{
    double watermark_s = now_s;
    for (size_t i = 0; i < driver->slot_count; i++)
        watermark_s = fmin(watermark_s, driver->slots[i].submitted_s);
    dc_span_queue_set_watermark(driver->span_queue, driver->model_index, watermark_s);
}

/* Returns DECREST_BUSY if the timeout expired. */
static decrest_status collect_request(dc_load_driver *driver, double timeout_s, decrest_error *err)
{
    decrest_request *request;
    decrest_status status = decrest_collect_any(driver->runtime, timeout_s, &request, err);
    return request ? complete_request(driver, request, status, err) : status;
}

/* Collects requests until decrest_now_s() >= `until_s` and at most `max_in_flight` are pending. */
static decrest_status collect_requests(dc_load_driver *driver, size_t max_in_flight, double until_s,
                                       decrest_error *err)
{
    while (!driver->should_stop) {
        double now_s = decrest_now_s();
        if (driver->span_queue)
            publish_watermark(driver, now_s);
        size_t in_flight_count = count_in_flight(driver);
        double timeout_s = in_flight_count > max_in_flight
                               ? POLL_INTERVAL_S
                               : fmax(fmin(until_s - now_s, POLL_INTERVAL_S), 0);

        /* Only dropping requires that every completed request is collected before the next offer.
         */
        if (timeout_s == 0 && !driver->options.runtime.drops_stale)
            break;
        decrest_status status = collect_request(driver, timeout_s, err);
        if (status != DECREST_BUSY)
            DC_TRY(status);
        else if (timeout_s == 0)
            break;
    }
    return DECREST_OK;
}

static decrest_status offer_request(dc_load_driver *driver, decrest_error *err)
{
    const decrest_runtime_options *options = &driver->options.runtime;
    size_t request_index = driver->counts.offered++;
    decrest_request *request;
    decrest_status status = decrest_acquire(driver->runtime, 0, &request, err);
    if (status == DECREST_BUSY) {
        driver->counts.dropped++; /* every pending request has started, so drop the new one */
        return DECREST_OK;
    }
    DC_TRY(status);
    driver->counts.dropped += request->was_dropped;
    set_inputs(driver, request_index, request);
    if (options->in_flight > 1 || options->drops_stale)
        return decrest_submit(driver->runtime, request, err);
    return complete_request(driver, request, decrest_run(driver->runtime, request, err), err);
}

/* Offers up to `request_count` requests. Beyond `min_request_count`, offers none after `end_s`. */
static decrest_status offer_requests(dc_load_driver *driver, double start_s, double end_s,
                                     size_t request_count, size_t min_request_count,
                                     decrest_error *err)
{
    /* Unless stale requests are dropped, wait for a free request before offering the next. */
    const decrest_loadgen_options *options = &driver->options;
    size_t max_in_flight = options->runtime.in_flight - (options->runtime.drops_stale ? 0 : 1);
    double rate_hz = options->rate_hz > 0 ? options->rate_hz : INFINITY;
    for (size_t i = 0; i < request_count; i++) {
        double scheduled_s = start_s + (double)i / rate_hz;
        if (i >= min_request_count && scheduled_s >= end_s)
            break;
        DC_TRY(collect_requests(driver, max_in_flight, scheduled_s, err));
        double now_s = decrest_now_s();
        if (driver->should_stop || (i >= min_request_count && now_s >= end_s))
            break;
        if (isfinite(rate_hz) && now_s > scheduled_s + 1 / rate_hz)
            driver->counts.delayed++;
        DC_TRY(offer_request(driver, err));
    }
    return DECREST_OK;
}

static decrest_status allocate_slots(dc_load_driver *driver, decrest_error *err)
{
    if (!driver->slots)
        DC_CHECK_ALLOC(driver->slots = DC_NEW(driver->pool, dc_request_slot,
                                              driver->options.runtime.in_flight));
    return DECREST_OK;
}

decrest_status dc_load_driver_warm_up(dc_load_driver *driver, decrest_error *err)
{
    DC_TRY(allocate_slots(driver, err));

    /* The samples from files have one shape, and each sample of noise has its own. */
    size_t shape_count = driver->options.runtime.inputs.count ? 1 : driver->inputs->count;
    for (size_t i = 0; i < shape_count && !driver->should_stop; i++) {
        DC_TRY(offer_request(driver, err));
        DC_TRY(collect_requests(driver, 0, 0, err));
    }
    driver->has_run_shapes = true;
    return offer_requests(driver, decrest_now_s(), INFINITY, SIZE_MAX, 0, err);
}

decrest_status dc_load_driver_drain(dc_load_driver *driver, decrest_error *err)
{
    while (count_in_flight(driver))
        DC_TRY(collect_request(driver, POLL_INTERVAL_S, err));
    return DECREST_OK;
}

decrest_status dc_load_driver_measure(dc_load_driver *driver, double start_s, decrest_error *err)
{
    const decrest_loadgen_options *options = &driver->options;
    double duration_s = options->duration_s > 0 ? options->duration_s : INFINITY;
    size_t min_request_count = options->output_directory ? driver->inputs->count : 1;
    driver->counts = (dc_request_counts){0};
    DC_TRY(allocate_slots(driver, err));
    DC_TRY(offer_requests(driver, start_s, start_s + duration_s, options->request_count,
                          min_request_count, err));
    DC_TRY(collect_requests(driver, 0, 0, err));

    /* The last request's period counts in full, so that the throughput never exceeds the rate. */
    double scheduled_s =
        options->rate_hz > 0 ? (double)driver->counts.offered / options->rate_hz : 0;
    driver->elapsed_s = fmax(decrest_now_s() - start_s, scheduled_s);
    return DECREST_OK;
}
