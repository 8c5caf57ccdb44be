/* The device description: the timing, current and power supply constants of one device, stored in a
 * versioned `key = value` file whose keys are the field names of dc_device (see docs/device.md).
 *
 * The NPU has a matrix unit, which runs a layer as tiles, a multithreaded vector unit, and a DMA
 * unit for DRAM. A barrier is a group of nodes that decrest inserts into a model to limit peak
 * current. Its pause is the low-power delay that it adds, as a chain of Softmax ops. */
#ifndef DC_DEVICE_DEVICE_H
#define DC_DEVICE_DEVICE_H

#include "base/output.h"

/* QNN's `soc_model` number of sm8650. */
enum { DC_DEFAULT_SOC = 57 };

enum { DC_DEVICE_FORMAT = 2, DC_MAX_VECTOR_THREADS = 64, DC_MAX_ERROR_FACTOR = 1000 };

typedef struct {
    const char *name;
    uint32_t soc; /* QNN's `soc_model` number */

    /* The parameters of the latency and current estimates. A user's file inherits those that it
     * omits from the built-in description. */
    double matrix_macs_per_s;
    double vector_bytes_per_s; /* of one thread */
    double dram_bytes_per_s;
    double vector_threads; /* the vector unit's thread count */

    /* Terms of the latency model. Those in MACs or bytes are divided by the rates above. */
    double graph_overhead_s;              /* per call of an NPU graph */
    double block_weight;                  /* weight of dc_op.block_adjustment_macs, 0 to 1 */
    double matrix_overhead_macs;          /* per tile */
    double activation_term_macs;          /* per unit of dc_op.activation_term_count */
    double int8_factor, int16_factor;     /* the time per MAC, relative to fp16 */
    double vector_overhead_bytes;         /* per op */
    double layout_factor, softmax_factor; /* the time per byte, relative to other vector ops */

    double base_a;                     /* the idle current, which is always drawn */
    double matrix_a, vector_a, dram_a; /* the additional current of each unit at full utilization */
    double smoothing_s;                /* the supply's low-pass time constant */
    double on_chip_bytes;              /* the capacity of the NPU's local memory (VTCM) */
    double pause_s;                    /* the default duration of a barrier's pause */
    double pause_factor; /* the time per byte of a pause's Softmax, relative to any other Softmax */

    /* The 95% interval of an estimate is value / factor to value * factor. */
    double latency_error_factor, peak_error_factor;
    double quantized_latency_error_factor; /* for a schedule with quantized matrix tiles */

    /* The supply. These are specific to one device, so they are NAN unless the user's file sets
     * them. The device throttles when the supply voltage is below its onset voltage, which is
     * onset_v + onset_v_per_a * peak current, and powers off below shutdown_v. */
    double onset_v, onset_v_per_a, shutdown_v;
    double onset_v_per_a_ci95;           /* the half-width of that slope's 95% interval */
    double resistance_ohm, inductance_h; /* of the supply path */
    double battery_ohm;                  /* the battery's internal resistance at 25 degrees C */
    double cpu_peak_a, gpu_peak_a, npu_peak_a; /* the peak current of each unit during inference */
} dc_device;

/* If `path` is NULL, selects the built-in description of `soc` or of the nearest SoC; device->soc
 * identifies it. Otherwise reads that file, which inherits omitted constants from the built-in
 * description of its own `soc` key, or of `soc` if it has none. */
decrest_status dc_device_select(dc_pool *pool, const char *path, uint32_t soc, dc_device *device,
                                decrest_error *err);

/* dc_device_select for DC_DEFAULT_SOC. */
decrest_status dc_device_read(dc_pool *pool, const char *path, dc_device *device,
                              decrest_error *err);

/* Serializes `device` in the current format. Fails if a value is out of range. */
decrest_status dc_device_serialize(dc_pool *pool, const dc_device *device, dc_str *text,
                                   decrest_error *err);

#endif
