#include "htp/estimate.h"

#include <math.h>

static const double samples_per_time_constant = 30, max_sample_count = 65536;

/* The time at which each unit finishes its queued ops. */
typedef struct {
    double main_thread_s, matrix_s, dma_s, vector_s[DC_MAX_VECTOR_THREADS];
    double latest_s;
} htp_unit_finish_times;

/* fmax is a library call, because it handles NaN; this is one instruction. */
static inline double get_max(double a, double b)
{
    return a > b ? a : b;
}

static inline double get_precision_factor(const dc_device *device, const dc_op *op)
{
    if (op->operand_bits == 8)
        return device->int8_factor;
    return op->is_quantized ? device->int16_factor : 1;
}

static inline double get_pause_factor(const dc_device *device, const dc_op *op)
{
    return op->is_pause ? device->pause_factor : 1;
}

static inline double compute_matrix_time_s(const dc_device *device, const dc_op *op)
{
    double executed_macs = op->macs + device->block_weight * op->block_adjustment_macs;
    return (executed_macs * get_precision_factor(device, op) +
            op->activation_term_count * device->activation_term_macs +
            device->matrix_overhead_macs) /
           device->matrix_macs_per_s;
}

static inline double compute_vector_time_s(const dc_device *device, const dc_op *op)
{
    double class_factor = op->kernel_class == DC_KERNEL_SOFTMAX  ? device->softmax_factor
                          : op->kernel_class == DC_KERNEL_LAYOUT ? device->layout_factor
                                                                 : 1;
    double bytes =
        (op->on_chip_bytes + op->dram_bytes) * class_factor + device->vector_overhead_bytes;
    return bytes * get_pause_factor(device, op) / device->vector_bytes_per_s;
}

static inline double compute_duration_s(const dc_device *device, const dc_op *op)
{
    double dram_s = op->dram_bytes > 0 ? op->dram_bytes / device->dram_bytes_per_s : 0;
    switch (op->unit) {
    case DC_HTP_MATRIX: return get_max(compute_matrix_time_s(device, op), dram_s);
    case DC_HTP_VECTOR:
    case DC_HTP_SCALAR: return get_max(compute_vector_time_s(device, op), dram_s);
    default: return dram_s;
    }
}

double dc_op_estimate_duration_s(const dc_device *device, const dc_op *op)
{
    return compute_duration_s(device, op);
}

double dc_estimate_softmax_step_s(const dc_device *device, double element_count,
                                  size_t element_size)
{
    double tensor_bytes = element_count * (element_size == 1 ? 1 : 2);
    dc_op step = {.unit = DC_HTP_VECTOR,
                  .is_pause = true,
                  .on_chip_bytes = 2 * tensor_bytes,
                  .kernel_class = DC_KERNEL_SOFTMAX};
    return compute_duration_s(device, &step);
}

/* Returns the charge in coulombs above the idle current, base_a. It is proportional to unpadded
 * MACs and to bytes moved. Padding, overheads and slow kernels take time, but add no charge. */
static double compute_op_charge(const dc_device *device, const dc_op *op)
{
    double dram_s = op->dram_bytes / device->dram_bytes_per_s,
           charge_coulombs = device->dram_a * dram_s;
    if (op->unit == DC_HTP_MATRIX)
        charge_coulombs += device->matrix_a * op->useful_macs * get_precision_factor(device, op) /
                           device->matrix_macs_per_s;
    if (op->unit == DC_HTP_VECTOR) {
        double bytes = (op->on_chip_bytes + op->dram_bytes) * get_pause_factor(device, op);
        charge_coulombs += device->vector_a * get_max(bytes / device->vector_bytes_per_s, dram_s) /
                           device->vector_threads;
    }
    return charge_coulombs;
}

