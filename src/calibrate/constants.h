/* decrest estimates the latency and the current of an inference by simulating the model's schedule,
 * its compiled sequence of ops on the NPU's matrix, vector and DMA units. This fits the parameters
 * of that simulation, the device constants, to measurements. A pause is a chain of low-power
 * Softmax ops that decrest inserts between layers; a model with such insertions is "split". PAPR is
 * the peak-to-average power ratio. */
#ifndef DC_CALIBRATE_CONSTANTS_H
#define DC_CALIBRATE_CONSTANTS_H

#include "device/device.h"
#include "htp/schedule.h"

#include <decrest/trace.h>

/* Indices into dc_constants. */
enum {
    DC_MATRIX_RATE, /* a rate is a unit's throughput */
    DC_VECTOR_RATE,
    DC_DRAM_RATE,
    DC_RATE_COUNT,
    DC_SMOOTHING = 7,  /* the supply's time constant; identifiable only from waveforms */
    DC_PAUSE_FACTOR,   /* scales a pause's duration; identifiable only from split models */
    DC_CONSTANT_COUNT, /* the number that decrest_calibrate fits */
    DC_SOFTMAX_FACTOR = DC_CONSTANT_COUNT, /* scales a Softmax's duration */
    DC_MAX_CONSTANT_COUNT,
};

typedef struct {
    const char *key;              /* in a device description */
    size_t offset;                /* in dc_device */
    const char *required_capture; /* the kind of capture that identifies it */
} dc_constant;

extern const dc_constant dc_constants[DC_MAX_CONSTANT_COUNT];

static inline double *dc_device_get_constant(dc_device *device, size_t index)
{
    return (double *)((char *)device + dc_constants[index].offset);
}

enum { DC_LATENCY_S, DC_PEAK_A, DC_PAPR, DC_METRIC_COUNT };
enum { DC_SHAPE_BIN_COUNT = 32 };

/* The metrics and the shape (the low-resolution waveform) of one inference, with the idle current
 * subtracted. */
typedef struct {
    const dc_schedule *schedule;
    double metrics[DC_METRIC_COUNT]; /* the fit ignores one that is NAN */
    double window_s;                 /* of the meter's moving mean, or 0 */
    bool has_shape; /* the start of the inference is known, so the fit uses shape_a */
    float shape_a[DC_SHAPE_BIN_COUNT]; /* the mean current in bins of equal duration */
    double first_a, last_a;            /* the measured current at the start and the end */
    double lead_s; /* of an estimate: the time before its current reaches first_a */
} dc_observation;

/* The observation borrows `schedule`, and does not refer to `pool` or `inference`. */
decrest_status dc_observation_create(dc_pool *pool, const dc_schedule *schedule,
                                     const decrest_inference *inference,
                                     dc_observation *observation, decrest_error *err);

/* Replaces the metrics and the shape by their estimates. On success, retains no memory. */
decrest_status dc_observation_estimate(dc_pool *pool, const dc_device *device,
                                       bool starts_from_idle, dc_observation *observation,
                                       decrest_error *err);

typedef struct {
    const dc_observation *observations;
    size_t count;
    const dc_device *prior;           /* also the source of every constant that is not fitted */
    bool is_fixed[DC_CONSTANT_COUNT]; /* per constant: hold it at the prior value */

    /* Regularization: a factor of e between a constant and its prior costs as much as a log error
     * of this size in one metric. */
    double prior_weight;
    const decrest_observer *observer; /* may be NULL */
    bool should_fit_softmax_factor;
    double max_rates[DC_RATE_COUNT]; /* 0 for no bound */
} dc_device_fit_input;

typedef struct {
    dc_device device;
    bool starts_from_idle; /* the current rises from idle and decays to it, low-pass filtered */
    bool is_converged;
    double residual_deviation; /* of the log errors; NAN with no degree of freedom */
    size_t degrees_of_freedom;

    /* The standard error of each fitted constant's logarithm, for a residual deviation of 1 and
     * without the regularization. */
    double unit_standard_errors[DC_MAX_CONSTANT_COUNT];
} dc_device_fit;

/* Minimizes the sum of the squared log errors of the metrics and the squared shape errors. */
decrest_status dc_constants_fit(dc_pool *pool, const dc_device_fit_input *input, dc_device_fit *fit,
                                decrest_error *err);

/* The factor of a 95% prediction interval, from `count` >= 1 held-out values of
 * log(estimated / measured), which are assumed to be normal with mean 0. */
double dc_compute_error_factor(const double *log_errors, size_t count);

#endif
