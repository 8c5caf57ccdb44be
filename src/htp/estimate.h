/* Estimates latency and supply current by simulating a schedule: the compiler's ordered list of ops
 * for Qualcomm's NPU (HTP). Its main thread dispatches each op to the matrix unit (such an op is a
 * tile of a layer), a vector-unit thread or the DMA unit. A pause is a low-power delay that decrest
 * inserts into a model, as a chain of Softmax ops. docs/estimate.md derives the equations. */
#ifndef DC_HTP_ESTIMATE_H
#define DC_HTP_ESTIMATE_H

#include "device/device.h"
#include "htp/schedule.h"
#include "power/profile.h"

typedef struct {
    double start_s, end_s;
} dc_time_span;

typedef struct {
    dc_time_span *op_spans; /* indexed like dc_schedule.ops */
    /* The current waveform, its metrics, and the time span (decrest_layer) of each node that has
     * ops, named by dc_node_get_layer_name. */
    decrest_profile profile;
} dc_estimate;

/* `model` is the source of `schedule`. If it is NULL, the profile has no layers. */
decrest_status dc_estimate_compute(dc_pool *pool, const dc_schedule *schedule,
                                   const dc_model *model, const dc_device *device,
                                   dc_estimate *estimate, decrest_error *err);

/* Returns the latency in seconds, and stores the times of each op of `schedule` in `spans`. */
double dc_estimate_simulate_schedule(const dc_schedule *schedule, const dc_device *device,
                                     dc_time_span *spans);

bool dc_schedule_has_quantized_tiles(const dc_schedule *schedule);

/* The 95% interval of the latency of `schedule` is latency / factor to latency * factor. */
double dc_estimate_get_latency_error_factor(const dc_schedule *schedule, const dc_device *device);

double dc_op_estimate_duration_s(const dc_device *device, const dc_op *op);

/* The duration of one step of a pause: a Softmax over `element_count` elements.
 * `element_size` is in bytes, in the model; the NPU stores wider types than 16 bits as fp16. */
double dc_estimate_softmax_step_s(const dc_device *device, double element_count,
                                  size_t element_size);

#endif