/* Returns the finish time of the unit that runs `op`. A vector op takes the first free thread. */
static double *select_unit_finish_time(const dc_op *op, size_t thread_count,
                                       htp_unit_finish_times *finish_times)
{
    if (op->unit != DC_HTP_VECTOR)
        return op->unit == DC_HTP_MATRIX ? &finish_times->matrix_s
               : op->unit == DC_HTP_DMA  ? &finish_times->dma_s
                                         : &finish_times->main_thread_s;
    double *earliest_finish_s = finish_times->vector_s;
    for (size_t i = 1; i < thread_count; i++)
        if (finish_times->vector_s[i] < *earliest_finish_s)
            earliest_finish_s = &finish_times->vector_s[i];
    return earliest_finish_s;
}

double dc_estimate_simulate_schedule(const dc_schedule *schedule, const dc_device *device,
                                     dc_time_span *spans)
{
    htp_unit_finish_times finish_times = {0};
    size_t next_graph_index = 0, thread_count = (size_t)device->vector_threads;
    for (uint32_t i = 0; i < schedule->ops.count; i++) {
        const dc_op *op = &schedule->ops.items[i];
        if (dc_schedule_is_graph_start(schedule, next_graph_index, i)) {
            next_graph_index++;
            finish_times.main_thread_s = finish_times.latest_s + device->graph_overhead_s;
        }
        double *unit_finish_s = select_unit_finish_time(op, thread_count, &finish_times);
        double start_s = get_max(finish_times.main_thread_s, *unit_finish_s);
        for (uint32_t k = 0; k < op->dependencies.count; k++)
            start_s = get_max(start_s, spans[op->dependencies.items[k]].end_s);

        double end_s = start_s + compute_duration_s(device, op);
        spans[i] = (dc_time_span){.start_s = start_s, .end_s = end_s};
        *unit_finish_s = end_s;
        finish_times.latest_s = get_max(finish_times.latest_s, end_s);
        if (!op->is_async)
            finish_times.main_thread_s = end_s;
    }
    return finish_times.latest_s;
}

/* deltas[i] is sample i's mean current minus that of sample i - 1. A step inside a sample is split
 * between that sample and the next, which conserves the charge of arbitrarily short ops. */
static void add_current_step(double *deltas, double sample_position, double step_a)
{
    size_t index = (size_t)sample_position;
    double fraction = sample_position - (double)index;
    deltas[index] += step_a * (1 - fraction);
    deltas[index + 1] += step_a * fraction;
}

/* A first-order low-pass filter, in the periodic steady state of back-to-back inferences. */
static void apply_low_pass(const double *currents, size_t count, double time_constant_samples,
                           float *values)
{
    double gain = -expm1(-1 / time_constant_samples), state = 0;
    for (size_t i = 0; i < count; i++)
        state += gain * (currents[i] - state);
    state /= -expm1(-(double)count / time_constant_samples);
    for (size_t i = 0; i < count; i++) {
        state += gain * (currents[i] - state);
        values[i] = (float)state;
    }
}

/* device->smoothing_s is the time constant with which the supply low-pass filters the current. */
static decrest_status compute_waveform(dc_pool *pool, const dc_schedule *schedule,
                                       const dc_device *device, double latency_s,
                                       dc_estimate *estimate, decrest_error *err)
{
    size_t count = (size_t)fmin(ceil(latency_s / device->smoothing_s * samples_per_time_constant),
                                max_sample_count);
    double step_s = latency_s / (double)count, *currents = DC_NEW(pool, double, count + 2);
    float *values = DC_NEW(pool, float, count);
    DC_CHECK_ALLOC(currents && values);

    currents[0] = device->base_a;
    for (size_t i = 0; i < schedule->ops.count; i++) {
        dc_time_span span = estimate->op_spans[i];
        double duration_s = span.end_s - span.start_s;
        if (duration_s <= 0)
            continue;
        double op_current_a = compute_op_charge(device, &schedule->ops.items[i]) / duration_s;
        add_current_step(currents, span.start_s / step_s, op_current_a);
        add_current_step(currents, span.end_s / step_s, -op_current_a);
    }
    for (size_t i = 1; i < count; i++)
        currents[i] += currents[i - 1];
    apply_low_pass(currents, count, device->smoothing_s / step_s, values);
    estimate->profile = (decrest_profile){.origin = DECREST_ESTIMATED,
                                          .unit = "A",
                                          .values = values,
                                          .count = count,
                                          .step_s = step_s,
                                          .window_s = device->smoothing_s};
    return DECREST_OK;
}

/* A node's time span, and the highest-priority kind of op that contributed to it. */
typedef struct {
    dc_time_span span;
    enum { NO_OP, TRANSFER_OP, COMPUTE_OP } priority;
} node_span;

/* Weights are prefetched long before their layer runs, and spilled data is reloaded long after it,
 * so transfers count only for a node that has no other op. */
static void extend_node_span(node_span *node, const dc_op *op, dc_time_span span)
{
    node_span candidate = {.span = span,
                           .priority = op->unit == DC_HTP_DMA ? TRANSFER_OP : COMPUTE_OP};
    if (candidate.priority > node->priority)
        *node = candidate;
    else if (candidate.priority == node->priority)
        node->span = (dc_time_span){.start_s = fmin(node->span.start_s, span.start_s),
                                    .end_s = fmax(node->span.end_s, span.end_s)};
}

static decrest_status finish_profile(dc_pool *pool, const dc_schedule *schedule,
                                     const dc_model *model, dc_estimate *estimate,
                                     decrest_error *err)
{
    size_t node_count = model ? model->nodes.count : 0, layer_count = 0;
    node_span *nodes = DC_NEW(pool, node_span, node_count);
    decrest_layer *layers = DC_NEW(pool, decrest_layer, node_count);
    DC_CHECK_ALLOC(nodes && layers);
    for (size_t i = 0; node_count && i < schedule->ops.count; i++) {
        const dc_op *op = &schedule->ops.items[i];
        if (op->unit != DC_HTP_WAIT && op->node_index < node_count)
            extend_node_span(&nodes[op->node_index], op, estimate->op_spans[i]);
    }
    for (uint32_t i = 0; i < node_count; i++) {
        if (nodes[i].priority == NO_OP)
            continue;
        const char *name = dc_str_copy(pool, dc_node_get_layer_name(&model->nodes.items[i]));
        DC_CHECK_ALLOC(name);
        layers[layer_count++] = (decrest_layer){.name = name,
                                                .node = i,
                                                .start_s = nodes[i].span.start_s,
                                                .end_s = nodes[i].span.end_s};
    }
    dc_profile_compute_metrics(&estimate->profile, layers, layer_count);
    return DECREST_OK;
}

decrest_status dc_estimate_compute(dc_pool *pool, const dc_schedule *schedule,
                                   const dc_model *model, const dc_device *device,
                                   dc_estimate *estimate, decrest_error *err)
{
    const double min_latency_s = 1e-9; /* a profile has a sample, even for an empty schedule */
    DC_CHECK_ALLOC(estimate->op_spans = DC_NEW(pool, dc_time_span, schedule->ops.count));
    double latency_s =
        fmax(dc_estimate_simulate_schedule(schedule, device, estimate->op_spans), min_latency_s);
    DC_TRY(compute_waveform(pool, schedule, device, latency_s, estimate, err));
    return finish_profile(pool, schedule, model, estimate, err);
}

bool dc_schedule_has_quantized_tiles(const dc_schedule *schedule)
{
    for (size_t i = 0; i < schedule->ops.count; i++)
        if (schedule->ops.items[i].unit == DC_HTP_MATRIX && schedule->ops.items[i].is_quantized)
            return true;
    return false;
}

double dc_estimate_get_latency_error_factor(const dc_schedule *schedule, const dc_device *device)
{
    return dc_schedule_has_quantized_tiles(schedule) ? device->quantized_latency_error_factor
                                                     : device->latency_error_factor;
}
